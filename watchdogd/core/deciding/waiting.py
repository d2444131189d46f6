"""Whether an attached program should go on waiting for us."""

from collections.abc import Sequence
from typing import NamedTuple

from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.gate.patience import max_wait_ends_at
from watchdogd.core.deciding.holds import Hold, HoldCode, Lifts
from watchdogd.core.deciding.outages import has_try_left, is_outage_try
from watchdogd.core.facts.action_log import Action, ActionLog, ActionName, Via
from watchdogd.core.judging.judgement import Judgement


class Question(NamedTuple):
    agent_id: str
    run_id: str | None
    """The run whose ending the program holds back. None if an older run blocks its send."""

    def awaits(self, action: Action) -> bool:
        if self.run_id is None:
            return action.agent_id == self.agent_id and action.name is ActionName.CANCEL
        leads_on = action.name in (ActionName.PROBE, ActionName.RESEND)
        return action.run_id == self.run_id and leads_on and action.via is Via.PROGRAM


class Answer(NamedTuple):
    waits: bool
    why: str | None = None
    """For the program's users. None where there is nothing worth telling them."""
    until: float | None = None
    """The end of that wait, at the latest."""
    max_wait_ends_at: float | None = None


def answer_to(
    question: Question, judgement: Judgement, decisions: Sequence[Decision], log: ActionLog
) -> Answer | None:
    """None where this sweep cannot tell. The program stops waiting if that lasts."""
    if any(action.under_way and action.agent_id == question.agent_id for action in log.open):
        return Answer(True)
    decision = next((each for each in decisions if question.awaits(each.intent)), None)
    if decision is None:
        waits = _without_decision(question, judgement)
        return None if waits is None else Answer(waits)
    hold, limit = decision.hold, max_wait_ends_at(decision.finding.case)
    if hold is None or hold.code is HoldCode.BUSY:
        return Answer(True, max_wait_ends_at=limit if hold else None)
    if hold.code is HoldCode.LEDGER:
        return None
    if not _is_worth_waiting_out(hold, decision, has_run=question.run_id is not None):
        return Answer(False, hold.words)
    ends = filter(None, (hold.until, hold.deadline))
    unknown_end = decision.finding.due_at + decision.finding.case.lookback
    return Answer(True, hold.words, min(ends, default=unknown_end), limit)


def keeps_program_waiting(decision: Decision) -> bool:
    """Whether the program of a run that has ended is told to wait for this step."""
    _, intent, hold = decision
    if not Question(intent.agent_id, intent.run_id).awaits(intent):
        return False
    # Under `ledger` the program gets no answer, and goes on waiting for one.
    if hold is None or hold.code is HoldCode.LEDGER:
        return True
    return _is_worth_waiting_out(hold, decision, has_run=True)


def _is_worth_waiting_out(hold: Hold, decision: Decision, *, has_run: bool) -> bool:
    case = decision.finding.case
    max_wait = case.settings.resend.max_wait
    if not has_run and max_wait is not None and (hold.until or 0.0) > case.now + max_wait:
        return False
    if hold.code is HoldCode.PAUSED and decision.intent.name is ActionName.PROBE:
        # Without its probe, there is no sign that waiting would help.
        return has_try_left(case) or is_outage_try(case, None)
    if hold.code is HoldCode.PAUSED:
        # A resend is given up after `lookback`. Nothing would end the wait of a blocked send.
        return has_run
    if hold.code is HoldCode.MAX_ACTIONS:
        return case.settings.policy.max_actions > 0
    return hold.lifts is not Lifts.NOT_BY_ITSELF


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
