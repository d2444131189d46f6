"""One run, and the reasoning about it. What the policy will do is asked of the gate itself."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.errors import LedgerError, StoreError, WatchdogError
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.timeline import Timeline, timeline
from watchdogd.core.judging.findings import Case, Cause, Kind
from watchdogd.core.judging.outage import failed_without_output
from watchdogd.core.judging.rules.quiet import early_resend_at, quiet
from watchdogd.core.judging.rules.runaway import runaway
from watchdogd.core.judging.rules.stuck import stuck
from watchdogd.core.telling.reports import FindingReport
from watchdogd.ledger import Ledger
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.fleet import Fleet
from watchdogd.stores.search import matches, to_look_at
from watchdogd.stores.source import Row, Source, id_prefixes, of_history
from watchdogd.sweep.decide import decide
from watchdogd.sweep.overview import Overview, daemons_overview
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweep, Sweeper
from watchdogd.tell.outlets import Outlets

_LONG_ENOUGH = re.compile(r"(run-)?[0-9a-f]{8}[0-9a-f-]*")
"""As much of an id as watchdogd prints. Less may fit other runs too, which only a search finds."""


class Forecast(NamedTuple):
    """What happens to a run that is within its budget, if it stays silent."""

    due_at: float
    choice: str
    """Report, cancel or resend."""
    first_step: Decision | None
    is_for_silence: bool


class Explanation(NamedTuple):
    case: Case
    timeline: Timeline
    finding: FindingReport | None
    """With this run's steps, each held: as `dry_run` if nothing else would hold it."""
    forecast: Forecast | None
    result: str
    """Whole, of the last run of its chain, if that was resent and has finished."""


def find(settings: Settings, typed: str) -> tuple[Source, Row]:
    """The run that a person means, with its store."""
    now = time.time()
    if store := _known_store(settings, typed):
        only_that = Fleet(())
        only_that.also = frozenset({store})
        # The store may have been moved since.
        with suppress(WatchdogError):
            return to_look_at(matches(only_that, typed, now), typed, now)
    return to_look_at(matches(fleet_of(settings), typed, now), typed, now)


def _known_store(settings: Settings, typed: str) -> str | None:
    """Where the daemon or the ledger has seen that run. None if only a search can tell."""
    if not _LONG_ENOUGH.fullmatch(typed):
        return None
    prefix, overview = id_prefixes(typed)[1], daemons_overview(settings)
    if overview and any(run_id.startswith(prefix) for run_id in overview.copied):
        return None
    seen = overview.stores if overview else {}
    stores = {store for run_id, store in seen.items() if run_id.startswith(prefix)}
    # The sweep tells of a ledger that cannot be read.
    with suppress(LedgerError):
        stores |= Ledger(settings.state_dir, writable=False).findings.stores_in_history(prefix)
    if len(stores) != 1:
        return None
    store = stores.pop()
    is_watched = Scope(settings, records=False).watches(store) or store in fleet_of(settings).also
    return store if is_watched else None


def _sweep_for(settings: Settings, source: Source, row: Row, warn: Callable[[str], None]) -> Sweep:
    """Of the run's own store, and then of every store if those could change the answer."""
    scope = Scope(
        replace(settings, workspaces=()),
        records=False,
        adopts=False,
        pinned={source.path: frozenset({row.run_id})},
        judges_only_pinned=True,
        reads_only_pinned=True,
        notices_after=math.inf,
    )
    sweeper = Sweeper(settings.state_dir, Outlets(lambda told: None, warn))
    sweep = sweeper.sweep(scope, time.time())
    case = sweep.judgement.case(row.run_id)
    if case is None or _is_about_its_process(case, sweep):
        scope = scope._replace(judges_only_pinned=False)
    elif not _needs_other_stores(case, sweep, daemons_overview(scope.settings)):
        return sweep
    return sweeper.sweep(scope._replace(reads_only_pinned=False), time.time())


def _is_about_its_process(case: Case, sweep: Sweep) -> bool:
    """What is said of a process that is left running depends on all its other runs."""
    own = [each for each in sweep.judgement.findings if each.case.run.run_id == case.run.run_id]
    return any(
        each.cause is Cause.OWNER_BLOCKED or each.kind is Kind.LINGERING_OWNER for each in own
    )


def _needs_other_stores(case: Case, sweep: Sweep, overview: Overview | None) -> bool:
    """They can show an outage or a copy of the run, and either can hold an action."""
    run_id, coming = case.run.run_id, forecast(case, sweep)
    has_steps = any(each.intent.run_id == run_id for each in sweep.decisions)
    may_be_in_outage = failed_without_output(case.run)
    if not (has_steps or (coming and coming.first_step) or may_be_in_outage):
        return False
    if overview is None or overview.has_outage or run_id in overview.copied:
        return True
    # The daemon's word counts only once it has seen this failure.
    return sweep.judgement.outage is not None or (
        may_be_in_outage and f"{Kind.FAILED_RUN}:{run_id}" not in sweep.snapshot.found_at
    )


def explain(
    settings: Settings, source: Source, row: Row, warn: Callable[[str], None]
) -> Explanation:
    run_id, sweep = row.run_id, _sweep_for(settings, source, row, warn)
    if (case := sweep.judgement.case(run_id)) is None:
        errors = (store.error for store in sweep.judgement.stores if store.path == source.path)
        cause = next(errors, None) or "the run has just left it."
        raise StoreError(f"Cannot read {source.path}: {cause}")

    finding = next((report for report in sweep.reports if run_id in report.run_ids), None)
    if finding:
        finding = finding._replace(actions=tuple(a for a in finding.actions if a.run_id == run_id))
    last = case.log.chain(run_id)[-1]
    result = source.whole_result(last) if case.log.resend_behind(last) else ""
    return Explanation(case, timeline_of(case, source), finding, forecast(case, sweep), result)


def timeline_of(case: Case, source: Source) -> Timeline:
    """Raises StoreError."""
    events = source.events({case.run.run_id}, of_history(case.now))
    return timeline(case.run, (event for _, event in events), case.now)


def forecast(case: Case, sweep: Sweep) -> Forecast | None:
    """Whichever comes first: the end of its budget, or a ceiling that is acted on."""
    if case.budget is None or case.silence > case.budget.seconds:
        return None
    coming = [stuck(case._replace(now=case.silent_since + case.budget.seconds + 0.001))]
    if (early_at := early_resend_at(case)) and early_at > case.now:
        coming.append(quiet(case._replace(now=early_at + 0.001)))
    if (ceiling := case.settings.budgets.max_duration) and case.settings.policy.runaway != "report":
        coming.append(runaway(case._replace(now=max(case.reaches(ceiling), case.now) + 0.001)))
    finding = min(filter(None, coming), key=lambda each: each.case.now, default=None)
    if finding is None:
        return None
    due_at = finding.case.now
    then = sweep.judgement._replace(now=due_at, findings=[finding], stores=[case.store])
    pauses = [each for each in sweep.situation.pauses if (each.until or math.inf) > due_at]
    decisions = decide(then, sweep.snapshot, sweep.situation._replace(pauses=pauses), None)
    resends = (each.hold for each in decisions if each.intent.name is ActionName.RESEND)
    will_resend = any(
        not hold or hold.until or hold.code in (HoldCode.IN_FLIGHT, HoldCode.DRY_RUN)
        for hold in resends
    )
    choice = "cancel" if finding.choice == "resend" and not will_resend else finding.choice
    return Forecast(due_at, choice, next(iter(decisions), None), finding.is_for_silence)
