"""Observing who holds each store, and believing `gone` only when it is seen twice."""

import os
import re
import time
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from watchdogd.core.facts.model import Run, Store
from watchdogd.core.facts.owners import Evidence, Holders, Owner, corroborated, weigh
from watchdogd.owners import bridges, locks, processes
from watchdogd.owners.processes import Writers
from watchdogd.system import system
from watchdogd.system.files import FileId, file_id

CHECKPOINTS = "store.db"
BETWEEN_OBSERVATIONS = 0.01
_NAMES_WATCHDOGD = re.compile(r"(^|/)watchdogd$|\bwatchdogd\.actions\.")
_LISTING_LASTS = 30.0
_LOCKS_COME_WITHIN = 0.5

Asked = Sequence[tuple[Store, Run]]
RunKey = tuple[str, str]
_NOT_SHOWN = Holders(doubt="a JSONL store does not show who has it open")


def observe(path: str, writers: Callable[[], Writers]) -> Holders:
    """Who has this SQLite store open for writing now."""
    try:
        if system.is_networked(path):
            return Holders(doubt="the store is on a network or FUSE file system")
        locks_seen = locks.lock_holders(path)
        if locks_seen == (None, None) and locks.has_writer(path) is False:
            # As after a crash or a reboot: there is no need to look through every process.
            return Holders(complete=system.sees_every_process())
        pids = set(writers().of.get(file_id(path), ()))
        if not system.TELLS_READERS:
            pids = {pid for pid in pids if not _is_watchdogd(pid)}
    except OSError as error:
        return Holders(doubt=f"the store's holders cannot be seen: {error.strerror}")
    lockers = {pid for pid in locks_seen if pid is not None}
    listed = [found for pid in sorted(pids | lockers) if pid and (found := processes.process(pid))]
    # A holder whose files we can see, and which does not write, is a reader such as a watchdogd.
    readers = {p.pid for p in listed if p.pid not in pids and _only_reads(p.pid, path)}
    unseen = lockers - {p.pid for p in listed}
    found_writers = tuple(p for p in listed if p.pid not in readers)
    unlocked = bool(found_writers or unseen) and None in locks_seen
    everyone = system.sees_every_process()

    doubt = None
    if unseen:
        doubt = "a process that we cannot see holds the store"
    elif not found_writers:
        hidden = locks.has_writer(path)
        unlocked = bool(hidden) and None in locks_seen
        if hidden or (hidden is None and not everyone):
            doubt = "a process that we cannot see may have the store open"
    elif not everyone and (readers or any(_is_ours(pid) for pid in lockers)):
        # Out of view of other containers, all rests on the longest holder being a program.
        doubt = "a process that we cannot see may have the store open"
    return Holders(found_writers, doubt, complete=everyone, unlocked=unlocked)


def _stays_unlocked(path: str, holders: Holders) -> bool:
    """Every program has a store open without its locks for an instant, as it opens or closes it."""
    until = time.monotonic() + _LOCKS_COME_WITHIN
    while time.monotonic() < until:
        try:
            locked = None not in locks.lock_holders(path)
        except OSError:
            return True
        left = holders.processes and not any(map(processes.still, holders.processes))
        if locked or left or locks.has_writer(path) is False:
            return False
        time.sleep(0.002)
    return True


def _only_reads(pid: int, path: str) -> bool:
    if not system.TELLS_READERS:
        return _is_watchdogd(pid)
    names = frozenset(os.path.basename(path) + suffix for suffix in ("", " (deleted)"))
    try:
        return not any(system.written_files(pid, names))
    except PermissionError:
        return False


def _is_watchdogd(pid: int) -> bool:
    """The one reader that we can know where readers look like writers."""
    is_python = processes.executable(pid).lower().startswith("python")
    return is_python and any(map(_NAMES_WATCHDOGD.search, processes.arguments(pid)[:5]))


def _is_ours(pid: int) -> bool:
    return processes.variable(pid, processes.WORKER_MARK) is not None


def _with_recorded(holders: Holders, run: Run) -> Holders:
    recorded = run.recorded_owner
    found = recorded and processes.process(recorded.pid)
    if not recorded or not found:
        return holders
    # A pid is reused only after its process ends, so a holder that is old enough is the same one.
    holds = any(p.pid == found.pid and p.predates(run.started_at) for p in holders.processes)
    same = found.ticks == recorded.ticks or (holds and recorded.ticks is None)
    return holders._replace(recorded=((recorded, found),)) if same else holders


def checkpoints_of(store: str, agent_id: str) -> FileId | None:
    """The file that whoever drives an agent has open, from its first checkpoint on."""
    import hashlib

    folder = f"agents/agent-{hashlib.sha256(agent_id.encode()).hexdigest()}"
    try:
        return file_id(os.path.join(os.path.dirname(store), folder, CHECKPOINTS))
    except OSError:
        return None


def open_checkpoints(pid: int) -> set[FileId]:
    try:
        return {file for _, file in system.written_files(pid, frozenset({CHECKPOINTS}))}
    except PermissionError:
        return set()


