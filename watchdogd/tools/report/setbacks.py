"""The times that a run went wrong, and how long each kept its job from getting anywhere."""

from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from watchdogd.core.facts.model import Run, Status
from watchdogd.core.text import scrub, span

_SILENCE_WORTH_TELLING = 10.0


class Trouble(StrEnum):
    HANG = "hang"
    CRASH = "crash"
    LOOP = "loop"
    RUNAWAY = "runaway"
    FAILURE = "failure"
    OUTAGE = "outage"


class Moment(NamedTuple):
    at: float
    lead: str
    """Our own words."""
    detail: str = ""
    """It may have text from a store."""


class Lost(NamedTuple):
    """A stretch of time in which a job got nowhere."""

    start: float
    end: float
    is_partial: bool = False
    """The store does not show one of its ends, so the real stretch may be longer."""


class Setback(NamedTuple):
    run_id: str
    trouble: Trouble
    since: float
    """When the run last got anywhere."""
    told: Moment
    """When it was found, or when it failed."""
    recovered_at: float | None = None
    tools: tuple[str, ...] = ()
    """The one that hung, or those that it called in a loop."""
    error: str | None = None
    is_notice: bool = False
    """The run may have been well. It counts only if `budgets.early` had the run cancelled."""
    lost: Lost = Lost(0.0, 0.0)

    @property
    def is_silence(self) -> bool:
        return self.trouble in (Trouble.HANG, Trouble.CRASH)


def _last_output_at(run: Run) -> float:
    return run.trace.last_output_at or run.started_at


def failure_of(run: Run, secrets: Sequence[str]) -> Setback:
    """The SDK may retry for minutes before it fails a run, and it stores nothing meanwhile."""
    at, error = run.ended_at or run.updated_at, scrub(run.failure or "no message", secrets)
    since = at if run.trace.seq is None else min(_last_output_at(run), at)
    lead = "It failed:"
    if at - since >= _SILENCE_WORTH_TELLING:
        lead = f"It failed, after {span(at - since)} with no output:"
    return Setback(run.run_id, Trouble.FAILURE, since, Moment(at, lead, error), error=error)


def may_have_woken(setback: Setback, run: Run) -> bool:
    has_gone_on = run.status is Status.FINISHED or _last_output_at(run) > setback.told.at
    return setback.is_silence and has_gone_on


def with_time_lost(
    setbacks: Sequence[Setback], runs: Sequence[Run], idle_until: float
) -> Iterator[Setback]:
    """Of one job, in order. `idle_until` is when the job ended, or now if it still waits."""
    by_id = {run.run_id: run for run in runs}
    next_start = {run.run_id: later.started_at for run, later in pairwise(runs)}
    reached = 0.0
    for setback in sorted(setbacks, key=lambda each: each.told.at):
        lost = _lost(setback, by_id.get(setback.run_id), next_start, idle_until)
        # A run that hangs and then fails has lost that time once.
        start = max(lost.start, reached)
        reached = max(lost.end, start)
        yield setback._replace(lost=Lost(start, reached, lost.is_partial))


def _lost(
    setback: Setback, run: Run | None, next_start: Mapping[str, float], idle_until: float
) -> Lost:
    if setback.trouble is Trouble.RUNAWAY:
        # It was at work all along.
        return Lost(setback.told.at, setback.told.at)
    if setback.recovered_at:
        return Lost(setback.since, setback.recovered_at)
    if run is None:
        return Lost(setback.since, setback.told.at, is_partial=True)
    start, end = setback.since, next_start.get(run.run_id, idle_until)
    if setback.is_silence and run.trace.seq is not None:
        # To a daemon the SDK's reconnecting is a sign of life, but it gets the job nowhere.
        start = min(start, _last_output_at(run))
    return Lost(start, end, is_partial=setback.error is not None and run.trace.seq is None)
