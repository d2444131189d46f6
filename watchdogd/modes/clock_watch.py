"""Noticing that time has jumped, which makes every live run look silent."""

import threading
import time

from watchdogd.core.clock import StepDetector

TICK = 1.0


class ClockWatch:
    """It reads the clocks from a thread of its own, which a paused machine stops and a slow sweep
    does not."""

    def __init__(self) -> None:
        self._detector = StepDetector()
        self._jumped = False
        self._lock = threading.Lock()
        threading.Thread(target=self._tick, daemon=True).start()

    def _tick(self) -> None:
        while True:
            with self._lock:
                self._read()
            time.sleep(TICK)

    def _read(self) -> None:
        self._jumped |= self._detector.observe(time.time(), time.monotonic(), TICK)

    def has_jumped(self) -> bool:
        """Since this was last asked."""
        with self._lock:
            self._read()
            jumped, self._jumped = self._jumped, False
        return jumped
