"""Following the processes that run the SDK, for what goes wrong with them and not with a run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.attachment import Attachment, Presence, State
from watchdogd.core.facts.model import Status
from watchdogd.core.facts.owners import UNOBSERVED, Process
from watchdogd.core.judging import processes as found
from watchdogd.core.judging.findings import Case, Finding
from watchdogd.core.judging.processes import Why
from watchdogd.owners import bridges, launch, processes
from watchdogd.owners.attached.hosts import Host, hosts_in
from watchdogd.sweep.read import Snapshot
from watchdogd.sweep.scope import Scope

_RECORD_COMES_WITHIN = 1.5
_SETTLES_IN = 2.0
"""Processes that end together do not end at the same instant."""
_WARNING_REMEDY = "watchdogd cannot recover that work, so give it a timeout of your own."


class _Bridge(NamedTuple):
    program: Process
    folder: str


class Hosts:
    """What it knows is in memory alone, since it can be learned again or no longer matters."""

    def __init__(self) -> None:
        self._owners: dict[str, Process | None] = {}
        """By run, for those whose owner has been looked for."""
        self._attached: set[str] = set()
        self._bridges: dict[Process, _Bridge | None] = {}
        """By owner. None for one that is no Python program's bridge."""
        self._unprotected: dict[Process, tuple[str, Why]] = {}
        self._lost_runs: set[str] = set()
        self._failed_runs: set[str] = set()
        self._since: dict[object, float] | None = None
        """When each condition that takes time to be believed was first seen."""
        self._seen: dict[object, float] = {}
        self.is_unsettled = False

    def needs_owner(self, case: Case, scope: Scope) -> bool:
        """One look at the owner of a run that has no record."""
        run = case.run
        if not scope.follows_programs or run.status is not Status.RUNNING or case.own_attachment:
            return False
        is_young = case.now < run.started_at + _RECORD_COMES_WITHIN
        return run.run_id not in self._owners and not is_young and not run.call

    def look(
        self, cases: list[Case], snapshot: Snapshot, scope: Scope
    ) -> tuple[list[Case], list[Finding]]:
        """The cases with what is known of their programs, and the findings about processes."""
        self._seen, self.is_unsettled = {}, False
        self._snapshot, self._scope = snapshot, scope
        hosts = [
            each for each in hosts_in(scope.settings.state_dir) if scope.mark in (None, each.mark)
        ]
        own = [c for c in cases if snapshot.in_scope(c.store, c.run) and not c.run.call]
        self._forget_all_but({case.run.run_id for case in cases})
        for case in own:
            self._learn(case, hosts)
        for host in hosts:
            if host.process:
                self._note_if_bridge(host.process, host.cwd)
        for bridge in scope.bridges:
            self._note_if_bridge(bridge, processes.working_directory(bridge.pid) or "/")
        findings = [
            *self._unprotected_programs(hosts),
            *self._out_of_reach(own),
            *self._lost_bridges(own, hosts),
            *self._leftovers(hosts),
        ]
        self._since = self._seen
        admitted = [each for each in findings if scope.settings.admits(each.case.run.folder)]
        return [*map(self._completed, cases)], admitted

    def _completed(self, case: Case) -> Case:
        run_id = case.run.run_id
        failed = run_id in self._failed_runs or (self._scope.attaches and not case.own_attachment)
        if failed or run_id in self._lost_runs:
            return case._replace(failed_to_attach=failed, has_lost_bridge=run_id in self._lost_runs)
        return case

    def _forget_all_but(self, run_ids: set[str]) -> None:
        self._owners = {run_id: self._owners[run_id] for run_id in run_ids & self._owners.keys()}
        for known in (self._attached, self._lost_runs, self._failed_runs):
            known &= run_ids
        self._unprotected = {p: it for p, it in self._unprotected.items() if processes.still(p)}
        self._bridges = {
            owner: bridge
            for owner, bridge in self._bridges.items()
            if processes.still(bridge.program if bridge else owner) or self._scope.exit_status == 0
        }

    def _learn(self, case: Case, hosts: Sequence[Host]) -> None:
        run, record, evidence = case.run, case.own_attachment, case.evidence
        if run.status is not Status.RUNNING or run.trace.end or run.run_id in self._owners:
            return
        if record:
            self._attached.add(run.run_id)
            owner = record.process
        elif evidence is UNOBSERVED or case.now < run.started_at + _RECORD_COMES_WITHIN:
            return
        else:
            owner = evidence.probable or (
                evidence.suspects[0] if len(evidence.suspects) == 1 else None
            )
            # Once there is output, its owner has the agent's checkpoints open and can be told.
            if owner is None and evidence.suspects and run.trace.last_output_at is None:
                return
        self._owners[run.run_id] = owner
        if owner:
            self._note_if_bridge(owner, run.folder)
        if owner and not record and self._has_failed_to_attach(owner, case, hosts):
            self._failed_runs.add(run.run_id)
            why = launch.why_not_attached(owner, self._scope.settings.state_dir)
            self._unprotected.setdefault(owner, (run.folder, why))

    def _has_failed_to_attach(self, owner: Process, case: Case, hosts: Sequence[Host]) -> bool:
        records = self._snapshot.attached.all
        if owner in [*(host.process for host in hosts), *(each.process for each in records)]:
            return False
        is_ours = case.log.resend_behind(case.run.run_id) is not None
        return not is_ours and (self._scope.attaches or launch.is_meant_to_be_attached(owner))

    def _note_if_bridge(self, owner: Process, folder: str) -> None:
        if owner not in self._bridges:
            program = bridges.program_of(owner)
            is_ours = program and processes.variable(owner.pid, processes.WORKER_MARK)
            has_program = program and not is_ours and not bridges.is_abandoned(owner)
            self._bridges[owner] = _Bridge(program, folder) if program and has_program else None

    def _has_lasted(self, condition: object) -> bool:
        """What was so already at our first look may have been so for long."""
        now = self._snapshot.now
        since = 0.0 if self._since is None else self._since.get(condition, now)
        self._seen[condition] = since
        self.is_unsettled |= now < since + _SETTLES_IN
        return now >= since + _SETTLES_IN

    def _case_of(self, process: Process, folder: str) -> Case:
        settings = self._scope.settings.for_workspace(folder)
        return found.case_of(process, folder, settings, self._snapshot.log, self._snapshot.now)

    def _unprotected_programs(self, hosts: Sequence[Host]) -> Iterator[Finding]:
        for process, (folder, why) in self._unprotected.items():
            yield found.unprotected(self._case_of(process, folder), why)
        for host in hosts:
            # Under `run` it is said even of a program that has ended before we looked.
            if host.warnings and (host.process or self._scope.mark):
                process = host.process or Process(host.pid, 0, host.saved_at)
                why = Why("; ".join(host.warnings), _WARNING_REMEDY)
                yield found.unprotected(self._case_of(process, host.cwd), why)

    def _out_of_reach(self, cases: Sequence[Case]) -> Iterator[Finding]:
        told: dict[int, Finding] = {}
        for lost in filter(self._has_lost_store, self._snapshot.attached.all):
            process = lost.process or Process(lost.pid, 0, lost.saved_at)
            told[lost.pid] = found.lost_store(self._case_of(process, lost.cwd))
        for case in cases:
            run, record = case.run, case.own_attachment
            owner = self._owners.get(run.run_id)
            if run.run_id not in self._attached or not run.active or run.trace.end or not owner:
                continue
            is_unreached = record is None or (
                record.presence is Presence.UNKNOWN and not record.given_up
            )
            if is_unreached and processes.still(owner) and self._has_lasted(run.run_id):
                told.setdefault(owner.pid, found.lost_socket(self._case_of(owner, run.folder)))
        yield from told.values()

    def _has_lost_store(self, record: Attachment) -> bool:
        is_awaited = record.state in (State.RUNNING, State.KEPT_BACK)
        return record.has_lost_store and is_awaited and self._scope.mark in (None, record.mark)

    def _lost_bridges(self, cases: Sequence[Case], hosts: Sequence[Host]) -> Iterator[Finding]:
        """A program may close its bridge and go on. One that died has left a run or its file."""
        killed = {host.pid for host in hosts if not host.process and not host.has_exited}
        for owner, bridge in self._bridges.items():
            if bridge is None or processes.still(owner):
                continue
            own = [case for case in cases if self._was_driven_by(owner, case)]
            if any(case.log.on(case.run.run_id, ActionName.TERMINATE) for case in own):
                continue
            left = {case.run.run_id for case in own if case.run.active and not case.given_up}
            was_lost = self._since is not None and owner in self._since
            if processes.still(bridge.program):
                is_lost = bool(left or owner.pid in killed or was_lost) and self._has_lasted(owner)
            else:
                # It has exited with status 0, so it had the error and dealt with it.
                is_lost = any(case.run.run_id in left | self._lost_runs for case in own)
            if is_lost:
                self._lost_runs |= left
                if not self._has_new_bridge(bridge.program, owner):
                    yield found.lost_bridge(self._case_of(bridge.program, bridge.folder))

    def _was_driven_by(self, dead_bridge: Process, case: Case) -> bool:
        if known := self._owners.get(case.run.run_id):
            return known == dead_bridge
        if case.own_attachment:
            return case.own_attachment.pid == dead_bridge.pid
        is_the_only_one = self._scope.mark is not None and not self._scope.bridges
        is_ours = case.log.resend_behind(case.run.run_id) is not None
        return is_the_only_one and not is_ours and dead_bridge.predates(case.run.started_at)

    def _has_new_bridge(self, program: Process, old: Process) -> bool:
        children = self._snapshot.processes.children([program])
        return any(c.started_at > old.started_at and bridges.is_bridge(c.pid) for c in children)

    def _leftovers(self, hosts: Sequence[Host]) -> Iterator[Finding]:
        left = [
            (server, "An MCP server", host.cwd)
            for host in hosts
            for server in (() if host.process else host.servers)
        ]
        for bridge in self._scope.abandoned_bridges:
            left.append(
                (bridge, "The SDK's bridge", processes.working_directory(bridge.pid) or "/")
            )
        for process, what, folder in left:
            if self._has_lasted(process):
                megabytes = processes.megabytes(self._snapshot.processes.families([process]))
                finding = found.leftover(self._case_of(process, folder), what, megabytes)
                yield from found.with_ending(finding, process)
