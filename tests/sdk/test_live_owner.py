"""Programs with no guard, which stay blocked after a cancel."""

import contextlib
import sqlite3

import pytest

from fixtures.lab import is_running, until
from tests.support import (
    NEW_TS,
    OLD_PY,
    PY,
    QUICK,
    RESEND,
    TS,
    TS_35,
    daemon,
    hears_action,
    ledger,
    outcomes,
    scan,
    scan_until_found,
    sweeps,
)
from watchdogd.actions.ending import end
from watchdogd.owners import processes

pytestmark = pytest.mark.full

EVERY_SDK = pytest.mark.parametrize("sdk", [PY, OLD_PY, TS, NEW_TS])
IDLE = ("--idle", "1s")
TERMINATE = ("--set", "policy.blocked_owner=terminate")


def act(lab, *arguments):
    scan_until_found(lab, *IDLE)
    return scan(lab, *IDLE, *arguments)


@EVERY_SDK
def test_a_blocked_program_is_reported_on_every_scan_and_never_resent_beside(lab, sdk):
    program = lab.hung("stuck-edit", sdk)

    first = act(lab, *RESEND)

    [finding] = first.json["findings"]
    assert (first.status, outcomes(finding)) == (1, [("cancel", "done"), ("resend", "owner_alive")])
    assert finding["actions"][0]["owner_released"] is False
    assert "watchdogd attach" in finding["advice"]
    for arguments in ((), (*RESEND, "--set", "resend.beside_owner=true"), ("--set", "lookback=1s")):
        later = scan(lab, *arguments)
        found = [(f["kind"], f["cause"]) for f in later.json["findings"]]
        assert (later.status, found) == (1, [("interrupted_run", "owner_blocked")])
    assert program.alive and len(lab.turns(program.agent_id)) == 1

    program.crash()
    assert outcomes(scan(lab, *RESEND).json["findings"][0]) == [("resend", "done")]


@EVERY_SDK
def test_terminate_ends_the_program_and_its_shells_and_the_resend_follows(lab, sdk):
    program = lab.hung("stuck-beside-shell", sdk)
    family = program.family()
    assert program.runs("sleep")

    done = act(lab, *RESEND, *TERMINATE)

    steps = [("cancel", "done"), ("terminate", "done"), ("resend", "done")]
    assert (done.status, outcomes(done.json["findings"][0])) == (0, steps)
    assert program.status != 0
    assert until(lambda: not any(map(is_running, family)))
    assert lab.turns(program.agent_id)[1]["checkpoint_notes"] == ["read README.md"]


@pytest.mark.parametrize(
    ("sdk", "other", "watched", "outcome"),
    [
        (PY, "app", True, "owner_busy"),
        (NEW_TS, "other", True, "owner_busy"),
        (TS, "other", False, "owner_busy"),
        (PY, "other", False, "owner_busy"),
    ],
)
def test_a_process_that_also_has_a_healthy_run_is_never_signalled(
    lab, sdk, other, watched, outcome
):
    program = lab.hung("stuck-edit", sdk, also=[str(lab.workspace(other)), "play: long-shell 600"])
    healthy = program.hears("also")
    until(lambda: lab.row(healthy)["latest_checkpoint_ref_json"])
    [own_store] = [store for store in lab.stores() if store.parts[-4].endswith("-app")]

    done = act(lab, "--action", "cancel", *TERMINATE, *(() if watched else ("--store", own_store)))

    assert (done.status, outcomes(done.json["findings"][0])) == (
        1,
        [("cancel", "done"), ("terminate", outcome)],
    )
    assert program.alive and lab.row(healthy)["status"] == "RUNNING"
    [reported] = scan(lab, "--store", own_store, *IDLE).json["findings"]
    assert "leave it running" in reported["advice"] and "terminate" not in reported["advice"]


@pytest.mark.parametrize("sdk", [PY, TS_35, NEW_TS])
@pytest.mark.parametrize("crash", ["before a checkpoint", "after one", "on the idle one's agent"])
def test_an_idle_program_is_not_signalled_for_a_neighbour_that_crashed(lab, sdk, crash):
    innocent = lab.program("finish", sdk, stay=True)
    innocent.hears("waited")
    play = "unfinished-answer" if crash == "before a checkpoint" else "stuck-edit"
    lab.crashed(play, sdk, resume=innocent.agent_id if "agent" in crash else None)

    done = act(lab, "--action", "cancel", *TERMINATE, "--set", "budgets.linger=0")

    # From 1.5 the store names the owner, which is then known to be gone.
    held = [] if sdk == NEW_TS else [("terminate", "owner_uncertain")]
    assert outcomes(done.json["findings"][0]) == [("cancel", "done"), *held]
    assert all(map(is_running, innocent.family()))


