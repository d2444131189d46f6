"""One story for each job that went wrong, and one for each outage."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from watchdogd.core.judging.error_classes import likeness
from watchdogd.core.settings import Errors
from watchdogd.core.text import MINUTE
from watchdogd.tools.report.jobs import Job
from watchdogd.tools.report.recorded import RecordedOutage
from watchdogd.tools.report.setbacks import Moment, Setback, Trouble

_LEAD_IN = MINUTE
"""An outage is known by runs that had no output. One that it cut off in mid-work came earlier."""


class Incident(NamedTuple):
    trouble: Trouble
    jobs: Sequence[Job]
    """One, except in an outage."""
    setbacks: Sequence[Setback]
    steps: Sequence[Moment]

    @property
    def began_at(self) -> float:
        return min(min(each.since, each.lost.start) for each in self.setbacks)

    @property
    def story(self) -> list[Moment]:
        if self.trouble is Trouble.OUTAGE:
            return list(self.steps)
        told = (each.told for job in self.jobs for each in job.setbacks)
        return sorted([*told, *self.steps], key=lambda moment: moment.at)

    @property
    def seconds_lost(self) -> float:
        """Stretches that overlap count once."""
        total, reached = 0.0, 0.0
        for start, end, _ in sorted(each.lost for each in self.setbacks):
            total += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        return total

    @property
    def may_have_lost_more(self) -> bool:
        if self.trouble is Trouble.OUTAGE and any(job.may_have_waited_on for job in self.jobs):
            return True
        return any(each.lost.is_partial for each in self.setbacks)


def incidents_of(
    jobs: Sequence[Job], outages: Iterable[RecordedOutage], errors: Errors
) -> list[Incident]:
    """Oldest first. A job that met an outage and had other trouble too is in both incidents."""
    failures = _Failures(jobs)
    incidents = [each for outage in outages if (each := failures.take(outage, errors))]
    for job in jobs:
        if left := tuple(each for each in job.setbacks if not failures.is_taken(each)):
            incidents.append(Incident(left[0].trouble, (job,), left, job.steps))
    return sorted(incidents, key=lambda incident: incident.began_at)


class _Failures:
    """Each is part of one outage at most."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._all = [(each, job) for job in jobs for each in job.setbacks if each.error]
        self._all.sort(key=lambda each: each[0].told.at)
        self._times = [failure.told.at for failure, _ in self._all]
        self._by_run = {failure.run_id: failure for failure, _ in self._all}
        self._taken: set[str] = set()

    def is_taken(self, setback: Setback) -> bool:
        return setback.error is not None and setback.run_id in self._taken

    def take(self, outage: RecordedOutage, errors: Errors) -> Incident | None:
        named = {run_id for run_id in outage.run_ids if run_id in self._by_run}
        began_at = min((self._by_run[run_id].since for run_id in named), default=outage.found_at)
        first = bisect_left(self._times, began_at - _LEAD_IN)
        last = bisect_right(self._times, outage.ended_at or math.inf)
        alike = likeness(outage.error, errors)
        own = [
            (failure, job)
            for failure, job in self._all[first:last]
            if not self.is_taken(failure)
            and (failure.run_id in named or likeness(failure.error or "", errors) == alike)
        ]
        if not own:
            return None
        self._taken |= {failure.run_id for failure, _ in own}
        jobs = {job.run_ids[0]: job for _, job in own}
        failures = [failure for failure, _ in own]
        steps = _steps_of(outage, failures[0].told.at)
        return Incident(Trouble.OUTAGE, list(jobs.values()), failures, steps)


def _steps_of(outage: RecordedOutage, first_failure_at: float) -> list[Moment]:
    steps = [
        Moment(first_failure_at, "Runs began to fail:", outage.error),
        Moment(outage.found_at, "watchdogd found that the service was down."),
    ]
    if outage.ended_at and outage.has_recovered:
        steps.append(Moment(outage.ended_at, "watchdogd found that it worked again."))
    elif outage.ended_at:
        words = "watchdogd stopped following the outage, without having seen the service work."
        steps.append(Moment(outage.ended_at, words))
    return sorted(steps, key=lambda moment: moment.at)