def _files_of(stores: Iterable[Store]) -> tuple[dict[str, str], Callable[[], Writers]]:
    """The real path of each store that shows its holders, and one listing of their writers."""
    in_view = {store.path for store in stores if store.abilities.shows_holders}
    real = {path: os.path.realpath(path) for path in in_view}
    return real, cache(lambda: Writers(frozenset(map(os.path.basename, real.values()))))


class _Listing(NamedTuple):
    at: float
    locks_seen: locks.Locks
    runs: frozenset[str]
    holders: Holders


class Owners:
    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}
        self._gone: dict[RunKey, float] = {}

    def of(
        self, asked: Asked, clock_stepped_at: float = 0.0, remember: Container[RunKey] = ()
    ) -> dict[RunKey, Evidence]:
        """The evidence for each run, by its store's path and its id.

        The runs in `remember` are not looked at, but it is not forgotten that their owner is gone.
        """
        paths = {store.path for store, _ in asked}
        self._listings = {path: each for path, each in self._listings.items() if path in paths}
        evidence = self.observe_once(asked, clock_stepped_at)

        def confirmed(store: Store, run: Run) -> bool:
            return self._gone.get((store.path, run.run_id)) == run.last_owner_activity

        def owner(store: Store, run: Run) -> Owner:
            return evidence[store.path, run.run_id].owner

        if unsure := [
            (s, r) for s, r in asked if owner(s, r) is Owner.GONE and not confirmed(s, r)
        ]:
            time.sleep(BETWEEN_OBSERVATIONS)
            evidence |= self.observe_once(unsure, clock_stepped_at, reuse=False)
        for store, run in asked:
            # The dead stay dead, whoever comes to hold the store later.
            if confirmed(store, run) and owner(store, run) is Owner.UNKNOWN:
                holders = evidence[store.path, run.run_id].holders
                why = "its process was seen to be gone"
                evidence[store.path, run.run_id] = Evidence(Owner.GONE, why, holders=holders)
        self._gone = {key: at for key, at in self._gone.items() if key in remember} | {
            (store.path, run.run_id): run.last_owner_activity
            for store, run in asked
            if owner(store, run) is Owner.GONE
        }
        return evidence

    def holders_of(self, stores: Sequence[Store]) -> dict[str, Holders]:
        """One look at each store, by its path."""
        real, writers = _files_of(stores)
        self._listings = {path: each for path, each in self._listings.items() if path in real}
        seen = {path: self._holders(path, real[path], (), writers, reuse=True) for path in real}
        return {store.path: seen.get(store.path, _NOT_SHOWN) for store in stores}

    def observe_once(
        self, asked: Asked, clock_stepped_at: float = 0.0, *, reuse: bool = True
    ) -> dict[RunKey, Evidence]:
        """Enough to learn that an owner is there, but not to believe that it is gone."""
        by_store: dict[str, list[Run]] = {}
        for store, run in asked:
            by_store.setdefault(store.path, []).append(run)
        real, writers = _files_of(store for store, _ in asked)
        checkpoints_in, is_abandoned = cache(open_checkpoints), cache(bridges.is_abandoned)
        evidence = {}
        for path, runs in by_store.items():
            holders = _NOT_SHOWN
            if path in real:
                holders = self._holders(path, real[path], runs, writers, reuse=reuse)
            for run in runs:
                weighed = weigh(run, _with_recorded(holders, run), clock_stepped_at)
                suspects = weighed.suspects
                wanted = checkpoints_of(real.get(path, path), run.agent_id) if suspects else None
                drivers = [p for p in suspects if wanted and wanted in checkpoints_in(p.pid)]
                weighed = corroborated(weighed, run, drivers)
                if not run.active:
                    abandoned = filter(is_abandoned, drivers if wanted else suspects)
                    weighed = weighed._replace(abandoned_bridge=next(abandoned, None))
                evidence[path, run.run_id] = weighed
        return evidence

    def _holders(
        self,
        path: str,
        real: str,
        runs: Iterable[Run],
        writers: Callable[[], Writers],
        *,
        reuse: bool,
    ) -> Holders:
        """Listing every process's files is dear, so a listing stands while nothing moves."""
        try:
            locks_seen = locks.lock_holders(real)
        except OSError:
            locks_seen = (0, 0)
        ids, now, last = (
            frozenset(r.run_id for r in runs),
            time.monotonic(),
            self._listings.get(path),
        )
        if reuse and last and last.locks_seen == locks_seen and ids <= last.runs:
            alive = tuple(p for known in last.holders.processes if (p := processes.still(known)))
            plain = not last.holders.doubt and not last.holders.unlocked
            if (
                plain
                and now - last.at < _LISTING_LASTS
                and len(alive) == len(last.holders.processes)
            ):
                return last.holders._replace(processes=alive)
        holders = observe(real, writers)
        seen_so_before = last is not None and last.holders.unlocked
        if holders.unlocked and not seen_so_before and not _stays_unlocked(real, holders):
            holders = holders._replace(unlocked=False)
        self._listings[path] = _Listing(
            now, locks_seen, ids | (last.runs if last and not reuse else ids), holders
        )
        return holders
