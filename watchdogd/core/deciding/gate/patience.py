"""For how long a run may wait for its resend."""

from collections.abc import Iterable
from typing import NamedTuple

from watchdogd.core.deciding.gate import in_flight
from watchdogd.core.deciding.gate.inputs import Situation
from watchdogd.core.deciding.holds import Hold, HoldCode, Lifts
from watchdogd.core.deciding.outages import is_outage_try
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.judging.findings import Case, Finding
from watchdogd.core.judging.probes import can_probe, probing
from watchdogd.core.text import span


class Limit(NamedTuple):
    at: float
    hold: Hold
    """What holds the resend from then on."""


def met_outage(case: Case, situation: Situation) -> bool:
    """Of a run whose attached program waits for it."""
    if is_outage_try(case, situation.outage):
        return True
    is_guessed = case.driver.works_from_inside and not can_probe(case)
    return is_guessed and case.run.run_id in situation.failed_in_outages


def too_old(finding: Finding, situation: Situation) -> Limit:
    case = finding.case
    if not met_outage(case, situation):
        reason = f"The limit is lookback, {span(case.lookback)}."
        return Limit(_stopped_at(finding) + case.lookback, Hold(HoldCode.TOO_OLD, reason))
    known, outage_wait = probing(case), case.settings.resend.outage_wait
    ends_at = (case.log.outage_met_at(case.run.run_id) or finding.due_at) + outage_wait
    if known.is_down if known else situation.outage:
        reason = f"The outage has outlasted resend.outage_wait, {span(outage_wait)}."
        return Limit(ends_at, Hold(HoldCode.TOO_OLD, reason))
    reason = "The run failed in an outage, longer ago than resend.outage_wait and lookback."
    return Limit(ends_at + case.lookback, Hold(HoldCode.TOO_OLD, reason))


def _stopped_at(finding: Finding) -> float:
    """When the job last had anything at work, or its budget ran out."""
    case, record = finding.case, finding.case.driver.record
    if in_flight.in_the_way(case):
        return case.now
    return max(finding.due_at, record.active_at if record else 0.0)


def max_wait_ends_at(case: Case) -> float | None:
    """None where no program is being kept waiting, or there is no such limit."""
    max_wait, run = case.settings.resend.max_wait, case.run
    if max_wait is None or run.ended_at is None or not case.driver.works_from_inside:
        return None
    cancel = case.log.done(run.run_id, ActionName.CANCEL)
    kept_since = cancel.started_at if cancel else run.ended_at
    return kept_since + max_wait - case.log.seconds_kept_before(run.run_id, run.started_at)


def within_limits(holds: Iterable[Hold], finding: Finding, situation: Situation) -> Hold | None:
    """The first of the holds on a resend or its probe, with the deadline that a program is told.

    It gives way to `max_wait` if that is used up, or a hold is known to last for longer.
    """
    case, holds = finding.case, list(holds)
    if holds and holds[0].lifts is Lifts.NOT_BY_ITSELF:
        return holds[0]
    ends_at, longest = max_wait_ends_at(case), max(holds, key=_lasts_until, default=None)
    # The run may have ended since this sweep read the clock.
    now = max(case.now, case.run.ended_at or 0.0)
    if ends_at is not None and max([now, *map(_lasts_until, holds)]) >= ends_at:
        limit = span(case.settings.resend.max_wait or 0.0)
        reason = f"The limit is resend.max_wait, {limit}."
        return Hold(HoldCode.MAX_WAIT, f"{reason} {longest.reason}" if longest else reason)
    if not holds:
        return None
    deadlines = [holds[0].deadline, too_old(finding, situation).at, ends_at]
    return holds[0]._replace(deadline=min(filter(None, deadlines)))


def _lasts_until(hold: Hold) -> float:
    """At the least. A program that does not answer may do so at any moment."""
    return 0.0 if hold.code is HoldCode.OWNER_UNRESPONSIVE else hold.until or 0.0
