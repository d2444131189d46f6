"""Looking at a run's shells: their terminal files, and their processes."""

import os
from itertools import chain

from watchdogd.core.facts.owners import Process
from watchdogd.core.facts.shells import (
    CLOCKS_DIFFER_BY,
    Shells,
    Terminal,
    shell_calls,
    started_by,
    terminals_of,
    weigh_shells,
)
from watchdogd.core.judging.findings import Case
from watchdogd.owners import processes
from watchdogd.owners.processes import ProcessTable
from watchdogd.stores.discovery import slug
from watchdogd.stores.terminals import read_terminals


def _terminals(case: Case) -> list[Terminal]:
    run = case.run
    found = read_terminals(case.store.path, run.workspace, run.started_at - CLOCKS_DIFFER_BY)
    return terminals_of(run, found, case.store.runs) if found else []


def observe_shells(case: Case, table: ProcessTable) -> Shells:
    """Of a run whose owner is not gone."""
    terminals, evidence = _terminals(case), case.evidence
    if not terminals and not shell_calls(case.run):
        return Shells()
    # Whoever drives an agent that has a checkpoint has that open, which rules out its neighbours.
    parents = (
        [evidence.probable]
        if evidence.probable and case.run.agent_has_checkpoint
        else evidence.suspects
    )
    children = table.children(parents) if evidence.in_view else None
    return weigh_shells(case.run, terminals, children, case.now)


def surviving_shell(case: Case, table: ProcessTable) -> str | None:
    """Why a shell of a run whose program is gone may still be at work; None if none is.

    A shell runs in a session of its own, and so survives a program that crashes.
    """
    run, terminals = case.run, _terminals(case)
    unfinished = [terminal for terminal in terminals if not terminal.ended]
    times = [terminal.started_at for terminal in unfinished]
    for call in shell_calls(run):
        if not any(terminal.is_of(call) for terminal in terminals):
            times.append(call.since)
    if not times:
        return None

    named = (process for terminal in unfinished for process in _session_of(terminal, table))
    unnamed = (
        process
        for process in table.maybe_shells_or_hooks
        if any(started_by(at, process.started_at) for at in times) and _is_shell(process, case)
    )
    holders = {process.pid for process in case.evidence.holders.processes}
    for process in chain(named, unnamed):
        leader = table.by_pid.get(process.session)
        started_by_a_living_program = leader is not None and leader.parent in holders
        if not started_by_a_living_program:
            return f"shell is still at work, as process {process.pid}"
    if not case.evidence.holders.complete and not (case.sighting and case.sighting.owner):
        return "shell may still be at work, in a container that we cannot see into"
    return None


def _session_of(terminal: Terminal, table: ProcessTable) -> list[Process]:
    """A pid is not used again while its session has a member, but may be afterwards."""
    if terminal.pid is None:
        return []
    leader = table.by_pid.get(terminal.pid)
    is_reused = leader is not None and not started_by(terminal.started_at, leader.started_at)
    return [] if is_reused else table.by_session[terminal.pid]


def _is_shell(process: Process, case: Case) -> bool:
    """Whether an agent in the run's workspace may have started it."""
    variables = processes.environment(process.pid)
    if variables and variables.get(processes.AGENT_MARK) != "1":
        return False
    if transcripts := variables.get("AGENT_TRANSCRIPTS"):
        project = os.path.join("projects", slug(case.run.workspace), "agent-transcripts")
        return transcripts.endswith(project)
    # Its variables are hidden, or it is the SDK's login shell, which names no workspace.
    cwd = processes.working_directory(process.pid)
    if cwd is None or not os.path.isabs(case.run.folder) or "\0" in case.run.folder:
        return False
    workspace = os.path.realpath(case.run.folder)
    return os.path.commonpath([workspace, cwd]) == workspace
