"""What `top` and `report` cost."""

import fcntl
import os
import pty
import select
import shutil
import sqlite3
import struct
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from bench import ledger
from bench.measure import DAY, WATCHDOGD, Figure, cpu_seconds, median_seconds, started_daemon, stop
from bench.scan import add_history, conversation
from fixtures.builder import StoreBuilder, store_in, text
from fixtures.lab import Lab

RUNS = 1000
WINDOW = 40


def _drain(terminal: int, seconds: float, until: bytes | None = None) -> float:
    """Reads the screen for that long, or until it shows that. Returns how long it read."""
    began, shown = time.perf_counter(), b""
    while (left := began + seconds - time.perf_counter()) > 0 and not (until and until in shown):
        if select.select([terminal], [], [], left)[0]:
            shown = shown[-1000:] + os.read(terminal, 1 << 16)
    if until and until not in shown:
        raise RuntimeError(f"top did not show {until!r}: {shown[-1000:]!r}")
    return time.perf_counter() - began


def top_of_many(lab: Lab) -> Iterator[Figure]:
    """In a real terminal of 160 by 50, beside a daemon, in ten stores that keep changing."""
    stores = [store_in(lab.home, lab.workspace(f"app-{n}")) for n in range(10)]
    # Kept open, so that this process counts as the runs' living owner.
    held = ExitStack()
    databases = [held.enter_context(store.batch()) for store in stores]
    for number in range(RUNS):
        store = stores[number % len(stores)]
        store.start(f"run-{number:04}", time.time() + number / 100, *conversation(100)[:40])
        store.name(f"run-{number:04}", f"job-{number:04}")
    for database in databases:
        database.commit()
    daemon = started_daemon(lab)

    terminal, its_side = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
    environment = lab.env | {"TERM": "xterm-256color"}
    top = subprocess.Popen(
        [WATCHDOGD, "top"], stdin=its_side, stdout=its_side, stderr=its_side, env=environment
    )
    try:
        yield Figure("seconds until it shows them all", _drain(terminal, 60, b"1,000 active runs"))
        _drain(terminal, 35)
        before = cpu_seconds(top.pid)
        for second in range(WINDOW):
            for number, (store, database) in enumerate(zip(stores, databases, strict=True)):
                store.add(f"run-{100 + second * 10 + number:04}", time.time(), text())
                database.commit()
            _drain(terminal, 1)
        used = (cpu_seconds(top.pid) - before) / WINDOW * 100
        yield Figure(f"% of a core, with {RUNS:,} active runs", used, at_most=5)
        waits = []
        for number in range(1, 21):
            os.write(terminal, b"j")
            waits.append(_drain(terminal, 10, f"(job-{number:04})".encode()))
            _drain(terminal, 0.5)
        yield Figure("ms from a key to the screen, the worst of 20", max(waits) * 1000, at_most=250)
    finally:
        top.kill()
        top.wait()
        held.close()
    stop(daemon)


def report_of_a_night(lab: Lab) -> Iterator[Figure]:
    """The same night, alone and after 20,000 runs and 100,000 actions of earlier days."""
    small, large = (StoreBuilder(lab.root / name / "index.db") for name in ("small", "large"))
    add_history(large, 20_000, conversation(100), 9 * DAY)
    for store in (small, large):
        with store.batch():
            for number in range(200):
                store.start(run_id := f"run-{number}", time.time() - 3600, *conversation(100))
                store.end(run_id, time.time() - 3000, "FINISHED" if number % 10 else "ERROR")
    empty, full = ledger.two_ledgers(lab, newest_ago=DAY)
    shutil.rmtree(lab.home / ".cursor")
    with closing(sqlite3.connect(full / "ledger.db")) as db, db:
        # The real actions that it was copied from are of tonight.
        db.execute("DELETE FROM events WHERE at > ?", [time.time() - DAY / 2])
    os.sync()
    commands = [
        (WATCHDOGD, "report", "--store", store.path, "--state-dir", state)
        for store, state in ((small, empty), (large, full))
    ]
    alone, after_history = median_seconds(lab, commands, rounds=11)
    yield Figure("ms for a night of 200 runs", alone * 1000)
    yield Figure("times that, after a long history", after_history / alone, at_most=1.5)
