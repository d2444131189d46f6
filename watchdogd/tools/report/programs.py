"""How the programs of `watchdogd run` ended, and what became of the jobs that they had begun."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from watchdogd.ledger.exits import Exit
from watchdogd.tools.report.jobs import Job
from watchdogd.tools.report.outcomes import JobOutcome


class Fate(StrEnum):
    DONE = "done"
    DONE_AFTER_EXIT = "done_after_exit"
    """Its program never learned that."""
    NOT_DONE = "not_done"
    STILL_RUNNING = "still_running"
    UNKNOWN = "unknown"


class JobOfProgram(NamedTuple):
    run_id: str
    agent_name: str | None
    fate: Fate


class EndedProgram(NamedTuple):
    exit: Exit
    jobs: list[JobOfProgram]


def ended_program(ended: Exit, jobs: Mapping[str, Job]) -> EndedProgram:
    """`jobs` is by first run."""
    own = ((begun.run_id, jobs.get(begun.run_id)) for begun in ended.jobs)
    return EndedProgram(
        ended,
        [
            JobOfProgram(run_id, job.agent.agent_name if job else None, _fate(job, ended))
            for run_id, job in own
        ],
    )


def _fate(job: Job | None, ended: Exit) -> Fate:
    if job is None or job.outcome is JobOutcome.UNKNOWN:
        return Fate.UNKNOWN
    if job.outcome is JobOutcome.FINISHED:
        return Fate.DONE_AFTER_EXIT if (job.ended_at or 0.0) > ended.ended_at else Fate.DONE
    if job.outcome is JobOutcome.WORK_DONE:
        return Fate.DONE_AFTER_EXIT
    return Fate.STILL_RUNNING if job.outcome is JobOutcome.RUNNING else Fate.NOT_DONE
