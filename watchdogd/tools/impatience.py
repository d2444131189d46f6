"""Programs that cancel their own silent runs, and so give up before we would act."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from watchdogd.core.errors import StoreError
from watchdogd.core.facts.action_log import ActionLog, ActionName
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.trace import OUTPUT
from watchdogd.core.text import MINUTE, count, span
from watchdogd.stores.source import Source, of_history

_SILENT_FOR = MINUTE
"""A cancel that comes sooner is more likely a person's Stop than a program's timeout."""
_EARLY_SHARE = 0.5
"""Of the program's own limit, so that the resend has time to answer within the rest."""


class GaveUp(NamedTuple):
    run: Run
    silence: float


def may_have_given_up(run: Run) -> bool:
    """From 1.5 the SDK itself cancels what a crash left, and gives that an error code."""
    lasted = (run.ended_at or 0.0) - run.started_at
    return run.status is Status.CANCELLED and not run.error and lasted > _SILENT_FOR


def given_up(runs: Iterable[tuple[Source, Run]], log: ActionLog, now: float) -> list[GaveUp]:
    """Of these runs, those that we did not cancel."""
    found = []
    for source, run in runs:
        resend = log.resend_behind(run.run_id)
        is_ours = log.done(run.run_id, ActionName.CANCEL) or (resend and resend.stopped_by)
        if may_have_given_up(run) and not is_ours:
            with suppress(StoreError):
                found.append(GaveUp(run, _last_silence(source, run, now)))
    return [each for each in found if each.silence > _SILENT_FOR]


def _last_silence(source: Source, run: Run, now: float) -> float:
    ended_at = run.ended_at or 0.0
    events = (event for _, event in source.events([run.run_id], of_history(now)))
    outputs = (event.at for event in events if event.kind in OUTPUT and event.at <= ended_at)
    return ended_at - max(outputs, default=run.started_at)


def impatience_json(found: list[GaveUp]) -> dict[str, object] | None:
    if not found:
        return None
    shortest = min(each.silence for each in found)
    early = f"{10 * round(shortest * _EARLY_SHARE / 10)}s"
    advice = (
        f"Your program gives up before watchdogd acts: it cancelled {count(len(found), 'run')} of "
        f"its own after a silence of {span(shortest)}{' or more' * (len(found) > 1)}. For a resend "
        f'first, attach it and set policy.stuck = "resend" and budgets.early = "{early}"; or raise '
        "the program's own timeout above budgets.idle."
    )
    return {
        "run_ids": [each.run.run_id for each in found],
        "shortest_silence_seconds": round(shortest, 1),
        "advice": advice,
    }
