"""Finding the processes of a run's hooks, which its store does not show."""

import os

from watchdogd.core.facts.owners import Process
from watchdogd.core.facts.shells import CLOCKS_DIFFER_BY
from watchdogd.core.judging.findings import Case
from watchdogd.owners import processes
from watchdogd.owners.processes import HOOK_MARK, ProcessTable


def _is_hook_in(folder: str, process: Process) -> bool:
    """Also true of whatever a hook has started."""
    project = processes.variable(process.pid, HOOK_MARK)
    return project is not None and os.path.realpath(project) == os.path.realpath(folder)


def surviving_hook(case: Case, table: ProcessTable) -> str | None:
    """Why a hook of a run whose program is gone may still be at work; None if none is."""
    run, calls = case.run, case.run.trace.unanswered
    if not calls or "\0" in run.folder:
        return None
    living = {process.pid for process in table.families(case.evidence.holders.processes)}
    for process in table.maybe_hooks:
        is_of_call = process.started_at > calls[0].since - CLOCKS_DIFFER_BY
        if is_of_call and process.pid not in living and _is_hook_in(run.folder, process):
            return f"hook is still at work, as process {process.pid}"
    return None
