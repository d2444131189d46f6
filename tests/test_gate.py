"""What holds an action back. These sweeps never act, so a step that would pass is `dry_run`."""

import os
import shutil

import pytest

from fixtures.builder import call, text
from tests.support import HOUR, MINUTE, holder, intend, soon
from watchdogd.core.clock import StepDetector
from watchdogd.core.deciding.backoff import backoff
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.core.settings import Resend
from watchdogd.ledger import Ledger

PASSES = [("cancel", "dry_run"), ("resend", "dry_run")]


@pytest.fixture
def did(lab, store):
    """Records an action that is over."""
    ledger = Ledger(str(lab.state), writable=True)

    def record(step, run_id, at, **fields):
        action = Action(run_id, "agent", str(store.path), step, 1, at, due_at=at, committed=True)
        over = {"outcome": Outcome.DONE, "closed_at": at, "claim": run_id, "told": 2}
        intend(ledger, action._replace(**over | fields))

    yield record
    ledger.close()


def failed(store, run_id, at, error="ECONNRESET", agent=None):
    store.start(run_id, at, text(), agent=agent)
    store.end(run_id, at, "ERROR", error)


def test_a_finding_must_stand_for_act_after(store, watch):
    store.start("run-1", noon := soon(), text())
    watching = watch("policy.act_after=5m", action="cancel")

    assert watching.holds(noon + HOUR) == [("cancel", "act_after")]
    assert watching.holds(noon + HOUR + 299) == [("cancel", "act_after")]
    assert watching.holds(noon + HOUR + 300) == [("cancel", "dry_run")]


def test_the_time_that_a_finding_has_stood_survives_a_restart(store, watch):
    store.start("run-1", noon := soon(), text())
    watch(record=True).at(noon + HOUR)
    assert watch("policy.act_after=5m", action="cancel").holds(noon + HOUR + 300) == [PASSES[0]]


def test_max_actions_counts_ten_minutes(store, watch, did):
    store.start("run-1", noon := soon(), text())
    did(ActionName.CANCEL, "a", noon)
    did(ActionName.CANCEL, "b", noon + 1)
    watching = watch("policy.max_actions=2", action="cancel")

    assert watching.holds(noon + 599) == [("cancel", "max_actions")]
    assert watching.holds(noon + 600) == [("cancel", "dry_run")]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file of another user")
def test_another_users_store_is_left_alone(store, watch):
    store.start("run-1", noon := soon(), text())
    os.chown(store.path, 12345, 12345)
    assert watch(action="cancel").holds(noon + HOUR) == [("cancel", "other_user")]


def test_a_copy_under_another_name_is_not_mistaken_for_the_store(store, watch):
    store.start("run-1", noon := soon(), text())
    (copy := store.path.with_name("backup.db")).write_bytes(store.path.read_bytes())
    watching = watch(action="cancel", stores=(str(copy),))
    assert watching.holds(noon + HOUR) == [("cancel", "unsupported_store")]


@pytest.mark.parametrize(
    ("wall", "monotonic", "stepped"),
    [(5, 5, False), (9, 9, False), (HOUR, 5, True), (-HOUR, 5, True), (HOUR, HOUR, True)],
    ids=["a poll", "a slow sweep", "suspend or step ahead", "step back", "paused machine"],
)
def test_a_jump_in_time_is_noticed(wall, monotonic, stepped):
    detector = StepDetector()
    assert not detector.observe(1e9, 100, poll=5)
    assert detector.observe(1e9 + wall, 100 + monotonic, poll=5) == (1e9 if stepped else None)


def test_after_a_suspend_a_live_owner_gets_five_minutes_and_a_dead_one_none(lab, store, watch):
    owner, noon = holder(lab, store), soon()
    store.start("run-1", noon, text())
    watching = watch(action="cancel")
    watching.sweeper.reader.clock_stepped(noon + HOUR)

    assert watching.holds(noon + HOUR + 299) == [("cancel", "clock_step")]
    assert watching.holds(noon + HOUR + 300) == [("cancel", "dry_run")]
    owner.crash()
    assert watching.holds(noon + HOUR + 1) == [("cancel", "dry_run")]


