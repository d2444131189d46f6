"""Agents' names: in every output, and in place of a run's id."""

import sys
from pathlib import Path

import pytest

from fixtures.builder import call, text
from tests.support import HOUR, ago, in_terminal, says, scan

WATCHDOGD = Path(sys.executable).with_name("watchdogd")
HOSTILE = "[red]@all[/] \x1b[2J `x` <b>|#1"


@pytest.fixture
def named(store):
    store.start("run-old", ago(3 * HOUR), text(), agent="agent-1234")
    store.end("run-old", ago(3 * HOUR))
    store.start("run-new", ago(HOUR), call("a", "edit"), agent="agent-1234")
    store.name("run-new", "Nightly Billing")
    store.start("run-plain", ago(HOUR), text())
    store.name("run-plain", "New Agent")
    return store


@pytest.mark.parametrize("typed", ["Nightly Billing", " nightly billing", "agent-1234", "agent-12"])
def test_a_name_or_an_agents_id_stands_for_its_latest_run(lab, named, typed):
    assert says(lab, "explain", typed, "--json").json["run"]["run_id"] == "run-new"


def test_every_command_that_takes_a_run_takes_a_name(lab, named):
    scan(lab, "--record")
    assert "run-new" in says(lab, "history", "nightly billing").out
    assert "run-new" in says(lab, "pause", "nightly billing").out
    assert "Lifted" in says(lab, "unpause", "nightly billing").out
    for step in (["cancel"], ["resend", "--set", "resend.tools=all"], ["nudge", "Stop."]):
        done = says(lab, step[0], "nightly billing", *step[1:], "--dry-run", statuses=(1,))
        assert "run-new" in done.out


@pytest.mark.parametrize("name", ["Nightly Billing", "ne"])
def test_a_name_that_fits_two_runs_lists_them(lab, named, name):
    named.name("run-plain", name)
    refused = says(lab, "cancel", name, statuses=(2,))
    assert "matches 2 runs" in refused.err and f"run-plain ({name}), RUNNING" in refused.err


def test_the_sdks_default_is_no_name(lab, named):
    names = {each["run_id"]: each["agent_name"] for each in scan(lab).json["findings"]}
    assert names == {"run-new": "Nightly Billing", "run-plain": None}
    assert "No run" in says(lab, "explain", "New Agent", statuses=(2,)).err


def test_a_name_is_shown_everywhere_and_stays_text(lab, named, webhook):
    named.name("run-new", HOSTILE)
    says(lab, "--scan", "--record", *webhook.flags, statuses=(1,))

    for command in ("--scan", "status", "history", "explain new", "report"):
        shown = "\n".join(in_terminal(lab, 160, *command.split()))
        assert "[red]@all[/] \\x1b" in shown and "\x1b" not in shown, command
    assert (
        "- ``[red]@all[/] \\x1b[2J `x` <b>|#1`` `run-new`" in says(lab, "report", "--markdown").out
    )
    [sent] = (each for each in webhook.received if "run-new" in each["message"])
    assert "\uff20all" in sent["title"] and not set("@[<`|") & set(sent["title"] + sent["message"])


@pytest.fixture
def nightly(store):
    """A job that gets a new agent each night. The oldest run was the last to be written to."""
    for run_id, hours in (("run-monday", 48), ("run-tuesday", 24), ("run-today", 1)):
        store.start(run_id, ago(hours * HOUR), text())
        store.name(run_id, "nightly")
    store.end("run-tuesday", ago(23 * HOUR), "ERROR", "ECONNRESET")
    store.end("run-monday", ago(0))
    return store


def test_a_name_that_several_agents_have_had_means_its_newest_run_in_every_command(lab, nightly):
    scan(lab, "--record")
    assert says(lab, "explain", "nightly", "--json").json["run"]["run_id"] == "run-today"
    events = says(lab, "history", "nightly", "--json").json["events"]
    assert {event["finding"]["run_id"] for event in events} == {"run-today"}
    assert "run-today" in says(lab, "pause", "nightly").out
    assert "run-today" in says(lab, "unpause", "nightly").out
    for step in (["cancel"], ["resend", "--set", "resend.tools=all"], ["nudge", "Stop."]):
        done = says(lab, step[0], "nightly", *step[1:], "--dry-run", statuses=(1,))
        assert "run-today" in done.out
    words = {"COMP_WORDS": "watchdogd cancel ni", "COMP_CWORD": "2"}
    completed = lab.start(WATCHDOGD, _WATCHDOGD_COMPLETE="bash_complete", **words)
    assert (completed.status, completed.out.split()) == (0, ["plain,nightly"])


@pytest.mark.parametrize("status", ["RUNNING", "ERROR"])
def test_an_acting_command_does_not_guess_while_an_older_run_of_the_name_needs_action(
    lab, nightly, status
):
    nightly.set("run-monday", status=status)
    for command in ("cancel", "pause"):
        refused = says(lab, command, "nightly", statuses=(2,)).err
        assert f"run-monday (nightly), {status}" in refused and "run-today" in refused
    assert says(lab, "explain", "nightly", "--json").json["run"]["run_id"] == "run-today"


def test_unpause_by_name_lifts_the_pause_of_a_run_that_is_no_longer_the_newest(lab, nightly):
    says(lab, "pause", "nightly")
    nightly.start("run-newer", ago(1), text())
    nightly.name("run-newer", "nightly")
    assert "run-today" in says(lab, "unpause", "nightly", "--json").json["lifted"][0]["run_id"]
