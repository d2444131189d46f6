"""A run that has been silent past its budget."""

from watchdogd.core.facts.attachment import GivenUp
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.findings import Case, Cause, Finding, Kind, Level, Rule
from watchdogd.core.judging.rules.advice import attach_it, resend_command, we_can_resume
from watchdogd.core.settings import PolicyKey
from watchdogd.core.text import short, span


def stuck(case: Case) -> Finding | None:
    run, budget = case.run, case.budget
    if budget is None or case.silence <= budget.seconds or case.hook:
        return None
    gone = case.owner_gone
    # Its program may have exited before the SDK could store its cancel.
    level = Level.NOTICE if case.given_up is GivenUp.CANCELLED else Level.PROBLEM
    if run.status is Status.QUEUED:
        cause, what, level = Cause.NEVER_STARTED, "No prompt was sent", Level.NOTICE
    elif run.call:
        cause, what = Cause.NO_OUTPUT, f"No answer to {run.call}"
    elif run.trace.open_calls:
        cause, what = Cause.OPEN_CALL, "Silent in a tool call"
    elif run.trace.last_output_at is None:
        cause, what = Cause.NO_OUTPUT, "No output from the model"
    else:
        cause, what = Cause.SILENCE, "Silent between tool calls"
    reason = f"{what} for {span(case.silence)}, past its budget of {span(budget.seconds)}"

    key: PolicyKey | None = "orphaned" if case.is_orphan else "stuck"
    # A program may store no events at all, and its silence then proves nothing.
    if not case.can_be_changed or (run.trace.seq is None and not gone):
        key = None
    return Finding(
        Kind.STUCK_RUN,
        case,
        f"{reason}{_fate_of_owner(case)}.",
        level,
        cause,
        key,
        due_at=case.silent_since + budget.seconds,
    )


def _fate_of_owner(case: Case) -> str:
    if case.has_lost_bridge:
        return ", and the SDK's process has died"
    return ", and its program is gone" if case.owner_gone else ""


def _advise(finding: Finding) -> str:
    case = finding.case
    run = short(case.run.run_id)
    if case.stop:
        return "Its program is stopped, so the run may be well. Continue it, as with `kill -CONT`."
    if case.run.call:
        return f"`watchdogd cancel {run}` gives its caller an error. Check the network to Cursor."
    if not case.can_be_changed:
        return (
            "watchdogd cannot safely change a JSONL store. Cancel the run from its program, "
            f"and for next time {attach_it(case)}."
        )
    if finding.policy_key is None:
        return (
            "The run has no events at all, and its program may not store them. "
            f"If it really hangs, `watchdogd cancel {run}`."
        )
    cancel = f"`watchdogd cancel {run}` frees the agent"
    if finding.cause is Cause.NEVER_STARTED:
        return f"It would block the agent's next send; {cancel}."
    if case.given_up:
        return f"Its program has given the job up ({case.given_up}); {cancel}."
    if case.driver.works_from_inside:
        return f"To go on, `watchdogd resend {run}`. To give up, `watchdogd cancel {run}`."
    if not case.owner_gone:
        return f"{cancel}. Its program stays blocked; for next time, {attach_it(case)}."
    if case.run.work_is_done:
        return f"{cancel}. The model had finished its turn, so it needs no resend."
    if we_can_resume(case):
        return f"{cancel}; `{resend_command(case)}` also resumes it."
    return f"{cancel}."


STUCK = Rule(Kind.STUCK_RUN, (Level.PROBLEM, Level.NOTICE), stuck, _advise)
