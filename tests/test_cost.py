"""What a sweep leaves unread, and that no problem is missed for it."""

import sys

import pytest

from fixtures.builder import call, text
from tests.support import HOUR, ago, intend, scan, soon
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.ledger import Ledger
from watchdogd.stores.source import Interest
from watchdogd.stores.sqlite import SqliteSource
from watchdogd.stores.sqlite_events import PAGE


def finish_with_lost_calls(store, runs, at):
    with store.batch():
        for number in range(runs):
            store.start(f"run-{number}", at + number, call("a", "grep"), text())
            store.end(f"run-{number}", at + number)


def test_a_scan_gives_notices_for_the_latest_finished_runs_and_all_gives_every_one(lab, store):
    finish_with_lost_calls(store, 6, ago(600))

    def noticed(*arguments):
        return [finding["run_id"] for finding in scan(lab, *arguments).json["findings"]]

    assert noticed() == ["run-3", "run-4", "run-5"]
    assert noticed("--all") == [f"run-{number}" for number in range(6)]


def test_a_daemon_keeps_the_notice_about_a_run_that_it_watched(store, watch):
    store.start("run-early", noon := soon(), call("a", "grep"), text())
    watching = watch()
    watching.at(noon)
    store.end("run-early", noon + 1)
    finish_with_lost_calls(store, 4, noon + 2)
    assert watching.at(noon + 9)[0]["run_id"] == "run-early"


@pytest.mark.parametrize("kind", ["failed_run", "zombie_run", "interrupted_run"])
def test_a_problem_behind_many_later_runs_is_found_with_its_calls(lab, store, watch, kind):
    store.start("run-x", noon := soon(), call("a", "shell", command="make"), text())
    if kind == "failed_run":
        store.end("run-x", noon + 1, "ERROR", "ECONNRESET")
    else:
        store.end("run-x", noon + 1, "CANCELLED", by_owner=False)
    if kind == "zombie_run":
        store.add("run-x", noon + 9, text())
    if kind == "interrupted_run":
        cancel = Action("run-x", "agent", str(store.path), ActionName.CANCEL, 1, noon, told=1)
        done = {"outcome": Outcome.DONE, "closed_at": noon + 1, "owes_resend": True}
        intend(Ledger(str(lab.state), writable=True), cancel._replace(**done))
    finish_with_lost_calls(store, 6, noon + 20)

    [finding] = [each for each in watch().at(noon + HOUR / 2) if each["run_id"] == "run-x"]

    assert (finding["kind"], [c["summary"] for c in finding["open_calls"]]) == (kind, ["make"])


def test_a_run_of_several_pages_is_read_whole(store):
    steps = [text(), call("a", "read"), call("a", "read", "completed")] * PAGE
    store.start("run-1", noon := soon(), call("first", "task"), *steps, call("last", "edit"))
    [run] = SqliteSource(str(store.path)).read(noon, Interest(HOUR)).runs
    assert ([c.call_id for c in run.trace.open_calls], run.trace.seq) == (
        ["first", "last"],
        3 * PAGE + 4,
    )


def test_a_sweep_reads_its_runs_whole_chains_from_the_ledger_and_nothing_else(lab, store, watch):
    ledger, long_ago = Ledger(str(lab.state), writable=True), ago(99 * HOUR)
    over = {"outcome": Outcome.DONE, "closed_at": long_ago, "told": 2, "new_run_status": "ERROR"}
    for old, new in (("a", "b"), ("other", "another"), ("b", "run-1")):
        resend = Action(old, "agent", str(store.path), ActionName.RESEND, 1, long_ago)
        intend(ledger, resend._replace(new_run_id=new, **over))
    store.start("run-1", noon := soon(), text())

    (watching := watch()).at(noon)

    assert [action.run_id for action in watching.sweep.snapshot.log.actions] == ["a", "b"]


_SHORT_PROGRAMS = """
import sqlite3, sys, time
print('{"ready": true}', flush=True)
while True:
    db = sqlite3.connect(sys.argv[1], isolation_level=None)
    db.execute("UPDATE agents SET name = random()")
    db.close()
    time.sleep(0.05)
"""


@pytest.mark.full
def test_a_long_run_is_read_although_short_programs_keep_changing_its_store(lab, store):
    steps = [text(), call("a", "read"), call("a", "read", "completed")] * 10 * PAGE
    store.start("run-1", ago(HOUR), *steps)
    lab.start(sys.executable, "-c", _SHORT_PROGRAMS, store.path).hears("ready")
    assert [finding["kind"] for finding in scan(lab).json["findings"]] == ["stuck_run"]
