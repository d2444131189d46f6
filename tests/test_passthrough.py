"""Under `watchdogd run`, a command and its caller meet as if nothing were between them."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from fixtures.lab import until

RUN = (sys.executable, "-m", "watchdogd", "run", "--")
READY = """echo '{"ready": 1}'"""
# It counts its signals until SIGUSR2, which `run` passes on only after any that came before.
COUNTER = """
import os, signal, sys
seen = []
for name in ("SIGINT", "SIGTERM", "SIGHUP"):
    signal.signal(getattr(signal, name), lambda number, frame: seen.append(number) or told())
signal.signal(signal.SIGUSR2, lambda *_: os._exit(len(seen)))
told = lambda: os.write(1, b'{"signalled": 1}\\n')
print('{"ready": %d}' % os.getppid(), flush=True)
while True:
    signal.pause()
"""


def has_witness(running):
    return running.until(lambda: running.runs("cat"))


def test_streams_and_the_exit_status_pass_through(lab):
    command = [*RUN, "sh", "-c", "cat; echo err >&2; exit 7"]
    done = subprocess.run(command, input="in\n", capture_output=True, text=True, env=lab.env)
    assert (done.returncode, done.stdout, done.stderr) == (7, "in\n", "err\n")
    assert not lab.state.exists()


@pytest.mark.parametrize(
    ("command", "status"), [(["no-such"], 127), (["/"], 126), (["sh", "-c", "kill -9 $$"], 137)]
)
def test_other_statuses_are_as_a_shell_gives_them(lab, command, status):
    assert lab.watchdogd("run", "--", *command).status == status


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_pass_through_from_the_commands_first_moment(lab, name):
    script = f"trap 'exit 42' {name}; kill -{name} $PPID; while :; do sleep 0.05; done"
    assert lab.start("env", "--default-signal", *RUN, "sh", "-c", script).status == 42


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_whether_it_is_sent_to_us_or_to_the_group(lab, send, signum):
    running = lab.start("env", "--default-signal", *RUN, sys.executable, "-c", COUNTER)
    running.hears("ready")
    for times in (1, 2):
        has_witness(running)
        send(running.popen.pid, signum)
        running.until(lambda times=times: running.out.count("signalled") >= times)
        running.until(lambda: running.runs("cat"))

    running.popen.send_signal(signal.SIGUSR2)

    assert running.status == 2


@pytest.fixture
def terminal(lab):
    """Starts a command in the foreground of a terminal, and gives the keyboard too."""
    keyboard, screen = pty.openpty()
    adopt = 'exec setsid -w -c env --default-signal "$@" <"$0"'
    yield keyboard, lambda *command: lab.start("sh", "-c", adopt, os.ttyname(screen), *command)
    os.close(keyboard)
    os.close(screen)


@pytest.mark.parametrize("how", ["kill", "Ctrl-C"])
def test_in_a_terminal_sigint_arrives_once(terminal, how):
    keyboard, start = terminal
    running = start(*RUN, sys.executable, "-c", COUNTER)
    watchdogd = running.hears("ready")
    has_witness(running)

    os.kill(watchdogd, signal.SIGINT) if how == "kill" else os.write(keyboard, b"\x03")
    running.hears("signalled")
    os.kill(watchdogd, signal.SIGUSR2)

    assert running.status == 1


def test_ctrl_c_stops_a_shells_loop(terminal):
    keyboard, start = terminal
    loop = 'for job in 600 0; do echo "job $job"; "$@" sleep $job; done'
    running = start("bash", "-c", loop, "bash", *RUN)
    running.until(lambda: running.runs("sleep"))

    os.write(keyboard, b"\x03")

    assert running.status != 0 and running.out == "job 600\n"


def test_a_signal_that_is_ignored_stays_so(lab):
    script = "kill -HUP $$ $PPID; exit 7"
    assert lab.start("nohup", *RUN, "sh", "-c", script).status == 7


@pytest.mark.parametrize("fd", [1, 3])
def test_a_pipe_closes_when_the_command_closes_it(lab, fd):
    script = (
        f'"$@" sh -c "exec {fd}>&-; sleep 600" {"3>&1 >/dev/null" * (fd == 3)} | (cat; {READY})'
    )
    running = lab.start("sh", "-c", script, "sh", *RUN)
    assert running.hears("ready") and until(lambda: running.runs("sleep"))


def test_a_stream_that_was_closed_is_closed_for_the_command(lab):
    assert lab.start("sh", "-c", '"$@" test -e /dev/fd/1 >&-', "sh", *RUN).status == 1
