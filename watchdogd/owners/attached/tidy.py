"""Removing the records and sockets that have no further use."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from watchdogd.core.errors import StoreError
from watchdogd.core.facts.attachment import GivenUp, Presence, State
from watchdogd.core.facts.model import Store
from watchdogd.owners.attached.hosts import Host, hosts_in
from watchdogd.owners.attached.programs import Programs
from watchdogd.stores.fleet import source_at

_BEING_WRITTEN_FOR = 60.0
_STARTS_KEPT_FOR = 48 * 3600.0
"""Of a call that went well in the end. Only its record can show `report` that."""


def tidy(
    state_dir: str,
    in_view: Sequence[Store],
    keep_for: float,
    now: float,
    *,
    keeps_news: bool = True,
) -> None:
    """In a sidecar, a store that is `in_view` has another path than its records give."""
    programs = Programs(state_dir)
    if records := programs.look().all:
        paths = {run.agent_id: store.path for store in in_view for run in store.runs}

        @cache
        def unfinished_agents(path: str) -> set[object] | None:
            with suppress(StoreError, OSError):
                return {row.agent_id for row in source_at(path).unfinished()}
            return None

        for record in records:
            if record.state is State.RESUMED or (record.is_start and record.state is State.RUNNING):
                is_of_use = record.presence is not Presence.GONE
            else:
                # Undone work can be resumed with its recorded options, the morning after too.
                agents = unfinished_agents(paths.get(record.agent_id, record.store))
                is_undone = agents is None or record.agent_id in agents
                # Without its record, a failure that the program cancelled would count as undone.
                is_kept = record.given_up is GivenUp.CANCELLED or now - record.saved_at <= keep_for
                is_recent = now - record.saved_at <= min(keep_for, _STARTS_KEPT_FOR)
                is_news = keeps_news and record.is_start and is_recent
                is_of_use = bool(record.awaited_run) or (is_undone and is_kept) or is_news
            if not is_of_use:
                _remove(record.file)
    for host in hosts_in(state_dir):
        if not (host.process or host.python or host.servers) and _has_ended(host):
            _remove(host.file)
    with suppress(OSError):
        _remove_leftovers(programs.records.folder, now)


def _has_ended(host: Host) -> bool:
    """One that we cannot see may be in another container, and then its socket answers."""
    from watchdogd.owners.attached.sockets import is_refused

    folder, name = os.path.split(host.file.removesuffix(".host"))
    return not os.path.exists(os.path.join(folder, f"{name}.sock")) or is_refused(folder, name)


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
