"""Real SDK programs beside the daemon."""

import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from bench.measure import Figure, cpu_seconds, started_daemon, stop
from bench.orphans import CANCEL_ALL
from fixtures import sdks
from fixtures.builder import store_in, text
from fixtures.lab import Lab
from watchdogd.ledger import Ledger
from watchdogd.stores.connection import reading

FLAT_OUT = ("--set", "poll=0.001")
STARTS = 200
ORPHANS = 60
PAIRS = 61
WINDOW = 20
# Far faster than a daemon may poll, to give a collision every chance.
TIGHT_READER = """
import itertools, json, sys, time
from watchdogd.stores.fleet import Fleet
from watchdogd.stores.source import Interest
fleet, reads = Fleet((sys.argv[1],)), 0
for round in itertools.count():
    fleet.refresh(time.time()) if round % 100 == 0 else [s.expire() for s in fleet.sources.values()]
    reads += len(fleet.read(time.time(), Interest(0), {})[0])
    if round % 1000 == 0:
        print(json.dumps({"reads": reads}), flush=True)
"""


def starts(lab: Lab) -> Iterator[Figure]:
    """One at a time in each of two workspaces, since two programs can lock each other out.

    Meanwhile the daemon cancels orphans in those same stores, as one falls due every two seconds.
    """
    versions = (sdks.CURRENT, "ts-1.0.35")
    stores = [store_in(lab.home, lab.workspace(sdk)) for sdk in versions]
    for number in range(ORPHANS):
        stores[number % 2].start(f"run-{number}", time.time() - 300 + 2 * number, text())
    daemon = started_daemon(lab, *FLAT_OUT, *CANCEL_ALL, "--set", "budgets.orphaned=300")
    reader = lab.start(sys.executable, "-c", TIGHT_READER, lab.home / ".cursor/projects")
    started, failed, all_cancelled_by = 0, 0, time.time() + 2 * ORPHANS + 10
    while started < STARTS or time.time() < all_cancelled_by:
        for program in [lab.program("chatty 0.1", sdk, sdk) for sdk in versions]:
            well = program.status == 0 and program.said[-1] == {"waited": "finished"}
            failed += not well or "locked" in program.out + program.err
            started += 1
    if len(lab.stores()) != len(stores):
        raise RuntimeError(f"The programs did not use the orphans' stores: {lab.stores()}")
    events = [event["event"] for event in daemon.said]
    actions = Ledger(str(lab.state), writable=False).actions.all()
    yield Figure(f"of {started} starts, those that failed or met a lock", failed, at_most=0)
    cancelled = sum(action.outcome == "done" for action in actions)
    yield Figure("orphans cancelled meanwhile", cancelled, at_least=ORPHANS)
    yield Figure("reads meanwhile by our reader in a tight loop", reader.said[-1]["reads"])
    yield Figure("store errors that the daemon reported", events.count("store_error"), at_most=0)
    stop(daemon)


def streaming_time(lab: Lab, play: str, sdk: str = "ts-1.0.23") -> tuple[float, int]:
    """Seconds from the run's first piece of text to its last, and how many there were."""
    program = lab.program(play, sdk, "streaming")
    if program.status != 0:
        raise RuntimeError(str(program))
    query = """SELECT min(created_at), max(created_at), count(*) FROM run_events
        WHERE run_id = ? AND instr(payload_json, '"assistant"')"""
    [store] = (each for each in lab.stores() if "-streaming/" in str(each))
    first, last, events = reading(
        str(store), lambda db: db.execute(query, [program.run_id]).fetchone()
    )
    return (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds(), events


def paired(seconds: Callable[[bool], float], pairs: int = PAIRS) -> tuple[float, float]:
    """The median seconds without watchdogd, and the median of how many times that it takes with.

    One stream can take half as long again as the next, so it takes many pairs, in both orders.
    """
    orders = itertools.islice(itertools.cycle([(False, True), (True, False)]), pairs)
    times = [{with_us: seconds(with_us) for with_us in order} for order in orders]
    alone = statistics.median(pair[False] for pair in times)
    return alone, statistics.median(pair[True] / pair[False] for pair in times)


def streaming(lab: Lab) -> Iterator[Figure]:
    def seconds_an_event(play: str, beside_daemon: bool) -> float:
        daemon = started_daemon(lab, *FLAT_OUT) if beside_daemon else None
        seconds, events = streaming_time(lab, play)
        if daemon:
            stop(daemon)
        return seconds / events

    # The backend sets the pace of `chatty`, so it hardly varies.
    for play, pairs in (("chatty 2", 15), ("flood 5000", PAIRS)):
        alone, ratio = paired(partial(seconds_an_event, play), pairs)
        name = play.split()[0]
        yield Figure(f"{name}: events a second, alone", 1 / alone)
        yield Figure(f"{name}: % slower beside the daemon", (1 - 1 / ratio) * 100, at_most=5)


def guard_release(lab: Lab) -> Iterator[Figure]:
    lab.watchdogd("--action", "cancel", "--idle", "2s", "--set", "poll=0.5")
    for sdk in (sdks.CURRENT, "py-1.0.31", "ts-1.0.23", "ts-1.5.3"):
        took = []
        for play in ("stuck-edit", "unfinished-answer"):
            program = lab.program(play, sdk, sdk, use="guard")
            program.hears("waited")
            returned = time.time()
            cancelled = datetime.fromisoformat(lab.row(program.run_id)["cancelled_at"])
            took.append(returned - cancelled.timestamp())
        yield Figure(f"{sdk}: seconds from our cancel until wait() returns", max(took), at_most=2)


def waiting_guards(lab: Lab) -> Iterator[Figure]:
    """Fifty runs wait in one program, in a quiet store and beside a run that streams."""
    for sdk in (sdks.CURRENT, "ts-1.0.23", "ts-1.5.3"):
        programs = [
            lab.hung("silent", sdk, f"{sdk}-{use}", crowd=49, use=use) for use in (None, "guard")
        ]
        for state in ("quiet", "busy"):
            if state == "busy":
                beside = [lab.program("chatty 600", sdk, each.workspace.name) for each in programs]
                for each in beside:
                    each.reaches("assistant")
            time.sleep(5)
            before = [cpu_seconds(program.popen.pid) for program in programs]
            time.sleep(WINDOW)
            bare, guarded = (
                cpu_seconds(p.popen.pid) - was for p, was in zip(programs, before, strict=True)
            )
            more = (guarded - bare) / WINDOW * 100
            yield Figure(f"{sdk}, {state} store: % of a core more under the guard", more, at_most=3)
        threads = programs[1].process.num_threads() - programs[0].process.num_threads()
        yield Figure(f"{sdk}: threads more under the guard", threads, at_most=1)
        for program in (*programs, *beside):
            program.crash()
