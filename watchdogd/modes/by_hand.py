"""`cancel RUN` and `resend RUN`: a scan of one run, at a person's word."""

import os
import time
from collections.abc import Callable
from dataclasses import replace

from watchdogd import config
from watchdogd.core import plan
from watchdogd.core.action_log import ActionName, Outcome
from watchdogd.core.errors import ConfigError, UsageError
from watchdogd.core.findings import Kind
from watchdogd.core.owners import Sighting
from watchdogd.core.plan import Request
from watchdogd.core.text import short
from watchdogd.modes.scan import Scan, Scanner
from watchdogd.sweep.sweeper import Sweeper


def focus(sweeper: Sweeper, typed: str) -> str:
    """Narrow the sweeper to the run that a person named, and return its id."""
    source, row = sweeper.surveyor.fleet.find(typed, time.time())
    sweeper.reconfigure(replace(sweeper.settings, stores=(source.path,), workspaces=()))
    sweeper.surveyor.pinned = {source.path: frozenset({row.run_id})}
    sweeper.adopts = False
    return row.run_id


def by_hand(sweeper: Sweeper, request: Request, stopping: Callable[[], bool]) -> Scan:
    run_id = focus(sweeper, request.run_id)
    request = replace(request, run_id=run_id)
    if request.cwd:
        _supply_cwd(sweeper, run_id, request.cwd)
    _require_reason(sweeper, request)
    sweeper.request = request
    sweeper.surveyor.only = lambda store, run: run.run_id == run_id or sweeper.resent(run.run_id)
    scan = Scanner(sweeper, stopping).scan()
    actions = [action for finding in scan.report["findings"] for action in finding["actions"]]
    undone = any(action["outcome"] != Outcome.DONE for action in actions)
    return replace(scan, exit_status=scan.exit_status or int(undone))


def _supply_cwd(sweeper: Sweeper, run_id: str, cwd: str) -> None:
    """It is remembered, so that the daemon can go on with the chain."""
    now, past = time.time(), sweeper.ledger.past()
    for case in sweeper.surveyor.survey(past, now).cases:
        if case.run.run_id != run_id:
            continue
        if os.path.isabs(case.run.workspace):
            raise UsageError(
                f"--cwd is for a relative workspace, and that of {short(run_id)} is "
                f"{case.run.workspace}. Leave it out."
            )
        sightings, first = sweeper.surveyor.sightings, past.chain(run_id)[0]
        known = sightings.get(first) or Sighting(now, None, None)
        sightings.add(first, known._replace(cwd=cwd))


def _require_reason(sweeper: Sweeper, request: Request) -> None:
    survey = sweeper.surveyor.survey(sweeper.ledger.past(), time.time())
    case = next((case for case in survey.cases if case.run.run_id == request.run_id), None)
    finding = next((f for f in survey.findings if f.case.run.run_id == request.run_id), None)
    if case is None:
        return
    if request.step is ActionName.RESEND and (
        mistakes := config.resend_mistakes(case.settings.resend)
    ):
        raise ConfigError(mistakes)
    name, status = short(request.run_id), case.run.status
    more_to_do = finding and finding.kind is Kind.INTERRUPTED_RUN and plan.steps(finding, request)
    if request.step is ActionName.CANCEL and not case.run.active and not more_to_do:
        raise UsageError(f"{name} has already ended, as {status}; there is nothing to cancel.")
    if request.step is ActionName.RESEND and case.run.work_is_done and not request.even_if_healthy:
        raise UsageError(
            f"The model had finished the turn of {name}, so a resend would do its work twice. "
            "To resend it anyway, add --even-if-healthy."
        )
    if not request.even_if_healthy and not (finding and finding.calls_for_action):
        raise UsageError(
            f"{name} is {status} and has no finding that calls for an action; see "
            f"`watchdogd explain {name}`. To {request.step} it anyway, add --even-if-healthy."
        )
