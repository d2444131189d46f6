"""Tool calls that do not come back, in a run that is not silent."""

from watchdogd.core.facts.model import Status
from watchdogd.core.judging.budgets import call_budget
from watchdogd.core.judging.findings import Case, Finding, Kind, Level, Rule
from watchdogd.core.text import count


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


LOST_CALL = Rule(
    Kind.LOST_CALL, (Level.NOTICE,), lost_call, _advise_on_lost_call, checks_finished_runs=True
)
