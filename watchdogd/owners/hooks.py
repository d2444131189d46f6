"""Finding the processes of a run's hooks, which its store does not show."""

import math
import os
import re
from collections.abc import Sequence
from string import Template

from watchdogd.core.facts.attachment import InFlight, WorkKind
from watchdogd.core.facts.model import Run
from watchdogd.core.facts.owners import Process
from watchdogd.core.facts.shells import CLOCKS_DIFFER_BY
from watchdogd.core.judging.findings import Case
from watchdogd.owners import processes
from watchdogd.owners.hook_settings import Hook
from watchdogd.owners.processes import HOOK_MARK, ProcessTable

_STARTS_WITHIN = 30.0
"""Of the step that it is for, unless other hooks come first."""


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
    for process in table.maybe_shells_or_hooks:
        is_of_call = process.started_at > calls[0].since - CLOCKS_DIFFER_BY
        if is_of_call and process.pid not in living and _is_hook_in(run.folder, process):
            return f"hook is still at work, as process {process.pid}"
    return None


def hook_at_work(case: Case, hooks: Sequence[Hook], table: ProcessTable) -> InFlight | None:
    """A child of the run's owner that runs a configured hook for this run, within its timeout."""
    for child in table.children(case.evidence.suspects):
        timeouts = [hook.timeout for hook in hooks if _runs(child, hook, case.run.folder)]
        age = case.now - child.started_at - case.lost_since(child.started_at)
        if not timeouts or age > max(timeouts):
            continue
        other_hooks_take = sum(hook.timeout for hook in hooks) - max(timeouts)
        if _is_for(case, child, _STARTS_WITHIN + other_hooks_take):
            return InFlight(child.pid, WorkKind.HOOK, "hook", child.started_at)
    return None


def _runs(process: Process, hook: Hook, folder: str) -> bool:
    """The SDK gives the command to a shell, which may have replaced itself with a part of it."""
    arguments, variables = processes.arguments(process.pid), processes.environment(process.pid)
    if not arguments or (variables and not _is_hook_in(folder, process)):
        return False
    if any(hook.command in argument for argument in arguments):
        return True
    # A script's interpreter comes first, with options of its own.
    telling = [each for each in arguments[1:] if not each.startswith("-")] or arguments[:1]
    return _names(" ".join(telling)) <= _names(Template(hook.command).safe_substitute(variables))


def _names(command: str) -> set[str]:
    return {os.path.basename(word) for word in re.findall(r"""[^\s'";&|()<>]+""", command)}


def _is_for(case: Case, hook: Process, within: float) -> bool:
    """A hook does not name its run, so it is taken for that whose step it follows most closely."""
    neighbours = (run for run in case.store.runs if run.workspace == case.run.workspace)
    nearest = min((_delay(run, hook) for run in neighbours), default=math.inf)
    return _delay(case.run, hook) <= min(within, nearest + CLOCKS_DIFFER_BY)


def _delay(run: Run, hook: Process) -> float:
    """From the run's last known step before the hook."""
    steps = [run.started_at, run.updated_at, run.trace.last_at or 0.0]
    steps += [call.since for call in run.trace.open_calls]
    delays = (hook.started_at - at for at in steps if at < hook.started_at + CLOCKS_DIFFER_BY)
    return max(0.0, min(delays, default=math.inf))
