"""The second stage: putting each run to the rules."""

from functools import cache

from watchdogd.core.deciding.plan import Request
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.facts.owners import UNOBSERVED, Process
from watchdogd.core.judging import rules
from watchdogd.core.judging.drivers import from_outside
from watchdogd.core.judging.findings import Case, Cause, Finding, Kind, Level
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.judging.outage import Failures, may_be_outage
from watchdogd.core.judging.probes import can_probe
from watchdogd.core.judging.processes import case_of, leftover, with_ending
from watchdogd.core.judging.rules.lingering import lingering
from watchdogd.owners.attached.programs import Attached
from watchdogd.sweep.gaps import Gaps
from watchdogd.sweep.hosts import Hosts
from watchdogd.sweep.observe import Observer
from watchdogd.sweep.read import Snapshot
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sightings import Sightings


class Judge:
    def __init__(self, sightings: Sightings, gaps: Gaps) -> None:
        self._sightings, self._gaps = sightings, gaps
        self._hosts = Hosts()
        self._observer = Observer(sightings, gaps, self._hosts)

    def judge(self, snapshot: Snapshot, scope: Scope) -> Judgement:
        cases = self._cases(snapshot, scope)
        about_processes: list[Finding] = []
        if scope.sees_programs:
            cases, about_processes = self._hosts.look(cases, snapshot, scope)
        findings = self._findings(cases, snapshot, scope)
        moved = _moved_since_read(findings, snapshot) | self._hosts.runs_in_doubt
        findings = [finding for finding in findings if finding.case.run.run_id not in moved]
        if scope.request and scope.request.even_if_healthy:
            findings = _with_requested(findings, cases, scope.request)
        findings += [self._with_its_work(each, snapshot) for each in about_processes]
        judgement = Judgement(snapshot.now, snapshot.stores, cases, findings, None, moved=moved)
        judgement = judgement._replace(
            is_unsettled=self._hosts.settling.is_unsettled, set_aside=[*snapshot.set_aside.values()]
        )
        judgement = _with_outages(judgement, snapshot, scope)
        if scope.program_rule and (finding := scope.program_rule(judgement)):
            return judgement._replace(findings=[*findings, self._with_its_work(finding, snapshot)])
        return judgement

    def _with_its_work(self, finding: Finding, snapshot: Snapshot) -> Finding:
        if finding.program is None:
            return finding
        case = self._observer.with_other_work(finding.case, snapshot, finding.program)
        return finding._replace(case=case)

    def _cases(self, snapshot: Snapshot, scope: Scope) -> list[Case]:
        settings = scope.settings
        cases = [
            Case(
                run,
                store,
                UNOBSERVED,
                from_outside(store),
                settings.for_workspace(run.folder),
                snapshot.log,
                settings.lookback,
                snapshot.now,
                sighting=self._sightings.get(run.run_id),
                gaps=self._gaps.of(run.run_id),
            )
            for store, run in snapshot.runs
        ]
        if snapshot.attached.all:
            cases = [_with_records(case, snapshot.attached) for case in cases]
            cases = [_leaving_early_to_run(case, scope) for case in cases]
        # A look at its owner may show that a relative workspace is out of scope after all.
        observed = self._observer.observed(cases, snapshot, scope)
        return [case for case in observed if settings.admits(case.run.folder)]

    def _findings(self, cases: list[Case], snapshot: Snapshot, scope: Scope) -> list[Finding]:
        """Oldest first. A bridge that lingers is named once, for its latest run."""
        findings, named_bridges = [], set(scope.abandoned_bridges)
        last_of_bridge: dict[Process, Case] = {}
        in_scope = (
            case
            for case in cases
            if snapshot.in_scope(case.store, case.run)
            or (case.is_orphan and scope.is_ours(case.resumer))
        )
        observed = (case for case in in_scope if case.evidence is not UNOBSERVED)
        for case in sorted(observed, key=lambda case: case.run.last_activity, reverse=True):
            finding, bridge = rules.judge(case), case.evidence.abandoned_bridge
            lingers = finding is not None and finding.kind is Kind.LINGERING_OWNER
            if bridge and scope.sees_programs:
                last_of_bridge.setdefault(bridge, case)
            if lingers and bridge:
                if bridge in named_bridges:
                    continue
                named_bridges.add(bridge)
            if lingers or (finding and finding.cause is Cause.OWNER_BLOCKED):
                finding = rules.judge(self._observer.with_other_work(case, snapshot))
            if finding and lingers and bridge and scope.sees_programs:
                findings += with_ending(finding, bridge)
            elif finding:
                findings.append(finding)
        for bridge in last_of_bridge.keys() - named_bridges:
            findings += self._as_leftover(bridge, last_of_bridge[bridge], snapshot)
        return sorted(findings, key=lambda finding: finding.case.run.last_activity)

    def _as_leftover(self, bridge: Process, last: Case, snapshot: Snapshot) -> list[Finding]:
        """A run has one finding, so a bridge whose runs all have another gets one of its own."""
        if last.run.active or not lingering(last := self._observer.with_other_work(last, snapshot)):
            return []
        own = case_of(bridge, last.run.folder, last.settings, last.log, last.now)
        own = own._replace(evidence=own.evidence._replace(other_work=last.evidence.other_work))
        return with_ending(leftover(own, "The SDK's bridge", last.evidence.megabytes), bridge)


