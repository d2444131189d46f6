"""The whole `--scan --json` process on a large store."""

import json
import os
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import yardsticks
from bench.measure import DAY, WATCHDOGD, Figure, median_seconds
from fixtures.builder import StoreBuilder, call, text
from fixtures.lab import Lab
from watchdogd.ledger import Ledger

STUCK = 10
ROUNDS = 25


def conversation(events: int, read_every: int = 20, read_lines: int = 64) -> list[dict[str, Any]]:
    """Text deltas, and now and then two events that open and close a read; by default of 1 kB."""
    content = "a line of code\n" * read_lines
    result = {"result": {"status": "success", "value": {"content": content}}}
    messages = []
    for number in range(events // read_every):
        messages += [text("a few words of an answer ")] * (read_every - 2)
        messages += [call(f"call-{number}", "read", path="src/app.py")]
        messages += [call(f"call-{number}", "read", "completed", path="src/app.py") | result]
    return messages


def add_history(
    store: StoreBuilder, runs: int, messages: list[dict[str, Any]], ago: float = 9 * DAY
) -> None:
    """Finished runs, each copied from the first."""
    long_ago, model = time.time() - ago, "run-00000000-0000-4000-8000-000000000000"
    with store.batch():
        store.start(model, long_ago, *messages[3:])
        store.end(model, long_ago)
        for _ in range(runs - 1):
            store.queue(run_id := f"run-{uuid.uuid4()}", long_ago)
            store.end(run_id, long_ago, by_owner=False)
            store.set(run_id, result="An answer of a few sentences. " * 10)
            store.sql(
                """INSERT INTO run_events SELECT ?, seq, offset, event_type, payload_json, NULL,
                NULL, created_at FROM run_events WHERE run_id = ?""",
                *(run_id, model),
            )


def build(path: Path, finished: int, *shape: int) -> Path:
    store = StoreBuilder(path)
    store.sql("PRAGMA journal_mode = OFF")
    add_history(store, finished, conversation(500, *shape))
    for _ in range(STUCK):
        messages = [*conversation(2000, *shape)[3:], call("stuck", "edit", path="notes.txt")]
        store.start(f"run-{uuid.uuid4()}", time.time() - 1800, *messages)
    store.sql("PRAGMA journal_mode = WAL")
    return path


def seconds(lab: Lab, *command: object) -> float:
    began = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, env=lab.env)
    took = time.perf_counter() - began
    if len(json.loads(done.stdout)["findings"]) != STUCK:
        raise RuntimeError(f"{command} did not find the {STUCK} stuck runs.")
    return took


def large_store(lab: Lab) -> Iterator[Figure]:
    store, tenfold = build(lab.root / "a/index.db", 2000), build(lab.root / "b/index.db", 20_000)
    os.sync()
    scan = (WATCHDOGD, "--scan", "--json", "--store")
    commands = (
        (sys.executable, "-c", yardsticks.BARE_SCAN, store),
        (*scan, store),
        (*scan, tenfold),
    )
    rounds = [[seconds(lab, *command) for command in commands] for _ in range(ROUNDS)]
    bare, ours, ours_tenfold = (statistics.median(times) for times in zip(*rounds, strict=True))
    home_made = min(
        seconds(lab, sys.executable, "-c", yardsticks.HOME_MADE_SCAN, store) for _ in range(3)
    )

    yield Figure("store, MB", store.stat().st_size / 1e6)
    yield Figure("watchdogd --scan --json, ms", ours * 1000)
    yield Figure("bare script, ms", bare * 1000)
    yield Figure("home-made script, ms", home_made * 1000)
    yield Figure("times the bare script", ours / bare, at_most=4)
    yield Figure("times faster than the home-made script", home_made / ours, at_least=30)
    yield Figure("times the cost, with ten times the history", ours_tenfold / ours, at_most=1.2)


def large_reads(lab: Lab) -> Iterator[Figure]:
    """A read of 4 kB in every 25 events."""
    store = build(lab.root / "a/index.db", 1660, 25, 273)
    Ledger(str(lab.root / "state"), writable=True).prune(0.0)
    os.sync()
    scan = (WATCHDOGD, "--scan", "--json", "--store", store)
    commands = [
        (sys.executable, "-c", yardsticks.BARE_SQL_SCAN, store),
        scan,
        (*scan, "--state-dir", lab.root / "state"),
    ]
    rounds = [[seconds(lab, *command) for command in commands] for _ in range(ROUNDS)]
    bare, ours, with_ledger = (statistics.median(times) for times in zip(*rounds, strict=True))
    yield Figure("store, MB", store.stat().st_size / 1e6)
    yield Figure("bare script that asks SQLite for the open calls, ms", bare * 1000)
    yield Figure("times that script", ours / bare, at_most=3)
    yield Figure("times that script, with a ledger to read", with_ledger / bare)


def recent_history(lab: Lab) -> Iterator[Figure]:
    """100 runs of 5,000 events that ended ten minutes ago, against the same long ago."""
    stores = [StoreBuilder(lab.root / name / "index.db") for name in ("recent", "old")]
    for store, ago in zip(stores, (600, 9 * DAY), strict=True):
        add_history(store, 100, conversation(5000), ago)
        store.start("run-other", time.time() - 1800, *conversation(100))
    os.sync()
    commands = {
        "--scan": ("--scan", "--json"),
        "explain": ("explain", "other"),
        "run": ("run", "true"),
    }
    for state in ("quiet", "busy"):
        for store in stores if state == "busy" else ():
            lab.start(sys.executable, "-c", _SHORT_PROGRAMS, store.path)
        for name, words in commands.items():
            both = [(WATCHDOGD, "--store", store.path, *words) for store in stores]
            recent, old = median_seconds(lab, both, rounds=11)
            yield Figure(f"{name}, {state}: times the cost of old history", recent / old, 1.5)


# As a stream of short programs: each opens the store, writes, and is the last to close it.
_SHORT_PROGRAMS = """
import sqlite3, sys, time
while True:
    db = sqlite3.connect(sys.argv[1], isolation_level=None)
    db.execute("UPDATE agents SET name = random() WHERE rowid = 1")
    time.sleep(0.01)
    db.close()
    time.sleep(0.04)
"""
