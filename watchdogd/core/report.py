"""Findings as JSON. These names are a contract: add to them, never change them.

Every output is made from these objects, so this is where secrets are taken out.
"""

from collections.abc import Sequence
from typing import Any

from watchdogd.core.action_log import Action, ActionName, Outcome
from watchdogd.core.advice import advise, advise_on_outage
from watchdogd.core.error_classes import classify
from watchdogd.core.findings import Case, Finding, Kind, Level
from watchdogd.core.gate import Hold
from watchdogd.core.model import Status, Store
from watchdogd.core.outage import Outage
from watchdogd.core.owners import Owner
from watchdogd.core.settings import Errors
from watchdogd.core.text import iso, scrub

Json = dict[str, Any]

VERSION = 1
MAX_CALLS_LISTED = 20


def run_json(case: Case, secrets: Sequence[str]) -> Json:
    run, budget = case.run, case.budget
    return {
        "store": case.store.path,
        "workspace": run.folder,
        "agent_id": run.agent_id,
        "run_id": run.run_id,
        "status": run.status,
        "owner": Owner.GONE if case.owner_gone else case.evidence.owner,
        "silent_seconds": round(case.silence, 1),
        "budget_seconds": budget and round(budget.seconds, 3),
        "open_calls": [
            {
                "call_id": scrub(call.call_id, secrets, 200),
                "name": scrub(call.name, secrets, 80),
                "since": iso(call.since),
                "summary": scrub(call.summary, secrets, 120),
            }
            for call in run.trace.open_calls[-MAX_CALLS_LISTED:]
        ],
        "error": run.failure and scrub(run.failure, secrets),
        "error_class": case.error_class if run.status is Status.ERROR else None,
    }


def healthy_json(case: Case, secrets: Sequence[str]) -> Json:
    left = case.budget and round(case.budget.seconds - case.silence, 1)
    return run_json(case, secrets) | {"seconds_left": left}


def finding_json(finding: Finding, secrets: Sequence[str]) -> Json:
    relative = " Its workspace is a relative path, and we do not know from where."
    return {
        "id": finding.id,
        "kind": finding.kind,
        "cause": finding.cause,
        "level": finding.level,
        **run_json(finding.case, secrets),
        "reason": finding.reason + (relative if finding.case.run.folder_is_unknown else ""),
        "advice": advise(finding),
        "actions": [],
    }


def outage_json(outage: Outage, errors: Errors, secrets: Sequence[str]) -> Json:
    of_a_run = ("store", "workspace", "agent_id", "run_id", "status", "owner")
    return {
        "id": outage.id,
        "kind": Kind.OUTAGE,
        "cause": None,
        "level": Level.PROBLEM,
        **dict.fromkeys((*of_a_run, "silent_seconds", "budget_seconds")),
        "open_calls": [],
        "error": scrub(outage.error, secrets),
        "error_class": classify(outage.error, errors),
        "reason": f"The last {len(outage.runs)} runs failed with no output and the same error.",
        "advice": advise_on_outage(outage.error),
        "actions": [],
        "run_ids": [run.run_id for run in outage.runs],
        "last_failure_at": iso(outage.last_failure_at),
    }


def action_json(action: Action, hold: Hold | None = None) -> Json:
    described: Json = {
        "name": action.name,
        "outcome": Outcome.HELD if hold else action.outcome,
        "hold": hold and hold.code,
        "reason": hold.reason if hold else action.reason,
        "id": None if hold else action.id,
        "run_id": action.run_id,
    }
    if hold and hold.until:
        described["until"] = iso(hold.until)
    if action.name is ActionName.CANCEL:
        described["owner_released"] = action.owner_released
    if action.name is ActionName.RESEND:
        described |= {"attempt": action.depth, "new_run_id": action.new_run_id}
    if action.new_run_status:
        described["new_run_status"] = action.new_run_status
        described["new_run_result"] = action.new_run_result
    return described


def store_json(store: Store) -> Json:
    return {
        "path": store.path,
        "active_runs": sum(run.active for run in store.runs),
        "error": store.error,
        "warnings": list(store.warnings),
    }
