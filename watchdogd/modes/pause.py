"""`pause` and `unpause`. They need only the ledger, and no daemon."""

import time
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import Action
from watchdogd.core.facts.pauses import Pause
from watchdogd.core.text import scrub
from watchdogd.ledger import Ledger
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.search import Match, matches, to_act_on


class Paused(NamedTuple):
    pause: Pause
    too_late: list[Action]
    """Those that were already taking effect."""


def pause(settings: Settings, typed: str | None, seconds: float | None, reason: str) -> Paused:
    run_id = None if typed is None else _one_of(_matches(settings, typed), typed, settings)
    ledger, now = Ledger(settings.state_dir, writable=True), time.time()
    until = None if seconds is None else now + seconds
    added = Pause(run_id, now, until, scrub(" ".join(reason.split()), settings.secrets, 200))
    with ledger.writing():
        ledger.pauses.add(added)
        begun = [
            action for action in ledger.actions.open() if action.under_way and action.committed
        ]
        chain = ledger.actions.about([run_id]).chain(run_id) if run_id else None
    return Paused(added, [action for action in begun if chain is None or action.run_id in chain])


def unpause(settings: Settings, typed: str | None) -> tuple[list[Pause], list[Pause]]:
    """Returns those that were lifted, and those that are left."""
    ledger = Ledger(settings.state_dir, writable=False)
    pauses = ledger.pauses.in_force(time.time())
    covered: list[str | None] = [None]
    if typed is not None:
        # A run's whole id needs no store, which may be gone.
        is_paused_id = any(each.run_id == typed for each in pauses)
        run_id = typed if is_paused_id else _paused_run(settings, typed, ledger, pauses)
        covered = [*ledger.actions.about([run_id]).chain(run_id)]
    if lifted := [each for each in pauses if each.run_id in covered]:
        ledger.allow_writes(True)
        ledger.pauses.remove(lifted)
    return lifted, [each for each in pauses if each not in lifted]


def _matches(settings: Settings, typed: str) -> list[Match]:
    return matches(fleet_of(settings), typed, time.time())


def _one_of(found: list[Match], typed: str, settings: Settings) -> str:
    return to_act_on(found, typed, settings.lookback, time.time()).row.run_id


def _paused_run(settings: Settings, typed: str, ledger: Ledger, pauses: list[Pause]) -> str:
    """A name still means the run that was paused by it, although a newer one has that name."""
    found, paused = _matches(settings, typed), {each.run_id for each in pauses}
    log = ledger.actions.about(each.row.run_id for each in found)
    own = [each for each in found if paused.intersection(log.chain(each.row.run_id))]
    return _one_of(own or found, typed, settings)
