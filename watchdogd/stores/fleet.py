"""All the stores that we watch."""

import os
from collections.abc import Container, Mapping

from watchdogd.core.facts.model import Store
from watchdogd.stores.discovery import INDEX, Discovery
from watchdogd.stores.source import Interest, Source
from watchdogd.stores.sqlite import SqliteSource


def is_start(path: str) -> bool:
    return path.endswith(".start.json")


def source_at(path: str) -> Source:
    if is_start(path):
        from watchdogd.stores.starts import StartSource

        return StartSource(path)
    if os.path.basename(path) != INDEX and os.path.isdir(path):
        from watchdogd.stores.jsonl import JsonlSource

        return JsonlSource(path)
    return SqliteSource(path)


class Fleet:
    def __init__(self, roots: tuple[str, ...]) -> None:
        self.discovery = Discovery(roots)
        self.also: frozenset[str] = frozenset()
        """Stores to read wherever they are. One that does not exist here is left out."""
        self.sources: dict[str, Source] = {}
        self._added: frozenset[str] = frozenset()

    def discover(self, now: float, *, everywhere: bool = False) -> None:
        has_changed = self.discovery.look(now, everywhere=everywhere)
        if has_changed or everywhere or self.also != self._added:
            known, self._added = self.sources, self.also
            paths = [*self.discovery.stores, *self.discovery.others_among(self.also)]
            self.sources = {path: known.get(path) or source_at(path) for path in paths}

    def read(
        self,
        now: float,
        interest: Interest,
        followed: Mapping[str, frozenset[str]],
        set_aside: Container[tuple[str, str]] = (),
    ) -> tuple[list[Store], list[Store]]:
        """Every store, and those among them that have a run worth judging."""
        self.discover(now)
        stores, lively, lost = self._read(now, interest, followed, set_aside)
        if lost:
            # It may only have been renamed, and its findings must not pass for resolved.
            self.discover(now, everywhere=True)
            stores, lively, _ = self._read(now, interest, followed, set_aside)
        stores += [Store(path, error=error) for path, error in self.discovery.errors.items()]
        return stores, lively

    def _read(
        self,
        now: float,
        interest: Interest,
        followed: Mapping[str, frozenset[str]],
        set_aside: Container[tuple[str, str]],
    ) -> tuple[list[Store], list[Store], bool]:
        stores, lively, lost = [], [], False
        for path, source in self.sources.items():
            own = interest._replace(followed=followed[path]) if path in followed else interest
            store = source.read(now, own, set_aside)
            stores.append(store)
            lost |= source.missing
            if source.last_end >= now - interest.lookback or path in followed:
                lively.append(store)
        return stores, lively, lost

    def refresh(self, now: float) -> None:
        """Trust no file time: search everywhere, and look inside every store at the next read."""
        self.discover(now, everywhere=True)
        for source in self.sources.values():
            source.expire()
