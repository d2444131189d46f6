"""A run that is busy, and gets nowhere."""

from itertools import pairwise

from watchdogd.core import tools
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.model import Run
from watchdogd.core.facts.repetition import label
from watchdogd.core.judging.budgets import call_budget
from watchdogd.core.judging.cycles import cycles, overdue_cycle
from watchdogd.core.judging.findings import Case, Finding, Kind, Level, Rule
from watchdogd.core.judging.rules.advice import attach_it
from watchdogd.core.text import count, short, span

STEPS_TO_CANCEL = 6
UNANSWERED_CALLS_TO_CANCEL = 8
UNANSWERED_CALLS = 3


def _is_busy(case: Case) -> bool:
    """One that has fallen silent, lost its program or waits for it, is for other rules."""
    if case.own_work and case.silence > case.settings.budgets.idle:
        return False
    budget = case.budget
    return budget is not None and case.silence <= budget.seconds and not case.owner_gone


def looping(case: Case) -> Finding | None:
    cycle = overdue_cycle(case)
    if cycle is None or not _is_busy(case):
        return None
    repetition, seconds, budget = cycle.repetition, cycle.seconds(case), cycle.budget(case)
    unit = "sentence" if cycle.is_text else "step"
    reason = (
        f"It {'has' if cycle.is_sure else 'seems to have'} done nothing new for {span(seconds)}, "
        f"repeating {count(len(repetition.cycle), unit)} {count(repetition.rounds, 'time')}."
    )
    return Finding(
        Kind.LOOPING_RUN,
        case,
        reason,
        policy_key="looping" if case.can_be_changed else None,
        due_at=repetition.since + case.lost_since(repetition.since) + budget,
        loop_since=repetition.since,
        cycle=repetition.labels,
        is_suspected=not cycle.is_sure,
    )


def retry_loop(case: Case) -> Finding | None:
    calls, budgets = case.run.trace.unanswered, case.settings.budgets
    if len(calls) < UNANSWERED_CALLS or not _is_busy(case):
        return None
    began_at = calls[0].since + case.lost_since(calls[0].since)
    age = case.now - began_at
    budget = max(budgets.no_progress, call_budget(calls[0], budgets).seconds)
    if age <= budget:
        return None
    return Finding(
        Kind.RETRY_LOOP,
        case,
        f"{len(calls)} calls were opened in {span(age)}, and none has come back.",
        policy_key="looping" if case.can_be_changed else None,
        due_at=began_at + budget,
        loop_since=calls[0].since,
        cycle=tuple(dict.fromkeys(label(call.name, call.summary) for call in calls)),
    )


def is_same_loop(run: Run, since: float, *, must_be_sure: bool) -> bool:
    """Whether the episode that began then is still going on."""
    calls = run.trace.unanswered
    if len(calls) >= UNANSWERED_CALLS and calls[0].since == since:
        return True
    going_on = (each for each in cycles(run) if each.is_sure or not must_be_sure)
    return any(each.repetition.since == since for each in going_on)


def doubt_about(finding: Finding, warned_at: float) -> str | None:
    """Why the loop is not yet sure enough for a cancel. `warned_at` is when it was nudged."""
    case = finding.case
    trace, wait = case.run.trace, case.settings.budgets.loop
    if finding.kind is Kind.RETRY_LOOP:
        calls = trace.unanswered
        tries, needed, last_at = len(calls), UNANSWERED_CALLS_TO_CANCEL, calls[-1].since
        longest = max(later.since - each.since for each, later in pairwise(calls))
        slow = (call for call in calls if not tools.is_instant(call.name))
        if any(case.now - c.since <= call_budget(c, case.settings.budgets).seconds for c in slow):
            return "One of its slow calls is within its budget, and may be at work."
    elif (cycle := overdue_cycle(case)) is None or not cycle.is_sure:
        return "The loop is only suspected."
    else:
        repetition, needed = cycle.repetition, STEPS_TO_CANCEL
        tries, last_at, longest = repetition.steps, repetition.last_at, repetition.longest_step
        may_be_poll = repetition.may_be_poll and not cycle.is_text
        if may_be_poll and repetition.seconds < case.settings.budgets.slow_call:
            return "It pauses between its calls, as a poll does, and so has budgets.slow_call."
    if tries < needed:
        return f"A cancel needs {needed} steps of it, and there have been {tries}."
    if last_at < warned_at + wait:
        return f"It must first go on for another {span(warned_at + wait - last_at)}."
    if case.now - last_at > 2 * longest + 1:
        return "It has paused, and may be finishing."
    return None


def _advise(finding: Finding) -> str:
    run = short(finding.case.run.run_id)
    look = f"Look at `watchdogd explain {run}`"
    if finding.case.driver.can(ActionName.NUDGE):
        nudge = f"To tell the model, `watchdogd nudge {run}`"
        return f"{look}. {nudge}. To stop it, `watchdogd cancel {run}`."
    next_time = f"For a nudge next time, {attach_it(finding.case)}."
    return f"{look}; to stop it, `watchdogd cancel {run}`. {next_time}"


LOOPING = Rule(Kind.LOOPING_RUN, (Level.PROBLEM,), looping, _advise)
RETRY_LOOP = Rule(Kind.RETRY_LOOP, (Level.PROBLEM,), retry_loop, _advise)
