"""Who acts on a run for us. Each run has one driver, which says what it can do.

Every `match` on an action ends in `assert_never`, so mypy names any that a driver leaves out.
"""

from abc import ABC, abstractmethod
from typing import assert_never, final

from watchdogd.core.facts.action_log import ActionName, Via
from watchdogd.core.facts.attachment import Attachment, InFlight, State
from watchdogd.core.facts.model import Store


class _Driver(ABC):
    record: Attachment | None = None
    """Of the attached program that takes our orders, if one does."""
    works_from_inside = False
    """A cancel then reaches the run's program, and a resend has that program's key and tools."""
    in_flight: tuple[InFlight, ...] = ()
    """What the job has at work, as far as this driver can tell."""

    @abstractmethod
    def way_to(self, step: ActionName) -> Via | None:
        """None if it cannot take that step."""

    def can(self, step: ActionName) -> bool:
        return self.way_to(step) is not None

    def program_for(self, step: ActionName) -> Attachment | None:
        """The attached program that would get the order."""
        return self.record if self.way_to(step) is Via.PROGRAM else None

    @property
    def keeps_ending_back(self) -> bool:
        """The run has ended, and its program has not been told."""
        return self.record is not None and self.record.state is State.KEPT_BACK


@final
class OwnProgram(_Driver):
    """The run's attached program, which is still waiting for it."""

    record: Attachment
    works_from_inside = True

    def __init__(self, record: Attachment) -> None:
        self.record = record
        self.in_flight = record.in_flight

    def way_to(self, step: ActionName) -> Via | None:
        match step:
            case ActionName.CANCEL | ActionName.RESEND | ActionName.NUDGE | ActionName.PROBE:
                return Via.PROGRAM
            case ActionName.TERMINATE:
                return Via.BRIDGE
            case _:
                assert_never(step)


@final
class ResumingProgram(_Driver):
    """An attached program that has resumed the agent of a crashed run, and wants to send on it."""

    record: Attachment

    def __init__(self, record: Attachment) -> None:
        self.record = record

    def way_to(self, step: ActionName) -> Via | None:
        match step:
            case ActionName.CANCEL:
                return Via.PROGRAM
            case ActionName.RESEND | ActionName.TERMINATE:
                return Via.BRIDGE
            case ActionName.NUDGE | ActionName.PROBE:
                return None
            case _:
                assert_never(step)


@final
class OurBridge(_Driver):
    """A bridge of our own, which works on the store from outside."""

    def way_to(self, step: ActionName) -> Via | None:
        match step:
            case ActionName.CANCEL | ActionName.RESEND | ActionName.TERMINATE:
                return Via.BRIDGE
            case ActionName.NUDGE | ActionName.PROBE:
                return None
            case _:
                assert_never(step)


@final
class Nobody(_Driver):
    """No attached program is there, and the store is not one that our bridge may write to."""

    def way_to(self, step: ActionName) -> Via | None:
        match step:
            case ActionName.CANCEL | ActionName.RESEND | ActionName.NUDGE | ActionName.PROBE:
                return None
            case ActionName.TERMINATE:
                return Via.BRIDGE
            case _:
                assert_never(step)


Driver = OwnProgram | ResumingProgram | OurBridge | Nobody


def from_outside(store: Store) -> Driver:
    """The driver of a run that no attached program can act on."""
    return OurBridge() if store.abilities.takes_outside_writes else Nobody()
