"""`--since` and `--until`."""

import time
from contextlib import suppress
from datetime import datetime

from watchdogd.core import values
from watchdogd.core.errors import UsageError


def period(since: str | None, until: str | None) -> tuple[float, float]:
    start, end = _moment("--since", since, 0.0), _moment("--until", until, float("inf"))
    if start > end:
        raise UsageError(f"--since {since} is later than --until {until}; give an earlier one.")
    return start, end


def _moment(option: str, typed: str | None, default: float) -> float:
    if typed is None:
        return default
    with suppress(ValueError):
        return max(0.0, time.time() - values.duration(typed.removesuffix(" ago")))
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(typed).timestamp()
    raise UsageError(
        f"{option} {typed}: expected a duration such as 2h, or a time such as 2026-03-02T12:00."
    )
