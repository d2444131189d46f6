"""An agent whose latest run ended in an error."""

from itertools import takewhile

from watchdogd.core.facts.model import Status
from watchdogd.core.judging.error_classes import ErrorClass
from watchdogd.core.judging.findings import Case, Finding, Kind, Level, Rule
from watchdogd.core.judging.rules.advice import (
    how_to_resume,
    remedy,
)
from watchdogd.core.judging.undone import is_callers_mistake, was_cancelled_on_purpose
from watchdogd.core.text import span


def failed(case: Case) -> Finding | None:
    run = case.run
    if run.status is not Status.ERROR or not run.is_latest or not case.recent:
        return None
    if was_cancelled_on_purpose(run, case.log, case.own_attachment):
        return None
    if is_callers_mistake(run, case.settings.errors):
        return None
    error = {
        ErrorClass.TRANSIENT: "an error that usually passes",
        ErrorClass.ONCE: "an error that is worth one more try",
        ErrorClass.PERMANENT: "an error that no resend can help",
        ErrorClass.BROKEN_AGENT: "an error that will end every later turn of its agent",
        ErrorClass.UNKNOWN: "an error that watchdogd does not know"
        if run.failure
        else "no message",
    }[case.error_class]
    ended_at = run.ended_at or run.updated_at
    return Finding(
        Kind.FAILED_RUN,
        case,
        f"{run.call or 'The run'} failed {span(case.now - ended_at)} ago with {error}.",
        policy_key="failed" if case.can_be_changed else None,
        due_at=ended_at,
    )


def _advise(finding: Finding) -> str:
    return f"{remedy(finding.case.run.failure)} {_next_step(finding)}".strip()


def _next_step(finding: Finding) -> str:
    if (failures := _empty_errors_in_a_row(finding.case)) > 1:
        return (
            f"This agent's last {failures} runs failed with no message, so its saved state may be "
            "broken. Go on with a new agent."
        )
    error_class = finding.case.error_class
    if error_class is ErrorClass.PERMANENT:
        return "Fix that first, then send again."
    if error_class is ErrorClass.BROKEN_AGENT:
        return "This agent's history is lost or too long. Go on with a new agent."
    if error_class is ErrorClass.UNKNOWN:
        return "Look at the error before you send again."
    return how_to_resume(finding)


def _empty_errors_in_a_row(case: Case) -> int:
    turns = [run for run in case.store.runs if run.agent_id == case.run.agent_id]
    turns.sort(key=lambda run: run.turn, reverse=True)
    return len(list(takewhile(lambda run: run.status is Status.ERROR and not run.failure, turns)))


FAILED = Rule(Kind.FAILED_RUN, (Level.PROBLEM,), failed, _advise)
