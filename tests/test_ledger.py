"""The ledger: its formats, its faults, and `history`."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from fixtures.builder import StoreBuilder, text
from tests.support import (
    FORMAT_1,
    HOUR,
    ROOT,
    ago,
    daemon,
    events,
    hears,
    hears_action,
    intend,
    ledger,
    outcomes,
    scan,
    stop,
)
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.core.telling.reports import ActionReport, Announcement, Change
from watchdogd.ledger import Ledger
from watchdogd.ledger.file import FORMATS
from watchdogd.ledger.migrations import migrations

CANCEL = ("--action", "cancel")
DAY = 24 * HOUR


def history(lab, *arguments):
    done = lab.watchdogd("history", "--json", *arguments)
    assert done.status == 0, str(done)
    return [(event["event"], event["finding"]["run_id"]) for event in done.json["events"]]


def copy_of(lab, saved):
    lab.state.mkdir(parents=True)
    return shutil.copy(saved, lab.state / "ledger.db")


def tables(file):
    with closing(sqlite3.connect(file)) as db:
        names = ("actions", "findings", "events")
        return {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in names}


def has_all_of(new, old):
    """Whether the JSON is the same, but for fields that have been added."""
    if isinstance(old, dict):
        return all(has_all_of(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return all(has_all_of(*pair) for pair in zip(new, old, strict=True))
    return new == old


@pytest.mark.parametrize("writable", [False, True])
@pytest.mark.parametrize("number", range(1, FORMATS + 1))
def test_a_ledger_saved_in_any_format_opens_whole(lab, number, writable):
    file = copy_of(lab, ROOT / f"fixtures/ledgers/format-{number}.db")
    before = tables(file)
    opened = Ledger(str(lab.state), writable=writable)

    actions = opened.actions.all()
    assert [(a.name, a.outcome, a.attempts_used, a.new_run_status) for a in actions] == [
        ("cancel", "done", 0, None),
        ("terminate", "done", 0, None),
        ("resend", "done", 1, "ERROR"),
    ]
    resend = actions[2]
    chain = opened.actions.about([resend.new_run_id]).chain(resend.new_run_id)
    assert chain == [resend.run_id, resend.new_run_id]
    assert opened.actions.findings_behind([resend.id])[resend.id].kind == "stuck_run"
    assert [each.finding.kind for each in opened.findings.standing()] == ["failed_run"]
    assert len(opened.rows("_sqlite_migrations")) == (FORMATS if writable else number)
    opened.close()
    for name, rows in tables(file).items():
        assert [row[: len(old)] for row, old in zip(rows, before[name], strict=True)] == before[
            name
        ]
    shown = lab.watchdogd("history", "--json")
    assert shown.status == 0
    assert has_all_of(shown.json["events"], [json.loads(row[-1]) for row in before["events"]])
    assert shown.json["events"] != []


@pytest.mark.parametrize(
    ("committed", "status", "outcome"),
    [(0, "RUNNING", "called_off"), (1, "RUNNING", "called_off"), (1, "CANCELLED", "done")],
)
def test_an_action_that_was_under_way_in_format_1_is_settled(
    lab, store, committed, status, outcome
):
    with closing(sqlite3.connect(copy_of(lab, FORMAT_1))) as db, db:
        [(run_id,)] = db.execute(
            """UPDATE actions SET closed_at = NULL, outcome = NULL, reason = '', told = 0,
            owner_released = NULL, owes_resend = 0, committed = ?, store = ?
            WHERE name = 'cancel' RETURNING run_id""",
            (committed, bytes(store.path)),
        ).fetchall()
    store.start(run_id, ago(HOUR), text())
    if status == "CANCELLED":
        store.end(run_id, ago(9), status, by_owner=False)

    scan(lab, "--record", "--set", "keep_history=36500d")

    cancel, *others = ledger(lab)
    assert (cancel.outcome, cancel.open, cancel.told, len(others)) == (outcome, False, 1, 2)
    assert lab.row(run_id)["status"] == status


def test_the_count_of_formats_is_that_of_the_migrations():
    import sqlite_utils

    assert len(migrations.pending(sqlite_utils.Database(memory=True))) == FORMATS


def test_a_new_ledger_does_not_reuse_the_ids_of_the_one_that_it_replaces(lab):
    ledgers = (Ledger(str(lab.root / name), writable=True) for name in "ab")
    intents = (Action("run-1", "agent", "/a", ActionName.CANCEL, 1, at) for at in (1e9, 1e9 + 1))
    assert len({intend(each, next(intents)) for each in ledgers}) == 2


def test_of_two_watchdogds_that_saw_the_same_past_only_one_may_act(lab):
    one, two = (Ledger(str(lab.state), writable=True) for _ in range(2))
    seen = one.actions.about([]), two.actions.about([])
    first, second = (Action(run, "agent", "/a", ActionName.CANCEL, 1, 0.0) for run in "ab")
    assert intend(one, first, seen[0]) == 1
    assert intend(two, second, seen[1]) is None
    assert intend(two, second) == 2


def damage(lab, how):
    lab.state.mkdir(parents=True)
    file = lab.state / "ledger.db"
    if how == "garbage":
        file.write_text("hello " * 999)
    elif how == "a folder":
        file.mkdir()
    elif how == "truncated":
        file.write_bytes((ROOT / "fixtures/ledgers/format-1.db").read_bytes()[:9000])
    else:
        shutil.copy(ROOT / "fixtures/ledgers/format-1.db", file)
        with sqlite3.connect(file) as db:
            db.execute(
                {
                    "newer": "INSERT INTO _sqlite_migrations (name) VALUES "
                    + ", ".join(f"('m{900 + number}')" for number in range(FORMATS)),
                    "bad row": "UPDATE actions SET name = 'explode', run_id = 'run-1' WHERE id = 1",
                    "bad finding": "UPDATE findings SET finding = '[]'",
                }[how]
            )
        db.close()
    return file


@pytest.mark.parametrize(
    "how", ["garbage", "a folder", "truncated", "newer", "bad row", "bad finding"]
)
def test_with_a_damaged_ledger_reporting_goes_on_and_nothing_is_done(lab, store, how):
    store.start("run-1", ago(HOUR), text())
    file = damage(lab, how)
    before = file.is_file() and file.read_bytes()

    reporting, acting = scan(lab), scan(lab, *CANCEL)

    assert (reporting.status, acting.status) == (1, 3)
    assert str(file) in reporting.err and outcomes(acting.json["findings"][0]) == [
        ("cancel", "ledger")
    ]
    assert lab.row("run-1")["status"] == "RUNNING"
    if how not in ("bad row", "bad finding"):
        assert (file.is_file() and file.read_bytes()) == before


def test_a_ledger_that_is_moved_away_just_as_it_is_opened_is_started_afresh(lab):
    program = """
