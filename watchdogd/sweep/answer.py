"""After acting: telling each attached program that has asked whether to go on waiting."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from watchdogd.core.deciding.gate import Decision
from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.judging.judgement import Judgement
from watchdogd.sweep.scope import Scope

if TYPE_CHECKING:
    from socket import socket

    from watchdogd.core.deciding.waiting import Question
    from watchdogd.owners.attached.desk import Desk

_SLOWEST_SWEEP = 30.0


class Answerer:
    def __init__(self, state_dir: str, wake: Callable[[], None]) -> None:
        self._state_dir, self._wake = state_dir, wake
        self._desk: Desk | None = None
        self._questions: dict[socket, Question] = {}

    def listen(self, scope: Scope) -> None:
        """Before the stores are read, so that they are at least as new as each question."""
        may_act = scope.answers_programs
        if self._desk and not (may_act and self._desk.can_be_found):
            self.close()
        if may_act and self._desk is None:
            from watchdogd.owners.attached.desk import Desk

            # A state folder that cannot be written is told of by the ledger.
            with suppress(OSError):
                self._desk = Desk(self._state_dir, self._wake)
        self._questions = self._desk.questions() if self._desk else {}

    def answer(
        self, judgement: Judgement, decisions: Sequence[Decision], log: ActionLog, poll: float
    ) -> None:
        if self._desk is None:
            return
        from watchdogd.core.deciding.waiting import answer_to

        for connection, question in self._questions.items():
            if answer := answer_to(question, judgement, decisions, log):
                wait = 3 * poll + _SLOWEST_SWEEP if answer.waits else 0.0
                if wait and answer.max_wait_ends_at:
                    # So that it holds even if we hang.
                    wait = min(wait, max(answer.max_wait_ends_at - judgement.now, 0) + poll + 1)
                self._desk.answer(connection, wait, answer.why, answer.until)

    def close(self) -> None:
        if self._desk:
            self._desk.close()
        self._desk = None
