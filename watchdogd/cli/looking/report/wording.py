"""The phrases that the report and its table of jobs share."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from watchdogd.tools.report.gather import Report
from watchdogd.tools.report.jobs import Job, tokens_of
from watchdogd.tools.report.outcomes import DIED, JobOutcome

_OUTCOMES = {
    JobOutcome.FINISHED: "finished",
    JobOutcome.WORK_DONE: "done but not delivered",
    JobOutcome.RUNNING: "still running",
    JobOutcome.WAITING: "waiting for a resend",
    JobOutcome.STUCK: "stuck",
    JobOutcome.FAILED: "failed",
    JobOutcome.CANCELLED: "cancelled",
    JobOutcome.UNKNOWN: "unknown",
}
_CRASHED = "crashed"


def local(moment: float, *, seconds: bool = False) -> str:
    return datetime.fromtimestamp(moment).strftime("%b %d %H:%M" + ":%S" * seconds)


def period(report: Report) -> str:
    return f"from {local(report.since)} to {local(report.until)}"


def outcome(job: Job) -> str:
    has_crashed = job.outcome is JobOutcome.STUCK and job.why == DIED
    return _CRASHED if has_crashed else _OUTCOMES[job.outcome]


def outcomes(jobs: Iterable[Job]) -> str:
    """Such as "198 finished, 2 failed"."""
    counts = Counter(map(outcome, jobs))
    order = (*_OUTCOMES.values(), _CRASHED)
    return ", ".join(f"{counts[words]:,} {words}" for words in order if counts[words]) or "none"


def tokens(jobs: Iterable[Job]) -> str:
    total, uncounted_runs = tokens_of(jobs)
    if total is None:
        return "unknown"
    return f"at least {total:,}" if uncounted_runs else f"{total:,}"
