"""The one gate that every action passes. Every hold arises in this package."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from watchdogd.core.deciding.gate import looping, pacing, patience, probing, resending, safety
from watchdogd.core.deciding.gate.inputs import Facts, Situation
from watchdogd.core.deciding.holds import Hold, HoldCode
from watchdogd.core.facts.action_log import Action, ActionName, Via
from watchdogd.core.judging.findings import Finding, Kind


class Decision(NamedTuple):
    finding: Finding
    intent: Action
    hold: Hold | None
    """None lets the action go ahead."""


def gate(
    finding: Finding, intents: Sequence[Action], facts: Facts, situation: Situation
) -> list[Decision]:
    """The step to take now, alone; or else every step that is left, each with its hold."""
    if any(action.under_way for action in situation.log.on(finding.case.run.run_id)):
        under_way = Hold(HoldCode.BUSY, "An action on this run is under way.")
        return [Decision(finding, intents[0], under_way)]
    held: list[Decision] = []
    for intent in intents:
        before = held[-1] if held else None
        if before and before.intent.name is ActionName.PROBE:
            hold = before.hold
        else:
            hold = _first_hold(intent, finding, facts, situation)
        # A resend needs the cancel before it, but no step needs a terminate or a nudge.
        if hold is None and before and before.intent.name is ActionName.CANCEL:
            hold = before.hold
        if hold is None:
            return [Decision(finding, intent, None)]
        held.append(Decision(finding, intent, hold))
    return held


def _first_hold(
    intent: Action, finding: Finding, facts: Facts, situation: Situation
) -> Hold | None:
    holds = _holds(intent, finding, facts, situation)
    is_awaited = intent.via is Via.PROGRAM and intent.name in (ActionName.PROBE, ActionName.RESEND)
    if is_awaited and facts.request is None:
        return patience.within_limits(holds, finding, situation)
    return next(holds, None)


def _holds(intent: Action, finding: Finding, facts: Facts, situation: Situation) -> Iterator[Hold]:
    """Lasting reasons come before passing ones, so that the first is the one worth knowing.

    A person's request lifts the limits on unattended action, never those on safety.
    """
    step, unattended = intent.name, facts.request is None
    by_program = intent.via is Via.PROGRAM
    if finding.program is None:
        yield from safety.store(finding, facts, by_program)
    yield from safety.stopped(finding)
    if situation.only_some_workspaces and finding.case.run.folder_is_unknown:
        reason = "The run's workspace is relative, so it may not be one that --workspace names."
        yield Hold(HoldCode.NO_WORKSPACE, reason)
    if step is ActionName.TERMINATE:
        yield from safety.terminate(finding)
    if step is ActionName.RESEND:
        yield from resending.holds(finding, facts, situation)
    if step is ActionName.CANCEL and facts.request and facts.request.step is ActionName.RESEND:
        yield from resending.before_cancel(finding.case, facts.request)
    if step is ActionName.CANCEL and unattended and finding.kind is Kind.QUIET_RUN:
        # The run may be well, so it is cancelled only if its resend can follow at once.
        yield from resending.holds(finding, facts, situation)
        yield from pacing.during_outage(finding.case, situation)
    if step is ActionName.PROBE:
        yield from _probe_holds(finding, facts, situation)
        return
    if step is ActionName.NUDGE:
        yield from looping.nudge(finding, unattended)
    if unattended:
        yield from pacing.none_allowed(finding.case)
        yield from pacing.paused(finding, situation)
    if step is ActionName.CANCEL and unattended and finding.loop_since is not None:
        yield from looping.cancel(finding)
    if by_program:
        yield from safety.program_answers(step, finding)
    if unattended:
        yield from safety.silence_in_doubt(finding, situation)
        yield from pacing.stood_long_enough(step, finding, facts)
    yield from pacing.once_per_scan(step, finding, situation)
    if unattended:
        yield from pacing.waits_between_tries(step, finding, situation)
        yield from pacing.cap(step, finding, facts, situation)
    yield from pacing.other_actions(intent, finding, situation)
    yield from pacing.able_to_act(step, situation)


def _probe_holds(finding: Finding, facts: Facts, situation: Situation) -> Iterator[Hold]:
    """A probe is of use only to a run that could be resent."""
    step = ActionName.PROBE
    yield from resending.lasting(finding, facts, situation)
    yield from pacing.none_allowed(finding.case)
    yield from pacing.paused(finding, situation)
    yield from safety.program_answers(step, finding)
    yield from probing.holds(finding.case, situation)
    yield from pacing.once_per_scan(step, finding, situation)
    yield from pacing.waits_between_tries(step, finding, situation)
    if not finding.case.driver.keeps_ending_back:
        yield Hold(HoldCode.BUSY, "Its program has yet to see the run end.")
    yield from pacing.able_to_act(step, situation)
