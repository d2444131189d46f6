"""A run that has waited long for a hook. The hook has its own timeout, so this is only a notice."""

from watchdogd.core.judging.findings import Case, Finding, Kind, Level, Rule
from watchdogd.core.text import short, span


def slow_hook(case: Case) -> Finding | None:
    if not case.run.active or not case.hook or case.silence <= case.settings.budgets.slow_call:
        return None
    reason = f"It has been silent for {span(case.silence)}, while one of its hooks is at work."
    return Finding(Kind.SLOW_HOOK, case, reason, Level.NOTICE)


def _advise(finding: Finding) -> str:
    return (
        "The hook may be waiting for a person, and its own timeout will end it. To stop the run, "
        f"`watchdogd cancel {short(finding.case.run.run_id)} --even-if-healthy`."
    )


SLOW_HOOK = Rule(Kind.SLOW_HOOK, (Level.NOTICE,), slow_hook, _advise)
