"""The daemon's one timer. It runs in the sweeping thread, while that waits for the next sweep."""

import sched
import time
from collections.abc import Callable
from enum import Enum, auto

from watchdogd.core.text import HOUR
from watchdogd.sweep.wake import Wake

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
    """It counts on the monotonic clock, so setting the wall clock back does not hold up a poll."""

    def __init__(self, ask: Callable[[Chore], None], wake: Wake) -> None:
        self._ask, self._wake = ask, wake
        self._scheduler = sched.scheduler(time.monotonic)
        self._early: sched.Event | None = None
        self._no_early_before = 0.0

    def repeat(self, poll: float) -> None:
        """Count every interval afresh."""
        self._scheduler, self._early = sched.scheduler(time.monotonic), None
        self._every(poll, Chore.SWEEP)
        self._every(REFRESH_EVERY, Chore.REFRESH)
        self._every(PRUNE_EVERY, Chore.PRUNE)

    def _every(self, seconds: float, chore: Chore) -> None:
        def ask_and_go_on() -> None:
            self._ask(chore)
            self._every(seconds, chore)

        self._scheduler.enter(seconds, 0, ask_and_go_on)

    def sweep_in(self, seconds: float) -> None:
        """One more sweep, between two polls. It replaces the last one that was asked for."""
        if self._early:
            self._scheduler.cancel(self._early)
        moment = max(time.monotonic() + seconds + _JUST_AFTER, self._no_early_before)
        self._early = self._scheduler.enterabs(moment, 0, self._sweep_early)

    def _sweep_early(self) -> None:
        self._early, self._no_early_before = None, time.monotonic() + _BETWEEN_EARLY_SWEEPS
        self._ask(Chore.SWEEP)

    def wait(self) -> None:
        """Until a chore is due or something else wakes us. Every chore that is due is asked for."""
        seconds_to_next = self._scheduler.run(blocking=False)
        self._wake.wait(seconds_to_next)
        self._scheduler.run(blocking=False)
        self._wake.clear()
