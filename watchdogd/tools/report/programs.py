"""How the programs of `watchdogd run` ended, and what became of the jobs that they had begun."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.model import Run, Status
from watchdogd.ledger.exits import Begun, Exit


class Fate(StrEnum):
    DONE = "done"
    DONE_AFTER_EXIT = "done_after_exit"
    """Its program never learned that."""
    NOT_DONE = "not_done"
    STILL_RUNNING = "still_running"
    UNKNOWN = "unknown"


class JobOfProgram(NamedTuple):
    run_id: str
    last_run: Run | None
    fate: Fate


class EndedProgram(NamedTuple):
    exit: Exit
    jobs: list[JobOfProgram]


def ended_programs(
    exits: Sequence[Exit], log: ActionLog, find: Callable[[str, str], Run | None], undone: set[str]
) -> list[EndedProgram]:
    """`find` takes a run's id and its store. `undone` has the ids of the runs that are."""

    def followed(job: Begun, ended: Exit) -> JobOfProgram:
        run = find(log.chain(job.run_id)[-1], job.store)
        return JobOfProgram(job.run_id, run, _fate(run, ended, undone))

    return [EndedProgram(each, [followed(job, each) for job in each.jobs]) for each in exits]


def _fate(run: Run | None, ended: Exit, undone: set[str]) -> Fate:
    if run is None:
        return Fate.UNKNOWN
    if run.status is Status.FINISHED:
        return Fate.DONE_AFTER_EXIT if (run.ended_at or 0.0) > ended.ended_at else Fate.DONE
    if run.work_is_done:
        return Fate.DONE_AFTER_EXIT
    return Fate.STILL_RUNNING if run.active and run.run_id not in undone else Fate.NOT_DONE
