"""The holds on a resend: whether it can be made, is worth making, and would be the only driver."""

from collections.abc import Iterator
from typing import assert_never

from watchdogd.core import tools
from watchdogd.core.deciding.gate import in_flight, patience
from watchdogd.core.deciding.gate.inputs import Facts, Situation
from watchdogd.core.deciding.holds import Hold, HoldCode
from watchdogd.core.deciding.outages import attempts_spent, awaits_probe, is_outage_try
from watchdogd.core.deciding.plan import Request
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.attachment import GivenUp, State
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.drivers import Nobody, OurBridge, OwnProgram, ResumingProgram
from watchdogd.core.judging.error_classes import attempts_allowed
from watchdogd.core.judging.findings import Case, Finding
from watchdogd.core.judging.rules.advice import attach_it
from watchdogd.core.judging.rules.runaway import past_ceiling
from watchdogd.core.text import count, short, span

_CLOSED = Hold(HoldCode.CLOSED, "The program may have done the job another way.")


def holds(finding: Finding, facts: Facts, situation: Situation) -> Iterator[Hold]:
    yield from lasting(finding, facts, situation)
    match driver := finding.case.driver:
        case OwnProgram():
            yield from in_flight.holds(finding.case, facts.request)
            if not finding.case.run.active and not driver.keeps_ending_back:
                yield Hold(HoldCode.BUSY, "Its program has yet to see the run end.")
        case ResumingProgram() | OurBridge() | Nobody():
            yield from _no_other_owner(finding, facts)
        case _:
            assert_never(driver)


def before_cancel(case: Case, request: Request) -> Iterator[Hold]:
    """A person who asks for a resend does not want the run cancelled and then left."""
    if case.driver.works_from_inside and case.given_up is GivenUp.CLOSED:
        yield _CLOSED
    yield from _hung_send(case)
    yield from in_flight.holds(case, request)


def _hung_send(case: Case) -> Iterator[Hold]:
    if case.run.may_yet_be_sent:
        reason = "A send that hangs may yet reach the model, so it is never made again."
        yield Hold(HoldCode.IN_FLIGHT_TOO_LONG, reason)


def lasting(finding: Finding, facts: Facts, situation: Situation) -> Iterator[Hold]:
    """Those that would still hold once the run was cancelled and its owner out of the way."""
    case = finding.case
    if not case.run.is_latest or case.log.done(case.run.run_id, ActionName.RESEND):
        yield Hold(HoldCode.NOT_LATEST, "Only an agent's latest run can be resent.")
    yield from _hung_send(case)
    if case.given_up is GivenUp.CLOSED and facts.request is None:
        yield _CLOSED
    match case.driver:
        case OwnProgram(record=record):
            if record.is_abandoned and "local.customTools" in record.recorded.unrecorded:
                reason = "Its Python program is gone, and its custom tools with it."
                yield Hold(HoldCode.OWN_OPTIONS, reason)
            yield from _wanted(finding, facts, situation)
        case ResumingProgram() | OurBridge() | Nobody():
            yield from _wanted(finding, facts, situation)
            if case.run.call:
                yield Hold(HoldCode.OWN_OPTIONS, "Only its program can make that call again.")
            yield from _resumable_by_us(case, facts)
            yield from _equipped(case, situation)
        case _:
            assert_never(case.driver)


def _wanted(finding: Finding, facts: Facts, situation: Situation) -> Iterator[Hold]:
    run = finding.case.run
    is_finished = run.work_is_done or run.status is Status.FINISHED
    if is_finished and (facts.request is None or facts.request.only_if_unfinished):
        reason = "A resend would do the work of a finished turn twice."
        yield Hold(HoldCode.TURN_ENDED, reason)
    if facts.request is None:
        yield from _worth_resending(finding, situation)


