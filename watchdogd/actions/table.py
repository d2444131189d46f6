"""Every action, and the module that carries it out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, assert_never

from watchdogd.actions import by_program, cancel, resend, terminate
from watchdogd.actions.job import Batch
from watchdogd.actions.results import Progress
from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import Action, ActionName, Result, Via
from watchdogd.core.facts.model import Store
from watchdogd.ledger import Ledger


class Handler(NamedTuple):
    perform: Callable[[Batch], None]
    """In the worker: give each job of the batch its result."""
    settle: Callable[[Action, Store, Sequence[str]], Result | None]
    """After a worker died: what the store shows of a committed action. None if it shows nothing."""
    catch_up: Callable[[Action, Store, Ledger, Settings, float], Progress] | None = None
    """After a worker died: record how far a committed action has come without it."""
    uses_real_home: bool = False
    """Its bridge sees the user's files, and the new ones that it makes are kept."""


_BY_PROGRAM = Handler(by_program.perform, by_program.settle, by_program.catch_up)


def handler_of(action: Action) -> Handler:
    if action.via is Via.PROGRAM:
        return _BY_PROGRAM
    match action.name:
        case ActionName.CANCEL:
            return Handler(cancel.perform, cancel.settle)
        case ActionName.TERMINATE:
            return Handler(terminate.perform, terminate.settle)
        case ActionName.RESEND:
            return Handler(resend.perform, resend.settle, resend.catch_up, uses_real_home=True)
        case ActionName.NUDGE | ActionName.PROBE:
            return _BY_PROGRAM
        case _:
            assert_never(action.name)
