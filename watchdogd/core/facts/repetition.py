"""Whether a run is doing anything new. A step is a call together with its result."""

from enum import Enum
from typing import NamedTuple

from watchdogd.core import tools

REMEMBERED_STEPS = 50
_BLOCKS_FOR = 3.0
"""A call that takes this long may be waiting for something."""
_IS_AWAIT, _MAY_BE_AWAIT = 25.0, 10.0
"""Gaps before a call. The model's own `await` leaves only a gap, but so does its thinking."""
_EDITS = frozenset({"edit", "write", "delete"})
_ACT_ELSEWHERE = frozenset({"mcp", "computerUse"})
_PLANNING = frozenset({"updateTodos", "createPlan"})


class Gist(NamedTuple):
    """Numbers that stand for a step. None is no evidence, and matches nothing."""

    exact: int | None = None
    """Equal for steps that are the same, but for what is known to change by itself."""
    rough: int | None = None
    """Equal for steps that differ a little."""


class Step(NamedTuple):
    tool: str
    summary: str
    began_at: float
    ended_at: float
    went_wrong: bool = False

    @property
    def label(self) -> str:
        return label(self.tool, self.summary)


def label(tool: str, summary: str) -> str:
    return f"{tool} {summary}"


class Repetition(NamedTuple):
    """The steps since the run last did something new. Its size is bounded."""

    recent: tuple[int | None, ...] = ()
    """The gists of the run's latest steps, new or not."""
    since: float = 0.0
    """When the last new step ended."""
    last_at: float = 0.0
    steps: int = 0
    cycle: tuple[tuple[int, Step], ...] = ()
    """Each different step among them, with its gist."""
    waited: float = 0.0
    """The time of the steps that blocked, or came after a long gap."""
    paused: float = 0.0
    """The time of the steps that came after a shorter gap, which may or may not be a wait."""
    longest_step: float = 0.0
    edits: bool = False

    @property
    def seconds(self) -> float:
        return self.last_at - self.since

    @property
    def rounds(self) -> int:
        return self.steps // max(len(self.cycle), 1)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(step.label for _, step in self.cycle))

    @property
    def fails(self) -> bool:
        return any(step.went_wrong for _, step in self.cycle)

    @property
    def is_mostly_waiting(self) -> bool:
        return 2 * self.waited > self.seconds

    @property
    def may_do_new_work(self) -> bool:
        """An MCP or custom tool that succeeds may do something new, although it says the same."""
        used = {step.tool for _, step in self.cycle if not tools.is_instant(step.tool)}
        return bool(used) and used <= _ACT_ELSEWHERE and not self.fails

    @property
    def may_be_poll(self) -> bool:
        return not self.edits and 2 * self.paused > self.seconds

    def recent_with(self, gist: int | None) -> tuple[int | None, ...]:
        return (*self.recent[1 - REMEMBERED_STEPS :], gist)

    def after(self, gist: int | None, step: Step) -> "Repetition":
        recent, at = self.recent_with(gist), step.ended_at
        if gist is None or gist not in self.recent:
            return Repetition(recent, at, at)
        seconds, cycle = max(0.0, at - self.last_at), self.cycle
        if gist not in dict(cycle):
            cycle = (*cycle, (gist, step))
        gap = step.began_at - self.last_at
        is_wait = at - step.began_at >= _BLOCKS_FOR or gap >= _IS_AWAIT
        waited = self.waited + seconds * is_wait
        paused = self.paused + seconds * (is_wait or gap >= _MAY_BE_AWAIT)
        last_at, longest_step = max(at, self.last_at), max(self.longest_step, seconds)
        steps, edits = self.steps + 1, self.edits or step.tool in _EDITS
        return Repetition(
            recent, self.since, last_at, steps, cycle, waited, paused, longest_step, edits
        )


_NO_STEPS = Repetition()


class Difference(Enum):
    """How steps that are alike last differed."""

    RESULTS = "the results differ a little, as in a number, an id or a time"
    ARGUMENTS = "the failure stays, but the arguments of the call differ"
    PLANNING = "the steps are the same, but its plan or to-do list changes in between"
    NO_OUTPUT = "a command prints nothing, so there is no result to compare"


class Repeats(NamedTuple):
    """A run's steps, compared in three ways. The last two leave out its planning."""

    same: Repetition = _NO_STEPS
    alike: Repetition = _NO_STEPS
    despite_edits: Repetition = _NO_STEPS
    """The same, if the edits, reads and searches that succeeded are left out."""
    difference: Difference = Difference.RESULTS

    def after(self, gist: Gist, step: Step) -> "Repeats":
        same, despite_edits = self.same.after(gist.exact, step), self.despite_edits
        if step.tool in _PLANNING:
            difference = self.difference if same.steps else Difference.PLANNING
            return Repeats(same, self.alike, despite_edits, difference)
        if step.went_wrong or not tools.is_instant(step.tool):
            despite_edits = despite_edits.after(gist.exact, step)
        elif step.tool in _EDITS:
            despite_edits = despite_edits._replace(edits=True)
        has_been_the_same = self.alike is self.same and gist.rough == gist.exact
        alike = same if has_been_the_same else self.alike.after(gist.rough, step)
        differs = alike.steps and not same.steps
        difference = _difference(gist, step, alike) if differs else self.difference
        return Repeats(same, alike, despite_edits, difference)


def _difference(gist: Gist, step: Step, alike: Repetition) -> Difference:
    if gist.exact is None:
        return Difference.NO_OUTPUT
    return Difference.RESULTS if step.label in alike.labels else Difference.ARGUMENTS
