"""`watchdogd attach` and `init attach`."""

import shlex
import signal
import sys
from pathlib import Path

import pytest

from fixtures import sdks
from watchdogd.modes.attach import FILE

SHOW = "JSON.stringify([process.pid, process.env, Object.keys(require.cache)])"


def test_it_becomes_the_command_and_keeps_the_users_own_node_options(lab):
    twice = ("attach", "--state-dir", "state", "--", *(sys.executable, "-m", "watchdogd", "attach"))
    done = lab.watchdogd(*twice, sdks.node(), "-p", SHOW, NODE_OPTIONS="--no-deprecation")

    assert (done.status, done.err) == (0, "")
    pid, environment, loaded = done.json
    assert (pid, loaded) == (done.popen.pid, [FILE])
    assert environment["NODE_OPTIONS"] == f"--require {FILE} --no-deprecation"
    assert environment["WATCHDOGD_STATE_DIR"] == str(lab.root / "state")
    assert not (lab.root / "state").exists()


def test_neither_a_bad_config_nor_pythons_own_signal_settings_reach_the_command(lab):
    (lab.root / "bad.toml").write_text("[policy")
    done = lab.watchdogd("attach", "--config", "bad.toml", "sh", "-c", "kill -PIPE $$")
    assert (done.status, done.err) == (-signal.SIGPIPE, "")


@pytest.mark.parametrize(("command", "status"), [("nowhere", 127), ("", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_be_run_is_named(lab, command, status):
    done = lab.watchdogd("attach", "--", command)
    assert done.status == status and f"Cannot run {command}" in done.err


def test_the_variables_that_init_prints_load_the_file_that_it_wrote(lab):
    folder = lab.root / 'it\'s 100% "odd"'
    for _ in range(2):
        done = lab.watchdogd("init", "attach", f"{folder}/")
        assert done.status == 0, str(done)
    exports = "\n".join(line for line in done.out.splitlines() if line.startswith("  export "))

    shown = lab.start("sh", "-c", f"{exports}\nexec {sdks.node()} -p {shlex.quote(SHOW)}")

    assert shown.status == 0 and shown.json[2] == [str(folder / "attach.cjs")]
    assert shown.json[1]["WATCHDOGD_STATE_DIR"] == str(lab.state)
    assert (folder / "attach.cjs").read_text() == Path(FILE).read_text()
    assert all(word in done.out for word in ("100%% ", "ENV NODE_OPTIONS=", "name: NODE_OPTIONS"))