import os, sys
from watchdogd.ledger import Ledger
state, file = sys.argv[1:]
def move_once(event, _):
    if event == "sqlite3.connect" and not os.path.exists("aside"):
        os.rename(file, "aside")
sys.addaudithook(move_once)
print(Ledger(state, writable=True).actions.all())
"""
    opening = lab.start(sys.executable, "-c", program, lab.state, damage(lab, "garbage"))

    assert opening.status == 0 and opening.out == "[]\n", str(opening)
    assert (lab.root / "aside").read_text().startswith("hello")


def test_a_daemon_acts_again_once_a_damaged_ledger_is_moved_away(lab, store):
    store.start("run-1", ago(HOUR), text())
    file = damage(lab, "garbage")
    watching = daemon(lab, *CANCEL)
    hears_action(watching, "cancel", "ledger")

    file.rename(lab.root / "aside")

    hears_action(watching, "cancel", "done")
    stop(watching)
    assert len(events(watching, "found")) == 1 and watching.err.count("Reporting goes on") == 1


MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]


@pytest.mark.skipif(
    not shutil.which("unshare")
    or subprocess.run([*MOUNTS, "true"], capture_output=True).returncode,
    reason="this machine allows no mount namespace",
)
@pytest.mark.parametrize("has_ledger", [False, True])
def test_on_a_full_disk_reporting_goes_on_and_nothing_is_done(lab, store, has_ledger):
    store.start("run-1", ago(HOUR), text())
    lab.state.mkdir(parents=True)
    watchdogd = f"{sys.executable} -m watchdogd --scan --json"
    script = f"""mount -t tmpfs -o size=256k none {lab.state} || exit 9
        {f"{watchdogd} --record --workspace /none >/dev/null" if has_ledger else ""}
        cat /dev/zero >{lab.state}/filler 2>/dev/null
        {watchdogd} --action cancel"""

    done = lab.start(*MOUNTS, "sh", "-c", script)

    assert (done.status, outcomes(done.json["findings"][0])) == (3, [("cancel", "ledger")]), str(
        done
    )
    assert "Free some space" in done.err and lab.row("run-1")["status"] == "RUNNING"


def test_history_is_by_run_workspace_and_time_and_old_entries_are_pruned(lab, store, watch):
    other = StoreBuilder(store.path.parent.with_name("1") / "index.db", "/srv/other")
    watching, then = watch(record=True), ago(40 * DAY)
    store.start("run-old", then, text())
    store.start("run-standing", then + 1, text())
    watching.at(then + HOUR)
    store.end("run-old", then + HOUR)
    watching.at(then + HOUR + 1)
    other.start("run-new", ago(2 * HOUR), text())
    watching.at(ago(HOUR))

    old = [("found", "run-old"), ("found", "run-standing"), ("resolved", "run-old")]
    assert history(lab) == [*old, ("found", "run-new")]
    assert history(lab, "ol") == [old[0], old[2]]
    assert (
        history(lab, "--since", "2h")
        == history(lab, "--workspace", "/srv/other")
        == [("found", "run-new")]
    )
    assert history(lab, "--until", "39d") == old
    assert history(lab, "--since", "2999-01-01") == []
    assert lab.watchdogd("history", "--since", "whenever").status == 2

    hears(running := daemon(lab), "found")
    stop(running)
    assert history(lab) == [("found", "run-standing"), ("found", "run-new")]


@pytest.mark.parametrize("hold", [HoldCode.BUSY, HoldCode.NOT_LATEST])
def test_history_does_not_say_of_a_resend_that_was_made_that_it_was_not(lab, store, watch, hold):
    """A daemon records such a hold when a person resends the run at the same moment."""
    store.start("run-1", ago(HOUR), text())
    (watching := watch()).at(ago(0))
    made = ActionReport(ActionName.RESEND, "run-1", Outcome.DONE, "", 1, new_run_id="run-2")
    held = ActionReport(ActionName.RESEND, "run-1", Outcome.HELD, "", hold=hold)
    finding = watching.sweep.reports[0]._replace(actions=(made, held))
    told = Announcement(Change.ACTED, ago(0), finding)
    Ledger(str(lab.state), writable=True).findings.add_to_history(told)

    done = lab.watchdogd("history")

    assert done.status == 0 and "Resent." in done.out and "Not resent" not in done.out


def test_history_tells_how_a_resend_ended(lab):
    lab.state.mkdir(parents=True)
    shutil.copy(ROOT / "fixtures/ledgers/format-1.db", lab.state / "ledger.db")
    done = lab.watchdogd("history", ledger(lab)[2].new_run_id)
    assert done.status == 0
    assert [done.out.count(part) for part in ("Cancelled. ", "Resent. ", "ended as ERROR")] == [
        1,
        1,
        1,
    ]
