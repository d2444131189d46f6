"""Removing the records and sockets that have no further use."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from watchdogd.core.attachment import Attachment, Presence, State
from watchdogd.core.model import Status, Store
from watchdogd.owners.attached.programs import Programs
from watchdogd.stores.fleet import source_at
from watchdogd.stores.source import Interest

_BEING_WRITTEN_FOR = 60.0


def tidy(state_dir: str, in_view: Sequence[Store], lookback: float, now: float) -> None:
    """In a sidecar, a store that is `in_view` has another path than its records give."""
    programs = Programs(state_dir)
    if records := programs.look().all:
        by_agent = {run.agent_id: store for store in in_view for run in store.runs}

        @cache
        def store_at(path: str) -> Store | None:
            source = source_at(path)
            store = source.read(now, Interest(lookback, notices_after=now))
            return None if source.missing else store

        for record in records:
            store = by_agent.get(record.agent_id) or store_at(record.store)
            if not _is_of_use(record, store, lookback, now):
                _remove(record.file)
    with suppress(OSError):
        _remove_leftovers(programs.records.folder, now)


def _is_of_use(record: Attachment, store: Store | None, lookback: float, now: float) -> bool:
    if record.state is State.RESUMED:
        return record.presence is not Presence.GONE
    if record.run_in_hand:
        return True
    if store is None:
        return now - record.saved_at <= lookback
    runs = [run for run in store.runs if run.agent_id == record.agent_id and run.is_latest]
    unfinished = (run for run in runs if run.status is not Status.FINISHED)
    return bool(store.error) or any(r.active or r.ended_within(lookback, now) for r in unfinished)


def _remove_leftovers(folder: str, now: float) -> None:
    names = os.listdir(folder)
    with_records = {name.partition(".")[0] for name in names if name.endswith(".json")}
    for name in names:
        path, owner = os.path.join(folder, name), name.partition(".")[0]
        if name.endswith(".sock") and owner not in with_records:
            from watchdogd.owners.attached.sockets import is_refused

            if is_refused(folder, owner):
                _remove(path)
        elif name.endswith(".new") and now - os.stat(path).st_mtime > _BEING_WRITTEN_FOR:
            _remove(path)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
