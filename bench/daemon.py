"""What the daemon costs, and how soon it speaks."""

import shutil
import sys
import time
from collections.abc import Iterator

from bench import yardsticks
from bench.measure import Figure, cpu_seconds, megabytes, started_daemon, stop
from bench.scan import add_history, conversation
from fixtures.builder import StoreBuilder, payload, text
from fixtures.lab import Lab
from watchdogd.core.text import iso

POLL = 5
WINDOW = 40
RUNS = [f"run-{number}" for number in range(50)]


def idle_stores(lab: Lab) -> Iterator[Figure]:
    model = StoreBuilder(lab.root / "model/index.db")
    for run_id in RUNS[:3]:
        model.start(run_id, time.time() - 1e6, text())
        model.end(run_id, time.time() - 1e6)
    projects, made = lab.home / ".cursor/projects", 0
    for stores in (1000, 10_000):
        for number in range(made, made := stores):
            (folder := projects / f"srv-app-{number}/sdk-agent-store/{number:064x}").mkdir(
                parents=True
            )
            shutil.copy2(model.path, folder)
        daemon = started_daemon(lab)
        bare = lab.start(sys.executable, "-c", yardsticks.BARE_POLL, projects, POLL)
        time.sleep(2.5 * POLL)
        before = cpu_seconds(daemon.popen.pid), cpu_seconds(bare.popen.pid)
        time.sleep(WINDOW)
        ours, theirs = (
            cpu_seconds(daemon.popen.pid) - before[0],
            cpu_seconds(bare.popen.pid) - before[1],
        )
        held = stores == 1000
        yield Figure(f"{stores:,} stores: % of a core", ours / WINDOW * 100)
        yield Figure(
            f"{stores:,} stores: times a bare stat loop", ours / theirs, 3 if held else None
        )
        yield Figure(f"{stores:,} stores: MB", megabytes(daemon), 60 if held else None)
        yield Figure(f"{stores:,} stores: threads", daemon.process.num_threads())
        yield Figure(f"{stores:,} stores: descriptors", daemon.process.num_fds())
        stop(daemon)
        bare.crash()


def _busy(lab: Lab, history: int) -> StoreBuilder:
    store = StoreBuilder(lab.home / ".cursor/projects/app/sdk-agent-store/0/index.db")
    add_history(store, history, conversation(500))
    for run_id in RUNS:
        store.start(run_id, time.time(), *conversation(2000))
    return store


def _write(store: StoreBuilder, events: int, per_second: float) -> None:
    """As the SDK does: the store stays open, and events are committed as they come."""
    messages, began = conversation(2000), time.monotonic()
    with store.batch() as db:
        for number in range(events):
            turn, run = divmod(number, len(RUNS))
            store.add_raw(RUNS[run], iso(time.time()), payload(RUNS[run], messages[turn % 2000]))
            if (ahead := began + number / per_second - time.monotonic()) > 0 or number % 100 == 0:
                db.commit()
                time.sleep(max(ahead, 0))


def busy_store(lab: Lab) -> Iterator[Figure]:
    store = _busy(lab, history=200)
    daemon = started_daemon(lab)
    first = daemon.process.io_counters().read_chars
    before = cpu_seconds(daemon.popen.pid)
    _write(store, 200 * WINDOW, per_second=200)
    read = (daemon.process.io_counters().read_chars - first) / (WINDOW / POLL)
    yield Figure(
        "50 runs, 200 events a second: % of a core",
        (cpu_seconds(daemon.popen.pid) - before) / WINDOW * 100,
        3,
    )
    yield Figure("MB read by the first sweep", first / 1e6)
    yield Figure("MB read by each later sweep", read / 1e6)
    stop(daemon)


def million_events(lab: Lab) -> Iterator[Figure]:
    store = _busy(lab, history=1)
    daemon = started_daemon(lab, "--set", "poll=0.2")
    _write(store, 100_000, per_second=1e9)
    early = megabytes(daemon)
    _write(store, 900_000, per_second=1e9)
    yield Figure("MB after 100,000 events", early)
    yield Figure("MB after 1,000,000 events", megabytes(daemon), round(early * 1.05, 1))
    stop(daemon)


def latency(lab: Lab) -> Iterator[Figure]:
    store = StoreBuilder(lab.home / ".cursor/projects/app/sdk-agent-store/0/index.db")
    budget, began = 30, time.time()
    due = {run_id: began + 5 + number * 0.23 for number, run_id in enumerate(RUNS)}
    for run_id, at in due.items():
        store.start(run_id, at - budget, text())
    daemon, late = started_daemon(lab), dict[str, float]()

    def all_heard() -> bool:
        for event in daemon.said:
            run_id = event["finding"]["run_id"]
            late.setdefault(run_id, time.time() - due[run_id])
        return len(late) == len(due)

    daemon.until(all_heard)
    yield Figure(
        "polls from a budget's end to its line: least", min(late.values()) / POLL, at_least=0
    )
    yield Figure(
        "polls from a budget's end to its line: most", max(late.values()) / POLL, at_most=1
    )
    stop(daemon)
