"""`cancel`, `resend` and `nudge`: a scan of one run, at a person's word."""

import os
import time
from collections.abc import Callable
from dataclasses import replace

from watchdogd import config
from watchdogd.config.settings import Settings
from watchdogd.core.deciding import plan
from watchdogd.core.deciding.plan import Request
from watchdogd.core.errors import ConfigError, UsageError
from watchdogd.core.facts.action_log import ActionName, Outcome
from watchdogd.core.facts.owners import Sighting
from watchdogd.core.judging.findings import Case, Finding, Kind
from watchdogd.core.settings import Budgets
from watchdogd.core.text import short
from watchdogd.modes.scan import Scan, Scanner
from watchdogd.owners.attached.programs import Programs
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.search import Match, matches, to_act_on
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweeper


def by_hand(
    sweeper: Sweeper,
    settings: Settings,
    budgets_of: Callable[[str], Budgets],
    request: Request,
    stopping: Callable[[], bool],
) -> Scan:
    """`budgets_of` gives those by which the run with that id is judged."""
    meant = _find(settings, request.run_id)
    budgets = budgets_of(meant.row.run_id)
    settings = replace(settings, general=settings.general._replace(budgets=budgets))
    scan = _once(sweeper, settings, meant, request, stopping)
    # A resend that was under way has made a new run, and the cancel is meant for that too.
    has_missed = request.step is ActionName.CANCEL and not _took_effect(scan) and not stopping()
    if has_missed and (new := _find(settings, meant.row.run_id)).row.run_id != meant.row.run_id:
        return _once(sweeper, settings, new, request._replace(even_if_healthy=True), stopping)
    return scan


def _took_effect(scan: Scan) -> bool:
    actions = [action for each in scan.findings for action in each.finding.actions]
    return bool(actions) and all(action.outcome is Outcome.DONE for action in actions)


def _find(settings: Settings, typed: str) -> Match:
    """An attached program knows a chain by its first run, so that stands for the latest."""
    fleet = fleet_of(settings)

    def find(typed: str) -> Match:
        now = time.time()
        return to_act_on(matches(fleet, typed, now), typed, settings.lookback, now)

    found = find(typed)
    record = Programs(settings.state_dir).look().by_run.get(found.row.run_id)
    awaited = record.awaited_run if record else None
    return find(awaited) if awaited and awaited != found.row.run_id else found


def _once(
    sweeper: Sweeper,
    settings: Settings,
    meant: Match,
    request: Request,
    stopping: Callable[[], bool],
) -> Scan:
    source, row = meant
    request = request._replace(run_id=row.run_id)
    scope = Scope(
        replace(settings, stores=(source.path,), workspaces=(), finds_attached_stores=False),
        records=True,
        adopts=False,
        includes=lambda store, run, record: run.run_id == row.run_id,
        pinned={source.path: frozenset({row.run_id})},
    )
    if request.cwd and (case := sweeper.look(scope, time.time()).case(row.run_id)):
        _supply_cwd(sweeper, case, request.cwd)
    judgement = sweeper.look(scope, time.time())
    if case := judgement.case(row.run_id):
        _require_reason(case, next(iter(judgement.findings), None), request)

    scan = Scanner(sweeper, scope._replace(request=request), stopping).scan()
    undone = not _took_effect(scan)
    # A nudge takes time to work, so the finding that it leaves is no failure.
    is_early = request.step is ActionName.NUDGE and scan.exit_status == 1
    return scan._replace(exit_status=int(undone) if is_early else scan.exit_status or int(undone))


def _supply_cwd(sweeper: Sweeper, case: Case, cwd: str) -> None:
    """It is remembered, so that the daemon can go on with the chain."""
    run = case.run
    if os.path.isabs(run.workspace):
        raise UsageError(
            f"--cwd is for a relative workspace, and that of {short(run.run_id)} is "
            f"{run.workspace}. Leave it out."
        )
    first = case.log.chain(run.run_id)[0]
    known = sweeper.sightings.get(first) or Sighting(case.now, None, None)
    sweeper.sightings.add(first, known._replace(cwd=cwd))


def _require_reason(case: Case, finding: Finding | None, request: Request) -> None:
    name, status = short(request.run_id), case.run.status
    if request.step is ActionName.NUDGE and not case.run.active:
        raise UsageError(f"{name} has already ended, as {status}; there is nothing to nudge.")
    if request.step is ActionName.NUDGE and not request.text and not (finding and finding.cycle):
        raise UsageError(f"{name} is not looping, so say what to tell it: nudge {name} TEXT.")
    more_to_do = finding and finding.kind is Kind.INTERRUPTED_RUN and plan.steps(finding, request)
    has_ended = not case.run.active and not case.driver.keeps_ending_back
    if request.step is ActionName.CANCEL and has_ended and not more_to_do:
        raise UsageError(f"{name} has already ended, as {status}; there is nothing to cancel.")
    if request.step is ActionName.RESEND and case.run.work_is_done and not request.even_if_healthy:
        raise UsageError(
            f"The model had finished the turn of {name}, so a resend would do its work twice. "
            "To resend it anyway, add --even-if-healthy."
        )
    if not request.even_if_healthy and not (finding and finding.calls_for_action):
        is_left_undone = request.step is ActionName.RESEND and case.is_undone
        flag = "--if-unfinished" if is_left_undone else "--even-if-healthy"
        raise UsageError(
            f"{name} is {status} and has no finding that calls for an action; see "
            f"`watchdogd explain {name}`. To {request.step} it anyway, add {flag}."
        )
    is_our_resend = request.step is ActionName.RESEND and not case.driver.works_from_inside
    if is_our_resend and (mistakes := config.resend_mistakes(case.resend_settings)):
        raise ConfigError(mistakes)
