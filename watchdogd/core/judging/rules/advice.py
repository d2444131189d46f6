"""The pieces of advice that several rules share."""

from watchdogd.core.facts.attachment import GivenUp
from watchdogd.core.judging.findings import Case, Finding
from watchdogd.core.text import short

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
    if case.run.call and not case.driver.works_from_inside:
        return "No run was begun, so your program can make the call again."
    if case.run.work_is_done:
        return "The model had finished its turn, so there is nothing to resume."
    if case.given_up is GivenUp.CLOSED:
        return "Its program closed the agent, so check whether it did the job another way."
    if work := case.driver.in_flight:
        return (
            f"Its program waits while {work[0].label} is still at work. To resend anyway, "
            f"`{resend_command(case)} --beside-owner`."
        )
    if case.driver.works_from_inside:
        return f"Its program is still waiting. To go on, `{resend_command(case)}`."
    if not case.checkpoint_has_request and not case.attachment:
        return "No checkpoint has its request, so send the prompt again from your program."
    if not we_can_resume(case):
        return "Send again on the same agent from your program."
    return f"To resume, send again from your program, or `{resend_command(case)}`."


def we_can_resume(case: Case) -> bool:
    """With a bridge of our own."""
    if not case.store.abilities.takes_outside_writes or case.run.own_file_system:
        return False
    if case.attachment:
        recorded = case.attachment.recorded
        lacks_images = recorded.has_images and case.checkpoint_at is None
        return not lacks_images and not recorded.beyond_us(case.settings.resend)
    return case.checkpoint_has_request


def attach_it(case: Case) -> str:
    """What would let a program go on after a cancel."""
    if case.own_attachment:
        return "find what blocks its event loop"
    if case.failed_to_attach:
        return "mend what kept it from being attached, which `watchdogd doctor` names"
    if case.settings.policy.blocked_owner == "run":
        return "add --attach"
    return "start it with `watchdogd attach -- COMMAND`"


def resend_command(case: Case) -> str:
    beside = "" if case.owner_gone or case.driver.works_from_inside else " --beside-owner"
    cwd = " --cwd DIR" if case.run.folder_is_unknown else ""
    return f"watchdogd resend {short(case.run.run_id)}{beside}{cwd}"
