"""`report`, on a made-up night whose every figure is known."""

import json
import re

import pytest

from fixtures.builder import call, step, text
from tests.support import HOUR, MINUTE, ago, holder, intend, says, soon
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.ledger import Ledger


def end(store, run_id, at, status="FINISHED", error=None, tokens=0):
    store.end(run_id, at, status, error)
    store.set(run_id, usage_json=json.dumps({"totalTokens": tokens}))


def acted(lab, store, run_id, name, at, **fields):
    action = Action(run_id, "agent", str(store.path), name, 1, at, beside_owner=True, **fields)
    over = action._replace(outcome=Outcome.DONE, closed_at=at, committed=True, told=2)
    intend(Ledger(str(lab.state), writable=True), over)


@pytest.fixture
def night(lab, store, watch):
    """A daemon's sweeps record it, at the times that they are given."""
    dusk, watching = float(int(ago(10 * HOUR))), watch(record=True)

    store.start("run-ancient", dusk - 900 * HOUR, text())
    end(store, "run-ancient", dusk - 900 * HOUR, "ERROR", "ECONNRESET", 7)
    store.start("run-well", dusk, text())
    end(store, "run-well", dusk + 60, tokens=1000)
    store.start("run-meant", dusk, text())
    end(store, "run-meant", dusk + 60, "CANCELLED")

    store.start("run-crash", dusk, call("a", "edit", path="a"), agent="crash")
    watching.at(dusk + MINUTE)
    store.end("run-crash", dusk + MINUTE, "CANCELLED", by_owner=False)
    acted(lab, store, "run-crash", ActionName.CANCEL, dusk + MINUTE, policy_key="orphaned")
    store.start("run-restart", dusk + 5 * MINUTE, text(), agent="crash")
    end(store, "run-restart", dusk + 6 * MINUTE, tokens=200)

    # After a step of the clock, a process of any age may be a run's owner.
    holder(lab, store)
    watching.sweeper.reader.clock_stepped(ago(-1))
    store.start("run-hang", at := dusk + HOUR, call("a", "edit", path="b"), agent="hang")
    store.name("run-hang", "billing")
    watching.at(at + 11 * MINUTE)
    end(store, "run-hang", at + 11 * MINUTE, "CANCELLED", tokens=30)
    acted(lab, store, "run-hang", ActionName.CANCEL, at + 11 * MINUTE, owes_resend=True)
    acted(lab, store, "run-hang", ActionName.RESEND, at + 11 * MINUTE + 1, new_run_id="run-resent")
    store.start("run-resent", at + 12 * MINUTE, text(), agent="hang")
    end(store, "run-resent", at + 13 * MINUTE, tokens=4)

    store.start("run-loop", at := dusk + 2 * HOUR)
    for n in range(61):
        store.add("run-loop", at + 10 * n, *step(n, "read", {"content": "same"}, path="c"))
    watching.at(at + 10 * MINUTE)
    end(store, "run-loop", at + 10 * MINUTE, "CANCELLED", tokens=50_000)
    acted(lab, store, "run-loop", ActionName.CANCEL, at + 10 * MINUTE, policy_key="looping")

    for n in range(4):
        store.start(f"run-down-{n}", at := dusk + 3 * HOUR + n * MINUTE, agent=f"down-{n}")
        end(store, f"run-down-{n}", at, "ERROR", "Protocol error")
        watching.at(at + 1)
    for n in range(1, 4):
        store.start(f"run-up-{n}", at := dusk + 3 * HOUR + 20 * MINUTE, text(), agent=f"down-{n}")
        end(store, f"run-up-{n}", at + 5, tokens=100_000)
    watching.at(at + 6)

    store.start("run-unpaid", at := dusk + 5 * HOUR, text())
    end(store, "run-unpaid", at, "ERROR", "You have an unpaid invoice")
    return dusk


