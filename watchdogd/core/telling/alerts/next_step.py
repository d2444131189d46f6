"""What an alert tells a person: why watchdogd does nothing more, and the command to run."""

from typing import NamedTuple, assert_never

from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.judging.error_classes import ErrorClass
from watchdogd.core.judging.findings import Cause, Kind
from watchdogd.core.judging.processes import PREFIX
from watchdogd.core.judging.rules import advise
from watchdogd.core.judging.rules.advice import remedy, we_can_resume
from watchdogd.core.telling.alerts.needs import Need, Why
from watchdogd.core.telling.words import TO_DO, action_words
from watchdogd.core.text import short

_MEND_FIRST = frozenset(
    {
        HoldCode.COPIED_STORE,
        HoldCode.OTHER_USER,
        HoldCode.READ_ONLY,
        HoldCode.UNSUPPORTED_STORE,
        HoldCode.STORE_UNLOCKED,
        HoldCode.OWNER_STOPPED,
        HoldCode.SHELL_RUNNING,
        HoldCode.IN_FLIGHT_TOO_LONG,
        HoldCode.NO_MODEL,
        HoldCode.NO_WORKSPACE,
    }
)
"""These would hold a person's `cancel` or `resend` too, or it would be unsafe."""


class Step(NamedTuple):
    purpose: str
    """The sentences that lead up to the command."""
    command: tuple[str, ...]
    names_run: bool = False


def why_nothing_more(need: Need) -> str:
    match need.why:
        case Why.HELD:
            assert need.action
            return f"{action_words(need.action)}. {need.action.reason}"
        case Why.KEEPS_FAILING:
            assert need.action
            tries = need.finding.case.log.on(need.action.run_id, need.action.name)
            return f"watchdogd keeps failing to {TO_DO[need.action.name]}. {tries[-1].reason}"
        case Why.NUDGED_IN_VAIN:
            return "watchdogd nudged the model, and the loop went on."
        case Why.CANCELLED:
            return "The job is not finished, and watchdogd will not resend it."
        case Why.EXITING:
            return "`watchdogd run` has exited before it could deal with this."
        case Why.NO_STEP_LEFT:
            is_set_so = need.finding.policy_key and need.finding.choice == "report"
            return "watchdogd is set to only report this." if is_set_so else ""
        case _:
            assert_never(need.why)


def next_step(need: Need, *, is_all_paused: bool) -> Step:
    finding, hold = need.finding, need.hold
    case, run = finding.case, finding.case.run
    if not case.store.path:
        pid = run.run_id.removeprefix(PREFIX)
        return Step(f"{advise(finding)} To see which program it is:", ("ps", "-fp", pid))
    if hold is HoldCode.LEDGER:
        return Step("Once you have mended that, check it:", ("watchdogd", "doctor"))
    if hold is HoldCode.PAUSED and is_all_paused:
        return Step("To let watchdogd act again:", ("watchdogd", "unpause"))
    if hold is HoldCode.PAUSED:
        return _on_run(need, "To let watchdogd act on it again:", "unpause")
    if hold in _MEND_FIRST or need.why is Why.KEEPS_FAILING:
        return _on_run(need, "To see the run:", "explain")
    if need.is_final and finding.kind is not Kind.ZOMBIE_RUN:
        purpose = "Its agent has gone on to a newer request. To see how far this one got:"
        return _on_run(need, purpose, "explain")
    step = _for_active(need) if run.active else _for_ended(need)
    return step or _on_run(need, f"{advise(finding)} To see the run:", "explain")


def _on_run(need: Need, purpose: str, verb: str, *flags: str) -> Step:
    command = ("watchdogd", verb, short(need.finding.case.run.run_id), *flags)
    return Step(purpose.strip(), command, names_run=True)


def _for_active(need: Need) -> Step | None:
    """It has no flag that would force it on a run which has recovered in the meantime."""
    finding, case = need.finding, need.finding.case
    if finding.policy_key is None:
        return None
    can_go_on = case.driver.works_from_inside or (case.owner_gone and we_can_resume(case))
    is_wanted = not (case.given_up or case.run.work_is_done or case.run.call)
    if finding.kind is Kind.STUCK_RUN and can_go_on and is_wanted:
        if not case.driver.works_from_inside:
            return _resend_by_us(need, "To resume the job:")
        if not case.driver.in_flight:
            return _on_run(need, "To cancel the run and have its program go on:", "resend")
    return _on_run(need, "To stop the run:", "cancel")


def _for_ended(need: Need) -> Step | None:
    """By the time a person reads this, the run's program no longer waits for it."""
    finding, case = need.finding, need.finding.case
    may_be_at_work = finding.cause is Cause.OWNER_BLOCKED or bool(case.driver.in_flight)
    if finding.kind is Kind.ZOMBIE_RUN or may_be_at_work or case.run.work_is_done:
        return None
    if case.was_cancelled_at_work:
        return _on_run(need, "A resend might go the same way. To see what it did:", "explain")
    if finding.kind is Kind.FAILED_RUN and case.error_class is ErrorClass.BROKEN_AGENT:
        return None
    first = remedy(case.run.failure)
    if not we_can_resume(case):
        purpose = f"{first} Only your program can send this job again. To see the run:"
        return _on_run(need, purpose, "explain")
    cancel = case.log.interruption(case.run.run_id)
    if case.owner_gone or (cancel and not cancel.beside_owner):
        return _resend_by_us(need, f"{first} To resume the job:", "--if-unfinished")
    purpose = f"{first} If your program has not done the job another way, resume it:"
    return _resend_by_us(need, purpose, "--if-unfinished", "--beside-owner")


def _resend_by_us(need: Need, purpose: str, *flags: str) -> Step:
    case = need.finding.case
    if case.run.folder_is_unknown:
        purpose = f"DIR stands for the folder that its program ran in. {purpose.strip()}"
        flags += ("--cwd", "DIR")
    if case.resend_settings.tools is None:
        purpose = f"TOOLS stands for the agent's tools, or all. {purpose.strip()}"
        flags += ("--set", "resend.tools=TOOLS")
    return _on_run(need, purpose, "resend", *flags)
