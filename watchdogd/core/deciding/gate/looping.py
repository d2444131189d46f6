"""The holds on a nudge, and on cancelling a run that is not silent."""

from collections.abc import Iterator

from watchdogd.core.deciding.holds import Hold, HoldCode
from watchdogd.core.deciding.plan import nudge_of
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.attachment import Presence
from watchdogd.core.judging.findings import Finding
from watchdogd.core.judging.rules.loops import doubt_about

MAX_NUDGES = 3


def nudge(finding: Finding, unattended: bool) -> Iterator[Hold]:
    case = finding.case
    if (program := case.driver.program_for(ActionName.NUDGE)) is None:
        yield Hold(HoldCode.NOT_ATTACHED, "Only an attached program can speak to its model.")
    elif program.presence is Presence.ANSWERS and "nudge" not in program.orders:
        reason = "Its SDK has no run.steer, or its attach file no nudge. Upgrade them."
        yield Hold(HoldCode.NO_STEER, reason)
    if unattended and len(case.log.nudges(case.run.run_id)) >= MAX_NUDGES:
        yield Hold(HoldCode.ATTEMPTS, f"It has had {MAX_NUDGES} nudges, which is the limit.")


def cancel(finding: Finding) -> Iterator[Hold]:
    nudged = nudge_of(finding)
    if nudged is None and not any(nudge(finding, unattended=True)):
        yield Hold(HoldCode.LOOP_UNPROVEN, "It is nudged first.")
    warned_at = (nudged.closed_at or finding.case.now) if nudged else finding.due_at
    if doubt := doubt_about(finding, warned_at):
        yield Hold(HoldCode.LOOP_UNPROVEN, doubt)
