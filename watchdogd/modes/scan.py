"""One sweep, and then seeing its actions through."""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from watchdogd.core.deciding.holds import Hold, HoldCode, Lifts
from watchdogd.core.facts.action_log import Action, Outcome, Via
from watchdogd.core.facts.model import ERROR_PASSES_WITHIN, Status
from watchdogd.core.judging.findings import Kind
from watchdogd.core.judging.undone import is_undone
from watchdogd.core.telling.reports import FindingReport, RunReport, report_action, report_run
from watchdogd.ledger.trouble import LedgerTrouble
from watchdogd.stores.source import Source
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweep, Sweeper

WAITS_AT_MOST = 30.0
"""For a backoff, or for another watchdogd's action, before leaving it to the next scan."""
_NO_STORE = (
    "No store was found here. Name an index.db, a JSONL store or a folder above one; "
    "the SDK makes its store when an agent is first created."
)

Subject = tuple[str | None, str]
"""A store and a run, or None and an outage's id. Its finding may change during the scan."""


class ScannedStore(NamedTuple):
    path: str
    active_runs: int
    error: str | None
    warnings: tuple[str, ...] = ()


class Scanned(NamedTuple):
    finding: FindingReport
    """As it was found, with what the scan did about it."""
    standing: bool
    """Whether its run still has a finding at the end."""


class Scan(NamedTuple):
    stores: list[ScannedStore]
    findings: list[Scanned]
    healthy: list[RunReport] | None
    """Only of a thorough scan."""
    exit_status: int
    has_undone_work: bool = False
    """Going by the runs in view, some agent's latest has failed or been cancelled by us."""


class Scanner:
    """Acts on what its first sweep finds, each step once, and watches the runs that it resends."""

    def __init__(self, sweeper: Sweeper, scope: Scope, stopping: Callable[[], bool]) -> None:
        self._sweeper = sweeper
        self._scope = scope._replace(exits_soon=True)
        self._stopping = stopping
        self._found: dict[Subject, FindingReport] = {}

    def scan(self) -> Scan:
        actor = self._sweeper.actor
        first = self._sweep()
        if doubted := [store.path for store in first.judgement.stores if store.error_may_pass]:
            self._wait_for_errors_to_pass([first.snapshot.fleet.sources[path] for path in doubted])
            first = self._sweep()
        began_with = frozenset(finding.case.run.run_id for finding in first.judgement.findings)
        self._scope = self._scope._replace(scan_began_with=began_with)

        last, worked_at = first, time.monotonic()
        while not self._stopping():
            if actor.working:
                worked_at = time.monotonic()
            elif not self._is_worth_waiting(last) or time.monotonic() > worked_at + WAITS_AT_MOST:
                break
            self._sweeper.wake.wait(min(self._scope.settings.poll, 0.5))
            last = self._sweep()
        if actor.own:
            actor.stop()
            last = self._sweep()
        return self._result(first, last)

    def _sweep(self) -> Sweep:
        self._sweeper.wake.clear()
        sweep = self._sweeper.sweep(self._scope, time.time())
        for report in sweep.reports:
            self._found.setdefault(_subject(report), report)
        return sweep

    def _wait_for_errors_to_pass(self, sources: list[Source]) -> None:
        give_up_at = time.monotonic() + ERROR_PASSES_WITHIN
        while sources and time.monotonic() < give_up_at and not self._stopping():
            time.sleep(0.1)
            sources = [each for each in sources if each.read_again(time.time()).error_may_pass]

    def _is_worth_waiting(self, sweep: Sweep) -> bool:
        if any(map(self._is_awaited, sweep.situation.log.open)):
            return True
        return any(_lifts_soon(hold, sweep.judgement.now) for hold in sweep.holds)

    def _is_awaited(self, action: Action) -> bool:
        """A person's request also waits for another's action, which can give the job a new run."""
        request = self._scope.request
        is_in_the_way = request is not None and action.run_id == request.run_id and action.under_way
        return is_in_the_way or action.id in self._sweeper.actor.own

    def _result(self, first: Sweep, last: Sweep) -> Scan:
        trouble, own = LedgerTrouble(), self._sweeper.actor.own
        taken = [action for action in last.situation.log.actions if action.id in own]
        with trouble.noted():
            taken = self._sweeper.ledger.actions.with_ids(own)
        standing = {_subject(report): report for report in last.reports}
        findings = [_scanned(found, standing.get(key), taken) for key, found in self._found.items()]

        stores, healthy = self._stores(first, last), None
        if self._scope.thorough:
            healthy = [
                report_run(case, self._scope.settings.secrets)
                for case in first.judgement.cases
                if case.run.active and (case.store.path, case.run.run_id) not in self._found
            ]
        runs = (run for store in last.judgement.sdk_stores for run in store.runs if run.is_latest)
        undone = self._scope.request is None and any(
            is_undone(run, last.situation.log, last.snapshot.attached.by_run.get(run.run_id))
            and self._scope.settings.admits(run.folder)
            for run in runs
        )
        return Scan(stores, findings, healthy, _exit_status(stores, last, taken), undone)

    def _stores(self, first: Sweep, last: Sweep) -> list[ScannedStore]:
        errors = {store.path: store.error for store in last.judgement.stores}
        active = Counter(case.store.path for case in first.judgement.cases if case.run.active)
        stores = [
            ScannedStore(s.path, active[s.path], s.error or errors.get(s.path), s.warnings)
            for s in first.judgement.sdk_stores
        ]
        if not self._scope.settings.stores_are_default:
            empty = last.snapshot.fleet.discovery.empty_roots
            stores += [ScannedStore(root, 0, _NO_STORE) for root in empty]
        return stores


def _subject(report: FindingReport) -> Subject:
    return (report.run.store, report.run.run_id) if report.run else (None, report.id)


def _scanned(found: FindingReport, now: FindingReport | None, own: list[Action]) -> Scanned:
    store, run_ids = _subject(found)[0], found.run_ids
    taken = [
        report_action(action)
        for action in own
        if action.run_id in run_ids and action.outcome and store in (None, action.store)
    ]
    tried = {(action.run_id, action.name) for action in taken}
    holds = [held for held in (now.actions if now else ()) if (held.run_id, held.name) not in tried]
    finding = found._replace(advice=(now or found).advice, actions=(*taken, *holds))
    return Scanned(finding, standing=now is not None and now.kind is not Kind.MANUAL)


def _lifts_soon(hold: Hold, now: float) -> bool:
    return hold.lifts is Lifts.SHORTLY and (hold.until or now) - now <= WAITS_AT_MOST


def _exit_status(stores: list[ScannedStore], last: Sweep, own: list[Action]) -> int:
    if (
        any(store.error for store in stores)
        or any(action.outcome in (Outcome.FAILED, None) for action in own)
        or any(hold.code in (HoldCode.READ_ONLY, HoldCode.LEDGER) for hold in last.holds)
    ):
        return 3
    # A run that its own program has resent is not ours to see through.
    watched = (a for a in own if a.new_run_id and (a.via is Via.BRIDGE or a.new_run_status))
    unfinished = any(action.new_run_status != Status.FINISHED for action in watched)
    return int(unfinished or any(report.is_problem for report in last.reports))
