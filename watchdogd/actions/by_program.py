"""Having an attached program take an action for us. It needs no bridge and no key."""

import time
from collections.abc import Sequence
from typing import assert_never

from watchdogd.actions import cancel, resend, results
from watchdogd.actions.job import Batch, CalledOff, Hung, Job
from watchdogd.actions.results import Progress
from watchdogd.config.settings import Settings
from watchdogd.core.deciding.gate.probing import ANSWER_TAKES
from watchdogd.core.facts.action_log import Action, ActionName, Outcome, Result, Verdict
from watchdogd.core.facts.attachment import GivenUp, Presence, State
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.judging.drivers import Nobody, OurBridge, OwnProgram, ResumingProgram
from watchdogd.core.judging.error_classes import likeness
from watchdogd.core.settings import Errors
from watchdogd.core.text import scrub, short, span
from watchdogd.ledger import Ledger
from watchdogd.owners.attached import sockets
from watchdogd.owners.attached.programs import ANSWERS_WITHIN
from watchdogd.owners.attached.records import Records, folder_in
from watchdogd.owners.attached.sockets import Message

_RESEND_STARTS_WITHIN = 600.0
"""After that the attach file gives the resend up."""
_STEER_IS_ANSWERED_WITHIN = 20.0
"""The SDK gives a steer up before this, unless the service has queued it."""
_PROBE_TIMED_OUT = "The probe timed out."
"""As the attach file says it."""
_NOT_FOR_A_PROGRAM = "No program is asked to end itself."


def perform(batch: Batch) -> None:
    for job in batch.jobs:
        job.attempt(_give_order)


def _give_order(job: Job) -> Result:
    action, assignment = job.action, job.batch.assignment
    timeout = {
        ActionName.NUDGE: _STEER_IS_ANSWERED_WITHIN,
        ActionName.PROBE: assignment.bridge_timeout + ANSWER_TAKES,
    }.get(action.name, assignment.bridge_timeout)
    order = _order(job) | {"run": action.run_id, "id": action.id}
    job.commit()
    order["expires"] = time.time() + timeout
    reply = sockets.ask(folder_in(assignment.state_dir), action.owner or "", order, timeout)
    if reply in (Presence.GONE, Presence.UNKNOWN):
        job.committed = False
        raise CalledOff("The run's program has just ended.")
    if isinstance(reply, Presence):
        raise Hung(f"its program ended, or did not answer within {span(timeout)}")
    return _result(action, reply, job.store(), assignment.secrets, job.order.settings.errors)


def _order(job: Job) -> Message:
    match driver := job.order.driver:
        case OwnProgram():
            return _for_own_program(job, driver)
        case ResumingProgram():
            return {"order": "free", "agent": job.action.agent_id}
        case OurBridge() | Nobody():
            raise CalledOff("The run has no attached program to take the order.")
        case _:
            assert_never(driver)


def _for_own_program(job: Job, driver: OwnProgram) -> Message:
    order = job.order
    match name := job.action.name:
        case ActionName.CANCEL:
            pulses = driver.record.pulses if order.heeds_activity else None
            return {
                "order": "cancel",
                "pulses": pulses,
                "hold": job.action.owes_resend,
                "why": _why(job.action, job.run().call),
            }
        case ActionName.RESEND:
            return {
                "order": "resend",
                "prompt": job.resend_prompt(),
                "repeat": job.action.checkpoint_at is None,
                "beside": [work.id for work in driver.in_flight],
            }
        case ActionName.NUDGE:
            return {"order": "nudge", "text": order.text}
        case ActionName.PROBE:
            return {"order": "probe", "seconds": job.batch.assignment.bridge_timeout}
        case ActionName.TERMINATE:
            raise CalledOff(_NOT_FOR_A_PROGRAM)
        case _:
            assert_never(name)


def _why(cancel: Action, call: str | None) -> str:
    """What the program's users are told, if no resend follows."""
    if cancel.by_hand:
        return "a person cancelled the run"
    if call:
        return f"{call} had hung"
    causes = {"looping": "was going round in a loop", "runaway": "was over its limit"}
    return f"the run {causes.get(cancel.policy_key, 'had hung')}"


