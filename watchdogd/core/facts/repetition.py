"""Whether a run is doing anything new. A step is a call together with its result."""

import re
from typing import NamedTuple

REMEMBERED_STEPS = 50
_BLOCKS_FOR = 25.0
_MAY_BE_AWAIT = 10.0
_SLEEPS = r"(?i)(?<![a-z])(?:sleep|a?wait|watch|timeout)(?![a-z])"


class Step(NamedTuple):
    gist: int | None
    """Equal for steps that are alike. None where the store does not have the whole result."""
    tool: str
    summary: str
    began_at: float
    ended_at: float
    went_wrong: bool

    @property
    def label(self) -> str:
        return label(self.tool, self.summary)

    def is_wait(self, since: float) -> bool:
        """`since` is when the step before ended. The model's own `await` leaves only a gap."""
        sleeps = self.tool in ("shell", "mcp") and re.search(_SLEEPS, self.summary)
        blocks = self.ended_at - since >= _BLOCKS_FOR and not self.went_wrong
        return bool(sleeps) or blocks or self.began_at - since >= _BLOCKS_FOR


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
    cycle: tuple[tuple[int, str], ...] = ()
    """The gist and the label of each different step among them."""
    waited: float = 0.0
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
        return tuple(dict.fromkeys(label for _, label in self.cycle))

    @property
    def is_mostly_waiting(self) -> bool:
        return 2 * self.waited > self.seconds

    @property
    def may_be_poll(self) -> bool:
        return not self.edits and 2 * self.paused > self.seconds

    def after(self, step: Step) -> "Repetition":
        recent, at = (*self.recent[1 - REMEMBERED_STEPS :], step.gist), step.ended_at
        if step.gist is None or step.gist not in self.recent:
            return Repetition(recent, at, at)
        seconds, cycle = max(0.0, at - self.last_at), self.cycle
        if all(gist != step.gist for gist, _ in cycle):
            cycle = (*cycle, (step.gist, step.label))
        return Repetition(
            recent=recent,
            since=self.since,
            last_at=max(at, self.last_at),
            steps=self.steps + 1,
            cycle=cycle,
            waited=self.waited + seconds * step.is_wait(self.last_at),
            paused=self.paused + seconds * (step.began_at - self.last_at >= _MAY_BE_AWAIT),
            longest_step=max(self.longest_step, seconds),
            edits=self.edits or step.tool in ("edit", "write", "delete"),
        )
