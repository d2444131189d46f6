"""All the stores that we watch."""

import os
from collections.abc import Iterator, Mapping

from watchdogd.core.errors import NoSuchRun, StoreError, UsageError, WatchdogError
from watchdogd.core.facts.model import Store
from watchdogd.core.text import named, printable, scrub, span
from watchdogd.stores.discovery import INDEX, Discovery
from watchdogd.stores.payloads import agent_name, moment
from watchdogd.stores.source import Interest, Row, Source
from watchdogd.stores.sqlite import SqliteSource

MATCHES_LISTED = 10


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
        self, now: float, interest: Interest, followed: Mapping[str, frozenset[str]]
    ) -> tuple[list[Store], list[Store]]:
        """Every store, and those among them that have a run worth judging."""
        self.discover(now)
        stores, lively, lost = self._read(now, interest, followed)
        if lost:
            # It may only have been renamed, and its findings must not pass for resolved.
            self.discover(now, everywhere=True)
            stores, lively, _ = self._read(now, interest, followed)
        stores += [Store(path, error=error) for path, error in self.discovery.errors.items()]
        return stores, lively

    def _read(
        self, now: float, interest: Interest, followed: Mapping[str, frozenset[str]]
    ) -> tuple[list[Store], list[Store], bool]:
        stores, lively, lost = [], [], False
        for path, source in self.sources.items():
            own = interest._replace(followed=followed[path]) if path in followed else interest
            store = source.read(now, own)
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

    def _matches(self, typed: str, unread: list[str]) -> Iterator[tuple[Source, Row]]:
        for source in self.sources.values():
            try:
                for prefix in {typed, typed if typed.startswith("run-") else f"run-{typed}"}:
                    yield from ((source, row) for row in source.rows(prefix))
                yield from ((source, row) for row in source.latest_of(typed))
            except StoreError as error:
                unread.append(f"{source.path}: {error}")

    def find(self, typed: str, now: float) -> tuple[Source, Row]:
        """The one run whose id starts with what a person typed, or the latest of that agent."""
        if not typed.removeprefix("run-"):
            raise UsageError("Name a run by its id or its agent; `watchdogd status` lists them.")
        self.discover(now)
        unread = [f"{path}: {error}" for path, error in self.discovery.errors.items()]
        found = list({(s.path, r.run_id): (s, r) for s, r in self._matches(typed, unread)}.values())
        found = [each for each in found if each[1].run_id in (typed, f"run-{typed}")] or found
        if len(found) == 1:
            return found[0]
        if found:
            found.sort(key=lambda each: moment(each[1].updated_at) or 0.0, reverse=True)
            listed = [_described(source, row, now) for source, row in found[:MATCHES_LISTED]]
            head = f"{typed} matches {len(found)} runs. Name one by its id, or choose a --store:"
            raise UsageError("\n  ".join([head, *listed]))
        if unread:
            raise WatchdogError(
                "\n  ".join([f"No run {typed} in the stores we can read.", *unread])
            )
        raise NoSuchRun(
            f"No run {typed} in {', '.join(self.discovery.roots)}. "
            "Check the id or the name with `watchdogd status`, or pass its --store."
        )


def _described(source: Source, row: Row, now: float) -> str:
    run = named(row.run_id, scrub(agent_name(row.agent_name) or "", limit=80))
    ago = span(now - (moment(row.updated_at) or now))
    return printable(f"{run}, {row.known_status} {ago} ago, in {source.path}")
