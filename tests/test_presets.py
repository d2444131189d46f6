"""`--for chat` and `--for batch`: what they set, what beats them, and that they draw no warning."""

import pytest

from fixtures.lab import kill, until
from tests.support import daemon, hears, is_held, ledger, says, scan, stop, sweeps
from watchdogd import config
from watchdogd.config.presets import PRESETS

FILE = """
budgets.early = "1m"
budgets.idle = "15m"
resend.max_wait = "5s"
policy.orphaned = "resend"
notify.urls = ["json://127.0.0.1:9"]
"""


@pytest.fixture
def load(tmp_path):
    (file := tmp_path / "config.toml").write_text(FILE)
    return lambda **flags: config.load(config.Flags(config=str(file), **flags))


@pytest.mark.parametrize(("preset", "waits"), [("chat", (120, 20)), ("batch", (None, None))])
def test_a_preset_replaces_its_own_keys_of_the_file_and_no_others(load, preset, waits):
    settings = load(preset=preset)
    budgets, policy, resend, *_ = settings.general

    assert (budgets.early, resend.max_wait) == waits
    assert (policy.stuck, policy.failed) == ("resend", "resend")
    assert (policy.orphaned, policy.looping) == ("cancel", "cancel")
    assert (budgets.idle, settings.notify.urls) == (900, ("json://127.0.0.1:9",))


def test_flags_and_variables_beat_a_preset(load, monkeypatch):
    monkeypatch.setenv("WATCHDOGD_BUDGETS__EARLY", "3m")
    budgets, policy, resend, *_ = load(
        preset="batch", sets=("resend.max_wait=1m",), action="report"
    ).general
    assert (budgets.early, resend.max_wait, policy.choices) == (180, 60, {"report"})


def test_a_missing_key_is_warned_of_once_watchdogd_is_asked_to_resend_by_itself(load):
    for asked in ("policy.orphaned=resend", "resend.tools=all"):
        [warning] = config.warnings_about(load(preset="chat", sets=(asked,)))
        assert "no API key" in warning


@pytest.mark.parametrize(("preset", "key"), [("chat", "a-key"), ("batch", "")])
def test_a_preset_draws_no_warning_on_a_machine_with_no_store(lab, preset, key):
    lab.env["CURSOR_API_KEY"] = key
    assert says(lab, "run", "--for", preset, "--", "true").err == ""

    sets = (f"--set={s.section}.{s.name}={s.value}" for s in PRESETS[preset].settings if s.value)
    watching = daemon(lab, *sets)
    sweeps(lab, 1)
    checks = says(lab, "doctor", "--json").json["checks"]
    stop(watching)

    assert "warning:" not in watching.err
    # That one is about this machine, which may be a container.
    assert [c for c in checks if c["status"] != "ok" and c["name"] != "owners"] == []


def test_run_for_attaches_the_program_and_brings_it_through_a_hang(lab):
    running = says(lab, "run", "--for", "batch", "--idle", "2s", "--", *lab.command("stuck-edit"))

    assert running.hears("waited") == "finished"
    done = [(action.name, action.via) for action in ledger(lab) if action.outcome == "done"]
    assert done == [("cancel", "program"), ("resend", "program")]


def test_a_job_that_was_waiting_for_its_resend_is_not_resent_after_a_crash(lab):
    command = lab.command("error unauthenticated Authentication error")
    running = lab.watchdogd("run", "--for", "batch", "--set", "resend.backoff=4s", "--", *command)
    is_held(lab)
    kill([process for process in running.family()[1:] if process.name() != "cat"])
    assert running.status == 137

    after = scan(lab, "--set=policy.failed=resend", "--set=policy.orphaned=cancel")

    assert ledger(lab) == [] and after.json["findings"][0]["actions"] == []


def test_a_daemon_gives_no_early_resend_to_the_program_of_a_run(lab):
    daemon(lab, "--action", "resend", "--set", "budgets.early=1s")
    running = says(lab, "run", "--for", "batch", "--", *lab.command("silent 4"))
    assert running.hears("waited") == "finished" and ledger(lab) == []


@pytest.mark.full
def test_nor_is_a_job_resent_that_fails_in_the_bridge_of_a_killed_python_program(lab):
    lab.attach()
    watching = daemon(lab, "--set=policy.failed=resend", "--set=policy.orphaned=cancel")
    program = lab.program("paused error unauthenticated Authentication error")
    until(lambda: lab.backend.turns)
    kill([program.process])

    lab.backend.woken.set()

    hears(watching, "found", "failed_run")
    sweeps(lab, 10)
    assert ledger(lab) == [] and len(lab.backend.turns) == 1
