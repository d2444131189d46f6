"""An action's outcome is what the store shows afterwards, not what the SDK's call returned."""

from collections.abc import Iterator, Sequence

from watchdogd.core.action_log import Action, ActionName, Outcome
from watchdogd.core.findings import Case
from watchdogd.core.model import STOPPED, Run, Status
from watchdogd.core.text import scrub, short


def failure(step: str, cause: str) -> dict[str, object]:
    reason = f"Could not {step}: {cause.rstrip('. ')}. `watchdogd doctor` checks the set-up."
    return {"outcome": Outcome.FAILED, "reason": reason}


def of_cancel(run: Run, *, owner_gone: bool) -> dict[str, object]:
    if run.status is not Status.CANCELLED:
        now = "is still working" if run.active else f"ended by itself, as {run.status}"
        return {"outcome": Outcome.CALLED_OFF, "reason": f"The run {now}, so it was left alone."}
    # A program's own cancel writes its event before the row; its answer to ours comes after.
    end = run.trace.end
    if run.error or (end and end.name in STOPPED and end.at < (run.ended_at or 0.0)):
        return {"outcome": Outcome.CALLED_OFF, "reason": "Its program cancelled the run first."}
    reason = "The run is cancelled and its agent is free"
    if run.let_go:
        reason += "; its program let go"
    elif not owner_gone:
        reason += ", but its program has not let go"
    released = owner_gone or run.let_go
    return {"outcome": Outcome.DONE, "reason": f"{reason}.", "owner_released": released}


def of_resend(new_run_id: str) -> dict[str, object]:
    reason = f"The agent continues from its checkpoint as {short(new_run_id)}."
    return {"outcome": Outcome.DONE, "reason": reason, "new_run_id": new_run_id}


def of_resent_run(run: Run, secrets: Sequence[str]) -> dict[str, object]:
    if run.active:
        return {}
    result = run.failure or run.error or run.result
    return {"new_run_status": run.status, "new_run_result": result and scrub(result, secrets, 2000)}


def afterwards(case: Case, secrets: Sequence[str]) -> Iterator[tuple[Action, dict[str, object]]]:
    """Changes to actions that are over, but whose runs the ledger still follows."""
    run = case.run
    resend, cancel = (
        case.log.resend_behind(run.run_id),
        case.log.done(run.run_id, ActionName.CANCEL),
    )
    if resend and not (resend.open or resend.new_run_status or run.active):
        yield resend, of_resent_run(run, secrets)
    over = not run.is_latest or not case.owner_blocked
    if cancel and cancel.owner_released is False and over and not (run.active or case.recent):
        # Or it would be looked at in every sweep until it is pruned.
        yield cancel, {"owner_released": None}
