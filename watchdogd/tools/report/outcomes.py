"""What has become of a job, going by its last run, and why."""

from enum import StrEnum

from watchdogd.core.facts.action_log import ActionLog, ActionName
from watchdogd.core.facts.attachment import Attachment, GivenUp
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.judging.undone import was_cancelled_on_purpose

DIED = "its process died"


class JobOutcome(StrEnum):
    FINISHED = "finished"
    WORK_DONE = "work_done"
    """The model finished its turn, but then the run failed, hung or crashed."""
    RUNNING = "running"
    WAITING = "waiting"
    """Its run has stopped, and its program is waiting for a resend."""
    STUCK = "stuck"
    """Its run hung or crashed, and nobody has cancelled it."""
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


class Ending(StrEnum):
    """Whether anything is left to do about a job."""

    FINISHED = "finished"
    RUNNING = "running"
    UNDONE = "undone"
    MOVED_ON = "moved_on"
    """It did not finish, and its agent has a newer run: a retry by the program, or another job."""
    STOPPED = "stopped"
    """It did not finish, but is not undone: it was cancelled on purpose, or its turn was over."""
    UNKNOWN = "unknown"
    """Its store is gone, or is not watched."""


def outcome_once_stopped(run: Run, log: ActionLog, record: Attachment | None) -> JobOutcome:
    """Of a run that is no longer at work, whatever its status says."""
    if run.status is Status.FINISHED:
        return JobOutcome.FINISHED
    if run.status is Status.UNKNOWN:
        return JobOutcome.UNKNOWN
    if run.work_is_done:
        return JobOutcome.WORK_DONE
    if was_cancelled_on_purpose(run, log, record):
        return JobOutcome.CANCELLED
    if run.active:
        return JobOutcome.STUCK
    return JobOutcome.FAILED if run.status is Status.ERROR else JobOutcome.CANCELLED


def why_stopped(
    run: Run, log: ActionLog, record: Attachment | None, *, has_died: bool = False
) -> str:
    """It may have text from a store."""
    cancel, resend = log.done(run.run_id, ActionName.CANCEL), log.resend_behind(run.run_id)
    given_up = record.given_up if record else None
    if given_up is GivenUp.CLOSED:
        return "its program closed the agent first, and may have done the job another way"
    if given_up is GivenUp.CANCELLED:
        return "its program cancelled it"
    if run.active:
        return DIED if has_died else "it stopped responding"
    if cancel and cancel.by_hand:
        return "a person cancelled it"
    if run.status is Status.ERROR:
        return f"{run.call or 'it'} failed: {run.failure or 'no message'}"
    if cancel:
        causes = {
            "orphaned": DIED,
            "looping": "it looped",
            "runaway": "it went over its limit of time or calls",
        }
        cause = causes.get(cancel.policy_key, f"{run.call or 'it'} hung")
        return f"{cause}, and watchdogd cancelled it"
    if resend and resend.stopped_by == "shutdown":
        return "watchdogd was running its resend, and was stopped"
    if resend and resend.stopped_by:
        return "its resend took longer than resend.max_duration, and watchdogd cancelled it"
    if run.error:
        return f"the SDK ended it: {run.error}"
    if any(each.committed and each.open for each in log.on(run.run_id, ActionName.CANCEL)):
        return "watchdogd has just cancelled it"
    if run.call:
        return f"its program ended before {run.call} returned"
    return "probably its program cancelled it"
