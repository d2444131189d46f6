"""Python programs that live on after their bridge has died."""

from collections.abc import Iterator
from typing import NamedTuple

from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.model import Status
from watchdogd.core.facts.owners import Process
from watchdogd.core.judging import processes as found
from watchdogd.core.judging.findings import Case, Finding
from watchdogd.owners import bridges, processes
from watchdogd.sweep.hosts.look import Look


class _Python(NamedTuple):
    process: Process
    folder: str


class LostBridges:
    def __init__(self) -> None:
        self.lost_runs: set[str] = set()
        self.runs_in_doubt: set[str] = set()
        """Their bridge has just died, and their program may be dying with it."""
        self._programs: dict[Process, _Python | None] = {}
        """By the owner of a run. None for one that is no Python program's bridge."""

    def note(self, owner: Process, folder: str) -> None:
        """Unless a bridge has recorded its program, that can be found only while it lives."""
        if owner in self._programs:
            return
        program = bridges.program_of(owner)
        is_ours = program and processes.variable(owner.pid, processes.WORKER_MARK)
        if program and not is_ours and not bridges.is_abandoned(owner):
            self._programs[owner] = _Python(program, folder)
        else:
            self._programs[owner] = None

    def findings(self, look: Look) -> Iterator[Finding]:
        self.lost_runs &= look.run_ids
        self.runs_in_doubt = set()
        for host in look.hosts:
            if host.process:
                self.note(host.process, host.cwd)
            elif host.python and host.ticks:
                dead_bridge = Process(host.pid, host.ticks, host.saved_at)
                # A look at a bridge that is dying finds no program, so the file knows better.
                self._programs[dead_bridge] = _Python(host.python, host.cwd)
        for bridge in look.scope.bridges:
            self.note(bridge, processes.working_directory(bridge.pid) or "/")
        # Under `run`, how a program has ended is known only after it has.
        if look.scope.mark is None:
            self._programs = {
                owner: python
                for owner, python in self._programs.items()
                if processes.still(python.process if python else owner)
            }
        for bridge, python in self._programs.items():
            is_lost = (
                python and not processes.still(bridge) and self._has_died(bridge, python, look)
            )
            if python and is_lost and not _has_newer_bridge(python.process, bridge, look):
                yield found.lost_bridge(look.case_of(python.process, python.folder))

    def _has_died(self, bridge: Process, python: _Python, look: Look) -> bool:
        """A program may close its bridge and go on. One that died has left a run or its file."""
        own = [case for case in look.cases if _was_driven_by(bridge, case, look)]
        if any(case.log.on(case.run.run_id, ActionName.TERMINATE) for case in own):
            return False
        left = {case.run.run_id for case in own if _was_awaited(case)}
        if processes.still(python.process):
            has_left_file = any(h.pid == bridge.pid and not h.has_exited for h in look.hosts)
            seems_so = bool(left) or has_left_file or look.settling.was_seen(bridge)
            has_died = seems_so and look.settling.has_lasted(bridge)
            self.runs_in_doubt |= set() if has_died else left
        else:
            # One that was not killed outlived its bridge for long enough to have had the error.
            is_of_note = any(case.run.run_id in left | self.lost_runs for case in own)
            has_died = is_of_note and look.scope.has_exited_by_itself
        self.lost_runs |= left if has_died else set()
        return has_died


def _was_awaited(case: Case) -> bool:
    """Its program had had no ending for it, and had not given it up."""
    return not case.given_up and (case.run.status is Status.RUNNING or case.has_untold_ending)


def _was_driven_by(dead_bridge: Process, case: Case, look: Look) -> bool:
    if known := look.owners.get(case.run.run_id):
        return known == dead_bridge
    if case.own_attachment:
        return case.own_attachment.pid == dead_bridge.pid
    is_the_only_one = look.scope.mark is not None and not look.scope.bridges
    is_ours = case.log.resend_behind(case.run.run_id) is not None
    return is_the_only_one and not is_ours and dead_bridge.predates(case.run.started_at)


def _has_newer_bridge(program: Process, old: Process, look: Look) -> bool:
    children = look.snapshot.processes.children([program])
    return any(c.started_at > old.started_at and bridges.is_bridge(c.pid) for c in children)
