"""What a worker is told to do. It travels on stdin, because it may hold the API key."""

from collections.abc import Sequence
from typing import NamedTuple

from watchdogd.core.facts.action_log import Action
from watchdogd.core.facts.attachment import Recorded
from watchdogd.core.facts.owners import Evidence, Program
from watchdogd.core.judging.drivers import Driver
from watchdogd.core.settings import RunSettings


class Order(NamedTuple):
    """One action, with the run as it was judged."""

    action: Action
    workspace: str
    cwd: str | None
    """Where a relative workspace starts from."""
    fingerprint: str | None
    """If the run has another by now, the action is called off. None acts on it regardless."""
    evidence: Evidence
    driver: Driver
    settings: RunSettings
    program: Program | None
    api_key: str
    recorded: Recorded | None = None
    unsaved_runs: Sequence[str] = ()
    """For a resend: the runs of the chain that have done anything since its last checkpoint."""
    heeds_activity: bool = False
    """An attached program calls the action off if the run has done anything since it was judged."""
    loop_since: float | None = None
    """The action is called off if the loop that began then has ended."""
    text: str = ""
    """What a nudge says."""


class Assignment(NamedTuple):
    """All of one worker's orders. They are of one kind, and have one claim."""

    orders: list[Order]
    state_dir: str
    bridge_timeout: float
    secrets: tuple[str, ...]
    stores_without_holders: list[str]
    """The stores that do not show who uses them."""

    @property
    def claim(self) -> str:
        return self.orders[0].action.claim
