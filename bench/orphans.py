"""Many runs whose program has died, as after a reboot."""

import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial

from bench import yardsticks
from bench.measure import WATCHDOGD, Figure, median_seconds, seconds_and_peak, started_daemon, stop
from fixtures.builder import StoreBuilder, call, store_in, text
from fixtures.lab import Lab, kill
from watchdogd.ledger import Ledger

ORPHANS = 100
CANCEL_ALL = ("--action", "cancel", "--set", "policy.max_actions=100000")


def make_orphans(lab: Lab, stores: int, *messages: dict[str, object]) -> list[StoreBuilder]:
    """In place of any that were there."""
    shutil.rmtree(lab.home / ".cursor", ignore_errors=True)
    made = [store_in(lab.home, lab.workspace(f"app-{number}")) for number in range(stores)]
    for number in range(ORPHANS):
        run_id = f"run-{time.time_ns()}"
        made[number % stores].start(run_id, time.time() - 120, text(), *messages)
    return made


def all_cancelled(stores: list[StoreBuilder]) -> bool:
    return not any(store.sql("SELECT 1 FROM runs WHERE status != 'CANCELLED'") for store in stores)


def freeing(lab: Lab) -> Iterator[Figure]:
    bare = (sys.executable, "-c", yardsticks.BARE_CANCEL, lab.home)
    for stores in (1, 10, 100):
        times: tuple[list[float], list[float]] = ([], [])
        peak = 0.0
        for _ in range(3):
            for command, taken in zip(
                (bare, (WATCHDOGD, "--scan", *CANCEL_ALL)), times, strict=True
            ):
                made = make_orphans(lab, stores)
                seconds, megabytes = seconds_and_peak(lab.start(*command))
                if not all_cancelled(made):
                    raise RuntimeError(f"{command} left a run uncancelled.")
                taken.append(seconds)
            peak = max(peak, megabytes)
        theirs, ours = map(statistics.median, times)
        yield Figure(f"{stores} stores: seconds for the bare script", theirs)
        yield Figure(f"{stores} stores: times the bare script", ours / theirs, at_most=3)
        yield Figure(f"{stores} stores: peak MB, with the worker and its bridge", peak, at_most=300)


def among_processes(lab: Lab) -> Iterator[Figure]:
    """The processes start within seconds of the calls, so none is ruled out by its age."""
    command = [WATCHDOGD, "--scan", "--json", "--action", "resend", "--dry-run"]
    command += ["--set", "resend.tools=all", "--set", "budgets.orphaned=0"]
    times = []
    for others in (100, 2000):
        shutil.rmtree(lab.home / ".cursor", ignore_errors=True)
        for number in range(ORPHANS):
            store = store_in(lab.home, lab.workspace(f"app-{number}"))
            shell = call("a", "shell", command="make", timeout=30_000)
            store.start(f"run-{number}", time.time(), text(), shell)
        script = f"for n in $(seq {others}); do sleep 600 & done; echo '{{\"started\": 1}}'; wait"
        crowd = lab.start("sh", "-c", script)
        crowd.hears("started")
        done = lab.start(*command)
        findings = done.json["findings"] if done.status == 1 else []
        holds = [finding["actions"][1]["hold"] for finding in findings]
        if holds != ["dry_run"] * ORPHANS:
            raise RuntimeError(f"Some resend would not have gone ahead: {set(holds)}")
        times += median_seconds(lab, [command], rounds=11)
        kill(crowd.family())
    yield Figure("ms for a sweep of 100 in a shell call, among 100 processes", times[0] * 1000)
    yield Figure("times that, among 2,000", times[1] / times[0], at_most=2)


def beside_programs(lab: Lab) -> Iterator[Figure]:
    """Sixty orphans are cancelled two at a time, so thirty bridges open and close the store."""
    store = store_in(lab.home, lab.workspace())
    for number in range(60):
        store.start(f"run-{number}", time.time() - 3000, text())
    churning, output = lab.churn(store.path, store.workspace), ""
    ledger = Ledger(str(lab.state), writable=False)

    def cancelled(count: int) -> bool:
        return sum(action.outcome == "done" for action in ledger.actions.all()) == count

    for allowed in range(2, 61, 2):
        cap = f"policy.max_actions={allowed}"
        daemon = started_daemon(lab, "--action", "cancel", "--set", cap, "--set", "poll=0.1")
        daemon.until(partial(cancelled, allowed))
        stop(daemon)
        output += daemon.out
    opened = churning.until(lambda: (n := churning.said[-1].get("opened", 0)) >= 5000 and n)
    unlocked = output.count("without its locks")
    yield Figure("opens and closes of the store, through the SDK", opened)
    yield Figure("of those, failed", sum("failed" in line for line in churning.said), at_most=0)
    yield Figure("cancels held or called off as store_unlocked", unlocked, at_most=0)
