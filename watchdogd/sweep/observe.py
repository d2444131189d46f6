"""Looking at the processes around a run, where that could change what is found."""

import math
from functools import cache

from watchdogd.core.facts.attachment import State, with_attachment
from watchdogd.core.facts.owners import (
    Evidence,
    Owner,
    Process,
    Program,
    Work,
    with_own_actions,
    with_sighting,
)
from watchdogd.core.facts.shells import Shells
from watchdogd.core.judging import rules
from watchdogd.core.judging.findings import Case
from watchdogd.core.judging.rules.loops import looping, retry_loop
from watchdogd.core.judging.rules.quiet import quiet
from watchdogd.core.judging.rules.stuck import stuck
from watchdogd.owners import bridges, processes
from watchdogd.owners.holders import Owners
from watchdogd.owners.hook_settings import configured_hooks
from watchdogd.owners.hooks import hook_at_work
from watchdogd.owners.shells import observe_shells
from watchdogd.owners.workloads import Workloads
from watchdogd.sweep.gaps import Gaps
from watchdogd.sweep.hosts import Hosts
from watchdogd.sweep.read import Snapshot
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sightings import Sightings

_GONE, _ALIVE = Evidence(Owner.GONE, ""), Evidence(Owner.ALIVE, "")
_LEFT_A_BRIDGE = _ALIVE._replace(abandoned_bridge=Process(0, 0, 0.0))


def _without_shells(case: Case) -> Case:
    """The case with the shortest budget that a look at its shells could give."""
    lost = frozenset(call.call_id for call in case.run.trace.open_shells)
    return case._replace(shells=Shells(lost=lost))


def _is_asked_about(case: Case, scope: Scope) -> bool:
    return scope.pins(case.store, case.run) or (scope.thorough and case.run.active)


def _has_lost_its_program(case: Case) -> bool:
    was_attached = case.own_attachment is not None and not case.driver.works_from_inside
    return was_attached and case.run.active