def _result(
    action: Action, reply: Message, store: Store, secrets: Sequence[str], errors: Errors
) -> Result:
    outcome, reason = reply.get("outcome"), scrub(str(reply.get("reason")), secrets, 400)
    if outcome == Outcome.CALLED_OFF:
        return Result(Outcome.CALLED_OFF, reason)
    is_done, failure = outcome == Outcome.DONE, results.failure(action.name, reason)
    match action.name:
        case ActionName.CANCEL:
            run = store.run(action.run_id)
            is_cancelled = run is not None and run.status is Status.CANCELLED
            return _of_cancel(action, run) if is_done or is_cancelled else failure
        case ActionName.RESEND:
            if not is_done or not isinstance(new_run_id := reply.get("new_run"), str):
                return failure
            went_on = f"The job goes on in its program, as {short(new_run_id)}."
            return Result(Outcome.DONE, went_on, new_run_id=new_run_id)
        case ActionName.NUDGE:
            return _of_nudge(reason) if is_done else failure
        case ActionName.PROBE:
            met, run = reply.get("error"), store.run(action.run_id)
            return _of_probe(met, run, secrets, errors) if is_done else failure
        case ActionName.TERMINATE:
            return Result(Outcome.CALLED_OFF, _NOT_FOR_A_PROGRAM)
        case _:
            assert_never(action.name)


def _of_cancel(action: Action, run: Run | None) -> Result:
    if run and run.status is Status.FINISHED:
        return Result(Outcome.CALLED_OFF, "The run ended by itself, as FINISHED.")
    if not action.beside_owner:
        done = "The program that resumed the agent can now send."
    elif action.owes_resend:
        done = "The agent is free. Its program waits to hear whether the job is resent."
    else:
        done = "The agent is free, and the program has been told."
    return Result(Outcome.DONE, done, owner_released=True)


def _of_nudge(answer: str) -> Result:
    if answer == "revert_to_followup":
        return Result(Outcome.FAILED, f"The model did not take it: the SDK answered {answer}.")
    return Result(Outcome.DONE, f"The model has the message ({answer}).")


def _of_probe(met: object, run: Run | None, secrets: Sequence[str], errors: Errors) -> Result:
    if not isinstance(met, str):
        return Result(Outcome.DONE, "The service works.", verdict=Verdict.WORKS)
    error = scrub(met, secrets, 400) or "no message"
    if run and run.failure and likeness(met, errors) == likeness(run.failure, errors):
        return Result(
            Outcome.DONE,
            f"A test prompt failed in the same way: {error}",
            verdict=Verdict.FAILS_ALIKE,
        )
    if met == _PROBE_TIMED_OUT:
        return Result(
            Outcome.DONE, "A test prompt got no answer in time.", verdict=Verdict.NO_ANSWER
        )
    return Result(
        Outcome.DONE,
        f"A test prompt failed with another error: {error}",
        verdict=Verdict.FAILS_OTHERWISE,
    )


def catch_up(
    action: Action, store: Store, ledger: Ledger, settings: Settings, now: float
) -> Progress:
    """The program knows what became of the order, and never carries it out after being asked."""
    question = {"order": "settle", "id": action.id}
    reply = sockets.ask(folder_in(ledger.state_dir), action.owner or "", question, ANSWERS_WITHIN)
    give_up_at = action.started_at + 2 * settings.bridge_timeout
    if reply is Presence.SILENT:
        return Progress.UNDER_WAY if now < give_up_at else Progress.OVER
    if isinstance(reply, Presence):
        if not _record_shows_cancel(action, store, ledger.state_dir):
            return Progress.OVER
        reply = {"outcome": Outcome.DONE}
    if reply.get("outcome") != "under_way":
        result = _result(action, reply, store, settings.secrets, settings.general.errors)
    elif action.name is not ActionName.NUDGE:
        slow_start = _RESEND_STARTS_WITHIN if action.name is ActionName.RESEND else 0.0
        return Progress.UNDER_WAY if now < give_up_at + slow_start else Progress.OVER
    elif now < action.started_at + _STEER_IS_ANSWERED_WITHIN:
        return Progress.UNDER_WAY
    else:
        result = Result(Outcome.DONE, "It is pending: the service has queued it for the model.")
    ledger.actions.record(action.id, result, closed_at=now)
    return Progress.OVER


def _record_shows_cancel(action: Action, store: Store, state_dir: str) -> bool:
    """In the store it looks like the program's own cancel, but the record tells the two apart."""
    run = store.run(action.run_id)
    if action.name is not ActionName.CANCEL or not run or run.status is not Status.CANCELLED:
        return False
    records = (each for each in Records(state_dir).read() if action.run_id in each.run_ids)
    ended = (each for each in records if each.state in (State.KEPT_BACK, State.PASSED_ON))
    return any(record.given_up is not GivenUp.CANCELLED for record in ended)


def settle(action: Action, store: Store, secrets: Sequence[str]) -> Result | None:
    """For a program that can no longer say."""
    match action.name:
        case ActionName.CANCEL:
            return cancel.settle(action, store, secrets)
        case ActionName.RESEND:
            return resend.settle(action, store, secrets)
        case ActionName.NUDGE:
            return Result(Outcome.FAILED, "Its program did not say what the SDK answered.")
        case ActionName.PROBE:
            return Result(Outcome.FAILED, "Its program did not say how the probe went.")
        case ActionName.TERMINATE:
            return None
        case _:
            assert_never(action.name)
