"""`explain` reads other stores only where they could change its answer."""

import shutil

import pytest

from fixtures.builder import call, store_in, text
from tests.support import HOUR, ago, daemon, hears, intend, says, scan, stop, sweeps
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.ledger import Ledger

RUN = "run-3f2a91c0-0000-4000-8000-000000000000"
SHORT = RUN[:12]
UNREAD = "the status is new to watchdogd"


@pytest.fixture
def app(lab):
    """Beside a store that gives a warning whenever a sweep reads it."""
    odd = store_in(lab.home, lab.workspace("odd"))
    odd.start("run-3f2a-odd", ago(HOUR), text())
    odd.set("run-3f2a-odd", status="PONDERING")
    return store_in(lab.home, lab.workspace())


def test_a_recorded_problem_is_explained_from_its_own_store(lab, app):
    app.start(RUN, ago(HOUR), call("a", "edit"))
    scan(lab, "--record")
    # A search would find this run too, and refuse.
    twin = store_in(lab.home, lab.workspace("twin"))
    twin.start(f"{SHORT}-1111", ago(HOUR), text())

    explained = says(lab, "explain", SHORT, "--json")

    assert explained.json["finding"]["kind"] == "stuck_run" and UNREAD not in explained.err
    assert "matches 3 runs" in says(lab, "explain", "3f2a", statuses=(2,)).err
    assert "matches 2 runs" in says(lab, "cancel", SHORT, statuses=(2,)).err


def test_a_recorded_run_is_found_after_its_store_has_moved(lab, app):
    app.start(RUN, ago(HOUR), call("a", "edit"))
    scan(lab, "--record")
    moved = app.path.parent.rename(app.path.parent.with_name("moved"))
    assert says(lab, "explain", SHORT, "--json").json["run"]["store"] == str(moved / "index.db")


def test_a_daemon_spares_the_other_stores_until_they_show_an_outage_or_a_copy(lab, app):
    def fail(store, run_id):
        with store.batch():
            store.start(run_id, ago(60))
            store.end(run_id, ago(60), "ERROR", "ECONNRESET")

    fail(app, RUN)
    running = daemon(lab)
    hears(running, "found", "failed_run")
    sweeps(lab, 1)
    alone = says(lab, "explain", SHORT, "--json")
    assert alone.json["finding"]["kind"] == "failed_run" and UNREAD not in alone.err

    for name in ("b", "c"):
        fail(store_in(lab.home, lab.workspace(name)), f"run-{name}")
    hears(running, "found", "outage")
    sweeps(lab, 1)
    assert says(lab, "explain", SHORT, "--json").json["finding"]["kind"] == "outage"

    shutil.copytree(app.path.parent, lab.home / ".cursor/projects/copy")
    sweeps(lab, 2)
    assert "matches 2 runs" in says(lab, "explain", SHORT, statuses=(2,)).err

    shutil.rmtree(lab.home / ".cursor/projects/copy")
    stop(running)
    assert says(lab, "explain", SHORT, "--json").json["finding"]["kind"] == "outage"


def test_the_cap_keeps_room_for_a_resend_that_is_owed_in_another_store(lab, app):
    app.start(RUN, ago(HOUR), call("a", "edit"))
    other = store_in(lab.home, lab.workspace("other"))
    other.start("run-owed", ago(HOUR), text())
    other.end("run-owed", ago(60), "CANCELLED")
    cancel = Action("run-owed", "agent-run-owed", str(other.path), ActionName.CANCEL, 1, ago(60))
    done = {"outcome": Outcome.DONE, "closed_at": ago(60), "due_at": ago(60), "told": 1}
    ledger = Ledger(str(lab.state), writable=True)
    intend(ledger, cancel._replace(owes_resend=True, **done))
    # The owed resend has failed once, and waits for its next try.
    retry = cancel._replace(name=ActionName.RESEND, try_number=1, outcome=Outcome.FAILED, told=1)
    intend(ledger, retry._replace(closed_at=ago(-HOUR)))
    policy = ("--action", "resend", "--set", "resend.tools=all", "--set", "policy.max_actions=3")

    finding = says(lab, "explain", SHORT, "--json", *policy).json["finding"]

    assert finding["actions"][0]["hold"] == "max_actions"
