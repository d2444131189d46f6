"""What a person should do next."""

from itertools import takewhile

from watchdogd.core.error_classes import ErrorClass
from watchdogd.core.findings import Case, Cause, Finding, Kind
from watchdogd.core.model import Status
from watchdogd.core.text import short

_GUARD = "wrap its runs in the guard (`watchdogd init guard`)"
_REMEDIES = (
    (
        ("bidi_append_deadline", "stalled", "econnreset", "etimedout", "keepalive"),
        "A NAT or firewall probably dropped the connection, as happens where "
        "net.ipv4.tcp_keepalive_time is over 300.",
    ),
    (
        ("protocol error",),
        "This is usually a fault on Cursor's side, for the whole account and every model.",
    ),
    (("invalid api key",), "Give the program a valid CURSOR_API_KEY."),
    (("usage",), "The account is out of usage: raise its limit, or wait for the reset."),
    (("invoice", "payment", "billing"), "Settle the account's bill in Cursor's dashboard."),
    (("region", "country"), "The model is not served where the program runs: choose another."),
    (("invalid_model", "invalid model", "free plan"), "Choose a model that the account has."),
    (
        ("resource_exhausted", "high load", "high demand"),
        "The model is at capacity: wait, or use another.",
    ),
    (("database is locked",), "Programs are contending for one store: give each its own."),
    (
        ("unauthenticated", "authentication error", "not_logged_in"),
        "A valid key is sometimes refused after an idle spell, and works from a new process.",
    ),
    (("connection failed", "[unavailable]"), "Check the network path and any proxy to Cursor."),
)


def remedy(error: str | None) -> str:
    text = (error or "").lower()
    return next((cure for signs, cure in _REMEDIES if any(sign in text for sign in signs)), "")


def advise_on_outage(error: str) -> str:
    wait = "Pause new work until `watchdogd doctor --probe` succeeds."
    return f"{remedy(error) or 'The fault is in the service or the network, not in a run.'} {wait}"


def advise(finding: Finding) -> str:
    case = finding.case
    run = short(case.run.run_id)
    match finding.kind:
        case Kind.STUCK_RUN:
            return _for_stuck(finding)
        case Kind.FAILED_RUN:
            return f"{remedy(case.run.failure)} {_for_failed(finding)}".strip()
        case Kind.ZOMBIE_RUN:
            return (
                "It was only slow. Check the workspace, since it may have overwritten a later "
                f"turn; raise the budget (`watchdogd tune`) and {_GUARD}."
            )
        case Kind.INTERRUPTED_RUN if finding.cause is Cause.OWNER_BLOCKED:
            return f"The SDK does not tell a program of a cancel. {_for_blocked(case)}"
        case Kind.INTERRUPTED_RUN:
            return f"The agent is free. {_how_to_resume(finding)}"
        case Kind.RETRY_LOOP:
            return f"Look at `watchdogd explain {run}`; to stop it, `watchdogd cancel {run}`."
        case Kind.LOST_CALL:
            return "Nothing to do: the SDK drops a call's completion when it retries a stream."
        case Kind.LINGERING_OWNER:
            return _for_lingering(case)
        case _:
            return ""


def _owner_name(case: Case) -> str:
    certain = case.evidence.certain
    return f"process {certain.pid}" if certain else "its program"


def _for_blocked(case: Case) -> str:
    evidence, policy = case.evidence, case.settings.policy
    work = evidence.other_work
    if work and case.now < work.last_at + case.settings.budgets.linger:
        return f"Process {work.pid} may have other work, so leave it running, and {_GUARD}."
    if policy.blocked_owner == "run":
        return f"`watchdogd run` ends it. For it to go on instead, {_GUARD}."
    advice = f"If it has no other work, end {_owner_name(case)}. For next time, {_GUARD}"
    if policy.blocked_owner == "terminate":
        return f"{advice}."
    advice += ' or set policy.blocked_owner = "terminate".'
    if evidence.is_python:
        advice += " That ends a Python program's bridge, and every later call of it will fail."
    return advice


def _for_lingering(case: Case) -> str:
    if bridge := case.evidence.abandoned_bridge:
        return f"Nothing can use it any more: `kill {bridge.pid}`."
    advice = f"If {_owner_name(case)} should have exited, end it. Upgrade @cursor/sdk"
    if case.settings.policy.blocked_owner == "run":
        return f"{advice}."
    return f"{advice}, or start the program with `watchdogd run --linger 30s`."


def _how_to_resume(finding: Finding) -> str:
    case = finding.case
    if case.run.work_is_done:
        return "The model had finished its turn, so there is nothing to resume."
    if not case.run.has_checkpoint:
        return "It has no checkpoint, so send the prompt again from your program."
    if case.store.jsonl or case.run.own_file_system:
        return "Send again on the same agent from your program."
    return f"To resume, send again from your program, or `{_resend_command(case)}`."


def _resend_command(case: Case) -> str:
    beside = "" if case.owner_gone else " --beside-owner"
    cwd = " --cwd DIR" if case.run.folder_is_unknown else ""
    return f"watchdogd resend {short(case.run.run_id)}{beside}{cwd}"


def _empty_errors_in_a_row(case: Case) -> int:
    turns = [run for run in case.store.runs if run.agent_id == case.run.agent_id]
    turns.sort(key=lambda run: run.turn, reverse=True)
    return len(list(takewhile(lambda run: run.status is Status.ERROR and not run.failure, turns)))


def _for_failed(finding: Finding) -> str:
    if (failures := _empty_errors_in_a_row(finding.case)) > 1:
        return (
            f"This agent's last {failures} runs failed with no message, so its saved state may be "
            "broken. Go on with a new agent."
        )
    error_class = finding.case.error_class
    if error_class is ErrorClass.PERMANENT:
        return "Fix that first, then send again."
    if error_class is ErrorClass.UNKNOWN:
        return "Look at the error before you send again."
    return _how_to_resume(finding)


def _for_stuck(finding: Finding) -> str:
    case = finding.case
    run = short(case.run.run_id)
    if case.store.jsonl:
        return "Cancel it from its program: a JSONL store has no lock to make our write safe."
    if finding.policy_key is None:
        return (
            "The run has no events at all, and its program may not store them. "
            f"If it really hangs, `watchdogd cancel {run}`."
        )
    cancel = f"`watchdogd cancel {run}` frees the agent"
    if finding.cause is Cause.NEVER_STARTED:
        return f"It would block the agent's next send; {cancel}."
    if not case.owner_gone:
        return f"{cancel}. Its program stays blocked unless you {_GUARD}."
    if case.run.work_is_done:
        return f"{cancel}. The model had finished its turn, so it needs no resend."
    if case.run.has_checkpoint and not case.run.own_file_system:
        return f"{cancel}; `{_resend_command(case)}` also resumes it."
    return f"{cancel}."
