"""Time in which a run could do nothing, and which is therefore neither silence nor work."""

from collections.abc import Iterable
from typing import NamedTuple

EVERY_RUN = ""


class Gap(NamedTuple):
    run_id: str
    """The run whose owner was stopped, or `EVERY_RUN` where the machine slept."""
    began_at: float
    ended_at: float | None = None
    """None while the owner is still stopped."""


def seconds_lost(gaps: Iterable[Gap], since: float, until: float) -> float:
    """Between those times. Gaps that overlap count once."""
    lost, reached = 0.0, since
    for gap in sorted(gaps, key=lambda each: each.began_at):
        end = until if gap.ended_at is None else min(gap.ended_at, until)
        lost += max(0.0, end - max(gap.began_at, reached))
        reached = max(reached, end)
    return lost
