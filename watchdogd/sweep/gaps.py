"""Keeping track of when the machine slept, and of when a run's owner was stopped."""

from collections.abc import Iterable

from watchdogd.core.facts.gaps import EVERY_RUN, Gap
from watchdogd.core.facts.owners import UNOBSERVED, Process
from watchdogd.core.judging.findings import Case
from watchdogd.ledger import Ledger
from watchdogd.owners import bridges
from watchdogd.owners.processes import ProcessTable, is_stopped

_LOOK_AFTER = 30.0
"""Of silence, or a quarter of the run's budget if that is less. Finding an owner is dear."""


class Gaps:
    """They are kept in memory, and in the ledger where that can be written."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._known: dict[str, dict[float, Gap]] = {}
        """By run, and then by when each began."""
        self._unsaved: list[Gap] = []
        self._owners: dict[str, list[Process]] = {}
        """By active run: the processes whose stop would stop it."""
        self._seen_running_at: dict[str, float] = {}

    def of(self, run_id: str) -> tuple[Gap, ...]:
        own, machines = self._known.get(run_id, {}), self._known.get(EVERY_RUN, {})
        return (*own.values(), *machines.values())

    def add(self, gap: Gap) -> None:
        self._known.setdefault(gap.run_id, {})[gap.began_at] = gap
        self._unsaved.append(gap)

    def recall(self, run_ids: Iterable[str], keep: set[str]) -> None:
        """Load those of `run_ids`, and forget all runs that are not in `keep`.

        Raises LedgerError.
        """
        self._known = {r: gaps for r, gaps in self._known.items() if r in keep or r == EVERY_RUN}
        for run_id in self._owners.keys() - keep:
            del self._owners[run_id]
        for run_id in self._seen_running_at.keys() - keep:
            del self._seen_running_at[run_id]
        for gap in self._ledger.observations.gaps([EVERY_RUN, *run_ids]) if keep else ():
            own = self._known.setdefault(gap.run_id, {})
            if gap.ended_at is not None or gap.began_at not in own:
                own[gap.began_at] = gap

    def save(self) -> None:
        """Raises LedgerError."""
        if self._unsaved and self._ledger.writable:
            self._ledger.observations.add_gaps(self._unsaved)
            self._unsaved.clear()

    def needs_owner(self, case: Case) -> bool:
        """One look at a silent run's owner is enough, since `update` then follows that process."""
        if not case.run.active or case.run.run_id in self._owners or case.driver.works_from_inside:
            return False
        look_after = min(_LOOK_AFTER, case.budget.seconds / 4 if case.budget else _LOOK_AFTER)
        return case.stop is not None or case.silence > look_after

    def update(self, case: Case, processes: ProcessTable) -> Case:
        """Begins or ends the run's gap. In doubt, a gap is taken to be longer and not shorter."""
        run_id = case.run.run_id
        is_seen = case.evidence is not UNOBSERVED or case.driver.works_from_inside
        if case.run.active and is_seen and run_id not in self._owners:
            self._owners[run_id] = _owners_of(case, processes)
        if not case.stop and run_id not in self._owners:
            return case
        owners = self._owners.get(run_id, []) if case.run.active else []
        has_stopped = any(processes.ask_once(is_stopped, owner) for owner in owners)
        if has_stopped and not case.stop:
            self.add(Gap(run_id, max(case.run.last_activity, self._seen_running_at.get(run_id, 0))))
        elif case.stop and not has_stopped:
            self.add(case.stop._replace(ended_at=case.now))
        if not has_stopped:
            self._seen_running_at[run_id] = case.now
        return case._replace(gaps=self.of(run_id))


def _owners_of(case: Case, processes: ProcessTable) -> list[Process]:
    record, evidence = case.driver.record, case.evidence
    attached = record.process if record and case.driver.works_from_inside else None
    owners = [known] if (known := attached or evidence.probable) else evidence.suspects
    # A bridge waits for its Python program, as when that runs a custom tool.
    programs = (processes.ask_once(bridges.program_of, owner) for owner in owners)
    return [*owners, *filter(None, programs)]
