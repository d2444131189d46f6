"""One bridge cancels many runs. Each keeps its own intent, last look and outcome."""

import sqlite3
from contextlib import closing

import pytest

from fixtures.builder import StoreBuilder, store_in, text
from fixtures.lab import kill, until
from tests.support import (
    HOUR,
    TS,
    GatedBridge,
    ago,
    daemon,
    events,
    ledger,
    our_processes,
    outcomes,
    scan,
    stop,
    sweeps,
)

CANCEL = ("--action", "cancel")


def orphans(lab, names="abc"):
    """Each in a store of its own. They are cancelled in this order."""
    stores = [store_in(lab.home, lab.workspace(name)) for name in names]
    for number, (name, store) in enumerate(zip(names, stores, strict=True)):
        store.start(f"run-{name}", ago(HOUR - number), text())
    return stores


def statuses(lab, names="abc"):
    return [lab.row(f"run-{name}")["status"] for name in names]


def test_one_bridge_serves_every_store_and_a_run_that_wakes_or_fails_spoils_no_other(lab):
    _, waking, broken, _ = orphans(lab, "abcd")
    bridge = GatedBridge(lab)
    scanning = lab.watchdogd("--scan", "--json", *CANCEL, **bridge.env)
    bridge.is_asked_for()
    waking.add("run-b", ago(0), text())
    broken.sql("CREATE TRIGGER no BEFORE UPDATE ON runs BEGIN SELECT raise(ABORT, 'refused'); END")
    bridge.open()

    assert scanning.status == 3, str(scanning)
    told = [outcomes(finding)[0][1] for finding in scanning.json["findings"]]
    assert told == ["done", "called_off", "failed", "done"]
    assert statuses(lab, "abcd") == ["CANCELLED", "RUNNING", "RUNNING", "CANCELLED"]
    assert (bridge.starts, our_processes(lab)) == (1, [])


def test_two_stores_of_one_workspace_are_each_served(lab):
    for name in "ab":
        StoreBuilder(lab.root / name / "index.db").start(f"run-{name}", ago(HOUR), text())
    assert scan(lab, *CANCEL, "--store", lab.root).status == 0
    assert statuses(lab, "ab") == ["CANCELLED"] * 2


def locked(path):
    db = sqlite3.connect(path, timeout=30)
    db.execute("BEGIN IMMEDIATE")
    return db


def bring_to(step, lab, stores, bridge, worker):
    """Real locks hold the worker at the step. Returns what undoes that."""
    if step == "starting":
        return bridge.open
    if step == "ready":
        lock = locked(lab.state / "ledger.db")
        bridge.open()
        until(lambda: any(file.path.endswith("ledger.db") for file in worker.open_files()))
        return lock.close
    # A cancel waits for its store's lock, after it has been committed.
    index = {"first committed": 0, "midway": 1, "all cancelled": 2}[step]
    lock = locked(stores[index].path)
    bridge.open()
    until(lambda: ledger(lab)[index].committed)
    if step != "all cancelled":
        assert [action.committed for action in ledger(lab)] == [n <= index for n in range(3)]
        return lock.close
    with closing(lock):
        ledger_lock = locked(lab.state / "ledger.db")
    until(lambda: statuses(lab) == ["CANCELLED"] * 3)
    return ledger_lock.close


@pytest.mark.parametrize(
    "dies", ["worker too", *(pytest.param(d, marks=pytest.mark.full) for d in ("daemon", "all"))]
)
@pytest.mark.parametrize(
    "step", ["starting", "ready", "first committed", "midway", "all cancelled"]
)
def test_a_sigkill_at_any_step_of_a_batch_loses_and_repeats_nothing(lab, step, dies):
    stores, bridge = orphans(lab), GatedBridge(lab)
    first = daemon(lab, *CANCEL, **bridge.env)
    bridge.is_asked_for()
    sweeps(lab, 1)
    [worker] = first.process.children()

    undo = bring_to(step, lab, stores, bridge, worker)
    victims = {"daemon": [first.process], "worker too": [first.process, worker]}
    kill(victims.get(dies) or first.family())
    undo()
    second = daemon(lab, *CANCEL)

    second.until(lambda: len(events(second, "resolved")) == 3 and not our_processes(lab))
    sweeps(lab)
    stop(second)
    actions = ledger(lab)
    assert sorted(a.run_id for a in actions if a.outcome == "done") == ["run-a", "run-b", "run-c"]
    assert statuses(lab) == ["CANCELLED"] * 3 and not any(action.open for action in actions)
    assert list(lab.state.glob("bridge-homes/*")) == list(lab.state.glob("claims/*")) == []


@pytest.mark.full
@pytest.mark.needs(TS)
def test_a_program_that_keeps_opening_the_store_meets_no_lock_and_holds_no_cancel(lab):
    store = store_in(lab.home, lab.workspace())
    with store.batch():
        for number in range(60):
            store.start(f"run-{number}", ago(HOUR), text())
    churning = lab.churn(store.path, store.workspace)

    done = [scan(lab, *CANCEL, "--set", f"policy.max_actions={cap}") for cap in (20, 40, 60)]

    assert [action.outcome for action in ledger(lab)] == ["done"] * 60, str(done[-1])
    assert [line for line in churning.said if "failed" in line] == []
