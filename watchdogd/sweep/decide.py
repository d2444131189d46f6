"""Putting a finding's steps to the gate, with the facts that it needs from this machine."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from watchdogd.core import plan
from watchdogd.core.action_log import Action, ActionName
from watchdogd.core.findings import Finding
from watchdogd.core.gate import Facts, Hold, HoldCode, gate
from watchdogd.core.plan import Request
from watchdogd.owners.shells import surviving_shell
from watchdogd.stores.discovery import INDEX
from watchdogd.sweep.survey import Survey

Limit = Callable[[ActionName, Finding], Hold | None]
"""A caller's own reason to hold a step that the gate would pass."""


@dataclass(frozen=True, slots=True)
class Decision:
    intent: Action
    hold: Hold | None


def decide(
    finding: Finding, survey: Survey, facts: Facts, request: Request | None, limit: Limit | None
) -> list[Decision]:
    """The step to take now, alone; or else every step that is left, each with its hold."""
    steps = plan.steps(finding, request)
    if not steps:
        return []
    if any(action.under_way for action in survey.log.on(finding.case.run.run_id)):
        hold: Hold | None = Hold(HoldCode.BUSY, "An action on this run is under way.")
        return [Decision(_intent(steps[0], finding, request), hold)]
    facts = _with_machine(facts, finding, survey, steps)
    decisions: list[Decision] = []
    for step in steps:
        hold = gate(step, finding, facts, request)
        if limit and (hold is None or hold.code in (HoldCode.BUSY, HoldCode.BACKOFF)):
            hold = limit(step, finding) or hold
        # A resend needs the cancel before it, but not the terminate: the gate judges the owner.
        if hold is None and decisions and decisions[-1].intent.name is ActionName.CANCEL:
            hold = decisions[-1].hold
        decision = Decision(_intent(step, finding, request), hold)
        if hold is None:
            return [decision]
        decisions.append(decision)
    return decisions


def _intent(step: ActionName, finding: Finding, request: Request | None) -> Action:
    case = finding.case
    run, past = case.run, case.log
    # Our own bridge drove a resent run, so whoever else holds the store is not its owner.
    owner = None if past.resend_behind(run.run_id) else case.evidence.certain
    if finding.program:
        owner = finding.program.members[0]
    return Action(
        run_id=run.run_id,
        agent_id=run.agent_id,
        store=case.store.path,
        name=step,
        attempt=max((action.attempt for action in past.on(run.run_id, step)), default=0) + 1,
        started_at=case.now,
        policy_key=finding.policy_key or "stuck",
        due_at=finding.due_at or case.now,
        by_hand=request is not None,
        owes_resend=plan.wants_resend(finding, request)
        and not (request and step is ActionName.RESEND),
        depth=past.attempts_used(run.run_id) + 1 if step is ActionName.RESEND else 0,
        beside_owner=not case.owner_gone,
        owner=owner.identity if owner else None,
    )


def _with_machine(facts: Facts, finding: Finding, survey: Survey, steps: list[ActionName]) -> Facts:
    case = finding.case
    real, workspace = os.path.realpath(case.store.path), case.run.folder
    may_resend = ActionName.RESEND in steps and case.owner_gone
    try:
        ours = os.stat(real).st_uid == os.geteuid()
    except OSError:
        ours = False
    return replace(
        facts,
        store_is_ours=ours,
        store_has_copy=case.run.run_id in survey.copied,
        store_is_writable=all(os.access(each, os.W_OK) for each in (real, os.path.dirname(real))),
        store_is_index_db=os.path.basename(real) == INDEX,
        workspace_exists=os.path.isabs(workspace) and os.path.isdir(workspace),
        workspace_is_writable="\0" not in workspace and os.access(workspace, os.W_OK),
        surviving_shell=surviving_shell(case, survey.processes) if may_resend else None,
        outage=survey.outage is not None,
    )
