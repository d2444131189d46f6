"""What a run's shell commands are doing, which its store does not show.

The SDK keeps a terminal file for each shell that goes on in the background. The file does not name
its run, and processes may be out of view, so a shell is at work unless it is known not to be.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from watchdogd.core.facts.model import Run
from watchdogd.core.facts.owners import Process
from watchdogd.core.facts.trace import Call

CLOCKS_DIFFER_BY = 1.0
"""A call's event, its terminal file and its process are each stamped at a different moment."""
_STARTS_WITHIN = 30.0
REWRITTEN_EVERY = 5.0
"""The SDK rewrites a terminal file this often, for as long as the shell and its owner live."""
_STALE_AFTER = 6 * REWRITTEN_EVERY


def started_by(asked_at: float, started_at: float) -> bool:
    """Whether a shell that started then may be the one that was asked for."""
    return -CLOCKS_DIFFER_BY < started_at - asked_at < _STARTS_WITHIN


class Terminal(NamedTuple):
    pid: int | None
    command: str
    started_at: float
    written_at: float
    ended: bool

    def is_of(self, call: Call) -> bool:
        return self.command == call.summary and started_by(call.since, self.started_at)


class Background(NamedTuple):
    command: str
    why: str
    """The evidence that it may be at work."""


class Shells(NamedTuple):
    at_work: Background | None = None
    last_ended_at: float = 0.0
    """When a shell last ended. The model gets `idle` from then to go on."""
    lost: frozenset[str] = frozenset()
    """The ids of the open calls whose process is certainly not there."""


def terminals_of(run: Run, terminals: Iterable[Terminal], others: Sequence[Run]) -> list[Terminal]:
    """Those that may be the run's: all of its workspace's that are not clearly another agent's."""
    foreign = [
        call for other in others if other.agent_id != run.agent_id for call in shell_calls(other)
    ]
    return [
        terminal
        for terminal in terminals
        if terminal.written_at >= run.started_at - CLOCKS_DIFFER_BY
        and (any(map(terminal.is_of, shell_calls(run))) or not any(map(terminal.is_of, foreign)))
    ]


def shell_calls(run: Run) -> list[Call]:
    """The shell calls whose command may be running, going by the store alone."""
    return [*run.trace.open_shells, *run.trace.background_shells]


def weigh_shells(
    run: Run, terminals: Sequence[Terminal], children: Sequence[Process] | None, now: float
) -> Shells:
    """For a run whose owner lives. `children` are the owner's, or None if they cannot be seen."""

    def may_have_process(since: float) -> bool:
        return children is None or any(c.started_at > since - CLOCKS_DIFFER_BY for c in children)

    at_work, last_ended_at = None, 0.0
    for terminal in terminals:
        fresh = now - terminal.written_at < _STALE_AFTER
        is_own = any(map(terminal.is_of, shell_calls(run)))
        if terminal.ended:
            last_ended_at = max(last_ended_at, terminal.written_at)
        elif is_own and (fresh or may_have_process(terminal.started_at)):
            at_work = Background(terminal.command, "its terminal file shows no end")
        elif is_own:
            last_ended_at = max(last_ended_at, terminal.written_at + REWRITTEN_EVERY)
        elif (fresh or children is not None) and may_have_process(terminal.started_at):
            why = "its terminal file shows no end, and it cannot be tied to another run"
            at_work = at_work or Background(terminal.command, why)

    for call in run.trace.background_shells:
        has_file = any(terminal.is_of(call) for terminal in terminals)
        # One that reached its timeout has a file somewhere, and only that can say when it ended.
        if not has_file and (call.timeout or may_have_process(call.since)):
            at_work = at_work or Background(call.summary, "no terminal file shows that it ended")

    lost = (call.call_id for call in run.trace.open_shells if not may_have_process(call.since))
    return Shells(at_work, last_ended_at, frozenset(lost))


def unseen(run: Run) -> Shells:
    """What must be assumed where neither files nor processes were looked at."""
    return weigh_shells(run, (), None, 0.0)
