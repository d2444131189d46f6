"""Work that has stopped, although nobody meant it to."""

from watchdogd.core.facts.action_log import ActionLog, ActionName, Outcome
from watchdogd.core.facts.attachment import Attachment, GivenUp
from watchdogd.core.facts.model import STOPPED, Run, Status
from watchdogd.core.judging.error_classes import ErrorClass, classify
from watchdogd.core.settings import Errors


def was_cancelled_on_purpose(run: Run, log: ActionLog, record: Attachment | None) -> bool:
    """By a person or by its attached program. The store may show another ending, or none."""
    cancel = log.done(run.run_id, ActionName.CANCEL)
    by_person = cancel is not None and cancel.by_hand and not cancel.owes_resend
    return by_person or (record is not None and record.given_up is GivenUp.CANCELLED)


def is_callers_mistake(run: Run, errors: Errors) -> bool:
    """A call that is refused for its arguments is the program's own affair."""
    return bool(run.call and run.failure) and classify(run.failure, errors) is ErrorClass.UNKNOWN


def is_undone(run: Run, log: ActionLog, record: Attachment | None) -> bool:
    """Of an agent's latest run. A cancel by its program or by a person was meant."""
    if run.work_is_done or was_cancelled_on_purpose(run, log, record):
        return False
    # A cancel takes effect some seconds before its outcome is recorded.
    cancels, resend = log.on(run.run_id, ActionName.CANCEL), log.resend_behind(run.run_id)
    cancel = any(a.outcome is Outcome.DONE or (a.committed and a.open) for a in cancels)
    # From 1.5 the SDK itself cancels what a crash left, and gives that an error code.
    was_stopped = cancel or run.error or (resend and resend.stopped_by)
    return run.status is Status.ERROR or (run.status in STOPPED and bool(was_stopped))
