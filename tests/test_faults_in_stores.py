"""Broken stores: no traceback, no false "healthy", no wrong action, and no other store hidden."""

import itertools
import os
import shutil
import sqlite3
import sys

import pytest

from fixtures.builder import StoreBuilder, call, text
from tests.support import HOUR, ago, daemon, events, hears, holder, scan, soon, stop, sweeps
from watchdogd.modes.scan import Scanner


@pytest.fixture
def other(store):
    """A second store with a stuck run, which the test then breaks."""
    built = StoreBuilder(store.path.parent.with_name("1") / "index.db")
    with built.batch():
        built.start("run-other", ago(HOUR), *[text()] * 200)
    store.start("run-good", ago(HOUR), text())
    return built


def replace_with(make):
    return lambda store: (store.path.unlink(), make(store.path))


def half_created(path):
    with sqlite3.connect(path) as db:
        db.execute("CREATE TABLE agents (agent_id, workspace_ref)")
    db.close()


def zero_a_page(store):
    with open(store.path, "r+b") as file:
        file.seek(4096)
        file.write(bytes(5 * 4096))


BREAKAGES = {
    "empty": (lambda store: store.path.write_bytes(b""), "empty"),
    "truncated": (lambda store: os.truncate(store.path, 20_000), "damaged or truncated"),
    "overwritten in part": (zero_a_page, "damaged or truncated"),
    "not SQLite": (lambda store: store.path.write_text("hello " * 999), "not a SQLite database"),
    "mid-creation": (replace_with(half_created), "still being created"),
    "lacks a column": (lambda s: s.sql("ALTER TABLE runs DROP COLUMN status"), "no column status"),
    "status is garbled": (lambda s: s.set("run-other", status="RUNNING."), "missing or damaged"),
    "a FIFO": (replace_with(os.mkfifo), "not a regular file"),
    "a FIFO for a WAL": (lambda store: os.mkfifo(f"{store.path}-wal"), "not a regular file"),
    "a FIFO for a -shm": (lambda store: os.mkfifo(f"{store.path}-shm"), "not a regular file"),
    "a folder": (replace_with(os.mkdir), "not a regular file"),
    "a symlink loop": (replace_with(lambda path: path.symlink_to(path)), "symbolic links"),
    "a dangling symlink": (replace_with(lambda path: path.symlink_to("/no/such")), "gone"),
    "seq is text": (
        lambda s: s.sql("UPDATE run_events SET seq = 'x' WHERE seq = 1"),
        "not a number",
    ),
}


@pytest.mark.parametrize("fault", BREAKAGES)
def test_a_broken_store_is_named_with_its_cause_and_hides_no_other(lab, other, fault):
    do_break, cause = BREAKAGES[fault]
    do_break(other)

    done = scan(lab)

    good, broken = done.json["stores"]
    assert (done.status, good["error"], broken["path"]) == (3, None, str(other.path))
    assert cause in broken["error"]
    assert [finding["run_id"] for finding in done.json["findings"]] == ["run-good"]


@pytest.mark.parametrize("command", [("tune",), ("explain", "run-other"), ("cancel", "run-other")])
def test_other_commands_say_so_too(lab, other, command):
    other.path.write_text("hello " * 999)
    done = lab.watchdogd(*command)
    assert done.status == 3 and "not a SQLite database" in done.out + done.err


def test_a_store_that_is_locked_in_a_write_says_so(lab, other):
    locking = f"""
import sqlite3, threading
db = sqlite3.connect({str(other.path)!r}, isolation_level=None)
db.executescript("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE; DELETE FROM runs")
print('{{"ready": 1}}', flush=True)
threading.Event().wait()"""
    lab.start(sys.executable, "-c", locking).hears("ready")
    done = scan(lab)
    assert done.status == 3 and "locked" in done.json["stores"][1]["error"]


def test_a_write_in_progress_does_not_keep_us_from_reading(store, watch, lab):
    store.start("run-1", ago(HOUR), text())
    with store.batch() as db:
        db.execute("UPDATE runs SET status = 'FINISHED'")
        assert [finding["run_id"] for finding in scan(lab).json["findings"]] == ["run-1"]


def test_columns_may_come_and_go(store, watch):
    store.start("run-1", ago(HOUR), call("a", "edit"))
    store.sql("ALTER TABLE runs ADD COLUMN colour TEXT")
    for column in ("model_params_json", "result", "expired_at", "started_at", "error_code"):
        store.sql(f"ALTER TABLE runs DROP COLUMN {column}")
    store.sql("ALTER TABLE agents DROP COLUMN metadata_json")
    assert watch().kinds(soon()) == [("stuck_run", "open_call")]


def test_a_status_that_is_new_to_us_is_not_judged_and_says_so(store, watch):
    store.start("run-1", ago(HOUR), text())
    store.set("run-1", status="PAUSED")
    watching = watch(action="cancel")
    assert watching.at(soon()) == [] and "not judged" in watching.warnings[0]