def test_the_daemon_is_certain_of_an_owner_that_it_saw_driving_a_later_turn(lab):
    watching = daemon(
        lab, "--action", "cancel", *TERMINATE, "--idle", "6s", "--set", "budgets.linger=0"
    )
    program = lab.program("paused silent", before="finish")
    program.reaches("tool_call", 2)
    sweeps(lab)
    lab.backend.woken.set()

    assert hears_action(watching, "terminate", "done")["run_id"] == program.run_id
    assert program.status != 0


def test_a_process_that_had_other_work_within_linger_is_not_signalled_until_that_has_passed(lab):
    program = lab.hung(also=[str(lab.workspace("other")), "play: finish"])
    until(lambda: lab.row(program.hears("also"))["status"] == "FINISHED")

    [held] = act(lab, "--action", "cancel", *TERMINATE).json["findings"]
    assert (outcomes(held)[1], program.alive) == (("terminate", "owner_busy"), True)

    [ended] = scan(lab, "--action", "cancel", *TERMINATE, "--set", "budgets.linger=1s").json[
        "findings"
    ]
    assert outcomes(ended) == [("terminate", "done")]


@pytest.mark.parametrize("sdk", [PY, TS_35])
def test_advice_warns_what_terminate_does_to_python_and_never_sets_what_is_set(lab, sdk):
    lab.hung(sdk=sdk)

    [offered] = act(lab, "--action", "cancel").json["findings"]
    [already] = scan(lab, "--action", "cancel", "--dry-run", *TERMINATE).json["findings"]

    assert "policy.blocked_owner" in offered["advice"]
    assert ("every later call" in offered["advice"]) is (sdk == PY)
    assert "policy.blocked_owner" not in already["advice"]


def test_of_two_candidates_neither_is_signalled_even_once_only_one_is_left(lab):
    innocent = lab.program("finish", stay=True)
    innocent.hears("waited")
    owner = lab.hung()
    uncertain = ("terminate", "owner_uncertain")

    assert outcomes(act(lab, "--action", "cancel", *TERMINATE).json["findings"][0])[1] == uncertain
    owner.crash()
    assert outcomes(scan(lab, "--action", "cancel", *TERMINATE).json["findings"][0]) == [uncertain]
    assert all(map(is_running, innocent.family()))


@pytest.mark.needs(NEW_TS)
def test_a_process_that_has_the_owners_pid_is_never_signalled(lab):
    program = lab.crashed(sdk=NEW_TS)
    stranger = lab.start("sleep", "600")
    with contextlib.closing(sqlite3.connect(lab.stores()[0])) as db, db:
        reuse = (
            "UPDATE agents SET metadata_json = json_set(metadata_json, '$.localRunOwner.pid', ?)"
        )
        db.execute(reuse, [stranger.popen.pid])

    done = scan(lab, *QUICK, *RESEND, *TERMINATE)

    assert outcomes(done.json["findings"][0]) == [("cancel", "done"), ("resend", "done")]
    assert stranger.alive and len(lab.turns(program.agent_id)) == 2


def test_a_pid_reused_after_it_was_chosen_is_never_signalled(lab):
    stranger = lab.start("sleep", "600")
    now = processes.process(stranger.popen.pid)

    assert end(lambda: [now._replace(ticks=now.ticks - 1)]) == []
    assert stranger.alive
    assert (end(lambda: [now]), stranger.status) == ([], -15)


@EVERY_SDK
@pytest.mark.parametrize("use", [None, "guard"])
def test_an_owner_that_wakes_after_a_cancel_is_a_zombie_unless_guarded(lab, sdk, use):
    program = lab.hung("paused", sdk, use=use, stay=True)
    act(lab, "--action", "cancel")

    lab.backend.woken.set()
    program.hears("waited")

    kinds = [finding["kind"] for finding in scan(lab, *RESEND).json["findings"]]
    assert kinds == ([] if use else ["zombie_run"])
    assert [action.name for action in ledger(lab)] == ["cancel"]


def test_a_person_may_resend_beside_a_blocked_owner(lab):
    program = lab.hung()
    scan_until_found(lab, *IDLE)
    command = ("resend", program.run_id, "--json", *IDLE, "--set", "resend.tools=all")

    held = lab.watchdogd(*command)
    assert (held.status, outcomes(held.json["findings"][0])[1]) == (1, ("resend", "owner_alive"))
    done = lab.watchdogd(*command, "--beside-owner")
    assert (done.status, outcomes(done.json["findings"][0])) == (0, [("resend", "done")])
