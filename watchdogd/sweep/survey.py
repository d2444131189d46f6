"""Read and judge: the half of a sweep that changes nothing."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

from watchdogd.core import rules
from watchdogd.core.findings import Case, Finding, Kind
from watchdogd.core.model import Run, Status, Store
from watchdogd.core.outage import Outage, find_outage
from watchdogd.core.owners import UNOBSERVED, Evidence, Owner
from watchdogd.core.past import Past
from watchdogd.core.settings import Settings
from watchdogd.owners.holders import Asked, Owners, RunKey
from watchdogd.stores.fleet import Fleet

_SUPPOSED = (Evidence(Owner.GONE, ""), Evidence(Owner.ALIVE, ""))


@dataclass(slots=True)
class Survey:
    now: float
    past: Past
    stores: list[Store]
    cases: list[Case] = field(default_factory=list)
    """The runs that are active, recent or followed."""
    findings: list[Finding] = field(default_factory=list)
    outage: Outage | None = None
    copied: set[str] = field(default_factory=set)
    """The runs that are in more than one store."""

    def covered(self, finding: Finding) -> bool:
        """Whether the outage stands in its place."""
        outage = self.outage
        return bool(outage and finding.kind is Kind.FAILED_RUN and outage.covers(finding.case.run))


class Surveyor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.fleet = Fleet(settings.stores)
        self.owners = Owners()
        self.only: Callable[[Store, Run], bool] = lambda store, run: True
        self.every_owner = False
        """Look for the owners of healthy runs too."""
        self.pinned: dict[str, frozenset[str]] = {}
        """By store, runs to judge however old they are."""

    def in_workspaces(self, workspace: str) -> bool:
        wanted = self.settings.workspaces
        return not wanted or ("\0" not in workspace and os.path.realpath(workspace) in wanted)

    def wanted(self, store: Store, run: Run) -> bool:
        return self.in_workspaces(run.workspace) and self.only(store, run)

    def survey(self, past: Past, now: float) -> Survey:
        settings = self.settings
        followed = past.followed()
        for path, ids in self.pinned.items():
            followed[path] = followed.get(path, frozenset()) | ids
        stores, lively = self.fleet.read(now, settings.lookback, followed)
        cases = [
            Case(
                run,
                store,
                UNOBSERVED,
                settings.rules_for(run.workspace),
                past,
                settings.lookback,
                now,
            )
            for store in lively
            for run in store.runs
            if run.active
            or run.ended_within(settings.lookback, now)
            or run.run_id in followed.get(store.path, ())
            if self.wanted(store, run)
        ]
        asked = [(case.store, case.run) for case in cases if self._owner_matters(case)]
        evidence = self.owners.of(asked)
        self._drop_if_moved(evidence, asked, now, followed)
        survey = Survey(now, past, stores)
        for case in cases:
            if seen := evidence.get((case.store.path, case.run.run_id)):
                case = replace(case, evidence=seen)
                if finding := rules.judge(case):
                    survey.findings.append(finding)
            survey.cases.append(case)
        survey.findings.sort(key=lambda finding: finding.case.run.last_activity)
        if survey.findings:
            stored = Counter(run.run_id for store in stores for run in store.runs)
            survey.copied = {run_id for run_id, times in stored.items() if times > 1}
        if any(case.run.status is Status.ERROR for case in cases):
            runs = [run for store in stores for run in store.runs if self.wanted(store, run)]
            survey.outage = find_outage(runs, settings.lookback, now)
        return survey

    def _drop_if_moved(
        self,
        evidence: dict[RunKey, Evidence],
        asked: Asked,
        now: float,
        followed: dict[str, frozenset[str]],
    ) -> None:
        """A program that finished its run and left just after we read the store has not crashed."""

        @cache
        def marks(path: str) -> dict[str, str]:
            again = self.fleet.sources[path].read(
                now, self.settings.lookback, followed.get(path, frozenset())
            )
            return {run.run_id: run.mark for run in again.runs}

        for store, run in asked:
            orphaned = run.active and evidence[store.path, run.run_id].owner is Owner.GONE
            if orphaned and marks(store.path).get(run.run_id, run.mark) != run.mark:
                del evidence[store.path, run.run_id]

    def _owner_matters(self, case: Case) -> bool:
        """Looking for an owner is dear, and most runs have no finding whatever became of theirs."""
        if self.every_owner and case.run.active:
            return True
        if case.run.run_id in self.pinned.get(case.store.path, ()):
            return True
        return any(rules.judge(replace(case, evidence=supposed)) for supposed in _SUPPOSED)
