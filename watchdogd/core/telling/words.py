"""A short phrase for each finding, action and ending, for people who have not read the manual.

The phrases for holds are in `core/deciding/holds.py`. Scripts match on the codes, in the JSON.
"""

from watchdogd.core.deciding.holds import HOLDS, HoldCode, Lifts
from watchdogd.core.facts.action_log import ActionName, Outcome
from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.findings import Cause, Kind
from watchdogd.core.telling.reports import (
    ActionReport,
    Announcement,
    FindingReport,
    Resolution,
    Sequel,
)

FINDINGS = {
    Kind.STUCK_RUN: "Stuck",
    Kind.FAILED_RUN: "Failed",
    Kind.LOOPING_RUN: "Looping",
    Kind.RETRY_LOOP: "Calls keep getting no answer",
    Kind.RUNAWAY_RUN: "Over its limit",
    Kind.INTERRUPTED_RUN: "Cancelled, not resent",
    Kind.ZOMBIE_RUN: "Went on after a cancel",
    Kind.QUIET_RUN: "Slow to answer",
    Kind.SLOW_HOOK: "Waiting for a hook",
    Kind.LOST_CALL: "A call was lost",
    Kind.LINGERING_OWNER: "Process still running",
    Kind.UNPROTECTED: "Not attached",
    Kind.OUT_OF_REACH: "Program lost its files",
    Kind.LOST_BRIDGE: "The SDK's process died",
    Kind.LEFTOVER: "Process left behind",
    Kind.OUTAGE: "Service is down",
    Kind.MANUAL: "Asked for by a person",
}
_CAUSES = {
    Cause.NEVER_STARTED: "Never started",
    Cause.OWNER_BLOCKED: "Cancelled, program still blocked",
}

DONE = {
    ActionName.CANCEL: "cancelled",
    ActionName.RESEND: "resent",
    ActionName.NUDGE: "nudged",
    ActionName.TERMINATE: "process ended",
    ActionName.PROBE: "service checked",
}
NOT_DONE = {
    ActionName.CANCEL: "not cancelled",
    ActionName.RESEND: "not resent",
    ActionName.NUDGE: "not nudged",
    ActionName.TERMINATE: "process not ended",
    ActionName.PROBE: "service not checked",
}
TO_DO = {
    ActionName.CANCEL: "cancel the run",
    ActionName.RESEND: "resend the run",
    ActionName.NUDGE: "nudge the model",
    ActionName.TERMINATE: "end the process",
    ActionName.PROBE: "check the service",
}

_RESOLUTIONS = {
    Resolution.RECOVERED: "Recovered",
    Resolution.ENDED: "Ended",
    Resolution.SUPERSEDED: "Followed by a newer run",
    Resolution.AGED_OUT: "Not mended, and now too old to watch",
    Resolution.UNWATCHED: "No longer watched",
}


def sentence_case(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]


def finding_words(finding: FindingReport) -> str:
    """Such as "Stuck"."""
    if finding.cause in _CAUSES:
        return _CAUSES[finding.cause]
    if finding.kind is Kind.STUCK_RUN and finding.run and finding.run.owner is Owner.GONE:
        return "Crashed"
    return FINDINGS[finding.kind]


def hold_words(step: ActionName, hold: HoldCode) -> str:
    """Such as "not resent yet: the service is down"."""
    is_for_good = HOLDS[hold].lifts is Lifts.NOT_BY_ITSELF and hold is not HoldCode.LOOP_UNPROVEN
    return f"{NOT_DONE[step]}{'' if is_for_good else ' yet'}: {HOLDS[hold].words}"


def action_words(action: ActionReport) -> str:
    """Such as "Resent", or "Not resent: the program already got the error"."""
    if action.hold:
        return sentence_case(hold_words(action.name, action.hold))
    if action.outcome is Outcome.DONE:
        return sentence_case(DONE[action.name])
    if action.outcome is Outcome.FAILED:
        return f"Could not {TO_DO[action.name]}"
    return f"{sentence_case(NOT_DONE[action.name])} after all"


def has_ended_well(told: Announcement) -> bool:
    """Of a finding that is resolved: whether the work is known to be finished or going on."""
    if told.sequel:
        return told.sequel in (Sequel.FINISHED, Sequel.GOES_ON) and not _is_of_other_work(told)
    return told.resolution is Resolution.RECOVERED


def _was_resent(told: Announcement) -> bool:
    return any(action.new_run_id for action in told.finding.actions)


def _is_of_other_work(told: Announcement) -> bool:
    """The agent's newer run is not our resend, so it may be another job."""
    return told.resolution is Resolution.SUPERSEDED and not _was_resent(told)


def resolution_words(told: Announcement) -> str:
    """Of a finding that is resolved. Such as "Recovered: the resent run finished"."""
    assert told.resolution
    if told.finding.kind is Kind.OUTAGE and told.resolution is Resolution.RECOVERED:
        return "The service works again"
    if told.sequel is None or told.resolution in (Resolution.AGED_OUT, Resolution.UNWATCHED):
        return _RESOLUTIONS[told.resolution]
    if told.sequel in (Sequel.FINISHED, Sequel.GOES_ON):
        has_finished = told.sequel is Sequel.FINISHED
        if _is_of_other_work(told):
            return f"The agent has moved on: a newer run {'finished' if has_finished else 'began'}"
        if _was_resent(told) and not has_finished:
            # It may have had no output yet, and may fail as the last one did.
            return "Trying again: the resent run has begun"
        how = "finished" if has_finished else "is working"
        if not told.finding.is_problem and not _was_resent(told):
            return f"No harm done: the run {how}"
        return f"Recovered: the {'resent run' if _was_resent(told) else 'run'} {how}"
    return {
        Sequel.UNFINISHED: "Ended, and the work is not finished",
        Sequel.ANOTHER_PROBLEM: "Not recovered yet: the agent's latest run has a problem",
        Sequel.OUTAGE: "Not recovered: the service is down",
    }[told.sequel]
