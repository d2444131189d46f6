"""A run that has passed a ceiling, however well it is going."""

from watchdogd.core.facts.model import Status
from watchdogd.core.judging.findings import Case, Finding, Kind, Level, Rule
from watchdogd.core.text import count, short, span


def past_ceiling(case: Case) -> str | None:
    """Which one its chain has passed, if any."""
    budgets = case.settings.budgets
    if not budgets.max_duration and not budgets.max_calls:
        return None
    seconds, calls = case.used
    whose = "With its earlier runs it" if case.log.resend_behind(case.run.run_id) else "It"
    if budgets.max_duration and seconds > budgets.max_duration:
        ceiling = span(budgets.max_duration)
        return f"{whose} has worked for {span(seconds)}, past budgets.max_duration, {ceiling}."
    if budgets.max_calls and calls > budgets.max_calls:
        made = count(calls, "call")
        return f"{whose} has made {made}, past budgets.max_calls, {budgets.max_calls:,}."
    return None


def runaway(case: Case) -> Finding | None:
    has_begun = case.run.active and case.run.status is not Status.QUEUED
    if not has_begun or case.owner_gone or not (reason := past_ceiling(case)):
        return None
    return Finding(
        Kind.RUNAWAY_RUN, case, reason, policy_key="runaway" if case.can_be_changed else None
    )


def _advise(finding: Finding) -> str:
    run = short(finding.case.run.run_id)
    return f"Look at `watchdogd explain {run}`; to stop it, `watchdogd cancel {run}`."


RUNAWAY = Rule(Kind.RUNAWAY_RUN, (Level.PROBLEM,), runaway, _advise)
