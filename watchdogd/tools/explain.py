"""One run, and the reasoning about it. What the policy will do is asked of the gate itself."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.errors import StoreError
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.timeline import Timeline, timeline
from watchdogd.core.judging.findings import Case
from watchdogd.core.judging.rules.quiet import early_resend_at, quiet
from watchdogd.core.judging.rules.runaway import runaway
from watchdogd.core.judging.rules.stuck import stuck
from watchdogd.core.telling.reports import FindingReport
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.search import matches, to_look_at
from watchdogd.stores.source import Row, Source, of_history
from watchdogd.sweep.decide import decide
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweep, Sweeper
from watchdogd.tell.outlets import Outlets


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
    return to_look_at(matches(fleet_of(settings), typed, now), typed, now)


def explain(
    settings: Settings, source: Source, row: Row, warn: Callable[[str], None]
) -> Explanation:
    run_id, pinned = row.run_id, {source.path: frozenset({row.run_id})}
    scope = Scope(
        replace(settings, workspaces=()),
        records=False,
        adopts=False,
        pinned=pinned,
        notices_after=math.inf,
    )
    sweep = Sweeper(settings.state_dir, Outlets(lambda told: None, warn)).sweep(scope, time.time())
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
