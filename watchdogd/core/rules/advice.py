"""The pieces of advice that several rules share."""

from watchdogd.core.findings import Case, Finding
from watchdogd.core.text import short

USE_THE_GUARD = "wrap its runs in the guard (`watchdogd init guard`)"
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


def owner_name(case: Case) -> str:
    certain = case.evidence.certain
    return f"process {certain.pid}" if certain else "its program"


def how_to_resume(finding: Finding) -> str:
    case = finding.case
    if case.run.work_is_done:
        return "The model had finished its turn, so there is nothing to resume."
    if not case.run.has_checkpoint:
        return "It has no checkpoint, so send the prompt again from your program."
    if not case.store.abilities.takes_outside_writes or case.run.own_file_system:
        return "Send again on the same agent from your program."
    return f"To resume, send again from your program, or `{resend_command(case)}`."


def resend_command(case: Case) -> str:
    beside = "" if case.owner_gone else " --beside-owner"
    cwd = " --cwd DIR" if case.run.folder_is_unknown else ""
    return f"watchdogd resend {short(case.run.run_id)}{beside}{cwd}"
