"""The holds that keep any action from harming a store or a process."""

from collections.abc import Iterator

from watchdogd.core.deciding.gate.inputs import Facts, Situation
from watchdogd.core.deciding.holds import Hold, HoldCode
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.attachment import Presence
from watchdogd.core.judging.findings import Finding
from watchdogd.core.text import MINUTE, short, span

RECOVERY = 5 * MINUTE


def store(finding: Finding, facts: Facts, by_program: bool) -> Iterator[Hold]:
    if facts.store_has_copy:
        reason = "The run is in two stores. Watch only the one that its program uses."
        yield Hold(HoldCode.COPIED_STORE, reason)
    if by_program:
        return
    if not finding.case.store.abilities.takes_outside_writes:
        yield Hold(HoldCode.UNSUPPORTED_STORE, "It is a JSONL store, which has no lock.")
    if not facts.store_is_index_db:
        yield Hold(HoldCode.UNSUPPORTED_STORE, "The SDK opens only a store that is named index.db.")
    if not facts.store_is_ours:
        yield Hold(HoldCode.OTHER_USER, "Run watchdogd as the user who owns the store.")
    if not facts.store_is_writable:
        yield Hold(HoldCode.READ_ONLY, "Give watchdogd write access to the store.")
    if finding.case.evidence.holders.unlocked:
        reason = "A process has the store open without its locks."
        yield Hold(HoldCode.STORE_UNLOCKED, reason)


def program_answers(step: ActionName, finding: Finding) -> Iterator[Hold]:
    case = finding.case
    program = case.driver.program_for(step)
    if program and program.presence is not Presence.ANSWERS:
        reason = "A tool may be blocking the event loop of the attached program."
        until = program.silent_since + case.settings.budgets.slow_call
        yield Hold(HoldCode.OWNER_UNRESPONSIVE, reason, until)


def stopped(finding: Finding) -> Iterator[Hold]:
    for process in finding.program.members if finding.program else finding.case.evidence.suspects:
        if process.stopped:
            reason = f"Process {process.pid} is stopped, as in a debugger; continue it."
            yield Hold(HoldCode.OWNER_STOPPED, reason)
    if finding.case.stop:
        yield Hold(HoldCode.OWNER_STOPPED, "Its program is stopped, as in a debugger; continue it.")


def terminate(finding: Finding) -> Iterator[Hold]:
    case = finding.case
    process, cancel = case.evidence.certain, case.log.done(case.run.run_id, ActionName.CANCEL)
    # It must have been the only candidate at the cancel too: if there were two and the owner has
    # died since, the one that is left is innocent.
    if not finding.program and not (process and cancel and cancel.owner == process.identity):
        yield Hold(
            HoldCode.OWNER_UNCERTAIN, f"What is known of the run's process: {case.evidence.why}."
        )
    work, linger = case.evidence.other_work, case.settings.budgets.linger
    if work and work.active:
        yield Hold(
            HoldCode.OWNER_BUSY, f"Process {work.pid} may also be at work on {short(work.name)}."
        )
    elif work and case.now < work.last_at + linger:
        reason = (
            f"Process {work.pid} may have had other work within budgets.linger, {span(linger)}."
        )
        yield Hold(HoldCode.OWNER_BUSY, reason, work.last_at + linger)


def silence_in_doubt(finding: Finding, situation: Situation) -> Iterator[Hold]:
    case = finding.case
    if case.run.active and case.run.trace.last_is_unreadable and not case.owner_gone:
        reason = "The unreadable event may have opened a slow call."
        yield Hold(HoldCode.UNREADABLE_EVENT, reason)
    if not case.owner_gone and case.now < situation.clock_stepped_at + RECOVERY:
        reason = f"After a suspend or a clock step, programs get {span(RECOVERY)} to recover."
        yield Hold(HoldCode.CLOCK_STEP, reason, situation.clock_stepped_at + RECOVERY)
