"""The rules. They only nominate; the gate decides."""

from watchdogd.core.budgets import call_budget
from watchdogd.core.error_classes import ErrorClass
from watchdogd.core.findings import Case, Cause, Finding, Kind, Level
from watchdogd.core.model import STOPPED, Status
from watchdogd.core.owners import Owner
from watchdogd.core.settings import PolicyKey
from watchdogd.core.text import count, span

LET_GO_WITHIN = 5.0
"""How long an owner has to answer a cancel. Output before its answer was only in flight."""
LOOP_CALLS = 3


def judge(case: Case) -> Finding | None:
    """A run's one finding: that of the first rule to match."""
    for rule in (zombie, interrupted, stuck, retry_loop, failed, lost_call, lingering):
        if finding := rule(case):
            return finding
    return None


def zombie(case: Case) -> Finding | None:
    run = case.run
    if run.status not in STOPPED or not run.output_after_end or run.let_go:
        return None
    still_working = run.trace.end is None and case.silence <= case.lookback
    if not case.recent and not still_working:
        return None
    if run.trace.end is None and run.ended_within(LET_GO_WITHIN, case.now):
        return None
    reason = f"The run was {run.status.lower()}, but its program woke and went on with it."
    return Finding(Kind.ZOMBIE_RUN, case, reason)


def interrupted(case: Case) -> Finding | None:
    run = case.run
    cancel = case.log.interruption(run.run_id)
    if cancel is None or run.status is not Status.CANCELLED or not run.is_latest:
        return None
    # A program that stores no events gives no sign of letting go, and so none of being blocked.
    if case.owner_blocked and run.trace.seq is not None:
        cause, reason = Cause.OWNER_BLOCKED, "its program is still blocked on it"
        if case.evidence.owner is Owner.UNKNOWN:
            reason = "its program has not let go, and may still be blocked on it"
    elif case.recent and case.log.owes_resend(run.run_id):
        cause, reason = Cause.RESEND_OWED, "it has not been resent"
    else:
        return None
    return Finding(
        Kind.INTERRUPTED_RUN,
        case,
        f"watchdogd cancelled the run, and {reason}.",
        cause=cause,
        policy_key=None if case.store.jsonl else cancel.policy_key,
        due_at=cancel.due_at if cancel.run_id == run.run_id else run.last_activity,
    )


def stuck(case: Case) -> Finding | None:
    run, budget = case.run, case.budget
    if budget is None or case.silence <= budget.seconds:
        return None
    gone = case.evidence.owner is Owner.GONE
    level = Level.PROBLEM
    if run.status is Status.QUEUED:
        cause, what, level = Cause.NEVER_STARTED, "Never started", Level.NOTICE
    elif run.trace.open_calls:
        cause, what = Cause.OPEN_CALL, "Silent in an open call"
    elif run.trace.last_output_at is None:
        cause, what = Cause.NO_OUTPUT, "No output from the model"
    else:
        cause, what = Cause.SILENCE, "Silent with no call open"
    reason = f"{what} for {span(case.silence)}, past its budget of {span(budget.seconds)}"

    key: PolicyKey | None = "orphaned" if gone else "stuck"
    # A program may store no events at all, and its silence then proves nothing.
    if case.store.jsonl or (run.trace.seq is None and not gone):
        key = None
    return Finding(
        Kind.STUCK_RUN,
        case,
        reason + (", and its program is gone." if gone else "."),
        level,
        cause,
        key,
        due_at=run.last_activity + budget.seconds,
    )


def retry_loop(case: Case) -> Finding | None:
    calls, budgets = case.run.trace.unanswered, case.settings.budgets
    if not case.run.active or len(calls) < LOOP_CALLS:
        return None
    age = case.now - calls[0].since
    if age <= max(budgets.no_progress, call_budget(calls[0], budgets).seconds):
        return None
    reason = f"{len(calls)} calls were opened in {span(age)}, and none has come back."
    return Finding(Kind.RETRY_LOOP, case, reason)


def failed(case: Case) -> Finding | None:
    run = case.run
    if run.status is not Status.ERROR or not run.is_latest or not case.recent:
        return None
    error = {
        ErrorClass.TRANSIENT: "an error that usually passes",
        ErrorClass.ONCE: "an error that is worth one more try",
        ErrorClass.PERMANENT: "an error that no resend can help",
        ErrorClass.UNKNOWN: "an error that we do not know" if run.failure else "no message",
    }[case.error_class]
    ended_at = run.ended_at or run.updated_at
    return Finding(
        Kind.FAILED_RUN,
        case,
        f"The run failed {span(case.now - ended_at)} ago with {error}.",
        policy_key=None if case.store.jsonl else "failed",
        due_at=ended_at,
    )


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
            f"The run ended {ago} ago and its Python program is gone, yet the SDK's bridge "
            f"lives on, as process {bridge.pid}."
        )
    elif run.trace.background_shells and _is_last_in_its_store(case):
        reason = f"The run backgrounded a shell and ended {ago} ago, yet its process lives on."
    else:
        return None
    return Finding(Kind.LINGERING_OWNER, case, reason, Level.NOTICE)


def _is_last_in_its_store(case: Case) -> bool:
    return not any(run.active or run.started_at > case.run.started_at for run in case.store.runs)
