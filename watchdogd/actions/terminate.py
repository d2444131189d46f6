"""Ending a program that stays blocked on a cancelled run, or that outstays its runs."""

import os
import time
from collections.abc import Sequence

from watchdogd.actions import results
from watchdogd.actions.ending import end
from watchdogd.actions.job import Batch, CalledOff, Job
from watchdogd.core.facts.action_log import Action, ActionName, Outcome, Result
from watchdogd.core.facts.model import Store
from watchdogd.core.facts.owners import Process, Program
from watchdogd.core.text import count, short
from watchdogd.owners import processes
from watchdogd.owners.processes import PROGRAM_MARK, ProcessTable
from watchdogd.owners.workloads import Workloads
from watchdogd.stores.fleet import source_at
from watchdogd.stores.source import Interest


def perform(batch: Batch) -> None:
    [job] = batch.jobs
    job.attempt(_terminate)


def _terminate(job: Job) -> Result:
    owner = processes.identified(job.action.owner or "")
    program = job.order.program and _as_it_is_now(job.order.program)
    if owner is None:
        raise CalledOff("The process has ended by itself.")
    if program is None:
        job.unchanged()
        probable = job.check_owner().probable
        if probable is None or probable.identity != owner.identity:
            raise CalledOff("The process is no longer certainly the run's owner.")
    family = ProcessTable().families(program.members if program else [owner])
    if any(member.pid == os.getpid() for member in family):
        raise CalledOff(f"Process {owner.pid} started this watchdogd, which would end with it.")
    workloads = Workloads()
    # The first look reads whole runs. The last reads only what is new, and so takes no time.
    _refuse_if_working(job, workloads, family, program)
    if job.action.store:
        job.commit()
    else:
        # A process that a program has left has no run to look at again.
        job.record_commit()
        job.committed = True
    _refuse_if_working(job, workloads, family, program)
    if survivors := end(lambda: family):
        cause = f"process {survivors[0].pid} outlived SIGKILL"
        return results.failure(ActionName.TERMINATE, cause)
    children = f" and {count(len(family) - 1, 'descendant')}" if len(family) > 1 else ""
    return Result(Outcome.DONE, f"Ended process {owner.pid}{children}.")


def _as_it_is_now(program: Program) -> Program:
    members = [*filter(None, map(processes.still, program.members))]
    members += processes.marked(PROGRAM_MARK, program.mark) if program.mark else []
    return program._replace(members=tuple(members))


def _refuse_if_working(
    job: Job, workloads: Workloads, family: list[Process], program: Program | None
) -> None:
    now = time.time()
    quiet_since = job.action.started_at - job.order.settings.budgets.linger
    window = now - quiet_since
    paths = job.batch.assignment.stores_without_holders
    stores_without_holders = [source_at(path).read(now, Interest(window)) for path in paths]
    work = workloads.other_work(
        family, job.action.run_id, window, now, stores_without_holders, program
    )
    if work and work.last_at > quiet_since:
        raise CalledOff(f"Process {work.pid} may also have been at work on {short(work.name)}.")


def settle(action: Action, store: Store, secrets: Sequence[str]) -> Result | None:
    if action.owner is None or processes.identified(action.owner):
        return None
    return Result(Outcome.DONE, f"Ended process {action.owner.partition(':')[0]}.")
