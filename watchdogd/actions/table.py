"""Every action, and the module that carries it out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from watchdogd.actions import by_program, cancel, resend, terminate
from watchdogd.actions.job import Batch
from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import Action, ActionName, Result, Via
from watchdogd.core.facts.model import Store
from watchdogd.ledger import Ledger


class Handler(NamedTuple):
    perform: Callable[[Batch], None]
    """In the worker: give each job of the batch its result."""
    settle: Callable[[Action, Store, Sequence[str]], Result | None]
    """After a worker died: what the store shows of a committed action. None if it shows nothing."""
    goes_on: Callable[[Action, Store, Ledger, Settings, float], bool] | None = None
    """After a worker died: whether what it started must be left to finish."""
    uses_real_home: bool = False
    """Its bridge sees the user's files, and the new ones that it makes are kept."""


_HANDLERS = {
    ActionName.CANCEL: Handler(cancel.perform, cancel.settle),
    ActionName.TERMINATE: Handler(terminate.perform, terminate.settle),
    ActionName.RESEND: Handler(resend.perform, resend.settle, resend.goes_on, uses_real_home=True),
}
_BY_PROGRAM = Handler(by_program.perform, by_program.settle, by_program.goes_on)


def handler_of(action: Action) -> Handler:
    return _BY_PROGRAM if action.via is Via.PROGRAM else _HANDLERS[action.name]