def _resumable_by_us(case: Case, facts: Facts) -> Iterator[Hold]:
    run, recorded = case.run, case.attachment.recorded if case.attachment else None
    if recorded and recorded.has_images and case.checkpoint_at is None:
        reason = "The run saved no checkpoint, and the images of its request are not recorded."
        yield Hold(HoldCode.NO_CHECKPOINT, reason)
    if not case.checkpoint_has_request and not recorded:
        reason = "With no checkpoint, a resend would not know what was asked."
        yield Hold(HoldCode.NO_CHECKPOINT, reason)
    if not run.model:
        yield Hold(HoldCode.NO_MODEL, "The store does not say which model the run used.")
    if run.own_file_system:
        yield Hold(
            HoldCode.LOCAL_FS, "The agent was made with local.fs, which only its program has."
        )
    if recorded and (lacking := recorded.beyond_us(case.settings.resend)):
        reason = f"Only its program has {', '.join(lacking)}, so only that can send again."
        yield Hold(HoldCode.OWN_OPTIONS, reason)
    if run.folder_is_unknown:
        reason = (
            "The run's workspace is a relative path, and its program's folder is unknown. "
            f"Name the folder: `watchdogd resend {short(run.run_id)} --cwd DIR`."
        )
        yield Hold(HoldCode.NO_WORKSPACE, reason)
    if not facts.workspace_exists:
        yield Hold(HoldCode.NO_WORKSPACE, "The run's workspace does not exist here.")
    allowed = case.resend_settings.tools or ()
    if not facts.workspace_is_writable and (allowed == "all" or any(map(tools.writes, allowed))):
        reason = "The workspace is read-only here; give watchdogd write access (ReadWritePaths)."
        yield Hold(HoldCode.READ_ONLY, reason)


def _equipped(case: Case, situation: Situation) -> Iterator[Hold]:
    if case.resend_settings.tools is None:
        reason = f"The SDK forgets an agent's tools. Set resend.tools, or {attach_it(case)}."
        yield Hold(HoldCode.NO_TOOLS, reason)
    if case.settings.resend.api_key_file not in situation.api_key_files:
        reason = "For a resend without the program, set CURSOR_API_KEY or resend.api_key_file."
        yield Hold(HoldCode.NO_API_KEY, reason)


def _worth_resending(finding: Finding, situation: Situation) -> Iterator[Hold]:
    case = finding.case
    if case.settings.policy.runaway == "cancel" and (reason_to_stop := past_ceiling(case)):
        yield Hold(HoldCode.CEILING, reason_to_stop)
    if case.now > (limit := patience.too_old(finding, situation)).at:
        yield limit.hold
    yield from _tries_left(finding, situation)
    if case.own_attachment and case.own_attachment.state is State.PASSED_ON:
        reason = "The program may have retried the job itself."
        yield Hold(HoldCode.PASSED_ON, reason)


def _tries_left(finding: Finding, situation: Situation) -> Iterator[Hold]:
    case = finding.case
    limit = case.settings.resend.attempts
    if limit and (finding.is_early or awaits_probe(case) or is_outage_try(case, situation.outage)):
        # It uses no attempt. But a resend that cannot even start is not tried for ever.
        limit += case.log.attempts_used(case.run.run_id)
    elif limit and patience.met_outage(case, situation):
        limit += 1
    elif case.run.status is Status.ERROR:
        error_class = case.error_class
        if not attempts_allowed(error_class, 1):
            yield Hold(
                HoldCode.ERROR_CLASS, f"The error is classed as {error_class.replace('_', ' ')}."
            )
        limit = attempts_allowed(error_class, limit)
    if (used := attempts_spent(case)) >= limit:
        reason = f"It has had {count(used, 'resend')}, and its limit is {limit}."
        if (free := case.log.resends_before(case.run.run_id) - used) > 0:
            reason += f" It has also had {free} that did not count."
        yield Hold(HoldCode.ATTEMPTS, reason)


def _no_other_owner(finding: Finding, facts: Facts) -> Iterator[Hold]:
    case, request = finding.case, facts.request
    started_by = case.log.resend_behind(case.run.run_id)
    if started_by and started_by.open and not case.run.active:
        yield Hold(HoldCode.BUSY, "The process that ran the last try is still closing.")
    if request and request.beside_owner:
        return
    resend = case.settings.resend
    if case.owner_gone:
        if facts.survivor:
            yield Hold(HoldCode.SHELL_RUNNING, f"Its {facts.survivor}.")
    elif case.owner_blocked:
        reason = f"The program could erase a resent turn ({case.evidence.why})."
        yield Hold(HoldCode.OWNER_ALIVE, reason)
    elif not resend.beside_owner:
        reason = f"Its program may be alive ({case.evidence.why}) and is best placed to send again."
        if request:
            reason += " To resend anyway, add --beside-owner."
        elif not case.own_attachment:
            reason += f" Set resend.beside_owner, or {attach_it(case)}."
        yield Hold(HoldCode.OWNER_ALIVE, reason)
    elif request is None and case.now < (until := case.run.last_activity + resend.wait):
        reason = f"Its program has {span(resend.wait)} to send again by itself."
        yield Hold(HoldCode.OWNER_ALIVE, reason, until)
