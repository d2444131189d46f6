"""Noticing that time has jumped, which makes every live run look silent."""

import threading
import time
from collections.abc import Callable

from watchdogd.core.clock import StepDetector

TICK = 1.0


class ClockWatch:
    """It reads the clocks from a thread of its own, so a slow sweep does not look like a jump."""

    def __init__(self, on_jump: Callable[[], None]) -> None:
        self._on_jump = on_jump
        self._detector = StepDetector()
        self._jumped_from: float | None = None
        self._lock = threading.Lock()
        threading.Thread(target=self._tick, daemon=True).start()

    def _tick(self) -> None:
        while True:
            with self._lock:
                self._read()
                if self._jumped_from:
                    self._on_jump()
            time.sleep(TICK)

    def _read(self) -> None:
        jumped_from = self._detector.observe(time.time(), time.monotonic(), TICK)
        self._jumped_from = self._jumped_from or jumped_from

    def jumped_from(self) -> float | None:
        """The time just before the first jump since this was last asked, if there was one."""
        with self._lock:
            self._read()
            jumped_from, self._jumped_from = self._jumped_from, None
        return jumped_from