@pytest.mark.parametrize(
    ("lack", "hold"),
    [
        ("SELECT 1", "dry_run"),
        ("UPDATE runs SET latest_checkpoint_ref_json = NULL", "no_checkpoint"),
        ("UPDATE agents SET workspace_ref = '/no/such/folder'", "no_workspace"),
        ("UPDATE runs SET model = NULL", "no_model"),
    ],
)
def test_a_resend_needs_something_to_resume(store, watch, lack, hold):
    store.start("run-1", noon := soon(), text())
    store.sql(lack)
    assert watch(action="resend").holds(noon + MINUTE) == [PASSES[0], ("resend", hold)]


def test_lookback_for_a_resend_starts_when_the_budget_ran_out(lab, store, watch):
    store.start("run-1", noon := soon(), call("a", "task"))
    watching = watch("budgets.orphaned=2h", action="resend")

    assert watching.holds(noon + 2 * HOUR) == PASSES
    assert watching.holds(noon + 2 * HOUR + 1) == [PASSES[0], ("resend", "too_old")]


@pytest.mark.parametrize(
    ("error", "resends", "hold"),
    [
        ("ECONNRESET", 2, "dry_run"),
        ("ECONNRESET", 3, "attempts"),
        ("Protocol error", 0, "dry_run"),
        ("Protocol error", 1, "attempts"),
        ("Invalid API key", 0, "error_class"),
        ("never seen before", 0, "error_class"),
    ],
)
def test_an_errors_class_limits_the_attempts(store, watch, did, error, resends, hold):
    failed(store, "run-1", noon := soon(), error)
    if resends:
        did(ActionName.RESEND, "run-0", noon, attempts_used=resends, new_run_id="run-1")
    assert watch(action="resend").holds(noon + MINUTE) == [("resend", hold)]


def test_waits_double_with_jitter_up_to_their_limit():
    waits = [backoff(Resend(), attempt, f"run-{attempt}") for attempt in range(1, 2000)]
    for attempt, wait in enumerate(waits[:9]):
        assert 0.75 * 2**attempt <= wait <= 2**attempt
    assert 225 <= min(waits[9:]) < max(waits[9:]) <= 300


def test_a_resend_beside_an_owner_that_let_go_needs_the_setting_and_the_wait(lab, store, watch):
    holder(lab, store)
    failed(store, "run-1", noon := soon())
    beside = watch("resend.beside_owner=true", action="resend")

    assert watch(action="resend").holds(noon + 31) == [("resend", "owner_alive")]
    assert beside.holds(noon + 29) == [("resend", "owner_alive")]
    assert beside.holds(noon + 30) == [("resend", "dry_run")]


def test_no_setting_resends_beside_a_blocked_owner_and_it_is_reported_for_good(
    lab, store, watch, did
):
    owner, noon = holder(lab, store), soon()
    store.start("run-1", noon, text())
    store.end("run-1", noon + 1, "CANCELLED", by_owner=False)
    did(ActionName.CANCEL, "run-1", noon + 1, owes_resend=True, owner_released=False)
    watching = watch("resend.beside_owner=true", action="resend")

    assert watching.holds(noon + MINUTE) == [("resend", "owner_alive")]
    assert watch().kinds(noon + 100 * HOUR) == [("interrupted_run", "owner_blocked")]
    owner.crash()
    assert watching.holds(noon + MINUTE) == [("resend", "dry_run")]
    assert watch().at(noon + 100 * HOUR) == []


def test_a_run_cancelled_under_a_cancel_policy_is_not_resent_when_the_policy_changes(
    store, watch, did
):
    store.start("run-1", noon := soon(), text())
    store.end("run-1", noon + 1, "CANCELLED", by_owner=False)
    did(ActionName.CANCEL, "run-1", noon + 1, owner_released=True)
    assert watch(action="resend").at(noon + MINUTE) == []


def test_during_an_outage_one_resend_is_tried_per_cooldown(store, watch, did):
    noon = soon()
    for name in "abc":
        store.start(name, noon)
        store.end(name, noon, "ERROR", "Protocol error")
    did(ActionName.RESEND, "earlier", noon, new_run_id="other", new_run_status="ERROR")

    assert watch(action="resend").holds(noon + 599) == [("resend", "outage")] * 3
    assert watch(action="resend").holds(noon + 600) == [("resend", "dry_run")] * 3