def test_a_leftover_wal_is_read_so_a_finished_run_is_not_taken_for_stuck(lab, store, watch):
    store.start("run-1", ago(HOUR), text())
    writer = holder(lab, store)
    store.end("run-1", ago(HOUR))
    writer.crash()

    assert watch().at(soon()) == []
    store.path.with_name("index.db-shm").unlink()
    assert watch().at(soon()) == []
    store.path.with_name("index.db-wal").unlink()
    assert watch().kinds(soon()) == [("stuck_run", "silence")]


def test_a_store_that_breaks_while_watched_is_told_once_and_resolves_nothing(lab, other):
    watching = daemon(lab)
    watching.until(lambda: len(events(watching, "found")) == 2)
    whole = other.path.read_bytes()

    (broken := lab.root / "broken").write_text("hello " * 999)
    broken.replace(other.path)
    assert hears(watching, "store_error")["store"] == str(other.path)
    sweeps(lab)
    (mended := lab.root / "mended").write_bytes(whole)
    mended.replace(other.path)
    watching.until(lambda: "can be read again" in watching.err)
    stop(watching)

    assert [event["event"] for event in watching.said] == ["found", "found", "store_error"]


def store_errors(watching):
    return [event["store"] for event in watching.events if event["event"] == "store_error"]


def test_a_store_that_is_slow_to_be_created_is_no_error_however_often_we_look(other, watch):
    whole, watching, began = other.path.read_bytes(), watch(), soon()
    other.path.write_bytes(b"")
    for later in (0, 0.1, 0.2, 2):
        watching.at(began + later)
    other.path.write_bytes(whole)

    assert len(watching.at(began + 2.1)) == 2
    assert store_errors(watching) == watching.warnings == []


def test_a_store_that_stays_half_created_is_told_once_at_the_next_poll(other, watch):
    other.path.write_bytes(b"")
    watching, began = watch(), soon()
    for later in (0, 5):
        watching.at(began + later)
    assert store_errors(watching) == [str(other.path)]
    watching.at(began + 10)
    assert store_errors(watching) == [str(other.path)]


def test_a_scan_waits_for_a_store_that_is_being_created(other, watch):
    whole, watching, asked = other.path.read_bytes(), watch(), itertools.count()
    other.path.write_bytes(b"")

    def is_stopping():
        """A scan asks this each time that it has to wait."""
        if next(asked) == 2:
            other.path.write_bytes(whole)
        return False

    done = Scanner(watching.sweeper, watching.scope, is_stopping).scan()

    assert [store.error for store in done.stores] == [None, None] and len(done.findings) == 2


def test_a_recorded_scan_tells_of_a_store_that_stays_half_created(lab, other, webhook):
    other.path.write_bytes(b"")
    scan(lab, "--record", "--set", "notify.only_when_needed=true", *webhook.flags)
    assert "Action needed: A store cannot be read" in webhook.titles()


def test_a_renamed_store_keeps_its_findings_and_a_deleted_one_ends_them(other, watch):
    watching = watch()
    watching.at(soon())
    renamed = other.path.parent.rename(other.path.parent.with_name("sha256"))
    assert str(renamed / "index.db") in [finding["store"] for finding in watching.at(soon())]
    shutil.rmtree(renamed)
    assert [finding["run_id"] for finding in watching.at(soon())] == ["run-good"]
    assert [(e["event"], e.get("resolution")) for e in watching.events[2:]] == [
        ("resolved", "ended")
    ]


def test_a_replaced_store_is_read_afresh(lab, store, watch):
    noon = soon()
    store.start("run-1", noon, call("a", "task"))
    watching = watch("budgets.orphaned=2h")
    assert watching.at(noon + 1) == []
    twin = StoreBuilder(lab.root / "twin/index.db")
    twin.start("run-1", noon + 1, text(), text())

    twin.path.replace(store.path)

    [finding] = watching.at(noon + 700)
    assert (finding["cause"], finding["open_calls"]) == ("silence", [])


def test_a_link_that_is_pointed_at_another_store_is_followed(lab, store, watch):
    (link := lab.root / "current").symlink_to(store.path.parent)
    watching = watch(stores=(str(link),))
    assert watching.at(soon() + 9) == []
    StoreBuilder(lab.root / "next/index.db").start("run-1", ago(HOUR), text())
    link.unlink()
    link.symlink_to("next")
    assert watching.kinds(soon() + 9) == [("stuck_run", "silence")]


def test_a_flood_of_active_runs_is_refused_with_its_limit(store, watch):
    store.sql(
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i <= 50000)
        INSERT INTO runs (run_id, agent_id, turn_number, status, created_at, updated_at)
        SELECT i, i, 1, 'RUNNING', '', '' FROM n"""
    )
    watching = watch()
    assert watching.at(soon()) == [] and "over 50,000" in watching.sweep.judgement.stores[0].error
