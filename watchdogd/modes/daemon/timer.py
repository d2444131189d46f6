"""The daemon's one timer. Its jobs only ask the sweeping thread for a chore."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from enum import Enum, auto

from apscheduler.schedulers.background import BackgroundScheduler

from watchdogd.core.text import HOUR

REFRESH_EVERY = HOUR
PRUNE_EVERY = 6 * HOUR
_JUST_AFTER = 0.01
_BETWEEN_EARLY_SWEEPS = 0.5
"""So that many budgets or waits that run out together share one sweep."""


class Chore(Enum):
    SWEEP = auto()
    REFRESH = auto()
    PRUNE = auto()
    RELOAD = auto()
    STOP = auto()


class Timer:
    def __init__(self, ask: Callable[[Chore], None]) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._ask = ask
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": {"type": "threadpool", "max_workers": 1}},
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 2},
        )
        self._next_early_at = self._last_early_at = 0.0
        self._scheduler.start()

    def repeat(self, poll: float) -> None:
        """Count every interval afresh. Jobs follow the wall clock, and wait if that steps back."""
        intervals = {Chore.SWEEP: poll, Chore.REFRESH: REFRESH_EVERY, Chore.PRUNE: PRUNE_EVERY}
        for chore, seconds in intervals.items():
            self._add(chore.name, chore, "interval", seconds=seconds)
        self._next_early_at = self._last_early_at = 0.0

    def sweep_at(self, moment: float) -> None:
        """One more sweep, between two polls. It replaces the last one that was asked for."""
        if self._next_early_at <= time.time():
            self._last_early_at = self._next_early_at
        moment = max(moment + _JUST_AFTER, self._last_early_at + _BETWEEN_EARLY_SWEEPS)
        if moment != self._next_early_at:
            self._next_early_at = moment
            self._add("early", Chore.SWEEP, "date", run_date=datetime.fromtimestamp(moment, UTC))

    def _add(self, name: str, chore: Chore, trigger: str, **when: object) -> None:
        self._scheduler.add_job(self._ask, trigger, [chore], id=name, replace_existing=True, **when)

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)
