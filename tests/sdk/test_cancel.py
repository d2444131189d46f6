"""Cancelling through the real SDK."""

import shutil
import time

import pytest

from fixtures.builder import text
from fixtures.lab import until
from tests.support import (
    HOUR,
    PY,
    QUICK,
    RECORDED,
    RESEND,
    TS,
    GatedBridge,
    ago,
    daemon,
    hears,
    hears_action,
    ledger,
    our_processes,
    outcomes,
    scan,
    scan_until_found,
    stop,
    stuck_store,
    sweeps,
)

CANCEL = ("--action", "cancel")


@pytest.mark.parametrize("sdk", [PY, TS])
@pytest.mark.parametrize("left", ["RUNNING", "QUEUED"])
def test_after_a_crash_a_cancel_lets_the_programs_own_sdk_send_again(lab, sdk, left):
    program = lab.hung(sdk=sdk) if left == "RUNNING" else lab.program("finish", sdk, unused=True)
    agent = program.agent_id
    program.crash()
    assert "already has active run" in lab.program("finish", sdk, resume=agent).hears("raised")
    stores = lab.stores()

    done = scan(lab, *QUICK, *CANCEL, CURSOR_API_KEY="")

    [finding] = done.json["findings"]
    assert (done.status, finding["status"], outcomes(finding)) == (0, left, [("cancel", "done")])
    assert (lab.stores(), our_processes(lab)) == (stores, [])
    assert lab.program("finish", sdk, resume=agent).hears("waited") == "finished"
    assert scan(lab, *QUICK, *CANCEL).json["findings"] == []


def test_a_scan_does_not_say_that_the_run_it_has_cancelled_is_still_active(lab):
    stuck_store(lab, "a")

    done = lab.watchdogd("--scan", *CANCEL)

    assert done.status == 0, str(done)
    assert "1 problem, none left; 1 active run in 1 store when the scan began." in done.out


@pytest.mark.parametrize("sdk", [PY, TS])
@pytest.mark.parametrize("then", ["finish", "chatty 60"])
def test_a_run_that_wakes_between_decision_and_cancel_is_left_alone(lab, sdk, then):
    program, bridge = lab.hung(f"paused {then}", sdk), GatedBridge(lab)
    scan_until_found(lab, "--idle", "2s")
    scanning = lab.watchdogd("--scan", "--json", "--idle", "2s", *CANCEL, **bridge.env)

    bridge.is_asked_for()
    lab.backend.woken.set()
    program.reaches("assistant")
    bridge.open()

    assert scanning.status == 0, str(scanning)
    [action] = scanning.json["findings"][0]["actions"]
    assert action["outcome"] == "called_off" and "left alone" in action["reason"]
    assert lab.row(program.run_id)["status"] == ("FINISHED" if then == "finish" else "RUNNING")


def test_a_cancel_does_not_disturb_a_healthy_run_in_the_same_store(lab):
    stuck = lab.crashed()
    # psutil can date a process up to a second early, and an older one might own the stuck run.
    clearly_later = time.time() + 1.1
    until(lambda: time.time() > clearly_later)
    healthy = lab.hung("paused")

    done = scan(lab, *QUICK, *CANCEL)

    assert [(f["run_id"], outcomes(f)) for f in done.json["findings"]] == [
        (stuck.run_id, [("cancel", "done")])
    ]
    lab.backend.woken.set()
    assert healthy.hears("waited") == lab.row(healthy.run_id)["status"].lower() == "finished"


def test_a_run_is_cancelled_although_its_workspace_is_gone(lab):
    copy = shutil.copytree(RECORDED / "stuck-edit-md5", lab.root / "copy ?#%41")
    done = scan(lab, *QUICK, *CANCEL, "--store", copy)
    [finding] = done.json["findings"]
    assert (outcomes(finding), lab.row(finding["run_id"])["status"]) == (
        [("cancel", "done")],
        "CANCELLED",
    )
    assert not (lab.home / ".cursor").exists()


def test_a_scan_cancels_every_stuck_run_of_a_store_up_to_max_actions(lab, store):
    for number in range(3):
        store.start(f"run-{number}", ago(HOUR - number), text())
    done = scan(lab, *CANCEL, "--set", "policy.max_actions=2")
    assert done.status == 1
    assert [outcomes(finding)[0][1] for finding in done.json["findings"]] == [
        "done",
        "done",
        "max_actions",
    ]


def test_by_hand_a_healthy_run_needs_the_flag_and_is_never_resent(lab):
    program = lab.hung("paused", use="guard")
    watching = daemon(lab, *RESEND)

    refused = lab.watchdogd("cancel", program.run_id[4:10])
    assert refused.status == 2 and "--even-if-healthy" in refused.err
    done = lab.watchdogd("cancel", program.run_id[4:10], "--even-if-healthy")
    assert done.status == 0 and "Cancelled. " in done.out, str(done)

    assert (program.hears("waited"), program.status) == ("cancelled", 0)
    sweeps(lab)
    stop(watching)
    assert [(action.name, action.by_hand) for action in ledger(lab)] == [("cancel", True)]
    again = lab.watchdogd("cancel", program.run_id)
    assert again.status == 2 and "already ended" in again.err


def test_by_hand_a_stuck_run_is_resumed_while_a_daemon_reports(lab):
    program = lab.crashed()
    watching = daemon(lab)
    hears(watching, "found")

    done = lab.watchdogd("resend", program.run_id, "--json", *QUICK, "--set", "resend.tools=read")

    assert (done.status, outcomes(done.json["findings"][0])) == (
        0,
        [("cancel", "done"), ("resend", "done")],
    )
    assert hears(watching, "resolved", "stuck_run")
    assert len(lab.turns(program.agent_id)) == 2


@pytest.mark.parametrize(
    ("typed", "part"), [("run-a", "matches 2 runs"), ("zz", "No run zz"), ("run-", "Name a run")]
)
def test_a_run_must_be_named_without_doubt(lab, store, typed, part):
    store.start("run-a1", ago(HOUR), text())
    store.start("run-a2", ago(HOUR), text())
    done = lab.watchdogd("cancel", typed)
    assert done.status == 2 and part in done.err


@pytest.mark.parametrize(
    ("instead", "cause"),
    [
        ("echo out of memory >&2; exit 7", "out of memory"),
        ("sleep 600", "did not answer within 2s"),
    ],
)
def test_a_bridge_that_dies_or_hangs_is_a_failed_action_with_its_cause(lab, store, instead, cause):
    store.start("run-1", ago(HOUR), text())

    done = scan(lab, *CANCEL, "--set", "bridge_timeout=2s", **GatedBridge(lab, instead).env)

    [action] = done.json["findings"][0]["actions"]
    assert (done.status, action["outcome"], our_processes(lab)) == (3, "failed", [])
    assert cause in action["reason"]


def test_sweeps_go_on_while_a_bridge_hangs_and_a_stop_calls_it_off(lab, store):
    store.start("run-1", ago(HOUR), text())
    bridge = GatedBridge(lab)
    watching = daemon(lab, *CANCEL, **bridge.env)
    bridge.is_asked_for()

    store.start("run-2", ago(1), text())
    store.end("run-2", ago(0), "ERROR", "ECONNRESET")
    hears(watching, "found", "failed_run")
    stop(watching)

    assert "stopping" in hears_action(watching, "cancel", "called_off")["reason"]
    assert until(lambda: not our_processes(lab))
    assert lab.row("run-1")["status"] == "RUNNING"
