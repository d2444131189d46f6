"""What else a process is doing, in every store that it has open, whether or not we watch it."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.facts.owners import Process, Program, Work, may_have_driven
from watchdogd.owners.holders import checkpoints_of, open_checkpoints
from watchdogd.stores.discovery import INDEX
from watchdogd.stores.source import Interest
from watchdogd.stores.sqlite import SqliteSource
from watchdogd.system import system
from watchdogd.system.files import FileId, file_id


class Workloads:
    """It keeps its readers, so that asking again reads only what is new."""

    def __init__(self) -> None:
        self._sources: dict[str, SqliteSource] = {}
        self._used: set[str] = set()

    def forget_unused(self) -> None:
        """Drop the readers that have not been needed since this was last called."""
        self._sources = {route: self._sources[route] for route in self._used}
        self._used = set()

    def other_work(
        self,
        candidates: Iterable[Process],
        run_id: str,
        window: float,
        now: float,
        stores_without_holders: Sequence[Store] = (),
        program: Program | None = None,
    ) -> Work | None:
        """The latest run but `run_id` that any of them may have driven.

        None that was at work within `window` is missed. Any process that is old enough may be
        writing the `stores_without_holders`.
        """
        known = {run_id, *(program.strangers_runs if program else ())}
        found = []
        for process in candidates:
            for store in (*self._stores_of(process, window, now), *stores_without_holders):
                if store.error:
                    found.append(Work(process.pid, store.path, _written_at(store.path)))
                for run in store.runs:
                    if run.run_id not in known and _may_be_its(process, store, run):
                        # `run` ends a blocked program that also has an agent which it never used.
                        unused = program is not None and run.status is Status.QUEUED
                        last_at = math.inf if run.active and not unused else run.last_owner_activity
                        found.append(Work(process.pid, run.run_id, last_at))
        return max(found, key=lambda work: work.last_at, default=None)

    def _stores_of(self, process: Process, window: float, now: float) -> Iterator[Store]:
        try:
            files = set(system.written_files(process.pid, frozenset({INDEX})))
        except PermissionError:
            yield Store(f"the files of process {process.pid}", error="Permission denied.")
            return
        for path, identity in files:
            route = _route(process, path, identity)
            if route not in self._sources:
                self._sources[route] = SqliteSource(route)
            self._used.add(route)
            yield self._sources[route].read(now, Interest(window))


def _route(process: Process, path: str, identity: FileId) -> str:
    """In another container the same file has another path."""
    with suppress(OSError):
        if file_id(path) == identity:
            return path
    return system.as_seen_by(process.pid, path)


def _written_at(path: str) -> float:
    """A store that cannot be read may hold a silent run, unless it is not the SDK's at all."""
    folder = os.path.dirname(path)
    if not os.path.isfile(path) or os.path.isdir(os.path.join(folder, "agents")):
        return math.inf
    return max(os.path.getmtime(file) for file in (path, f"{path}-wal") if os.path.exists(file))


def _may_be_its(process: Process, store: Store, run: Run) -> bool:
    if not may_have_driven(process, run):
        return False
    # Only while a run is under way is its owner sure to have the agent's checkpoints open.
    under_way = run.active and run.agent_has_checkpoint and run.trace.last_output_at
    if not (under_way and store.abilities.shows_holders):
        return True
    checkpoints = checkpoints_of(store.path, run.agent_id)
    return checkpoints is None or checkpoints in open_checkpoints(process.pid)
