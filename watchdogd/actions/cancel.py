"""Marking runs CANCELLED through the SDK, which frees their agents. One bridge serves them all."""

import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from watchdogd.actions import bridge, results
from watchdogd.actions.job import Batch, CalledOff, Hung, Job, deadline
from watchdogd.actions.keep_open import kept_open
from watchdogd.core.facts.action_log import Action, ActionName, Outcome, Result
from watchdogd.core.facts.model import STOPPED, Run, Status, Store
from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.rules.cancelled import LET_GO_WITHIN
from watchdogd.owners.attached.records import Records
from watchdogd.owners.holders import Owners

if TYPE_CHECKING:
    from cursor_sdk import Client


def perform(batch: Batch) -> None:
    before: dict[Job, str] = {}
    for jobs in _by_bridge(batch.jobs):
        batch.bridge_is_hung = False
        try:
            with batch.interruptible(), bridge.onto_stores(jobs, uses_real_home=False) as client:
                for job in jobs:
                    job.attempt(partial(_cancel, client, before))
        except (CalledOff, Exception, Hung) as error:
            for job in jobs:
                if not (job.is_over or job.committed):
                    job.give_up(error)

    answer_by = time.monotonic() + LET_GO_WITHIN
    for job in batch.jobs:
        if not job.is_over:
            job.attempt(partial(_once_answered, before[job], answer_by))


def _by_bridge(jobs: Sequence[Job]) -> list[list[Job]]:
    """One group, unless a workspace has several stores, as after an upgrade of the SDK."""
    stores_of: dict[str, list[str]] = {}
    groups: dict[int, list[Job]] = {}
    for job in jobs:
        stores = stores_of.setdefault(job.order.workspace, [])
        if job.action.store not in stores:
            stores.append(job.action.store)
        groups.setdefault(stores.index(job.action.store), []).append(job)
    return list(groups.values())


def _cancel(client: "Client", before: dict[Job, str], job: Job) -> None:
    """Notes in `before` the run's fingerprint just before the cancel."""
    batch, timeout = job.batch, job.batch.assignment.bridge_timeout
    if batch.bridge_is_hung:
        raise CalledOff("The bridge hung on another run, before this one's turn.")
    with batch.interruptible():
        if not (run := job.unchanged()).active:
            raise CalledOff(f"The run had already ended, as {run.status}.")
        job.check_owner()
        with kept_open(job.action.store), deadline(timeout):
            handle = client.get_run(run.run_id, {"runtime": "local", "cwd": run.workspace})
    if _is_newly_recorded(job):
        raise CalledOff("The run's attached program has just taken it up.")
    before[job] = job.commit().fingerprint
    try:
        with deadline(timeout):
            handle.cancel()
    except (Exception, Hung):
        # It raises when it races the run's own end, and it may raise after taking effect.
        if job.run().active:
            raise


def _is_newly_recorded(job: Job) -> bool:
    """A run that was judged just as its slow `send` returned was taken for one not attached."""
    action = job.action
    return any(
        action.run_id in record.run_ids and action.started_at < record.saved_at <= time.time()
        for record in Records(job.batch.assignment.state_dir).read()
    )


def _once_answered(fingerprint_before: str, answer_by: float, job: Job) -> Result:
    """A guarded owner lets go at once. A busy one may write RUNNING back over our cancel."""
    owner_gone = job.order.evidence.owner is Owner.GONE
    while True:
        run = job.run()
        waiting = run.status is Status.CANCELLED and not (run.let_go or owner_gone)
        if not waiting or job.batch.stopping or time.monotonic() >= answer_by:
            break
        time.sleep(0.1)
    if run.fingerprint == fingerprint_before:
        cause = "the SDK took the call, but the store did not change"
        return results.failure(ActionName.CANCEL, cause)
    return _result(run, owner_gone=owner_gone)


def settle(action: Action, store: Store, secrets: Sequence[str]) -> Result | None:
    run = store.run(action.run_id)
    if run is None or run.status is not Status.CANCELLED:
        return None
    if not action.beside_owner:
        return _result(run, owner_gone=True)
    evidence = Owners().of([(store, run)])[store.path, run.run_id]
    return _result(run, owner_gone=evidence.owner is Owner.GONE)


def _result(run: Run, *, owner_gone: bool) -> Result:
    if run.status is not Status.CANCELLED:
        now = "is still working" if run.active else f"ended by itself, as {run.status}"
        return Result(Outcome.CALLED_OFF, f"The run {now}, so it was left alone.")
    # A program's own cancel writes its event before the row; its answer to ours comes after.
    end = run.trace.end
    if run.error or (end and end.name in STOPPED and end.at < (run.ended_at or 0.0)):
        return Result(Outcome.CALLED_OFF, "Its program cancelled the run first.")
    reason = "The agent is free"
    if run.let_go:
        reason += ", and the program has seen the cancel"
    elif not owner_gone:
        reason += ", but the program has not seen the cancel"
    return Result(Outcome.DONE, f"{reason}.", owner_released=owner_gone or run.let_go)
