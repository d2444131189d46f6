"""Tool calls that do not come back, in a run that is not silent."""

from watchdogd.core.budgets import call_budget
from watchdogd.core.findings import Case, Finding, Kind, Level, Rule
from watchdogd.core.model import Status
from watchdogd.core.text import count, short, span

LOOP_CALLS = 3


def retry_loop(case: Case) -> Finding | None:
    calls, budgets = case.run.trace.unanswered, case.settings.budgets
    if not case.run.active or len(calls) < LOOP_CALLS:
        return None
    age = case.now - calls[0].since
    if age <= max(budgets.no_progress, call_budget(calls[0], budgets).seconds):
        return None
    reason = f"{len(calls)} calls were opened in {span(age)}, and none has come back."
    return Finding(Kind.RETRY_LOOP, case, reason)


def _advise_on_retry_loop(finding: Finding) -> str:
    run = short(finding.case.run.run_id)
    return f"Look at `watchdogd explain {run}`; to stop it, `watchdogd cancel {run}`."


def lost_call(case: Case) -> Finding | None:
    run = case.run
    if run.active:
        lost = [
            call
            for call in run.trace.open_calls
            if run.last_activity - call.since > call_budget(call, case.settings.budgets).seconds
        ]
        outcome = "is working on"
    else:
        lost = list(run.trace.open_calls) if run.status is Status.FINISHED and case.recent else []
        outcome = "finished"
    if not lost:
        return None
    reason = f"{count(len(lost), 'call')} never came back, but the run {outcome}."
    return Finding(Kind.LOST_CALL, case, reason, Level.NOTICE)


def _advise_on_lost_call(finding: Finding) -> str:
    return "Nothing to do: the SDK drops a call's completion when it retries a stream."


RETRY_LOOP = Rule(Kind.RETRY_LOOP, (Level.PROBLEM,), retry_loop, _advise_on_retry_loop)
LOST_CALL = Rule(Kind.LOST_CALL, (Level.NOTICE,), lost_call, _advise_on_lost_call)