def _moved_since_read(findings: list[Finding], snapshot: Snapshot) -> frozenset[str]:
    """A program or a shell that finished and left just after we read the store is not lost."""

    @cache
    def fingerprints(path: str) -> dict[str, str]:
        again = snapshot.fleet.sources[path].read_again(snapshot.now)
        return {run.run_id: run.fingerprint for run in again.runs}

    def has_moved(case: Case) -> bool:
        run = case.run
        return fingerprints(case.store.path).get(run.run_id, run.fingerprint) != run.fingerprint

    stuck = (finding.case for finding in findings if finding.is_for_silence)
    return frozenset(case.run.run_id for case in stuck if has_moved(case))


def _with_outages(judgement: Judgement, snapshot: Snapshot, scope: Scope) -> Judgement:
    def counts(store: Store, run: Run) -> bool:
        return not run.call and snapshot.in_scope(store, run)

    def every_run() -> list[Run]:
        return [run for store in snapshot.stores for run in store.runs if counts(store, run)]

    ended = [(store, run) for store, run in snapshot.active_and_recent if run.ended_at is not None]
    if not any(run.status is Status.ERROR for _, run in ended):
        return judgement
    recent = (run for store, run in ended if counts(store, run))
    probing = frozenset(case.run.run_id for case in judgement.cases if can_probe(case))
    failures = Failures(every_run, scope.settings.general.errors, snapshot.log, probing)
    lookback = scope.settings.lookback
    outage = failures.outage(lookback, snapshot.now) if may_be_outage(recent) else None
    return judgement._replace(outage=outage, failures=failures)


def _with_records(case: Case, attached: Attached) -> Case:
    record = attached.of_chain(case.log.chain(case.run.run_id))
    return case.with_records(record, attached.resumers.get(case.run.agent_id))


def _leaving_early_to_run(case: Case, scope: Scope) -> Case:
    """An early resend can repeat a step, so under `watchdogd run` only that one may choose it."""
    if not scope.records or not case.attachment or case.attachment.mark in (None, scope.mark):
        return case
    return case._replace(settings=case.settings.changed({"budgets": {"early": None}}))


def _with_requested(findings: list[Finding], cases: list[Case], request: Request) -> list[Finding]:
    """Stand in a finding for a run that a person wants acted on although it has none."""
    own = [finding for finding in findings if finding.case.run.run_id == request.run_id]
    if any(finding.calls_for_action for finding in own):
        return findings
    reason = f"A person asked to {request.step} the run."
    others = [finding for finding in findings if finding.case.run.run_id != request.run_id]
    asked = (case for case in cases if case.run.run_id == request.run_id)
    return others + [Finding(Kind.MANUAL, case, reason, Level.NOTICE) for case in asked]
