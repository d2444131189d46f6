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


@pytest.mark.parametrize("form", [("attach", "--"), ("attach",)])
def test_neither_a_bad_config_nor_pythons_own_signal_settings_reach_the_command(lab, form):
    (lab.root / "bad.toml").write_text("[policy")
    done = lab.watchdogd(*form, "sh", "-c", "kill -PIPE $$", WATCHDOGD_CONFIG="bad.toml")
    assert (done.status, done.err) == (-signal.SIGPIPE, "")


@pytest.mark.parametrize("form", [("attach", "--"), ("attach",)])
def test_the_command_gets_the_state_folder_of_the_config_file_and_its_own_options(lab, form):
    (lab.root / "my.toml").write_text('state_dir = "elsewhere"')
    show = ("sh", "-c", 'echo "$WATCHDOGD_STATE_DIR" "$@"', "sh", "--help", "--", "--state-dir")
    done = lab.watchdogd(*form, *show, WATCHDOGD_CONFIG="my.toml")
    assert (done.status, done.out) == (0, f"{lab.root / 'elsewhere'} --help -- --state-dir\n")


def test_with_no_command_it_asks_for_one(lab):
    done = lab.watchdogd("attach", "--")
    assert done.status == 2 and "Missing argument 'COMMAND...'" in done.err


def test_the_usual_form_does_not_make_the_command_wait_for_slow_imports(lab):
    (lab.root / "my.toml").write_text('state_dir = "elsewhere"')
    done = lab.watchdogd(
        "attach", "--", "true", PYTHONPROFILEIMPORTTIME="1", WATCHDOGD_CONFIG="my.toml"
    )
    assert done.status == 0
    imported = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert "watchdogd.cli.acting.attach" in imported
    assert not imported & {"click", "dataclasses"}


def test_a_node_process_without_the_sdk_does_not_wait_for_slow_modules(lab):
    (lab.root / "loaded.cjs").write_text("console.log(JSON.stringify(process.moduleLoadList))")
    done = lab.watchdogd("attach", "--", sdks.node(), "loaded.cjs")
    assert (done.status, done.err) == (0, "")
    loaded = set(done.json)
    assert "NativeModule child_process" in loaded, "the attach file was not loaded"
    assert not loaded & {"NativeModule crypto", "NativeModule worker_threads"}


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
