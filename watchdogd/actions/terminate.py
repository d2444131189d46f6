"""Ending a program that stays blocked on a cancelled run."""

import os
import time

from watchdogd.actions import outcomes
from watchdogd.actions.ending import end
from watchdogd.actions.job import CalledOff, Changes, Job
from watchdogd.core.owners import Process, may_drive
from watchdogd.core.past import Outcome
from watchdogd.core.text import count, short
from watchdogd.owners import processes
from watchdogd.stores.discovery import INDEX
from watchdogd.stores.sqlite import SqliteSource


def terminate(job: Job) -> Changes:
    owner = job.evidence().certain
    if owner is None or owner.identity != job.order.owner:
        raise CalledOff("The process is no longer certainly the run's owner.")
    family = processes.family(owner)
    if any(member.pid == os.getpid() for member in family):
        raise CalledOff(f"Process {owner.pid} started this watchdogd, which would end with it.")
    job.commit()
    for member in family:
        _refuse_if_working(member)
    if survivors := end(lambda: family):
        return outcomes.failure("terminate", f"process {survivors[0].pid} outlived SIGKILL")
    children = f" and {count(len(family) - 1, 'descendant')}" if len(family) > 1 else ""
    return {"outcome": Outcome.DONE, "reason": f"Ended process {owner.pid}{children}."}


def _refuse_if_working(process: Process) -> None:
    """Looks at every store that the process has open, whether or not we watch it."""
    for path, identity in set(processes.written_files(process.pid, frozenset({INDEX}))):
        # In another container the same file has another path.
        routes = (path, f"/proc/{process.pid}/root{path}")
        route = next(
            (r for r in routes if os.path.exists(r) and processes.file_id(r) == identity), path
        )
        store = SqliteSource(route).read(time.time(), 0.0)
        if store.error:
            raise CalledOff(f"Process {process.pid} also holds {path}, which cannot be read.")
        for run in store.runs:
            if may_drive(process, run):
                raise CalledOff(f"Process {process.pid} also has the run {short(run.run_id)}.")
