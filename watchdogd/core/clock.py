"""Noticing that time has jumped, which makes every live run look silent."""

STEP = 5.0
FREEZE = 60.0


class StepDetector:
    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None

    def observe(self, now: float, monotonic: float, poll: float) -> float | None:
        """Take both clocks' readings, made every `poll`. If time has jumped, returns from when."""
        last, self._last = self._last, (now, monotonic)
        if last is None:
            return None
        elapsed = monotonic - last[1]
        # A suspend stops the monotonic clock. A paused VM or container lets both clocks run.
        has_jumped = abs(now - last[0] - elapsed) > STEP or elapsed > 2 * poll + FREEZE
        return last[0] if has_jumped else None
