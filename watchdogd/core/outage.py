"""The one finding that belongs to no run: everything is failing the same way."""

import re
import zlib
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from watchdogd.core.error_classes import ErrorClass, classify
from watchdogd.core.model import Run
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
        return f"outage:{zlib.crc32(_gist(self.error).encode()):08x}"

    @property
    def last_failure_at(self) -> float:
        return self.runs[0].ended_at or 0.0

    def covers(self, run: Run) -> bool:
        return any(run.run_id == failed.run_id for failed in self.runs)


def _gist(error: str) -> str:
    """Without the code prefix that comes and goes, and the sizes and ids that differ."""
    return re.sub(r"[\da-f-]*\d[\da-f-]*", "#", re.sub(r"^\[\w+\] +(?=\S)", "", error.lower()))


def _failed_without_output(run: Run) -> bool:
    return bool(run.failure) and run.trace.seq is not None and run.trace.last_output_at is None


def output_since(moment: float, runs: Sequence[Run]) -> bool:
    return any((run.trace.last_output_at or 0.0) > moment for run in runs)


def find_outage(runs: Sequence[Run], errors: Errors, lookback: float, now: float) -> Outage | None:
    ended = [run for run in runs if run.ended_at is not None and run.trace.seq is not None]
    ended.sort(key=lambda run: run.ended_at or 0.0, reverse=True)
    if not ended or not ended[0].ended_within(lookback, now):
        return None
    gist = _gist(ended[0].failure or "")
    streak = takewhile(
        lambda run: _failed_without_output(run) and _gist(run.failure or "") == gist, ended
    )
    # By id, so that a copy of a store does not count twice.
    outage = Outage(tuple({run.run_id: run for run in streak}.values()))
    if len(outage.runs) < FAILURES or classify(outage.error, errors) is ErrorClass.PERMANENT:
        return None
    return None if output_since(outage.last_failure_at, runs) else outage