def test_a_night_with_a_hang_a_crash_a_loop_an_outage_and_a_permanent_error(lab, night):
    report = says(lab, "report", "--json").json

    told = [(each["kind"], each["seconds_lost"], each["tokens"]) for each in report["incidents"]]
    assert told == [
        ("crash", 5 * MINUTE, 200),
        ("hang", 12 * MINUTE, 34),
        ("loop", 10 * MINUTE, 50_000),
        ("outage", 19 * MINUTE, 300_000),
        ("failure", 0, 0),
    ]
    assert report["totals"] == {
        "runs": {"finished": 6, "cancelled": 4, "error": 5},
        "incidents": dict.fromkeys(("crash", "hang", "loop", "outage", "failure"), 1),
        "endings": {"finished": 5, "undone": 3},
        "actions": {"cancel": 3, "resend": 1},
        "seconds_lost": 46 * MINUTE,
        "tokens": 351_234,
        "tokens_in_incidents": 350_234,
    }
    undone = [each["run_id"].removeprefix("run-") for each in report["undone"]]
    assert undone == ["unpaid", "down-0", "loop", "ancient"]
    assert report["recurring_tools"] == [{"name": "edit", "times": 2}]
    assert report["recurring_errors"] == [{"error": "Protocol error", "times": 4}]
    crash, hang = ([step["what"] for step in each["story"]] for each in report["incidents"][:2])
    assert crash[1:] == ["watchdogd cancelled it.", "Its program sent again.", "It finished."]
    assert hang[1:] == ["watchdogd cancelled it.", "watchdogd resent it.", "It finished."]


def test_the_period_and_the_workspace_narrow_the_incidents_but_no_period_hides_undone_work(
    lab, night
):
    report = says(lab, "report", "--json", "--since", "9h30m", "--until", "8h30m").json
    assert [each["kind"] for each in report["incidents"]] == ["hang"] and len(report["undone"]) == 4

    elsewhere = says(lab, "report", "--json", "--workspace", lab.workspace("other")).json
    assert elsewhere["incidents"] == elsewhere["undone"] == []
    assert elsewhere["totals"]["actions"] == {}
    assert "is later than" in says(lab, "report", "--until", "2d", statuses=(2,)).err


def test_its_text_starts_with_the_undone_work_and_a_clean_scan_points_to_it(lab, night):
    shown, markdown = says(lab, "report").out, says(lab, "report", "--markdown").out
    assert shown.startswith("Work that is still undone: 4\n- run-unpaid")
    assert re.search(r"(?m)^    watchdogd resend run-ancient .*--set resend.tools=TOOLS$", shown)
    assert "- Hang: `billing` `run-hang` in" in markdown and "- Time lost: 46m\n" in markdown
    assert "`watchdogd report` lists it" in says(lab, "--scan").out


def test_with_nothing_at_all_it_says_so_and_an_unreadable_store_is_never_a_quiet_night(lab, store):
    assert "still undone: none" in says(lab, "report").out and not lab.state.exists()
    store.path.write_text("not a database, " * 100)
    assert says(lab, "report", statuses=(3,)).out.startswith("Stores that could not be read")


def test_no_command_that_it_gives_can_do_work_twice(lab, store):
    holder(lab, store)
    for name in ("blocked", "woke"):
        store.start(f"run-{name}", at := soon(), text())
        store.end(f"run-{name}", at, "CANCELLED", by_owner=False)
        acted(lab, store, f"run-{name}", ActionName.CANCEL, at)
    store.add("run-woke", at + 1, text())
    store.start("run-done", ago(2 * HOUR), text(), {"type": "usage"})
    store.end("run-done", ago(2 * HOUR), "ERROR", "ECONNRESET")

    report = says(lab, "report", "--json", "--store", store.path).json

    [blocked] = report["undone"]
    assert "first" in blocked["why"] and "--beside-owner" not in blocked["command"]
    assert f"--store {store.path}" in blocked["command"]
    assert report["totals"]["endings"] == {"stopped": 1}
    refused = ("resend", "done", "--if-unfinished", "--set", "resend.tools=all")
    assert "held (turn_ended)" in says(lab, *refused, statuses=(1,)).out
