"""Following the processes that run the SDK, for what goes wrong with them and not with a run.

What is learned is kept in memory alone, since it can be learned again or no longer matters.
"""

from watchdogd.core.facts.model import Status
from watchdogd.core.facts.owners import UNOBSERVED, Process
from watchdogd.core.judging.findings import Case, Finding
from watchdogd.owners.attached.hosts import hosts_in
from watchdogd.sweep.hosts.attaching import Attaching
from watchdogd.sweep.hosts.leftovers import leftovers
from watchdogd.sweep.hosts.look import Look, Settling
from watchdogd.sweep.hosts.lost_bridges import LostBridges
from watchdogd.sweep.read import Snapshot
from watchdogd.sweep.scope import Scope

_RECORD_COMES_WITHIN = 1.5
_SEND_RETURNS_WITHIN = 10.0
"""A record is written when `send` returns. A busy program may take this long over that."""


class Hosts:
    def __init__(self) -> None:
        self._owners: dict[str, Process | None] = {}
        """By run, for those whose owner has been looked for."""
        self._attaching, self._bridges = Attaching(), LostBridges()
        self.settling = Settling()

    @property
    def runs_in_doubt(self) -> set[str]:
        """They are not judged until we know whether they may be resent."""
        return self._bridges.runs_in_doubt

    def needs_owner(self, case: Case, scope: Scope) -> bool:
        """One look at the owner of a run that has no record."""
        has_no_record = not case.own_attachment and not _may_get_record(case)
        return scope.follows_programs and has_no_record and self._is_new(case)

    def look(
        self, cases: list[Case], snapshot: Snapshot, scope: Scope
    ) -> tuple[list[Case], list[Finding]]:
        """The cases with what is known of their programs, and the findings about processes."""
        own = [c for c in cases if snapshot.in_scope(c.store, c.run) and not c.run.call]
        set_aside = {run_id for _, run_id in snapshot.set_aside}
        for run_id in self._owners.keys() - set_aside - {case.run.run_id for case in cases}:
            del self._owners[run_id]
        hosts = [h for h in hosts_in(scope.settings.state_dir) if scope.mark in (None, h.mark)]
        self.settling.begin(snapshot.now)
        followed = [*own, *(case for case in snapshot.set_aside.values() if not case.run.call)]
        run_ids = set_aside | {case.run.run_id for case in own}
        look = Look(snapshot, scope, followed, run_ids, hosts, self._owners, self.settling)
        for case in filter(self._is_new, own):
            self._learn_owner(case, look)
        findings = [
            *self._attaching.findings(look),
            *self._bridges.findings(look),
            *leftovers(look),
        ]
        admitted = [each for each in findings if scope.settings.admits(each.case.run.folder)]
        return [self._completed(case, scope) for case in cases], admitted

    def _is_new(self, case: Case) -> bool:
        run = case.run
        is_at_work = run.status is Status.RUNNING and not run.trace.end and not run.call
        return is_at_work and run.run_id not in self._owners

    def _learn_owner(self, case: Case, look: Look) -> None:
        evidence, suspects = case.evidence, case.evidence.suspects
        if case.own_attachment:
            owner = case.own_attachment.process
        elif evidence is UNOBSERVED or _may_get_record(case):
            return
        else:
            owner = evidence.probable or (suspects[0] if len(suspects) == 1 else None)
            # Once there is output, its owner has the agent's checkpoints open and can be told.
            if owner is None and suspects and case.run.trace.last_output_at is None:
                return
        self._owners[case.run.run_id] = owner
        if owner:
            self._bridges.note(owner, case.run.folder)
            self._attaching.note(owner, case, look)

    def _completed(self, case: Case, scope: Scope) -> Case:
        run_id = case.run.run_id
        failed = run_id in self._attaching.failed_runs or (
            scope.attaches and not case.own_attachment
        )
        lost = run_id in self._bridges.lost_runs
        return (
            case._replace(failed_to_attach=failed, has_lost_bridge=lost) if failed or lost else case
        )


def _may_get_record(case: Case) -> bool:
    """Never once the run can be found stuck, since the advice for that depends on the answer."""
    may_be_sending = case.run.trace.last_output_at is None
    within = _SEND_RETURNS_WITHIN if may_be_sending else _RECORD_COMES_WITHIN
    return case.now < case.run.started_at + min(within, case.settings.budgets.first_output)
