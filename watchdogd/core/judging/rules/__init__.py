"""The rules. They only nominate; the gate decides. Each has its levels and its advice beside it."""

from watchdogd.core.facts.model import Status
from watchdogd.core.judging.findings import Case, Finding
from watchdogd.core.judging.rules import (
    calls,
    cancelled,
    failed,
    lingering,
    loops,
    quiet,
    runaway,
    slow_hook,
    stuck,
)

RULES = {
    rule.kind: rule
    for rule in (
        cancelled.ZOMBIE,
        cancelled.INTERRUPTED,
        stuck.STUCK,
        runaway.RUNAWAY,
        loops.RETRY_LOOP,
        loops.LOOPING,
        failed.FAILED,
        quiet.QUIET,
        slow_hook.SLOW_HOOK,
        calls.LOST_CALL,
        lingering.LINGERING,
    )
}
_FOR_FINISHED_RUNS = [rule for rule in RULES.values() if rule.checks_finished_runs]
"""Most runs in view have finished, so leaving out the other rules makes a sweep much cheaper."""


def judge(case: Case) -> Finding | None:
    """A run's one finding: that of the first rule to match.

    A run can be past a ceiling and also stuck or looping. One that is only reported then gives way.
    """
    rules = _FOR_FINISHED_RUNS if case.run.status is Status.FINISHED else RULES.values()
    matches = filter(None, (rule.check(case) for rule in rules))
    first = next(matches, None)
    if first and first.choice == "report" and runaway.past_ceiling(case):
        return next((each for each in matches if each.choice != "report"), first)
    return first


def advise(finding: Finding) -> str:
    """What a person should do next."""
    rule = RULES.get(finding.kind)
    return rule.advise(finding) if rule else finding.advice
