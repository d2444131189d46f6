"""Working out from the store what became of an action whose worker died."""

import os
from collections.abc import Sequence

from watchdogd.actions import home, outcomes
from watchdogd.actions.ending import end_leftovers
from watchdogd.config.settings import Settings
from watchdogd.core.action_log import Action, ActionName, Outcome
from watchdogd.core.model import Run, Status, Store
from watchdogd.core.owners import Owner
from watchdogd.ledger import Ledger, claims
from watchdogd.owners import processes
from watchdogd.owners.holders import Owners
from watchdogd.stores.fleet import source_at


def settle(
    action: Action, crash: str | None, ledger: Ledger, settings: Settings, now: float
) -> None:
    """Close the action if the store can say how it went. Raises LedgerError."""
    source = source_at(action.store)
    followed = frozenset({action.run_id, action.new_run_id or ""})

    def read() -> Store:
        source.expire()
        return source.read(now, now - action.started_at, followed)

    store = read()
    if action.committed and store.error and not source.missing:
        return
    if (resent := _resent_run(action, store)) and _still_running(action, resent, settings, now):
        if not action.new_run_id:
            ledger.update(action.id, if_open=True, **outcomes.of_resend(resent.run_id))
        return

    # The bridge may have a request in hand, so the store is believed only once it has ended.
    end_leftovers(action.claim)
    real_home = os.path.expanduser("~") if action.name is ActionName.RESEND else None
    home.remove(home.place(settings.state_dir, action.claim), real_home)
    changes = _what_happened(action, read(), settings.secrets) if action.committed else None
    if changes is None:
        reason = "watchdogd ended before this took effect."
        changes = {"outcome": Outcome.CALLED_OFF, "reason": reason}
        changes = outcomes.failure(action.name, crash) if crash else changes
    ledger.update(action.id, if_open=True, closed_at=now, **changes)
    claims.drop(ledger.claim_path(action.claim))


def _resent_run(action: Action, store: Store) -> Run | None:
    if action.name is not ActionName.RESEND or not action.committed:
        return None
    if action.new_run_id:
        return store.run(action.new_run_id)
    run = store.run(action.run_id)
    return run and store.successor(run)


def _still_running(action: Action, resent: Run, settings: Settings, now: float) -> bool:
    """A bridge goes on with its run when its worker dies, and a healthy run is left to finish."""
    in_time = (
        now - action.started_at <= settings.for_workspace(resent.workspace).resend.max_duration
    )
    return resent.active and in_time and bool(processes.marked(processes.WORKER_MARK, action.claim))


def _what_happened(
    action: Action, store: Store, secrets: Sequence[str]
) -> dict[str, object] | None:
    """None if the action did not take effect."""
    if resent := _resent_run(action, store):
        return outcomes.of_resend(resent.run_id) | outcomes.of_resent_run(resent, secrets)
    if action.new_run_id:
        return {}
    run = store.run(action.run_id)
    if run and action.name is ActionName.CANCEL and run.status is Status.CANCELLED:
        owner = Owners().of([(store, run)])[store.path, run.run_id].owner
        return outcomes.of_cancel(run, owner_gone=owner is Owner.GONE)
    if (
        action.name is ActionName.TERMINATE
        and action.owner
        and not processes.identified(action.owner)
    ):
        pid = action.owner.partition(":")[0]
        return {"outcome": Outcome.DONE, "reason": f"Ended process {pid}."}
    return None
