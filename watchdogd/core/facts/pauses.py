"""A person's word that nothing is to be done for a while."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from watchdogd.core.text import span


class Pause(NamedTuple):
    run_id: str | None
    """It covers that run's whole chain. None covers everything."""
    at: float
    until: float | None
    reason: str

    def describe(self, now: float) -> str:
        end = f"for another {span(self.until - now)}" if self.until else "until `watchdogd unpause`"
        return f"{span(now - self.at)} ago, {end}" + (f": {self.reason}" if self.reason else "")


def pause_on(chain: Sequence[str], pauses: Iterable[Pause]) -> Pause | None:
    """The one that lasts longest, of those that cover these runs."""
    covering = (each for each in pauses if each.run_id is None or each.run_id in chain)
    return max(covering, key=lambda each: each.until or float("inf"), default=None)
