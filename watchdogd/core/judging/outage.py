"""The one finding that belongs to no run: everything is failing the same way."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from watchdogd.core.facts.model import Run
from watchdogd.core.judging.error_classes import ErrorClass, classify
from watchdogd.core.settings import Errors

FAILURES = 3


class Outage(NamedTuple):
    runs: tuple[Run, ...]
    """The failed runs, latest first."""

    @property
    def error(self) -> str:
        return self.runs[0].failure or ""

    @property
    def id(self) -> str:
        return f"outage:{zlib.crc32(gist(self.error).encode()):08x}"

    @property
    def last_failure_at(self) -> float:
        return self.runs[0].ended_at or 0.0

    def covers(self, run: Run) -> bool:
        return any(run.run_id == failed.run_id for failed in self.runs)


def gist(error: str) -> str:
    """Without the code prefix that comes and goes, and the sizes and ids that differ."""
    return re.sub(r"[\da-f-]*\d[\da-f-]*", "#", re.sub(r"^\[\w+\] +(?=\S)", "", error.lower()))


def _failed_without_output(run: Run) -> bool:
    return bool(run.failure) and run.trace.seq is not None and run.trace.last_output_at is None


def output_since(moment: float, runs: Sequence[Run]) -> bool:
    return any((run.trace.last_output_at or 0.0) > moment for run in runs)


def _streaks(runs: Sequence[Run]) -> Iterator[Outage | None]:
    """Latest first: each row of runs that failed alike with no output, and None for other runs."""
    ended = [run for run in runs if run.ended_at is not None and run.trace.seq is not None]
    ended.sort(key=lambda run: run.ended_at or 0.0, reverse=True)

    def likeness(run: Run) -> str | None:
        return gist(run.failure or "") if _failed_without_output(run) else None

    for alike, streak in groupby(ended, likeness):
        # By id, so that a copy of a store does not count twice.
        yield None if alike is None else Outage(tuple({run.run_id: run for run in streak}.values()))


def _is_outage(streak: Outage, errors: Errors) -> bool:
    is_permanent = classify(streak.error, errors) is ErrorClass.PERMANENT
    return len(streak.runs) >= FAILURES and not is_permanent


def find_outage(runs: Sequence[Run], errors: Errors, lookback: float, now: float) -> Outage | None:
    outage = next(_streaks(runs), None)
    if not outage or not _is_outage(outage, errors) or now - outage.last_failure_at > lookback:
        return None
    return None if output_since(outage.last_failure_at, runs) else outage


def failed_in_outages(runs: Sequence[Run], errors: Errors) -> frozenset[str]:
    """The runs of every outage in view, over or not."""
    outages = (streak for streak in _streaks(runs) if streak and _is_outage(streak, errors))
    return frozenset(run.run_id for outage in outages for run in outage.runs)
