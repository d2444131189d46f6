"""watchdogd itself is killed, or runs twice. No action is lost or repeated."""

import shutil
import sqlite3

import pytest

from fixtures.lab import kill, until
from tests.support import (
    QUICK,
    RESEND,
    GatedBridge,
    daemon,
    ledger,
    our_processes,
    scan,
    stop,
    sweeps,
)

pytestmark = pytest.mark.full

STEPS = ["starting", "ready", "committed"]
CASES = [
    *(("cancel", step, dies) for step in STEPS for dies in ("daemon", "worker too")),
    *(("resend", step, dies) for step in (*STEPS, "running") for dies in ("daemon", "worker too")),
    ("cancel", "committed", "bridge too"),
    ("resend", "committed", "bridge too"),
    ("resend", "running", "bridge too"),
]


def owe_a_resend(lab, program):
    shutil.rmtree(program.workspace)
    assert scan(lab, *QUICK, *RESEND).status == 1
    lab.workspace()


def bring_to(step, lab, program, bridge, worker):
    """Real locks and signals hold the worker at the step. Returns what undoes that."""
    if step == "starting":
        return bridge.open
    if step == "running":
        bridge.open()
        until(lambda: len(lab.turns(program.agent_id)) == 2 and ledger(lab)[-1].new_run_id)
        return lambda: None
    # With the ledger locked, a worker gets no further than opening it to commit.
    lock = sqlite3.connect(lab.state / "ledger.db", timeout=30)
    lock.execute("BEGIN IMMEDIATE")
    bridge.open()
    until(lambda: any(file.path.endswith("ledger.db") for file in worker.open_files()))
    if step == "ready":
        return lock.close
    [node] = [child for child in worker.children(recursive=True) if child.exe().endswith("/node")]
    node.suspend()
    lock.close()
    until(lambda: ledger(lab)[-1].committed)
    return lambda: node.is_running() and node.resume()


@pytest.mark.parametrize(("action", "step", "dies"), CASES)
def test_a_sigkill_at_any_step_loses_and_repeats_nothing(lab, action, step, dies):
    program, bridge = lab.crashed(), GatedBridge(lab)
    lab.backend.queued[program.agent_id].append("paused")
    if action == "resend":
        owe_a_resend(lab, program)
    first = daemon(lab, *RESEND, **bridge.env)
    bridge.is_asked_for()
    sweeps(lab, 1)
    [worker] = first.process.children()

    undo = bring_to(step, lab, program, bridge, worker)
    kill(
        {"daemon": [first.process], "worker too": [first.process, worker]}.get(dies)
        or first.family()
    )
    undo()
    second = daemon(lab, *RESEND)
    sweeps(lab)
    lab.backend.woken.set()

    until(lambda: ledger(lab)[-1].new_run_status == "FINISHED" and not ledger(lab)[-1].open)
    until(lambda: not our_processes(lab))
    sweeps(lab)
    stop(second)
    done = [(a.run_id, a.name) for a in ledger(lab) if a.outcome == "done"]
    assert done[:2] == [(program.run_id, "cancel"), (program.run_id, "resend")]
    # Only a resent run that died with its bridge is resent in its turn.
    lost_its_bridge = (step, dies) == ("running", "bridge too")
    assert len(done) == (4 if lost_its_bridge else 2)
    assert len(lab.turns(program.agent_id)) == (3 if lost_its_bridge else 2)
    assert not any(action.open for action in ledger(lab))
    assert [*(lab.state / "bridge-homes").iterdir(), *(lab.state / "claims").iterdir()] == []


def test_a_cancel_that_lands_after_its_deadline_is_done_and_its_resend_follows(lab):
    program, bridge = lab.crashed(), GatedBridge(lab)
    watching = daemon(lab, *RESEND, "--set", "bridge_timeout=8s", **bridge.env)
    bridge.is_asked_for()
    sweeps(lab, 1)
    [worker] = watching.process.children()
    undo = bring_to("committed", lab, program, bridge, worker)

    def connections():
        return {each.laddr for each in worker.net_connections() if each.raddr}

    # The next connection is its request that the bridge close, once it has given up waiting.
    cancelling = until(connections)
    until(lambda: connections() - cancelling)
    undo()

    until(lambda: ledger(lab)[-1].new_run_status == "FINISHED")
    assert [(a.name, a.outcome) for a in ledger(lab)][-2:] == [
        ("cancel", "done"),
        ("resend", "done"),
    ]


def test_two_daemons_on_one_ledger_act_once_on_each_run(lab):
    programs = [lab.hung(name=name) for name in "abc"]
    both = [daemon(lab, *RESEND, "--set", "poll=0.01") for _ in range(2)]

    kill([process for program in programs for process in program.family()])

    until(lambda: [a.new_run_status for a in ledger(lab)].count("FINISHED") == 3)
    for watching in both:
        stop(watching)
    assert sorted((a.run_id, a.name, a.outcome) for a in ledger(lab)) == sorted(
        (program.run_id, name, "done") for program in programs for name in ("cancel", "resend")
    )
    assert [len(lab.turns(program.agent_id)) for program in programs] == [2, 2, 2]
    assert our_processes(lab) == []


def test_with_no_new_daemon_a_killed_daemons_bridge_still_ends(lab):
    program = lab.crashed()
    lab.backend.queued[program.agent_id].append("stuck-edit")
    watching = daemon(lab, *RESEND, "--set", "resend.max_duration=3s")
    until(lambda: len(lab.turns(program.agent_id)) == 2)

    kill([watching.process])

    until(lambda: not our_processes(lab))
    assert ledger(lab)[-1].new_run_status == "CANCELLED"
