"""A process that lives on after its runs have ended."""

from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.findings import Case, Finding, Kind, Level, Rule
from watchdogd.core.judging.rules.advice import attach_it, owner_name
from watchdogd.core.text import span


def lingering(case: Case) -> Finding | None:
    run, evidence = case.run, case.evidence
    if not case.recent or run.ended_within(case.settings.budgets.linger, case.now):
        return None
    busy = evidence.other_work is not None and evidence.other_work.active
    if evidence.owner is not Owner.ALIVE or not run.is_latest or busy:
        return None
    ago = span(case.now - (run.ended_at or case.now))
    if bridge := evidence.abandoned_bridge:
        reason = (
            f"The run ended {ago} ago and its Python program is gone or done with it, yet the "
            "SDK's bridge "
            f"lives on, as process {bridge.pid}, with {evidence.megabytes} MB."
        )
    elif run.trace.background_shells and _is_last_in_its_store(case):
        reason = f"The run backgrounded a shell and ended {ago} ago, yet its process lives on."
    else:
        return None
    return Finding(Kind.LINGERING_OWNER, case, reason, Level.NOTICE)


def _is_last_in_its_store(case: Case) -> bool:
    return not any(run.active or run.started_at > case.run.started_at for run in case.store.runs)


def _advise(finding: Finding) -> str:
    case = finding.case
    if bridge := case.evidence.abandoned_bridge:
        return f"Nothing can use it any more: `kill {bridge.pid}`."
    advice = f"If {owner_name(case)} should have exited, end it. For next time,"
    if case.settings.policy.blocked_owner == "run" or case.own_attachment:
        return f"{advice} upgrade @cursor/sdk."
    return f"{advice} {attach_it(case)}, or upgrade @cursor/sdk."


LINGERING = Rule(
    Kind.LINGERING_OWNER, (Level.NOTICE,), lingering, _advise, checks_finished_runs=True
)
