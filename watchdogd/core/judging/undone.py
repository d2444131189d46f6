"""Work that has stopped, although nobody meant it to."""

from watchdogd.core.facts.action_log import ActionLog, ActionName
from watchdogd.core.facts.model import STOPPED, Run, Status


def is_undone(run: Run, log: ActionLog) -> bool:
    """Of an agent's latest run. A cancel by its program or by a person was meant."""
    cancel, resend = log.done(run.run_id, ActionName.CANCEL), log.resend_behind(run.run_id)
    if run.work_is_done or (cancel and cancel.by_hand and not cancel.owes_resend):
        return False
    # From 1.5 the SDK itself cancels what a crash left, and gives that an error code.
    was_stopped = cancel or run.error or (resend and resend.stopped_by)
    return run.status is Status.ERROR or (run.status in STOPPED and bool(was_stopped))
