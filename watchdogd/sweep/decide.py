"""The third stage: putting each finding's steps to the gate, with the facts of this machine."""

import os
from collections import Counter
from functools import cache

from watchdogd.core.deciding import plan
from watchdogd.core.deciding.gate import Decision, gate
from watchdogd.core.deciding.gate.inputs import Facts, Situation
from watchdogd.core.deciding.holds import Lifts
from watchdogd.core.deciding.plan import Request
from watchdogd.core.facts.action_log import ActionName, Via
from watchdogd.core.judging.findings import Case, Finding, Kind
from watchdogd.core.judging.judgement import Judgement
from watchdogd.ledger import claims
from watchdogd.owners.hooks import surviving_hook
from watchdogd.owners.processes import ProcessTable
from watchdogd.owners.shells import surviving_shell
from watchdogd.stores.discovery import INDEX
from watchdogd.sweep.read import Snapshot


def decide(
    judgement: Judgement, snapshot: Snapshot, situation: Situation, request: Request | None
) -> list[Decision]:
    """Each decision counts towards the limits on those that follow it."""
    findings, decisions = judgement.findings, []
    batches = {(name, via): claims.new_name() for name in plan.BATCHED for via in Via}
    copies = cache(lambda: Counter(run.run_id for store in judgement.stores for run in store.runs))
    # A run that we have cancelled is finished with before another is begun on.
    for finding in sorted(findings, key=lambda finding: finding.kind is not Kind.INTERRUPTED_RUN):
        run_id = finding.case.run.run_id
        asked = request if request and request.run_id == run_id else None
        steps = plan.steps(finding, asked)
        if not steps:
            continue
        intents = [plan.intent(step, finding, asked, situation.outage) for step in steps]
        intents = [
            i._replace(claim=batches.get((i.name, i.via)) or claims.new_name()) for i in intents
        ]
        found_at = snapshot.found_at.get(judgement.reported_id(finding), finding.case.now)
        facts = _facts(finding, steps, asked, found_at, copies()[run_id], snapshot.processes)
        for decision in gate(finding, intents, facts, situation):
            decisions.append(decision)
            situation = _after(decision, situation)
    return decisions


def _after(decision: Decision, situation: Situation) -> Situation:
    intent = decision.intent
    if decision.hold is None:
        return situation._replace(log=situation.log.plus([intent]))
    if waits_for_its_turn(decision):
        return situation._replace(resends_waiting=situation.resends_waiting | {intent.run_id})
    return situation


def waits_for_its_turn(decision: Decision) -> bool:
    """Whether it is the resend of a run that we have cancelled, and will come by itself."""
    finding, intent, hold = decision
    owed = finding.kind is Kind.INTERRUPTED_RUN and intent.name is ActionName.RESEND
    return owed and hold is not None and hold.lifts in (Lifts.SHORTLY, Lifts.WITH_ROOM)


def _facts(
    finding: Finding,
    steps: list[ActionName],
    request: Request | None,
    found_at: float,
    copies: int,
    processes: ProcessTable,
) -> Facts:
    case = finding.case
    store, workspace = os.path.realpath(case.store.path), case.run.folder
    may_resend = ActionName.RESEND in steps and case.owner_gone
    try:
        ours = os.stat(store).st_uid == os.geteuid()
    except OSError:
        ours = False
    return Facts(
        found_at=found_at,
        request=request,
        store_is_ours=ours,
        store_is_writable=all(os.access(each, os.W_OK) for each in (store, os.path.dirname(store))),
        store_is_index_db=os.path.basename(store) == INDEX,
        store_has_copy=copies > 1,
        workspace_exists=os.path.isabs(workspace) and os.path.isdir(workspace),
        workspace_is_writable="\0" not in workspace and os.access(workspace, os.W_OK),
        survivor=_survivor(case, processes) if may_resend else None,
    )


def _survivor(case: Case, processes: ProcessTable) -> str | None:
    return surviving_shell(case, processes) or surviving_hook(case, processes)