def test_resend_concurrency_counts_the_runs_of_every_watchdogd(store, watch, did):
    failed(store, "run-1", noon := soon())
    did(ActionName.RESEND, "other", noon, new_run_id="going", closed_at=None)

    assert watch("resend.concurrency=1", action="resend").holds(noon + 9) == [("resend", "busy")]
    assert watch("resend.concurrency=2", action="resend").holds(noon + 9) == [PASSES[1]]


def test_a_failed_action_is_tried_again_only_after_a_wait(store, watch, did):
    store.start("run-1", noon := soon(), text())
    did(ActionName.CANCEL, "run-1", noon + MINUTE, outcome=Outcome.FAILED)

    assert watch(action="cancel").holds(noon + MINUTE + 4) == [("cancel", "backoff")]
    assert watch(action="cancel").holds(noon + MINUTE + 5) == [("cancel", "dry_run")]


def test_a_blocked_run_is_followed_only_until_its_owner_is_gone(lab, store, watch, did):
    owner, noon = holder(lab, store), soon()
    store.start("run-1", noon, text())
    store.end("run-1", noon + 1, "CANCELLED", by_owner=False)
    did(ActionName.CANCEL, "run-1", noon + 1, owner_released=False)
    watching = watch(record=True)
    assert watching.kinds(noon + 2 * HOUR) == [("interrupted_run", "owner_blocked")]

    owner.crash()
    watching.at(noon + 2 * HOUR)
    assert (watching.at(noon + 2 * HOUR), watching.sweep.judgement.cases) == ([], [])


def test_tries_that_came_to_nothing_do_not_use_up_max_actions(store, watch, did):
    store.start("run-1", noon := soon(), text())
    did(ActionName.CANCEL, "a", noon, outcome=Outcome.FAILED)
    assert watch("policy.max_actions=1", action="cancel").holds(noon + 99) == [PASSES[0]]


def test_a_run_whose_last_event_says_that_it_finished_is_freed_but_not_resent(store, watch):
    store.start("run-1", noon := soon(), text(), {"type": "status", "status": "FINISHED"})
    assert watch(action="resend").holds(noon + MINUTE) == [PASSES[0]]


def test_after_a_clock_step_a_holder_that_looks_younger_may_be_the_owner(lab, store, watch):
    store.start("run-1", soon() - HOUR, text())
    holder(lab, store)
    watching = watch()
    watching.sweeper.reader.clock_stepped(soon())
    assert (watching.at(soon())[0]["owner"], watch().at(soon())[0]["owner"]) == ("alive", "gone")


def test_a_run_that_is_in_two_stores_is_left_alone(store, watch):
    store.start("run-1", noon := soon(), text())
    shutil.copytree(store.path.parent, store.path.parent.with_name("backup"))
    assert watch(action="cancel").holds(noon + HOUR) == [("cancel", "copied_store")] * 2


@pytest.mark.parametrize(("beside", "hold"), [(False, "dry_run"), (True, "owner_alive")])
def test_a_bystander_does_not_become_the_owner_of_a_run_that_we_resent(
    lab, store, watch, did, beside, hold
):
    holder(lab, store)
    failed(store, "run-1", noon := soon())
    did(ActionName.RESEND, "run-0", noon, attempts_used=1, new_run_id="run-1", beside_owner=beside)
    assert watch(action="resend").holds(noon + MINUTE) == [("resend", hold)]


@pytest.mark.parametrize(
    ("then", "kinds"),
    [
        ("it had no events", []),
        ("it woke and finished", []),
        ("it is still working", [("zombie_run", None)]),
    ],
)
def test_a_program_that_is_not_blocked_is_never_taken_for_it(lab, store, watch, did, then, kinds):
    holder(lab, store)
    (store.queue if then == "it had no events" else store.start)("run-1", noon := soon())
    store.end("run-1", noon + 1, "CANCELLED", by_owner=False)
    did(ActionName.CANCEL, "run-1", noon + 1, owner_released=False)
    if then == "it woke and finished":
        store.add("run-1", noon + 9, text(), {"type": "status", "status": "FINISHED"})
    if then == "it is still working":
        store.add("run-1", noon + 2 * HOUR, text())
    assert watch("policy.blocked_owner=terminate", action="cancel").kinds(noon + 2 * HOUR) == kinds
