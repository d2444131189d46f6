"""`watchdogd run -- COMMAND`."""

import signal
import sys

import pytest

from fixtures.lab import is_running, until
from tests.support import NEW_TS, PY, QUICK, RESEND, TS, TS_35, daemon, hears, ledger, scan, stop

CANCEL = ("--action", "cancel", "--idle", "2s")


@pytest.mark.parametrize("sdk", [PY, TS, NEW_TS])
def test_a_blocked_program_is_ended_with_124_and_others_are_untouched(lab, sdk):
    others = [lab.hung(sdk=sdk), lab.crashed(name="elsewhere")]
    running = lab.watchdogd("run", *CANCEL, "--", *lab.command("stuck-beside-shell", sdk))
    running.until(lambda: running.runs("sleep"))
    family = running.family()

    assert running.status == 124, str(running)

    until(lambda: not any(map(is_running, family)))
    assert [(a.name, a.outcome, a.run_id) for a in ledger(lab)] == [
        (step, "done", running.hears("run")) for step in ("cancel", "terminate")
    ]
    assert [lab.row(other.run_id)["status"] for other in others] == ["RUNNING"] * 2
    assert all(map(is_running, others[0].family()))


@pytest.mark.full
@pytest.mark.needs(TS)
def test_it_finds_a_store_in_any_place_and_resends_once_the_program_is_ended(lab):
    command = lab.command("stuck-edit", TS, store=["sqlite", str(lab.root / "custom")])
    running = lab.watchdogd("run", *RESEND, "--idle", "2s", "--", *command)

    assert running.status == 124, str(running)
    assert [(a.name, a.new_run_status) for a in ledger(lab)] == [
        ("cancel", None),
        ("terminate", None),
        ("resend", "FINISHED"),
    ]


def test_a_run_that_a_stranger_left_while_the_program_was_starting_is_untouched(lab):
    later = 'until [ -e go ]; do sleep 0.05; done; exec "$@"'
    command = ("sh", "-c", later, "sh", *lab.command("lost-calls 2"))
    running = lab.watchdogd("run", *CANCEL, *QUICK, "--", *command)
    until(running.process.children)
    stranger = lab.crashed()
    (lab.root / "go").touch()

    assert (running.status, ledger(lab), lab.row(stranger.run_id)["status"]) == (0, [], "RUNNING")


def test_a_guarded_program_recovers_by_itself_and_keeps_its_status(lab):
    running = lab.watchdogd("run", *CANCEL, "--", *lab.command("stuck-edit", use="send"))
    assert (running.status, running.hears("waited")) == (0, "finished")
    assert all(line.startswith("{") for line in running.out.splitlines())


def test_under_a_reporting_policy_a_stuck_program_is_only_reported(lab):
    running = lab.watchdogd("run", "--idle", "1s", "--linger", "0", "--", *lab.command("paused"))
    running.until(lambda: "Stuck." in running.err and "paused" in str(lab.backend.turns))
    assert running.alive
    lab.backend.woken.set()
    assert running.status == 0


@pytest.mark.needs(TS)
def test_the_run_that_a_crashed_program_leaves_is_cancelled_before_we_exit(lab):
    running = lab.watchdogd("run", "--action", "cancel", "--", *lab.command("chatty 600", TS))
    running.until(lambda: len(running.said) > 400)
    next(each for each in running.family() if each.exe().endswith("/node")).kill()

    assert running.status == 137
    assert lab.row(running.hears("run"))["status"] == "CANCELLED"


@pytest.mark.needs(TS_35)
@pytest.mark.parametrize("play", ["backgrounded-shell 600", "dev-server"])
def test_typescript_1_0_35_never_exits_after_a_background_shell_and_gets_a_notice(lab, play):
    program = lab.program(play, TS_35)
    assert program.hears("waited") == "finished"
    watching = daemon(lab, "--set", "budgets.linger=3s")

    notice = hears(watching, "found", "lingering_owner")["finding"]

    assert (notice["run_id"], notice["level"], program.alive) == (program.run_id, "notice", True)
    program.crash()
    hears(watching, "resolved", "lingering_owner")
    stop(watching)


