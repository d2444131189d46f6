"""Having an attached program take an action for us. It needs no bridge and no key."""

import time
from collections.abc import Sequence

from watchdogd.actions import cancel, resend, results
from watchdogd.actions.job import Batch, CalledOff, Hung, Job
from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import Action, ActionName, Outcome, Result
from watchdogd.core.facts.attachment import Presence, State
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.text import scrub, short, span
from watchdogd.ledger import Ledger
from watchdogd.owners.attached import sockets
from watchdogd.owners.attached.programs import ANSWERS_WITHIN
from watchdogd.owners.attached.records import Records, folder_in
from watchdogd.owners.attached.sockets import Message

_RESEND_STARTS_WITHIN = 600.0
"""After that the attach file gives the resend up."""


def perform(batch: Batch) -> None:
    for job in batch.jobs:
        job.attempt(_give_order)


def _give_order(job: Job) -> Result:
    action, assignment = job.action, job.batch.assignment
    timeout = assignment.bridge_timeout
    order = _order(job, job.commit()) | {"id": action.id, "expires": time.time() + timeout}
    reply = sockets.ask(folder_in(assignment.state_dir), action.owner or "", order, timeout)
    if reply in (Presence.GONE, Presence.UNKNOWN):
        job.committed = False
        raise CalledOff("The run's program has just ended.")
    if isinstance(reply, Presence):
        raise Hung(f"its program ended, or did not answer within {span(timeout)}")
    return _result(action, reply, job.store(), assignment.secrets)


def _order(job: Job, run: Run) -> Message:
    action = job.action
    if action.name is ActionName.RESEND:
        prompt = job.order.settings.resend.prompt
        repeat = not run.saved_checkpoint
        return {"order": "resend", "run": run.run_id, "prompt": prompt, "repeat": repeat}
    if action.name is ActionName.NUDGE:
        return {"order": "nudge", "run": run.run_id, "text": job.order.text}
    if not action.beside_owner:
        return {"order": "free", "run": run.run_id, "agent": run.agent_id}
    pulses, hold = job.order.pulses, action.owes_resend
    return {"order": "cancel", "run": run.run_id, "pulses": pulses, "hold": hold}


def _result(action: Action, reply: Message, store: Store, secrets: Sequence[str]) -> Result:
    outcome, reason = reply.get("outcome"), scrub(str(reply.get("reason")), secrets, 400)
    if outcome == Outcome.CALLED_OFF:
        return Result(Outcome.CALLED_OFF, reason)
    if action.name is ActionName.NUDGE:
        return (
            _of_nudge(reason) if outcome == Outcome.DONE else results.failure(action.name, reason)
        )
    if action.name is ActionName.RESEND:
        if outcome != Outcome.DONE or not isinstance(new_run_id := reply.get("new_run"), str):
            return results.failure(action.name, reason)
        went_on = f"Its program sent again, and goes on as {short(new_run_id)}."
        return Result(Outcome.DONE, went_on, new_run_id=new_run_id)

    run = store.run(action.run_id)
    if outcome != Outcome.DONE and not (run and run.status is Status.CANCELLED):
        return results.failure(action.name, reason)
    if run and run.status is Status.FINISHED:
        return Result(Outcome.CALLED_OFF, "The run ended by itself, as FINISHED.")
    if not action.beside_owner:
        done = "The run is cancelled, and the program that resumed its agent can send."
    elif action.owes_resend:
        done = "Its program cancelled the run, and waits for the resend."
    else:
        done = "Its program cancelled the run, and has been given that ending."
    return Result(Outcome.DONE, done, owner_released=True)


def _of_nudge(answer: str) -> Result:
    if answer == "revert_to_followup":
        return Result(Outcome.FAILED, f"The model did not take it: the SDK answered {answer}.")
    return Result(Outcome.DONE, f"The model was told: the SDK answered {answer}.")


def goes_on(action: Action, store: Store, ledger: Ledger, settings: Settings, now: float) -> bool:
    """The program knows what became of the order, and never carries it out after being asked."""
    question = {"order": "settle", "id": action.id}
    reply = sockets.ask(folder_in(ledger.state_dir), action.owner or "", question, ANSWERS_WITHIN)
    give_up_at = action.started_at + 2 * settings.bridge_timeout
    if reply is Presence.SILENT:
        return now < give_up_at
    if isinstance(reply, Presence):
        if not _record_shows_cancel(action, store, ledger.state_dir):
            return False
        reply = {"outcome": Outcome.DONE}
    if reply.get("outcome") == "under_way":
        slow_start = _RESEND_STARTS_WITHIN if action.name is ActionName.RESEND else 0.0
        return now < give_up_at + slow_start
    ledger.actions.record(action.id, _result(action, reply, store, settings.secrets), closed_at=now)
    return False


def _record_shows_cancel(action: Action, store: Store, state_dir: str) -> bool:
    """In the store it looks like the program's own cancel, but after that no record is left."""
    run = store.run(action.run_id)
    if action.name is not ActionName.CANCEL or not run or run.status is not Status.CANCELLED:
        return False
    records = (each for each in Records(state_dir).read() if action.run_id in each.run_ids)
    return any(record.state in (State.HELD, State.PASSED_ON) for record in records)


def settle(action: Action, store: Store, secrets: Sequence[str]) -> Result | None:
    """For a program that can no longer say."""
    if action.name is ActionName.NUDGE:
        return Result(Outcome.FAILED, "Its program ended before it said what the SDK answered.")
    by_store = resend.settle if action.name is ActionName.RESEND else cancel.settle
    return by_store(action, store, secrets)
