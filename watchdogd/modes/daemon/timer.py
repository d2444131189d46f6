"""The daemon's one timer. Its jobs only ask the sweeping thread for a chore."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from enum import Enum, auto

from apscheduler.schedulers.background import BackgroundScheduler

from watchdogd.core.text import HOUR

REFRESH_EVERY = HOUR
PRUNE_EVERY = 6 * HOUR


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
        self._early_sweep_at: float | None = None
        self._scheduler.start()

    def repeat(self, poll: float) -> None:
        """Count every interval afresh. Jobs follow the wall clock, and wait if that steps back."""
        intervals = {Chore.SWEEP: poll, Chore.REFRESH: REFRESH_EVERY, Chore.PRUNE: PRUNE_EVERY}
        for chore, seconds in intervals.items():
            self._add(chore.name, chore, "interval", seconds=seconds)
        self._early_sweep_at = None

    def sweep_at(self, moment: float) -> None:
        """One more sweep, between two polls. It replaces the last one that was asked for."""
        if moment != self._early_sweep_at:
            self._early_sweep_at = moment
            self._add("early", Chore.SWEEP, "date", run_date=datetime.fromtimestamp(moment, UTC))

    def _add(self, name: str, chore: Chore, trigger: str, **when: object) -> None:
        self._scheduler.add_job(self._ask, trigger, [chore], id=name, replace_existing=True, **when)

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)
