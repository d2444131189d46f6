"""A ledger of 100,000 actions, against an empty one."""

import os
import shutil
import sqlite3
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench.measure import (
    DAY,
    WATCHDOGD,
    Figure,
    median_seconds,
    megabytes,
    seconds_and_peak,
    started_daemon,
    stop,
)
from bench.orphans import CANCEL_ALL, ORPHANS, make_orphans
from fixtures.lab import Lab
from watchdogd.ledger import Ledger
from watchdogd.ledger.file import FILE

ACTIONS = 100_000
_NUMBERS = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ACTIONS})"
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _fill(file: Path, newest_ago: float) -> None:
    """Copies of a real cancel and its three events, spread over the 29 days up to that long ago."""
    with closing(sqlite3.connect(file)) as db, db:
        [(model,)] = db.execute("SELECT run_id FROM actions LIMIT 1")
        at = f"{time.time() - newest_ago} - i * {29 * DAY / ACTIONS}"
        run_id = "printf('run-%08x-copy', i)"
        own = {"id": "i", "run_id": run_id, "started_at": at, "due_at": at, "closed_at": at}
        names = [column[1] for column in db.execute("PRAGMA table_info(actions)")]
        values = ", ".join(own.get(name, name) for name in names)
        db.execute(
            f"{_NUMBERS} INSERT INTO actions SELECT {values} FROM n, actions WHERE run_id = ?",
            [model],
        )
        db.execute(
            f"""{_NUMBERS} INSERT INTO events (at, run_id, event)
            SELECT {at}, {run_id}, replace(event, run_id, {run_id})
            FROM n, events WHERE run_id = ?""",
            [model],
        )


def _cancelling(lab: Lab, state: Path) -> tuple[float, float]:
    """Seconds for a daemon to cancel 100 orphans and tell of it, and its MB afterwards."""
    shutil.rmtree(lab.state, ignore_errors=True)
    shutil.copytree(state, lab.state)
    make_orphans(lab, 10)
    os.sync()
    began = time.perf_counter()
    daemon = started_daemon(lab, *CANCEL_ALL)
    daemon.until(lambda: daemon.out.count('"resolved"') == ORPHANS)
    measured = time.perf_counter() - began, megabytes(daemon)
    stop(daemon)
    return measured


def _history_megabytes(lab: Lab, state: Path) -> float:
    done = lab.start(
        sys.executable, "-c", _PEAK, WATCHDOGD, "history", "0000c350", "--state-dir", state
    )
    if done.status != 0 or ("Cancelled. " in done.out) != (state.name == "full"):
        raise RuntimeError(str(done))
    return int(done.out.split()[-1]) / 1000


def two_ledgers(lab: Lab, newest_ago: float = 0.0) -> tuple[Path, Path]:
    """The state folders of an empty one and a full one."""
    full, empty = lab.root / "full", lab.root / "empty"
    Ledger(str(empty), writable=True).prune(0.0)
    make_orphans(lab, 1)
    seconds_and_peak(lab.watchdogd("--scan", *CANCEL_ALL, "--state-dir", full))
    _fill(full / FILE, newest_ago)
    return empty, full


def long_ledger(lab: Lab) -> Iterator[Figure]:
    empty, full = two_ledgers(lab)
    states = full, empty
    yield Figure("ledger, MB", (full / FILE).stat().st_size / 1e6)

    make_orphans(lab, 1)
    for name, words in (("--scan", ["--scan"]), ("history RUN", ["history", "0000c350"])):
        both = [(WATCHDOGD, *words, "--json", "--state-dir", state) for state in states]
        slow, quick = median_seconds(lab, both, rounds=11)
        yield Figure(f"{name}: times the cost with an empty ledger", slow / quick, at_most=1.5)
    large, small = (_history_megabytes(lab, state) for state in states)
    yield Figure("history RUN: times the memory", large / small, at_most=1.5)

    rounds = [(*_cancelling(lab, full), *_cancelling(lab, empty)) for _ in range(3)]
    slow, large, quick, small = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("the daemon: times the memory", large / small, at_most=1.5)
    yield Figure("the daemon: times as long to cancel 100 orphans", slow / quick, at_most=1.5)
