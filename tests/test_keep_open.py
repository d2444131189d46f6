"""A program that starts while we hold its store open, or begin to, meets no lock."""

import sys

import pytest

from fixtures.builder import text
from tests.support import HOUR, ago, holder
from watchdogd.actions.job import CalledOff
from watchdogd.actions.keep_open import kept_open

# As the SDK starts: with no busy timeout.
_PROGRAMS = """
import json, sqlite3, sys, time
while True:
    db = sqlite3.connect(sys.argv[1], timeout=0, isolation_level=None)
    try:
        db.execute("PRAGMA journal_mode = WAL").fetchall()
        print('{"opened": true}', flush=True)
    except sqlite3.Error as error:
        print(json.dumps({"failed": str(error)}), flush=True)
    db.close()
    time.sleep(0.0005)
"""


@pytest.mark.full
def test_a_stream_of_programs_meets_no_lock(lab, store):
    programs = lab.start(sys.executable, "-c", _PROGRAMS, store.path)
    programs.hears("opened")

    for _ in range(3000):
        with kept_open(str(store.path)):
            pass

    assert "failed" not in programs.out and programs.alive


def test_a_program_that_closes_meanwhile_is_not_the_last(lab, store):
    with kept_open(str(store.path)):
        assert lab.start(sys.executable, "-c", _ONE_PROGRAM, store.path).status == 0
        assert store.path.with_name("index.db-wal").exists()


_ONE_PROGRAM = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("SELECT * FROM runs").fetchall()
db.close()
"""


def test_a_store_whose_program_has_lost_its_locks_is_not_entered(lab, store):
    holder(lab, store, "loses its locks")
    with pytest.raises(CalledOff, match="without its locks"), kept_open(str(store.path)):
        pass


def test_programs_that_come_and_go_are_not_taken_for_one_without_locks(lab, store, watch):
    store.start("run-1", ago(HOUR), text())
    lab.start(sys.executable, "-c", _PROGRAMS, store.path).hears("opened")
    holds = [hold for _ in range(60) for hold in watch(action="cancel").holds(ago(0))]
    assert set(holds) == {("cancel", "dry_run")}
