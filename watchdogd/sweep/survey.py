"""Read and judge: the half of a sweep that changes nothing."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

from watchdogd.config.settings import Settings
from watchdogd.core import rules
from watchdogd.core.action_log import ActionLog
from watchdogd.core.findings import Case, Cause, Finding, Kind
from watchdogd.core.model import Run, Status, Store
from watchdogd.core.outage import Outage, find_outage
from watchdogd.core.owners import UNOBSERVED, Evidence, Owner, Process, Program, with_sighting
from watchdogd.core.shells import Shells
from watchdogd.owners import bridges
from watchdogd.owners.holders import Owners, RunKey
from watchdogd.owners.processes import ProcessTable
from watchdogd.owners.shells import observe_shells
from watchdogd.owners.workloads import Workloads
from watchdogd.stores.fleet import Fleet
from watchdogd.sweep.sightings import Sightings

_SUPPOSED = (
    Evidence(Owner.GONE, ""),
    Evidence(Owner.ALIVE, "", abandoned_bridge=Process(0, 0, 0.0)),
)


def in_workspaces(settings: Settings, folder: str) -> bool:
    """Whether --workspace lets it in. A relative path may be any folder, so it is let in."""
    if not settings.workspaces or not os.path.isabs(folder):
        return True
    return "\0" not in folder and os.path.realpath(folder) in settings.workspaces


def _without_shells(case: Case) -> Case:
    """The case with the shortest budget that a look at its shells could give."""
    lost = frozenset(call.call_id for call in case.run.trace.open_shells)
    return replace(case, shells=Shells(lost=lost))


@dataclass(slots=True)
class Survey:
    now: float
    log: ActionLog
    stores: list[Store]
    cases: list[Case] = field(default_factory=list)
    """The runs that are active, recent or followed."""
    findings: list[Finding] = field(default_factory=list)
    outage: Outage | None = None
    copied: set[str] = field(default_factory=set)
    """The runs that are in more than one store."""
    processes: ProcessTable = field(default_factory=ProcessTable)

    def covered(self, finding: Finding) -> bool:
        """Whether the outage stands in its place."""
        outage = self.outage
        return bool(outage and finding.kind is Kind.FAILED_RUN and outage.covers(finding.case.run))


class Surveyor:
    def __init__(self, settings: Settings, sightings: Sightings) -> None:
        self.settings = settings
        self.sightings = sightings
        self.fleet = Fleet(settings.stores)
        self.owners = Owners()
        self.only: Callable[[Store, Run], bool] = lambda store, run: True
        self.every_owner = False
        """Look for the owners of healthy runs too."""
        self.pinned: dict[str, frozenset[str]] = {}
        """By store, runs to judge however old they are."""
        self._workloads = Workloads()
        self._shell_seen_at: dict[str, float] = {}
        """By run: when one of its shells was last seen, or assumed, to be at work."""

    def wanted(self, store: Store, run: Run) -> bool:
        return in_workspaces(self.settings, run.folder) and self.only(store, run)

    def survey(self, past: ActionLog, now: float) -> Survey:
        settings = self.settings
        followed = past.followed()
        for path, ids in self.pinned.items():
            followed[path] = followed.get(path, frozenset()) | ids
        stores, lively = self.fleet.read(now, settings.lookback, followed)
        runs = [
            (store, run)
            for store in lively
            for run in store.runs
            if run.active
            or run.ended_within(settings.lookback, now)
            or run.run_id in followed.get(store.path, ())
        ]
        self.sightings.recall(each for _, run in runs for each in past.chain(run.run_id))
        survey = Survey(now, past, stores)
        cases = [case for store, run in runs if (case := self._case(store, run, survey))]

        asked = [(case.store, case.run) for case in cases if self._owner_matters(case)]
        evidence = self.owners.of(asked)
        observed = [self._observed(case, evidence, survey) for case in cases]
        survey.cases = [case for case in observed if case]
        self._judge([c for c in survey.cases if c.evidence is not UNOBSERVED], survey)
        self._drop_if_moved(survey, followed)

        if survey.findings:
            stored = Counter(run.run_id for store in stores for run in store.runs)
            survey.copied = {run_id for run_id, times in stored.items() if times > 1}
        else:
            self._workloads.forget()
        if any(case.run.status is Status.ERROR for case in cases):
            every = [run for store in stores for run in store.runs if self.wanted(store, run)]
            survey.outage = find_outage(every, settings.general.errors, settings.lookback, now)
        active = {case.run.run_id for case in cases if case.run.active}
        self._shell_seen_at = {k: at for k, at in self._shell_seen_at.items() if k in active}
        return survey

    def _case(self, store: Store, run: Run, survey: Survey) -> Case | None:
        """None for a run that this sweep is not about."""
        if run.folder_is_unknown:
            # A resent run is in the folder of the run that it continues.
            sightings = filter(None, map(self.sightings.get, survey.log.chain(run.run_id)))
            run = replace(run, program_cwd=next((s.cwd for s in sightings if s.cwd), None))
        if not self.wanted(store, run):
            return None
        own_rules, lookback = self.settings.for_workspace(run.folder), self.settings.lookback
        case = Case(run, store, UNOBSERVED, own_rules, survey.log, lookback, survey.now)
        sighting = self.sightings.get(run.run_id)
        return replace(case, sighting=sighting) if sighting else case

    def _observed(
        self, case: Case, evidence: dict[RunKey, Evidence], survey: Survey
    ) -> Case | None:
        """With what is seen of its owner and its shells, where that matters."""
        seen = evidence.get((case.store.path, case.run.run_id))
        if seen is None:
            return case
        if self.sightings.would_help(case):
            self.sightings.learn(replace(case, evidence=seen))
            if (placed := self._case(case.store, case.run, survey)) is None:
                return None
            case = placed
        case = replace(case, evidence=with_sighting(seen, case.run, case.sighting))
        if not case.run.active or seen.owner is Owner.GONE:
            return case
        if self._is_asked_about(case) or rules.stuck(_without_shells(case)):
            return replace(case, shells=self._shells(case, survey))
        return case

    def _shells(self, case: Case, survey: Survey) -> Shells:
        """A shell's process ends a moment before the store or its terminal file says so."""
        shells, run_id = observe_shells(case, survey.processes), case.run.run_id
        ended_at = max(shells.last_ended_at, self._shell_seen_at.get(run_id, 0.0))
        if shells.at_work or len(shells.lost) < len(case.run.trace.open_shells):
            self._shell_seen_at[run_id] = case.now
            return shells
        return replace(shells, last_ended_at=ended_at)

    def _judge(self, cases: list[Case], survey: Survey) -> None:
        named_bridges = set()
        for case in sorted(cases, key=lambda case: case.run.last_activity, reverse=True):
            finding, bridge = rules.judge(case), case.evidence.abandoned_bridge
            if finding and finding.kind is Kind.LINGERING_OWNER:
                if bridge in named_bridges:
                    continue
                named_bridges |= {bridge} if bridge else set()
                finding = rules.judge(self.with_other_work(case, survey))
            elif finding and finding.cause is Cause.OWNER_BLOCKED:
                finding = rules.judge(self.with_other_work(case, survey))
            survey.findings += [finding] if finding else []
        survey.findings.sort(key=lambda finding: finding.case.run.last_activity)

    def with_other_work(self, case: Case, survey: Survey, program: Program | None = None) -> Case:
        """With what else would be ended along with the run's owner, or with `program`."""
        evidence = case.evidence
        owner = evidence.abandoned_bridge or evidence.certain
        roots = [owner] if owner else evidence.suspects
        candidates = program.members if program else survey.processes.families(roots)
        jsonl_stores = [store for store in survey.stores if store.jsonl]
        work = self._workloads.other_work(
            candidates,
            case.run.run_id,
            case.settings.budgets.linger,
            case.now,
            jsonl_stores,
            program,
        )
        is_python = any(bridges.is_bridge(root.pid) for root in roots)
        return replace(case, evidence=replace(evidence, other_work=work, is_python=is_python))

    def _drop_if_moved(self, survey: Survey, followed: dict[str, frozenset[str]]) -> None:
        """A program or a shell that finished and left just after we read the store is not lost."""

        @cache
        def marks(path: str) -> dict[str, str]:
            again = self.fleet.sources[path].read(
                survey.now, self.settings.lookback, followed.get(path, frozenset())
            )
            return {run.run_id: run.fingerprint for run in again.runs}

        def has_moved(case: Case) -> bool:
            run = case.run
            return marks(case.store.path).get(run.run_id, run.fingerprint) != run.fingerprint

        survey.findings = [
            finding
            for finding in survey.findings
            if finding.kind is not Kind.STUCK_RUN or not has_moved(finding.case)
        ]

    def _is_asked_about(self, case: Case) -> bool:
        pinned = case.run.run_id in self.pinned.get(case.store.path, ())
        return pinned or (self.every_owner and case.run.active)

    def _owner_matters(self, case: Case) -> bool:
        """Looking for an owner is dear, and most runs have no finding whatever became of theirs."""
        if self._is_asked_about(case) or self.sightings.would_help(case):
            return True
        case = _without_shells(case)
        return any(rules.judge(replace(case, evidence=supposed)) for supposed in _SUPPOSED)
