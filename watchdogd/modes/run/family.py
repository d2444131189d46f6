"""Which processes, and which runs, belong to the program that `watchdogd run` started."""

import math
import os
import time
from collections.abc import Iterable
from contextlib import suppress

from watchdogd.core.facts.attachment import Attachment
from watchdogd.core.facts.model import Run, Store
from watchdogd.core.facts.owners import Process, Program
from watchdogd.owners import bridges, processes
from watchdogd.owners.holders import CHECKPOINTS, checkpoints_of
from watchdogd.owners.processes import PROGRAM_MARK, Writers
from watchdogd.stores.discovery import INDEX
from watchdogd.system import system
from watchdogd.system.files import FileId, file_id

_NAMES = frozenset({INDEX, CHECKPOINTS})


class Family:
    def __init__(self, child: int, mark: str, born_at: float) -> None:
        self._child, self._mark, self._born_at = child, mark, born_at
        self._members: dict[int, Process] = {}
        self._ever: set[tuple[int, int]] = set()
        self._strangers: set[int] = set()
        self._bridges: set[Process] = set()
        self._looked_at = born_at
        self._files: dict[FileId, float] = {}
        """Those that it has had open, each with a time before which it had not."""
        self._verdicts: dict[tuple[str, float], bool] = {}
        self._shared: set[tuple[str, float]] = set()
        self.stores: list[str] = []
        """Those that it has had open."""
        self.runs: dict[tuple[str, str], Run] = {}
        """By store and id: its runs, and those that may be."""

    def members(self) -> list[Process]:
        """The child and its descendants, even those whose parent has died."""
        self._members = {pid: p for pid, p in self._members.items() if processes.still(p)}
        pids = set(system.all_pids())
        self._strangers &= pids
        for pid in sorted(pids - self._strangers - self._members.keys()):
            if self._belongs(pid) and (process := processes.process(pid)):
                self._members[pid] = process
                self._ever.add((pid, process.ticks))
            else:
                self._strangers.add(pid)
        return list(self._members.values())

    def bridges(self) -> list[Process]:
        """As of the last look, each without the script that starts it."""
        # One that is dying has no command line any more, but may still have its store open.
        self._bridges = {
            member
            for member in self._members.values()
            if member in self._bridges or bridges.is_bridge(member.pid)
        }
        scripts = {member.parent for member in self._bridges}
        return [each for each in self._bridges if each.pid not in scripts]

    def has_dying_member(self) -> bool:
        return any(not processes.arguments(member.pid) for member in self.members())

    def abandoned_bridges(self) -> list[Process]:
        members = self.members()
        living = filter(None, map(processes.still, self.bridges()))
        return [each for each in living if bridges.program_of(each) not in members]

    def own_runs(self) -> list[tuple[str, Run]]:
        """Each with its store, oldest first."""
        own = ((path, run) for (path, _), run in self.runs.items() if self._is_known_own(run))
        return sorted(own, key=lambda each: each[1].started_at)

    def _is_known_own(self, run: Run) -> bool:
        return bool(self._verdicts.get((run.run_id, run.started_at)))

    def program(self, stores: Iterable[Store]) -> Program | None:
        """None once the command's own process has ended."""
        members = sorted(self.members(), key=lambda member: member.pid != self._child)
        if not members or members[0].pid != self._child:
            return None
        strangers = frozenset(
            run.run_id
            for store in stores
            for run in store.runs
            if self._verdicts.get((run.run_id, run.started_at)) is False
        )
        return Program(tuple(members), self._mark, strangers)

    def _belongs(self, pid: int) -> bool:
        if (pid == self._child and not self._ever) or processes.variable(
            pid, PROGRAM_MARK
        ) == self._mark:
            return True
        return bool((found := processes.process(pid)) and found.parent in self._members)

    def look(self) -> None:
        before, self._looked_at = self._looked_at, time.time()
        for member in self.members():
            with suppress(PermissionError):
                for path, identity in system.written_files(member.pid, _NAMES):
                    self._files.setdefault(identity, before)
                    if path.endswith(INDEX) and path not in self.stores and _is_sdk_store(path):
                        self.stores.append(path)

    def owns(self, store: Store, run: Run, record: Attachment | None = None) -> bool:
        """True only where no other program can be the owner."""
        if run.call:
            return record is not None and record.mark == self._mark
        if run.started_at < self._born_at:
            return False
        key = (run.run_id, run.started_at)
        verdict = True if record and record.mark == self._mark else self._verdicts.get(key)
        if verdict is None:
            with suppress(OSError):
                verdict = self._decide(store, run)
        if verdict is not None:
            self._verdicts[key] = verdict
        if verdict is False:
            self.runs.pop((store.path, run.run_id), None)
        else:
            self.runs[store.path, run.run_id] = run
        return bool(verdict)

    def _decide(self, store: Store, run: Run) -> bool | None:
        self.look()
        if run.recorded_owner and run.recorded_owner.ticks is not None:
            return run.recorded_owner in self._ever
        if run.started_at < self._files.get(file_id(store.path), math.inf):
            return False
        writers = Writers(_NAMES)

        def strangers(identity: FileId) -> bool:
            others = (processes.process(pid) for pid in writers.of[identity] - self._members.keys())
            return any(other and other.predates(run.started_at + 1) for other in others)

        identity = checkpoints_of(store.path, run.agent_id)
        if identity and strangers(identity):
            return None if identity in self._files else False
        if identity in self._files:
            return True
        key = (run.run_id, run.started_at)
        # A stranger that has come and gone must not make its run look like ours.
        if strangers(file_id(store.path)) or (identity and run.active):
            self._shared.add(key)
        return None if key in self._shared else True


def _is_sdk_store(path: str) -> bool:
    """Any program may have an index.db; the SDK's is in WAL mode."""
    return os.path.exists(f"{path}-wal")
