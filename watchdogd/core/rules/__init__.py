"""The rules. They only nominate; the gate decides. Each has its levels and its advice beside it."""

from watchdogd.core.findings import Case, Finding
from watchdogd.core.rules import calls, cancelled, failed, lingering, stuck

RULES = {
    rule.kind: rule
    for rule in (
        cancelled.ZOMBIE,
        cancelled.INTERRUPTED,
        stuck.STUCK,
        calls.RETRY_LOOP,
        failed.FAILED,
        calls.LOST_CALL,
        lingering.LINGERING,
    )
}


def judge(case: Case) -> Finding | None:
    """A run's one finding: that of the first rule to match."""
    for rule in RULES.values():
        if finding := rule.check(case):
            return finding
    return None


def advise(finding: Finding) -> str:
    """What a person should do next."""
    rule = RULES.get(finding.kind)
    return rule.advise(finding) if rule else ""
