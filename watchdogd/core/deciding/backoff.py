"""How long a resend waits."""

import zlib
from dataclasses import replace

from watchdogd.core.settings import Resend


def backoff(resend: Resend, attempt: int, run_id: str) -> float:
    """The wait before the resend numbered `attempt`. Every sweep draws the same jitter."""
    jitter = 1 - zlib.crc32(run_id.encode()) % 256 / 1024
    return min(resend.backoff * 2.0 ** min(attempt - 1, 64), resend.max_backoff) * jitter


def capacity_backoff(resend: Resend, attempt: int, run_id: str) -> float:
    """A spell at capacity lasts, so the doubling waits add up to `resend.capacity_span`."""
    first = resend.capacity_span / (2 ** min(max(resend.attempts, 1), 10) - 1)
    return backoff(
        replace(resend, backoff=first, max_backoff=resend.capacity_span), attempt, run_id
    )
