"""An action's result is what the store shows afterwards, not what the SDK's call returned."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from watchdogd.core.facts.action_log import LONGEST_RESULT, Action, ActionName, Outcome, Result
from watchdogd.core.facts.model import Run
from watchdogd.core.judging.findings import Case
from watchdogd.core.text import scrub


class Progress(Enum):
    """Of an action whose worker has died."""

    UNDER_WAY = auto()
    """What it started is left to finish."""
    OVER = auto()


def failure(name: ActionName, cause: str) -> Result:
    reason = f"Could not {name}: {cause.rstrip('. ')}. `watchdogd doctor` checks the set-up."
    return Result(Outcome.FAILED, reason)


def with_ending(result: Result, resent: Run, secrets: Sequence[str]) -> Result:
    """With how the resent run ended, if it has."""
    if resent.active:
        return result
    text = resent.failure or resent.error or resent.result
    return result._replace(
        new_run_status=resent.status, new_run_result=text and scrub(text, secrets, LONGEST_RESULT)
    )


def late_endings(case: Case, secrets: Sequence[str]) -> Iterator[tuple[Action, Result]]:
    """The resend behind this run, if that is over and does not yet say how the run ended."""
    resend = case.log.resend_behind(case.run.run_id)
    if resend and not (resend.open or resend.new_run_status or case.run.active):
        yield resend, with_ending(Result(Outcome.DONE, resend.reason), case.run, secrets)


def no_longer_blocking(case: Case) -> Iterator[Action]:
    """The cancel of this run, if the ledger follows it for an owner that no longer waits."""
    run = case.run
    cancel = case.log.done(run.run_id, ActionName.CANCEL)
    over = not run.is_latest or not case.owner_blocked
    if cancel and cancel.owner_released is False and over and not (run.active or case.recent):
        yield cancel
