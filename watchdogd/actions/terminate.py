"""Ending a program that stays blocked on a cancelled run, or that outstays its runs."""

import os
import time

from watchdogd.actions import outcomes
from watchdogd.actions.ending import end
from watchdogd.actions.job import CalledOff, Changes, Job
from watchdogd.core.action_log import Outcome
from watchdogd.core.owners import Process, Program
from watchdogd.core.text import count, short
from watchdogd.owners import processes
from watchdogd.owners.processes import PROGRAM_MARK, ProcessTable
from watchdogd.owners.workloads import Workloads
from watchdogd.stores.fleet import source_at


def terminate(job: Job) -> Changes:
    owner, program = processes.identified(job.order.owner or ""), _program(job)
    if owner is None:
        raise CalledOff("The process has ended by itself.")
    if program is None:
        driver = job.evidence().driver
        if driver is None or driver.identity != owner.identity:
            raise CalledOff("The process is no longer certainly the run's owner.")
    family = ProcessTable().families(program.members if program else [owner])
    if any(member.pid == os.getpid() for member in family):
        raise CalledOff(f"Process {owner.pid} started this watchdogd, which would end with it.")
    workloads = Workloads()
    # The first look reads whole runs. The last reads only what is new, and so takes no time.
    _refuse_if_working(job, workloads, family, program)
    job.commit()
    _refuse_if_working(job, workloads, family, program)
    if survivors := end(lambda: family):
        return outcomes.failure("terminate", f"process {survivors[0].pid} outlived SIGKILL")
    children = f" and {count(len(family) - 1, 'descendant')}" if len(family) > 1 else ""
    return {"outcome": Outcome.DONE, "reason": f"Ended process {owner.pid}{children}."}


def _program(job: Job) -> Program | None:
    if (described := job.order.program) is None:
        return None
    members = [*filter(None, map(processes.identified, described["members"]))]
    members += processes.marked(PROGRAM_MARK, described["mark"])
    return Program(tuple(members), described["mark"], frozenset(described["strangers_runs"]))


def _refuse_if_working(
    job: Job, workloads: Workloads, family: list[Process], program: Program | None
) -> None:
    order, now = job.order, time.time()
    quiet_since = order.judged_at - order.linger
    window = now - quiet_since
    jsonl_stores = [source_at(path).read(now, window) for path in order.jsonl_stores]
    work = workloads.other_work(family, order.run_id, window, now, jsonl_stores, program)
    if work and work.last_at > quiet_since:
        raise CalledOff(f"Process {work.pid} may also have been at work on {short(work.name)}.")
