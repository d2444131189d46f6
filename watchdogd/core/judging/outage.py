"""The one finding that belongs to no run: everything is failing the same way."""

import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.model import Run
from watchdogd.core.judging.error_classes import classify, gist
from watchdogd.core.settings import Errors

AGENTS = 3


@dataclass(frozen=True)
class Outage:
    """Runs that failed one after another with the same error, and with no output."""

    runs: tuple[Run, ...]
    """The failed runs, latest first."""
    is_probed: bool = False

    @property
    def error(self) -> str:
        return self.runs[0].failure or ""

    @cached_property
    def id(self) -> str:
        return f"outage:{zlib.crc32(gist(self.error).encode()):08x}"

    @property
    def last_failure_at(self) -> float:
        return self.runs[0].ended_at or 0.0

    @cached_property
    def _run_ids(self) -> frozenset[str]:
        return frozenset(run.run_id for run in self.runs)

    def covers(self, run: Run) -> bool:
        return run.run_id in self._run_ids


def failed_without_output(run: Run) -> bool:
    return bool(run.failure) and run.trace.seq is not None and run.trace.last_output_at is None


def output_since(moment: float, runs: Sequence[Run]) -> bool:
    return any((run.trace.last_output_at or 0.0) > moment for run in runs)


def may_be_outage(recent: Iterable[Run]) -> bool:
    """A quick check. There is none unless the run that ended last failed with no output."""
    ended = (run for run in recent if run.ended_at is not None and run.trace.seq is not None)
    last = max(ended, key=lambda run: run.ended_at or 0.0, default=None)
    return last is not None and failed_without_output(last)


@dataclass(frozen=True)
class Failures:
    """Finds the outages among the runs in view."""

    list_runs: Callable[[], Sequence[Run]]
    """All that are in view, failed or not. They may be many, so they are listed only if needed."""
    errors: Errors
    log: ActionLog
    probing: Container[str]
    """The runs whose program can send a probe, so that there is no need to guess from them."""

    @cached_property
    def runs(self) -> Sequence[Run]:
        return self.list_runs()

    def outage(self, lookback: float, now: float) -> Outage | None:
        """The one that is going on."""
        outage = self._as_outage(next(self._streaks(), []))
        if not outage or now - outage.last_failure_at > lookback:
            return None
        return None if output_since(outage.last_failure_at, self.runs) else outage

    @cached_property
    def in_outages(self) -> frozenset[str]:
        """The runs of every outage in view, over or not."""
        outages = filter(None, map(self._as_outage, self._streaks()))
        return frozenset(run.run_id for outage in outages for run in outage.runs)

    def _streaks(self) -> Iterator[list[Run]]:
        """Latest first: each row of runs that failed alike with no output, and [] for others."""
        ended = [run for run in self.runs if run.ended_at is not None and run.trace.seq is not None]
        ended.sort(key=lambda run: run.ended_at or 0.0, reverse=True)

        def error_of(run: Run) -> str | None:
            return gist(run.failure or "") if failed_without_output(run) else None

        for error, streak in groupby(ended, error_of):
            # By id, so that a copy of a store does not count twice.
            yield [] if error is None else [*{run.run_id: run for run in streak}.values()]

    def _as_outage(self, streak: list[Run]) -> Outage | None:
        """A probe settles it. Without one, three agents must have failed by their own sends."""
        if not streak or not classify(streak[0].failure, self.errors).may_pass:
            return None
        ids = {run.run_id for run in streak}
        if probes := [each for each in self.log.probes if each.run_id in ids and each.verdict]:
            if self.log.shows_outage(probes[-1]):
                return Outage(tuple(streak), is_probed=True)
            streak = [run for run in streak if (run.ended_at or 0.0) > (probes[-1].closed_at or 0)]
        agents = {
            run.agent_id
            for run in streak
            if run.run_id not in self.probing and not self.log.resend_behind(run.run_id)
        }
        return Outage(tuple(streak)) if len(agents) >= AGENTS else None
