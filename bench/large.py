"""A large machine: 10,000 stores, 5,000 standing problems, and the ledger that a daemon keeps."""

import os
import resource
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from bench import yardsticks
from bench.daemon import POLL
from bench.measure import DAY, WATCHDOGD, Figure, cpu_seconds, megabytes, peak_megabytes, stop
from bench.scan import conversation
from fixtures.builder import StoreBuilder, call, store_in, text
from fixtures.lab import Child, Lab

STORES = 10_000
WINDOW = 60
"""Long enough to include the re-read of stores with an active run, which comes once a minute."""
ROUNDS = 5
FIRST_SWEEP_WITHIN = 900
POLICIES = {
    "reporting": (),
    "all held": (
        *("--action", "resend", "--set", "policy.failed=resend"),
        *("--set", "resend.tools=all", "--set", "policy.max_actions=0"),
    ),
}
_ERRORS = (
    "[unavailable] read ECONNRESET",
    "[resource_exhausted] The model is under high load.",
    "You have reached your usage limit.",
    "Something went wrong.",
)


class Machine(NamedTuple):
    """The ids of its runs that have a problem."""

    crashed: list[str]
    failed: list[str]

    @property
    def problems(self) -> int:
        return len(self.crashed) + len(self.failed)


def build(lab: Lab, stores: int) -> Machine:
    """Each store is that of one workspace, with two finished jobs of the last 29 days and a third.

    Of the third jobs, half finished, a quarter were left RUNNING by a crash in those days, and a
    quarter failed in the last ten minutes.
    """
    machine, now, messages = Machine([], []), time.time(), conversation(20)
    for number in range(stores):
        store = store_in(lab.home, lab.workspace(f"app-{number}"))
        share = (number + 1) / stores
        long_ago = now - 2 * 3600 - share * 28 * DAY
        *earlier, last = (f"run-{uuid.uuid4()}" for _ in range(3))
        with store.batch():
            for age, run_id in zip((7200, 3600), earlier, strict=True):
                store.start(run_id, long_ago - age, *messages)
                store.end(run_id, long_ago - age + 60)
            if number % 4 == 0:
                store.start(last, long_ago, *messages, call("last", "edit", path="src/app.py"))
                machine.crashed.append(last)
            elif number % 4 == 1:
                store.start(last, now - 60 - share * 540, *messages)
                store.end(last, now - share * 540, "ERROR", _ERRORS[number // 4 % len(_ERRORS)])
                machine.failed.append(last)
            else:
                store.start(last, long_ago, *messages)
                store.end(last, long_ago + 60)
            store.name(last, f"job-{number}")
        if number % 4 == 0:
            _leave_side_files(store.path)
    return machine


def _leave_side_files(path: Path) -> None:
    """A program that crashes leaves its -wal and -shm."""
    files = [f"{path}-wal", f"{path}-shm"]
    with closing(sqlite3.connect(path)) as db:
        db.execute("SELECT count(*) FROM runs").fetchall()
        for file in files:
            shutil.copy(file, f"{file}.kept")
    for file in files:
        os.rename(f"{file}.kept", file)


def swept_daemon(lab: Lab, machine: Machine, *arguments: object) -> Child:
    """One that has found every problem, and has recorded them in the lab's ledger."""
    daemon = lab.watchdogd("--json", *arguments)
    deadline = time.monotonic() + FIRST_SWEEP_WITHIN
    while not any(file.read_text() for file in lab.state.glob("daemon-*.beat")):
        if not daemon.alive or time.monotonic() > deadline:
            raise RuntimeError(f"The daemon did not complete a sweep: {daemon}")
        time.sleep(0.5)
    daemon.until(lambda: daemon.out.count('"found"') == machine.problems)
    return daemon


class _Healthy(NamedTuple):
    """A run of this process, so that no two sweeps find the machine the same."""

    store: StoreBuilder
    database: sqlite3.Connection
    run_id: str

    def work_for(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self.store.add(self.run_id, time.time(), text(f"{uuid.uuid4()} "))
            self.database.commit()
            time.sleep(1)


@contextmanager
def _healthy_run(lab: Lab) -> Iterator[_Healthy]:
    store = store_in(lab.home, lab.workspace("healthy"))
    with store.batch() as database:
        store.start(run_id := f"run-{uuid.uuid4()}", time.time(), text())
        database.commit()
        yield _Healthy(store, database, run_id)


def _cost_of_daemon(lab: Lab, daemon: Child, healthy: _Healthy, policy: str) -> Iterator[Figure]:
    projects = lab.home / ".cursor/projects"
    bare = lab.start(sys.executable, "-c", yardsticks.BARE_POLL, projects, POLL)
    healthy.work_for(4.5 * POLL)
    before = cpu_seconds(daemon.popen.pid), cpu_seconds(bare.popen.pid)
    healthy.work_for(WINDOW)
    ours = cpu_seconds(daemon.popen.pid) - before[0]
    theirs = cpu_seconds(bare.popen.pid) - before[1]
    bare.crash()
    yield Figure(f"{policy}: % of a core", ours / WINDOW * 100)
    yield Figure(f"{policy}: times a bare stat loop", ours / theirs, at_most=3)
    yield Figure(f"{policy}: MB", megabytes(daemon))


def _seconds_to_explain(lab: Lab, typed: str, run_id: str) -> float:
    """Of CPU. `explain` waits for nothing, so on an idle machine that is also the time it takes."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    done = subprocess.run([WATCHDOGD, "explain", typed], capture_output=True, env=lab.env)
    if done.returncode or run_id not in done.stdout.decode():
        raise RuntimeError(f"explain {typed} failed: {done.stdout[-500:]!r} {done.stderr!r}")
    return used() - before


class _Site(NamedTuple):
    lab: Lab
    machine: Machine
    healthy: _Healthy

    def seconds_to_explain(self, kind: str) -> float:
        crashed, failed = self.machine.crashed[0], self.machine.failed[0]
        # watchdogd prints the first 12 characters of an id, so that is what a person types.
        typed, run_id = {
            "a crashed run": (crashed[:12], crashed),
            "a failed run": (failed[:12], failed),
            "a healthy run": (self.healthy.run_id[:12], self.healthy.run_id),
            "a name": ("job-0", crashed),
        }[kind]
        return _seconds_to_explain(self.lab, typed, run_id)


def _cost_of_explain(sites: Sequence[_Site], kind: str, when: str, at_most: float | None) -> Figure:
    rounds = [[site.seconds_to_explain(kind) for site in sites] for _ in range(ROUNDS)]
    large, small = map(statistics.median, zip(*rounds, strict=True))
    what = f"{when}: explain {kind} ({large:.2f} s), times a tenth"
    return Figure(what, large / small, at_most)


def many_problems(lab: Lab, stores: int = STORES) -> Iterator[Figure]:
    with Lab(lab.root / "tenth") as tenth, _healthy_run(lab) as own, _healthy_run(tenth) as other:
        large = _Site(lab, build(lab, stores), own)
        sites = [large, _Site(tenth, build(tenth, stores // 10), other)]
        os.sync()
        for policy, arguments in POLICIES.items():
            for site in sites:
                site.healthy.work_for(1)
            daemons = [swept_daemon(site.lab, site.machine, *arguments) for site in sites]
            yield from _cost_of_daemon(lab, daemons[0], own, policy)
            for kind in ("a crashed run", "a failed run", "a healthy run"):
                yield _cost_of_explain(sites, kind, policy, at_most=2)
            for daemon in daemons:
                stop(daemon)
        yield _cost_of_explain(sites, "a crashed run", "no daemon", at_most=2)
        yield _cost_of_explain(sites, "a name", "no daemon", at_most=None)
        peak = peak_megabytes(lab, WATCHDOGD, "report", "--since", "30d")
        yield Figure("report --since 30d: MB", peak, at_most=200)
