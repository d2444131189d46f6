"""A finding's advice, in the light of what this sweep has decided about it."""

from collections.abc import Sequence
from typing import NamedTuple

from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode, Lifts
from watchdogd.core.deciding.waiting import keeps_program_waiting
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.judging.drivers import from_outside
from watchdogd.core.judging.findings import Finding
from watchdogd.core.judging.rules import advise
from watchdogd.core.text import span


class Speaker(NamedTuple):
    """The watchdogd that gives the advice."""

    is_dry_run: bool
    answers_programs: bool
    """It tells attached programs whether to wait for a resend."""
    exits_soon: bool
    """So it cannot promise what happens later."""


def advice_on(finding: Finding, decisions: Sequence[Decision], speaker: Speaker) -> str:
    if not speaker.is_dry_run and (advice := _nothing_to_do(finding, decisions, speaker)):
        return advice
    case = finding.case
    if case.run.active or not case.driver.works_from_inside:
        return advise(finding)
    if speaker.answers_programs:
        program_waits = any(map(keeps_program_waiting, decisions))
    else:
        program_waits = case.driver.keeps_ending_back
    if not program_waits:
        # The program is about to get the run's ending, and is then like any other.
        finding = finding._replace(case=case._replace(driver=from_outside(case.store)))
    return advise(finding)


def _nothing_to_do(finding: Finding, decisions: Sequence[Decision], speaker: Speaker) -> str | None:
    """In place of advice to do by hand what the policy is doing."""
    for _, intent, hold in decisions:
        step = "check the service" if intent.name is ActionName.PROBE else f"{intent.name} it"
        if hold is None or hold.code in (HoldCode.BUSY, HoldCode.PROBING):
            return f"Nothing to do: watchdogd is about to {step}."
        if hold.lifts in (Lifts.SHORTLY, Lifts.IN_TIME) and hold.until:
            wait = span(hold.until - finding.case.now)
            if speaker.exits_soon and hold.lifts is Lifts.IN_TIME:
                return f"Nothing to do yet. In {wait}, another scan or a daemon can {step}."
            return f"Nothing to do: watchdogd will {step} in {wait}."
        if hold.code is HoldCode.LOOP_UNPROVEN:
            who = "another scan or a daemon can" if speaker.exits_soon else "watchdogd will"
            return f"Nothing to do: {who} cancel it if the loop goes on."
    return None
