"""A run that was cancelled, and whose story is not over."""

from watchdogd.core.facts.attachment import GivenUp
from watchdogd.core.facts.model import STOPPED, Status
from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.findings import Case, Cause, Finding, Kind, Level, Rule
from watchdogd.core.judging.rules.advice import attach_it, how_to_resume, owner_name

LET_GO_WITHIN = 5.0
"""How long an owner has to answer a cancel. Output before its answer was only in flight."""


def zombie(case: Case) -> Finding | None:
    run = case.run
    if run.status not in STOPPED or not run.output_after_end or run.let_go:
        return None
    if case.was_cancelled_at_work or case.given_up is GivenUp.CANCELLED:
        return None
    still_working = run.trace.end is None and case.silence <= case.lookback
    if not case.recent and not still_working:
        return None
    if run.trace.end is None and run.ended_within(LET_GO_WITHIN, case.now):
        return None
    reason = f"The run was {run.status.lower()}, but its program woke and went on with it."
    return Finding(Kind.ZOMBIE_RUN, case, reason)


def _advise_on_zombie(finding: Finding) -> str:
    return (
        "It was only slow. Check the workspace, since it may have overwritten a later "
        f"turn; raise the budget (`watchdogd tune`) and {attach_it(finding.case)}."
    )


def interrupted(case: Case) -> Finding | None:
    run = case.run
    cancel = case.log.interruption(run.run_id)
    if cancel is None or run.status is not Status.CANCELLED or not run.is_latest:
        return None
    if case.given_up is GivenUp.CANCELLED:
        return None
    # A program that stores no events gives no sign of letting go, and so none of being blocked.
    if case.owner_blocked and run.trace.seq is not None:
        cause, reason = Cause.OWNER_BLOCKED, "its program is still blocked on it"
        if run.output_after_end:
            reason = "its program goes on with it"
        elif case.evidence.owner is Owner.UNKNOWN:
            reason = "its program may still be blocked on it"
    elif case.recent and case.log.owes_resend(run.run_id):
        cause, reason = Cause.RESEND_OWED, "it has not been resent"
    else:
        return None
    return Finding(
        Kind.INTERRUPTED_RUN,
        case,
        f"watchdogd cancelled the run, and {reason}.",
        cause=cause,
        policy_key=cancel.policy_key if case.can_be_changed else None,
        due_at=cancel.due_at if cancel.run_id == run.run_id else run.last_activity,
    )


def _advise_on_interrupted(finding: Finding) -> str:
    if finding.cause is Cause.OWNER_BLOCKED:
        return f"The SDK does not tell a program of a cancel. {_for_blocked(finding.case)}"
    return f"The agent is free. {how_to_resume(finding)}"


def _for_blocked(case: Case) -> str:
    evidence, policy = case.evidence, case.settings.policy
    work = evidence.other_work
    if work and case.now < work.last_at + case.settings.budgets.linger:
        leave = f"Process {work.pid} may have other work, so leave it running."
        return f"{leave} For next time, {attach_it(case)}."
    if policy.blocked_owner == "run":
        return f"`watchdogd run` ends it. For it to go on instead, {attach_it(case)}."
    advice = f"If it has no other work, end {owner_name(case)}. For next time, {attach_it(case)}"
    if policy.blocked_owner == "terminate":
        return f"{advice}."
    advice += ' or set policy.blocked_owner = "terminate".'
    if evidence.is_python:
        advice += " That ends a Python program's bridge, and every later call of it will fail."
    return advice


ZOMBIE = Rule(Kind.ZOMBIE_RUN, (Level.PROBLEM,), zombie, _advise_on_zombie)
INTERRUPTED = Rule(Kind.INTERRUPTED_RUN, (Level.PROBLEM,), interrupted, _advise_on_interrupted)
