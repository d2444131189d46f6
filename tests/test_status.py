"""`status`, and whose settings it, `explain` and `doctor` speak for."""

import pytest

from fixtures.builder import call, text
from tests.support import HOUR, MINUTE, ago, daemon, holder, in_terminal, says, soon, stop, sweeps
from watchdogd.tools.explain import forecast


@pytest.fixture
def runs(lab, store):
    holder(lab, store)
    store.queue("run-unused", soon())
    store.start("run-building", soon(), call("a", "task", description="Audit the tests"))
    store.start("run-thinking", soon(), text())
    store.start("run-crashed", ago(HOUR), call("a", "edit", path="notes.txt"))
    store.start("run-failed", ago(MINUTE), text())
    store.end("run-failed", ago(MINUTE), "ERROR", "Invalid API key")
    return store


def by_run(status):
    return {run["run_id"].removeprefix("run-"): run for run in status["runs"]}


def test_with_no_daemon_it_exits_1_lists_the_runs_by_urgency_and_never_acts(lab, runs):
    done = says(lab, "status", "--json", "--action", "cancel", statuses=(1,))

    listed = by_run(done.json)
    assert list(listed) == ["crashed", "thinking", "building", "unused", "failed"]
    assert [run["doing"] for run in listed.values()] == [
        *("crashed", "with the model", "task Audit the tests", "no prompt yet"),
        "failed: Invalid API key",
    ]
    assert [run["next"]["action"] for run in listed.values()] == [*["cancel"] * 3, None, "report"]
    assert done.json["daemon"] is None and not lab.state.exists()
    assert "not running" in says(lab, "status", statuses=(1,)).out


def test_it_and_explain_speak_for_the_daemons_flags_unless_given_their_own(lab, runs):
    says(lab, "pause", "crashed")
    secret = 'resend.mcp_servers={ docs = { url = "http://127.0.0.1:9/?token=a-secret" } }'
    watching = daemon(lab, "--action", "cancel", "--idle", "20m", "--set", secret)
    sweeps(lab)

    status, own = (
        says(lab, "status", "--json").json,
        says(lab, "status", "--json", "--idle", "9m").json,
    )
    explained = says(lab, "explain", "thinking").out

    assert (status["daemon"]["pid"], status["settings_from"]) == (watching.popen.pid, "daemon")
    assert status["policy"]["stuck"] == "cancel" and status["daemon"]["uptime_seconds"] > 0
    thinking = by_run(status)["thinking"]
    assert (thinking["budget_seconds"], thinking["next"]["action"]) == (20 * MINUTE, "cancel")
    assert by_run(status)["crashed"]["next"] == {"action": "cancel", "at": None, "hold": "paused"}
    assert (own["settings_from"], by_run(own)["thinking"]["next"]["action"]) == ("own", "report")
    assert (
        "Will cancel the run" in explained and f"daemon's (pid {watching.popen.pid})" in explained
    )
    assert not any(b"a-secret" in file.read_bytes() for file in lab.state.glob("daemon-*"))
    stop(watching)
    assert "Would report the run" in says(lab, "explain", "thinking").out
    assert not list(lab.state.glob("daemon-*"))


def test_they_follow_the_config_that_the_daemon_holds_and_not_one_that_it_refused(lab, runs):
    (config := lab.root / "config.toml").write_text('policy.stuck = "cancel"\nbudgets.idle = "1h"')
    watching = daemon(lab, "--config", config, "--dry-run", "--idle", "30m")
    config.write_text('policy.stuck = "resend"\nbudgets.idle = "2h"')
    watching.until(lambda: "budgets.idle in the config has no effect, since --idle" in watching.err)
    config.write_text("[policy")
    watching.until(lambda: "Keeping the old config" in watching.err)
    sweeps(lab)

    shown = says(lab, "status").out
    assert "resends stuck and crashed runs" in shown and "dry run" in shown
    assert "dry run, so nothing is done" in says(lab, "explain", "thinking").out
    assert "not valid TOML" in says(lab, "doctor", statuses=(2,)).out
    assert "policy.stuck in the config" not in watching.err


def test_without_a_terminal_top_prints_status_and_loads_no_textual(lab, runs):
    top = says(lab, "top", statuses=(1,), PYTHONPROFILEIMPORTTIME="1")
    assert "4 active runs in 1 store; 2 problems." in top.out and "textual" not in top.err


@pytest.mark.parametrize("command", ["status", "history", "explain long", "report"])
def test_output_uses_the_terminals_width_and_breaks_no_word(lab, store, command):
    words = " ".join(f"well-known-word-{n}" for n in range(12))
    store.start("run-long", ago(MINUTE), call("a", "shell", command=words))
    store.end("run-long", ago(MINUTE), "ERROR", words)
    says(lab, "--scan", "--record", statuses=(1,))
    whole = set(says(lab, *command.split(), statuses=(0, 1)).out.split()) | {
        f"{words.split()[-1]}."
    }

    for columns in (80, 160):
        lines = in_terminal(lab, columns, *command.split())
        fitting = [line for line in lines if "watchdogd resend" not in line]
        assert columns - 22 < max(map(len, fitting)) <= columns
        assert {w for line in lines for w in line.split() if "known" in w and "…" not in w} <= whole


def test_next_is_a_ceiling_that_comes_first_and_never_a_resend_that_would_be_held(lab, runs):
    def coming(*flags):
        return by_run(says(lab, "status", "--json", *flags, statuses=(1,)).json)["building"]["next"]

    ceiling = ("--set", "budgets.max_duration=5m", "--set", "policy.runaway=cancel")
    assert coming(*ceiling)["action"] == "cancel" and coming(*ceiling)["at"] < coming()["at"]
    assert "goes on for another" in says(lab, "explain", "building", *ceiling).out
    assert coming("--action", "resend")["action"] == "cancel"


def test_a_ceiling_is_foreseen_for_a_run_that_began_after_the_look_did(lab, store, watch):
    holder(lab, store)
    store.start("run-new", began := soon(), text())
    watching = watch("budgets.max_duration=2m", "policy.runaway=cancel")
    watching.at(began - 0.5)
    coming = forecast(watching.sweep.judgement.case("run-new"), watching.sweep)
    assert coming[:2] == (pytest.approx(began + 2 * MINUTE, abs=0.01), "cancel")


def test_a_dry_run_promises_nothing_and_pauses_nothing(lab, runs):
    flags = ("--dry-run", "--action", "cancel", "--set", "policy.act_after=1h")
    assert "Nothing to do" not in says(lab, "--scan", *flags, statuses=(1,)).out
    says(lab, "--dry-run", "pause", statuses=(2,))
    assert not lab.state.exists()
