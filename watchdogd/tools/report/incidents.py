"""Putting the ledger's events and the stores' runs together, one story for each piece of work."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from watchdogd.core.facts.action_log import ActionLog, ActionName, Outcome
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.error_classes import gist
from watchdogd.core.judging.findings import Kind
from watchdogd.core.telling.reports import Announcement, Change, FindingReport, Resolution


class Trouble(StrEnum):
    HANG = "hang"
    CRASH = "crash"
    LOOP = "loop"
    RUNAWAY = "runaway"
    FAILURE = "failure"
    OUTAGE = "outage"


class Ending(StrEnum):
    FINISHED = "finished"
    RUNNING = "running"
    UNDONE = "undone"
    STOPPED = "stopped"
    """It did not finish, but is not undone: it was cancelled on purpose, or its turn was over."""
    UNKNOWN = "unknown"
    """Its store is gone, or is not watched."""


_TROUBLES = {
    Kind.STUCK_RUN: Trouble.HANG,
    Kind.QUIET_RUN: Trouble.HANG,
    Kind.LOOPING_RUN: Trouble.LOOP,
    Kind.RETRY_LOOP: Trouble.LOOP,
    Kind.RUNAWAY_RUN: Trouble.RUNAWAY,
}


class Moment(NamedTuple):
    at: float
    lead: str
    """Our own words."""
    detail: str = ""
    """It may have text from a store."""


class Setback(NamedTuple):
    """One time that one run went wrong."""

    run_id: str
    trouble: Trouble
    since: float
    told: Moment
    recovered_at: float | None = None
    finding: FindingReport | None = None
    error: str | None = None


class Work(NamedTuple):
    """A run that went wrong, and the turns of its agent up to the first that finished."""

    runs: list[Run]
    setbacks: list[Setback]
    story: list[Moment]
    lost: list[tuple[float, float]]
    is_undone: bool = False

    @property
    def ending(self) -> Ending:
        if not self.runs:
            return Ending.UNKNOWN
        last = self.runs[-1]
        if last.status is Status.FINISHED:
            return Ending.FINISHED
        if self.is_undone:
            return Ending.UNDONE
        return Ending.RUNNING if last.active else Ending.STOPPED


class Incident(NamedTuple):
    trouble: Trouble
    began_at: float
    works: list[Work]
    """One, except in an outage."""
    story: list[Moment]

    @property
    def seconds_lost(self) -> float:
        """Stretches that overlap count once."""
        total, reached = 0.0, 0.0
        for start, end in sorted(each for work in self.works for each in work.lost):
            total += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        return total

    @property
    def tokens(self) -> int:
        return sum(run.tokens for work in self.works for run in work.runs)


def setbacks_in(events: Sequence[Announcement], log: ActionLog) -> Iterator[Setback]:
    """Failures are taken from the stores, which have them whether or not a daemon was there."""
    recovered: dict[str, float] = {}
    for event in reversed(events):
        finding, run = event.finding, event.finding.run
        if event.resolution is Resolution.RECOVERED:
            recovered[finding.id] = event.at
        elif (
            event.change is Change.FOUND
            and run
            and (finding.is_problem or log.was_cancelled_early(run.run_id))
            and finding.kind in _TROUBLES
        ):
            trouble = Trouble.CRASH if run.owner is Owner.GONE else _TROUBLES[finding.kind]
            since = finding.since or event.at - run.silent_seconds
            calls = "".join(f" Open: {c.name} {c.summary}" for c in finding.open_calls[-1:])
            told = Moment(event.at, f"Found, as a {finding.kind}.", finding.reason + calls)
            yield Setback(
                run.run_id, trouble, since, told, recovered.pop(finding.id, None), finding
            )


def failure_of(run: Run, error: str) -> Setback:
    at = run.ended_at or run.updated_at
    return Setback(run.run_id, Trouble.FAILURE, at, Moment(at, "It failed:", error), error=error)


def works_of(
    setbacks: Sequence[Setback], turns_from: Callable[[str], list[Run]], log: ActionLog, now: float
) -> list[Work]:
    by_run: dict[str, list[Setback]] = {}
    for setback in sorted(setbacks, key=lambda each: each.since):
        by_run.setdefault(setback.run_id, []).append(setback)
    works = []
    while by_run:
        first = next(iter(by_run))
        runs = turns_from(first)
        own = [
            each for run_id in [first, *(r.run_id for r in runs)] for each in by_run.pop(run_id, ())
        ]
        story = sorted([*(each.told for each in own), *_what_followed(first, runs, log)])
        works.append(Work(runs, own, story, [_lost(each, runs, now) for each in own]))
    return works


def _lost(setback: Setback, runs: Sequence[Run], now: float) -> tuple[float, float]:
    """Until the work went on, or else until its run ended."""
    at = next((index for index, run in enumerate(runs) if run.run_id == setback.run_id), None)
    if setback.recovered_at or at is None:
        return setback.since, setback.recovered_at or setback.told.at
    if at + 1 < len(runs):
        return setback.since, runs[at + 1].started_at
    return setback.since, runs[at].ended_at or now


def _what_followed(first: str, runs: Sequence[Run], log: ActionLog) -> Iterator[Moment]:
    past = {
        "cancel": "cancelled it",
        "resend": "resent it",
        "nudge": "nudged it",
        "terminate": "ended its program",
    }
    for run_id in [run.run_id for run in runs] or [first]:
        for action in log.on(run_id):
            who = "A person" if action.by_hand else "watchdogd"
            if action.verdict:
                yield Moment(action.started_at, "watchdogd sent a probe.", action.reason)
            elif action.outcome is Outcome.DONE:
                yield Moment(action.started_at, f"{who} {past[action.name]}.")
            elif action.outcome is Outcome.FAILED:
                yield Moment(action.started_at, f"The {action.name} failed.", action.reason)
    for earlier, later in pairwise(runs):
        if not log.done(earlier.run_id, ActionName.RESEND):
            yield Moment(later.started_at, "Its program sent again.")
    if runs and runs[-1].status is Status.FINISHED:
        yield Moment(runs[-1].ended_at or runs[-1].updated_at, "It finished.")


def incidents_of(
    works: Sequence[Work], events: Sequence[Announcement], now: float
) -> list[Incident]:
    """Oldest first. The work that only failed in an outage is part of that one incident."""
    incidents, left = [], list(works)
    for found in (e for e in events if e.change is Change.FOUND and e.finding.kind is Kind.OUTAGE):
        ends = (
            e
            for e in events
            if e.resolution and e.finding.id == found.finding.id and e.at >= found.at
        )
        end = next(ends, None)
        own = [work for work in left if _is_part_of(work, found, end.at if end else now)]
        if not own:
            continue
        left = [work for work in left if work not in own]
        began_at = min(setback.since for work in own for setback in work.setbacks)
        story = [
            Moment(began_at, "Runs began to fail:", found.finding.subject.error or ""),
            Moment(found.at, "Found, as an outage."),
        ]
        if end:
            is_back = end.resolution is Resolution.RECOVERED
            story.append(
                Moment(end.at, "The service was back." if is_back else "No more runs failed so.")
            )
        incidents.append(Incident(Trouble.OUTAGE, began_at, own, story))
    incidents += [Incident(w.setbacks[0].trouble, w.setbacks[0].since, [w], w.story) for w in left]
    return sorted(incidents, key=lambda incident: incident.began_at)


def _is_part_of(work: Work, found: Announcement, ended_at: float) -> bool:
    error = gist(found.finding.subject.error or "")
    return all(each.trouble is Trouble.FAILURE for each in work.setbacks) and any(
        each.run_id in found.finding.run_ids
        or (found.at <= each.since <= ended_at and gist(each.error or "") == error)
        for each in work.setbacks
    )
