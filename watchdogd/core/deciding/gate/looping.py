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
        yield Hold(HoldCode.NOT_ATTACHED, "A nudge has to go through an attached program.")
    elif program.presence is Presence.ANSWERS and "nudge" not in program.orders:
        reason = "A nudge needs run.steer. Upgrade the program's SDK and its attach file."
        yield Hold(HoldCode.NO_STEER, reason)
    if unattended and len(case.log.nudges(case.run.run_id)) >= MAX_NUDGES:
        yield Hold(HoldCode.ATTEMPTS, f"It has had {MAX_NUDGES} nudges, which is the limit.")


def cancel(finding: Finding) -> Iterator[Hold]:
    nudged = nudge_of(finding)
    if nudged is None and not any(nudge(finding, unattended=True)):
        yield Hold(HoldCode.LOOP_UNPROVEN, "The model gets a nudge first.")
    warned_at = (nudged.closed_at or finding.case.now) if nudged else finding.due_at
    if doubt := doubt_about(finding, warned_at):
        yield Hold(HoldCode.LOOP_UNPROVEN, doubt)