@pytest.mark.parametrize(
    ("sdk", "play", "stay", "status"),
    [
        (TS_35, "backgrounded-shell 600", False, 0),
        (PY, "backgrounded-shell 600", True, 0),
        (PY, "finish", True, 0),
        (PY, "error unauthenticated Invalid API key", True, 124),
    ],
)
def test_linger_ends_a_program_that_outstays_its_runs(lab, sdk, play, stay, status):
    other = lab.hung()
    before = {process.pid for process in lab.processes()}

    running = lab.watchdogd("run", "--linger", "3s", "--", *lab.command(play, sdk, stay=stay))

    assert running.status == status, str(running)
    assert "ending the program" in running.err
    assert [(action.name, action.outcome) for action in ledger(lab)] == [("terminate", "done")]
    until(lambda: {process.pid for process in lab.processes()} <= before)
    assert lab.row(other.run_id)["status"] == "RUNNING"


def test_a_python_bridge_whose_program_is_gone_is_named_once_its_runs_have_ended(lab):
    program = lab.hung("paused", before="finish")
    bridge = next(each for each in program.family() if each.exe().endswith("/node"))
    neighbour = lab.program("finish", stay=True)
    neighbour.hears("waited")
    linger = ("--set", "budgets.linger=0")

    program.popen.kill()
    program.popen.wait()
    assert scan(lab, *linger).json["findings"] == []

    lab.backend.woken.set()
    [notice] = until(lambda: scan(lab, *linger).json["findings"])
    assert (notice["kind"], notice["run_id"]) == ("lingering_owner", program.run_id)
    assert f"kill {bridge.pid}" in notice["advice"]


def test_sigterm_does_not_leave_a_python_programs_bridge_running(lab):
    running = lab.watchdogd("run", "--", *lab.command("silent"))
    running.until(lambda: "tool_call" in running.out)

    running.popen.terminate()

    assert running.status == -signal.SIGTERM
    until(lambda: not lab.processes())


def a_stuck_agent_beside_one_that_takes_turns(lab, sdk):
    running = lab.watchdogd(
        "run",
        "--action",
        "cancel",
        "--idle",
        "3s",
        "--",
        *lab.command("stuck-edit", sdk, turns=0.01),
    )

    def turns():
        return [line["turn"] for line in running.said if "turn" in line]

    running.until(lambda: "the process has other work" in running.err or not running.alive)
    so_far = len(turns())
    running.until(lambda: len(turns()) > so_far + 20 or not running.alive)

    assert running.alive and set(turns()) == {"finished"}, str(running)
    assert [(action.name, action.run_id) for action in ledger(lab)] == [
        ("cancel", running.hears("run"))
    ]


@pytest.mark.full
def test_a_blocked_program_is_not_ended_between_the_turns_of_its_other_agent(lab):
    a_stuck_agent_beside_one_that_takes_turns(lab, PY)


@pytest.mark.full
@pytest.mark.parametrize("repeat", range(20))
@pytest.mark.parametrize("sdk", [PY, TS_35, NEW_TS])
def test_nor_is_it_in_twenty_tries(lab, sdk, repeat):
    a_stuck_agent_beside_one_that_takes_turns(lab, sdk)


def test_a_program_that_starts_a_run_just_before_it_would_be_ended_is_left_alone(lab):
    """The intent is recorded, and the worker's own look then calls it off."""
    script = (
        "import signal, sys; from cursor_sdk import *\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
        "agent = Agent.create(model='default', local=LocalAgentOptions(cwd=sys.argv[1]))\n"
        "agent.send('play: lost-calls 2').wait()\n"
        "signal.sigwait([signal.SIGUSR1])\n"
        "run = agent.send('play: paused'); print('{\"sent\": 1}', flush=True); run.wait()\n"
        "sys.exit(7)"
    )
    gate = lab.workspace("gate")
    (gate / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        "if 'watchdogd.actions.worker' in ' '.join(sys.orig_argv):\n"
        f"    while not os.path.exists('{gate}/open'): time.sleep(0.02)\n"
    )
    command = (sys.executable, "-c", script, lab.workspace())
    running = lab.watchdogd("run", "--linger", "4s", "--", *command, PYTHONPATH=str(gate))
    running.until(lambda: ledger(lab))
    running.popen.send_signal(signal.SIGUSR1)
    running.hears("sent")
    (gate / "open").touch()
    running.until(lambda: ledger(lab)[0].outcome)
    lab.backend.woken.set()

    assert (ledger(lab)[0].outcome, running.status) == ("called_off", 7)
