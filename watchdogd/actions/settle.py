"""Working out from the stores what became of the actions of a worker that died."""

import os
from collections.abc import Sequence

from watchdogd.actions import home, results
from watchdogd.actions.ending import end_leftovers
from watchdogd.actions.results import Progress
from watchdogd.actions.table import handler_of
from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import Action, Outcome, Result
from watchdogd.core.facts.model import Store
from watchdogd.ledger import Ledger, claims
from watchdogd.stores.fleet import source_at
from watchdogd.stores.source import Interest

_NOTHING_HAPPENED = Result(Outcome.CALLED_OFF, "watchdogd ended before this took effect.")


def settle(
    actions: Sequence[Action], crash: str | None, ledger: Ledger, settings: Settings, now: float
) -> None:
    """Close those of one claim whose store can say how they went. Raises LedgerError."""
    claim, handler = actions[0].claim, handler_of(actions[0])
    committed = [action for action in actions if action.committed]
    if catch_up := handler.catch_up:
        stores = _read(committed, now)
        for action in committed:
            store = stores.get(action.store)
            if (
                store is None
                or catch_up(action, store, ledger, settings, now) is Progress.UNDER_WAY
            ):
                return

    # The bridge may have a request in hand, so the stores are believed only once it has ended.
    end_leftovers(claim)
    real_home = os.path.expanduser("~") if handler.uses_real_home else None
    home.remove(home.place(settings.state_dir, claim), real_home)
    stores = _read(committed, now)
    fallback = results.failure(actions[0].name, crash) if crash else _NOTHING_HAPPENED
    settled = {action.id: fallback for action in actions if not action.committed}
    for action in committed:
        if store := stores.get(action.store):
            settled[action.id] = handler.settle(action, store, settings.secrets) or fallback

    with ledger.writing():
        # Another watchdogd may have settled them meanwhile.
        for action in ledger.actions.with_ids(settled):
            if action.open:
                ledger.actions.record(action.id, settled[action.id], closed_at=now)
    claims.drop(ledger.claim_path(claim))


def _read(actions: Sequence[Action], now: float) -> dict[str, Store]:
    """Their stores, but for any that is there and cannot be read."""
    runs = frozenset(run for a in actions for run in (a.run_id, a.new_run_id) if run)
    stores = {}
    for path in {action.store for action in actions}:
        source = source_at(path)
        store = source.read(now, Interest(now - actions[0].started_at, runs))
        if not store.error or source.missing:
            stores[path] = store
    return stores
