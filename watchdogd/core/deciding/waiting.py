"""Whether an attached program should go on waiting for us."""

from collections.abc import Sequence
from typing import NamedTuple

from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode, Lifts
from watchdogd.core.facts.action_log import Action, ActionLog, ActionName, Via
from watchdogd.core.judging.judgement import Judgement


class Question(NamedTuple):
    agent_id: str
    run_id: str | None
    """The run whose ending the program holds back. None if an older run blocks its send."""

    def awaits(self, action: Action) -> bool:
        if self.run_id is None:
            return action.agent_id == self.agent_id and action.name is ActionName.CANCEL
        is_resend = action.name is ActionName.RESEND and action.via is Via.PROGRAM
        return action.run_id == self.run_id and is_resend


def should_wait(
    question: Question, judgement: Judgement, decisions: Sequence[Decision], log: ActionLog
) -> bool | None:
    """None where this sweep cannot tell. The program stops waiting if that lasts."""
    if any(action.under_way and action.agent_id == question.agent_id for action in log.open):
        return True
    decision = next((each for each in decisions if question.awaits(each.intent)), None)
    if decision is None:
        return _without_decision(question, judgement)
    if (hold := decision.hold) is None:
        return True
    if hold.code is HoldCode.PAUSED:
        # A resend is given up after `lookback`. Nothing would end the wait of a blocked send.
        return question.run_id is not None
    if hold.code is HoldCode.MAX_ACTIONS:
        return decision.finding.case.settings.policy.max_actions > 0
    return None if hold.code is HoldCode.LEDGER else hold.lifts is not Lifts.NOT_BY_ITSELF


def _without_decision(question: Question, judgement: Judgement) -> bool | None:
    cases = [case for case in judgement.cases if case.run.agent_id == question.agent_id]
    if not cases and any(store.error for store in judgement.stores):
        return None
    active = next((case for case in cases if case.run.active), None)
    if active and active.driver.keeps_ending_back:
        # The program has yet to write the ending, as when the store is locked.
        return None
    if active and question.run_id is None and active.is_orphan and active.run.trace.seq is not None:
        # A dead program's bridge is still at work. The run will end, or stick and be cancelled.
        return active.settings.policy.choice("orphaned") != "report"
    return False