class Observer:
    def __init__(self, sightings: Sightings, gaps: Gaps, hosts: Hosts) -> None:
        self._hosts = hosts
        self._sightings, self._gaps = sightings, gaps
        self._owners = Owners()
        self._workloads = Workloads()
        self._hooks_of = cache(configured_hooks)
        self._shell_seen_at: dict[str, float] = {}
        """By run: when one of its shells was last seen, or assumed, to be at work."""
        self._hook_seen_at: dict[str, float] = {}

    def observed(self, cases: list[Case], snapshot: Snapshot, scope: Scope) -> list[Case]:
        """The same cases. Those that it leaves unobserved can have no finding."""
        active = {case.run.run_id for case in cases if case.run.active}
        self._shell_seen_at = {k: at for k, at in self._shell_seen_at.items() if k in active}
        self._hook_seen_at = {k: at for k, at in self._hook_seen_at.items() if k in active}
        self._hooks_of.cache_clear()
        self._workloads.forget_unused()
        asked = [(case.store, case.run) for case in cases if self._owner_matters(case, scope)]
        evidence = self._owners.of(asked, snapshot.clock_stepped_at, remember=snapshot.set_aside)
        return [
            self._with_owner(case, seen, snapshot, scope)
            if (seen := evidence.get((case.store.path, case.run.run_id)))
            else self._gaps.update(case, snapshot.processes)
            for case in cases
        ]

    def _owner_matters(self, case: Case, scope: Scope) -> bool:
        """Looking for an owner is dear, and most runs have no finding whatever became of theirs."""
        if _is_asked_about(case, scope) or self._sightings.would_help(case):
            return True
        if (scope.records or case.stop) and self._gaps.needs_owner(case):
            return True
        if self._hosts.needs_owner(case, scope):
            return True
        if scope.shows_waits and (_has_lost_its_program(case) or self._may_have_unseen_hook(case)):
            return True
        if not case.run.active:
            return any(rules.judge(case.with_owner(each)) for each in (_GONE, _LEFT_A_BRIDGE))
        case = _without_shells(case)
        # For an active run, the end of its owner can add no finding but that it is stuck.
        if not case.driver.works_from_inside and stuck(case.with_owner(_GONE)):
            return True
        return rules.judge(case.with_owner(_ALIVE)) is not None

    def _with_owner(self, case: Case, seen: Evidence, snapshot: Snapshot, scope: Scope) -> Case:
        if self._sightings.would_help(case):
            self._sightings.learn(case._replace(evidence=seen))
            run = self._sightings.placed(case.run, case.log)
            settings, sighting = scope.settings, self._sightings.get(run.run_id)
            case = case._replace(
                run=run, settings=settings.for_workspace(run.folder), sighting=sighting
            )
        seen = with_own_actions(with_sighting(seen, case.run, case.sighting), case.run, case.log)
        if record := case.own_attachment:
            seen = with_attachment(seen, record)
        case = self._gaps.update(case.with_owner(seen), snapshot.processes)
        if not case.run.active or case.owner_gone:
            return case
        is_in_question = _is_asked_about(case, scope) or any(
            rule(_without_shells(case)) for rule in (stuck, looping, retry_loop, quiet)
        )
        if (is_in_question or scope.shows_waits) and self._may_have_unseen_hook(case):
            case = self._with_hook(case, snapshot)
        return case._replace(shells=self._shells(case, snapshot)) if is_in_question else case

    def _may_have_unseen_hook(self, case: Case) -> bool:
        record, run = case.driver.record, case.run
        if not run.active or (record and record.reports_work) or run.folder_is_unknown:
            return False
        return bool(self._hooks_of(run.folder))

    def _with_hook(self, case: Case, snapshot: Snapshot) -> Case:
        """A hook's end is activity, although the store does not show it."""
        run = case.run
        if hook := hook_at_work(case, self._hooks_of(run.folder), snapshot.processes):
            self._hook_seen_at[run.run_id] = case.now
            return case._replace(seen_hook=hook)
        active_at = max(run.unstored_activity_at, self._hook_seen_at.get(run.run_id, 0.0))
        return case._replace(run=run._replace(unstored_activity_at=active_at))

    def _shells(self, case: Case, snapshot: Snapshot) -> Shells:
        """A shell's process ends a moment before the store or its terminal file says so."""
        shells, run_id = observe_shells(case, snapshot.processes), case.run.run_id
        ended_at = max(shells.last_ended_at, self._shell_seen_at.get(run_id, 0.0))
        if shells.at_work or len(shells.lost) < len(case.run.trace.open_shells):
            self._shell_seen_at[run_id] = case.now
            return shells
        return shells._replace(last_ended_at=ended_at)

    def with_other_work(
        self, case: Case, snapshot: Snapshot, program: Program | None = None
    ) -> Case:
        """With what else would be ended along with the run's owner, or with `program`."""
        evidence, linger = case.evidence, case.settings.budgets.linger
        owner = evidence.abandoned_bridge or evidence.certain
        roots = [owner] if owner else evidence.suspects
        candidates = program.members if program else snapshot.processes.families(roots)
        unheld = [store for store in snapshot.stores if not store.abilities.shows_holders]
        work = self._workloads.other_work(
            candidates, case.run.run_id, linger, case.now, unheld, program
        )
        for record in snapshot.attached.all:
            # Its store shows such a run as ended, but it waits for a resend.
            kept_back = record.awaited_run if record.state is State.KEPT_BACK else None
            if kept_back and record.process and record.pid in {each.pid for each in candidates}:
                work = Work(record.pid, kept_back, math.inf)
        is_python = any(bridges.is_bridge(root.pid) for root in roots)
        megabytes = processes.megabytes(candidates) if evidence.abandoned_bridge else 0
        evidence = evidence._replace(other_work=work, is_python=is_python, megabytes=megabytes)
        return case._replace(evidence=evidence)
