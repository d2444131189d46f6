"""Reading the stores a batch at a time: the period's rows, and few runs' events."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from watchdogd.config.settings import Settings
from watchdogd.core.errors import StoreError
from watchdogd.core.facts.model import Run
from watchdogd.core.facts.trace import OUTPUT, Trace
from watchdogd.core.judging.undone import is_callers_mistake
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.fleet import source_at
from watchdogd.stores.source import Interest, Source, of_history

STORES_AT_ONCE = 500
RUNS_AT_ONCE = 2000


class Batch:
    def __init__(self, errors: dict[str, str], now: float) -> None:
        self._errors, self._now = errors, now
        self.sources: list[Source] = []
        self.source_of: dict[str, Source] = {}
        """By run. It may name a run that is no longer in its store."""
        self.runs: dict[str, Run] = {}
        self.in_period: set[str] = set()
        self.unfinished: set[str] = set()
        """Each agent's latest run, of any age, where that did not finish."""

    def with_sources(self, run_ids: Iterable[str]) -> list[tuple[Source, Run]]:
        return [(self.source_of[run_id], self.runs[run_id]) for run_id in sorted(run_ids)]

    def read_in_full(self, run_ids: Iterable[str]) -> None:
        """Adds those that are not in `runs` yet, and gives each its trace."""
        for source, own in self._by_source(run_ids).items():
            self._read_in_full(source, own)

    def find(self, source: Source, run_ids: Collection[str]) -> set[str]:
        """Adds those of these runs that the store still has, and returns their ids."""
        self._read_in_full(source, [run_id for run_id in run_ids if run_id not in self.runs])
        found = {run_id for run_id in run_ids if run_id in self.runs}
        self.source_of |= dict.fromkeys(found, source)
        return found

    def _read_in_full(self, source: Source, run_ids: Collection[str]) -> None:
        listed = list(run_ids)
        for start in range(0, len(listed), RUNS_AT_ONCE):
            some = frozenset(listed[start : start + RUNS_AT_ONCE])
            store = source.read(self._now, Interest(0.0, some, only_followed=True))
            self.runs |= {run.run_id: run for run in store.runs if run.run_id in some}
            if store.error and not store.runs and source.abilities.is_the_sdks:
                self._errors[source.path] = store.error

    def next_outputs(self, moments: Mapping[str, Collection[float]]) -> dict[str, list[float]]:
        """By run: the time of its first output after each of those moments."""
        found: dict[str, list[float]] = defaultdict(list)
        for source, own in self._by_source(moments).items():
            last_at = dict.fromkeys(own, 0.0)
            with suppress(StoreError):
                for run_id, event in source.events(own, of_history(self._now)):
                    if event.kind in OUTPUT:
                        if any(last_at[run_id] <= at < event.at for at in moments[run_id]):
                            found[run_id].append(event.at)
                        last_at[run_id] = event.at
        return found

    def _by_source(self, run_ids: Iterable[str]) -> dict[Source, set[str]]:
        by_source = defaultdict(set)
        for run_id in run_ids:
            by_source[self.source_of[run_id]].add(run_id)
        return by_source


class Stores:
    def __init__(self, settings: Settings, in_ledger: set[str], now: float) -> None:
        """`in_ledger` are attached programs' stores, which may be where we do not search."""
        self._settings, self._now = settings, now
        fleet = fleet_of(settings)
        fleet.discover(now)
        self._paths, self.errors = list(fleet.sources), dict(fleet.discovery.errors)
        if settings.finds_attached_stores:
            self._paths += sorted(filter(os.path.exists, in_ledger - fleet.sources.keys()))
        if not settings.stores_are_default:
            self.errors |= dict.fromkeys(fleet.discovery.empty_roots, "No store was found here.")

    def batches(self, since: float, until: float) -> Iterator[Batch]:
        batch = Batch(self.errors, self._now)
        for path in self._paths:
            try:
                self._add(source_at(path), batch, since, until)
            except StoreError as error:
                self.errors[path] = str(error)
            if len(batch.sources) >= STORES_AT_ONCE or len(batch.runs) >= RUNS_AT_ONCE:
                yield batch
                batch = Batch(self.errors, self._now)
        yield batch

    def _add(self, source: Source, batch: Batch, since: float, until: float) -> None:
        reading = of_history(self._now)
        for rows, run_ids in (
            (source.between(since, until), batch.in_period),
            (source.unfinished(), batch.unfinished),
        ):
            for run in filter(self._matters, (reading.run(row, Trace()) for row in rows)):
                batch.runs[run.run_id], batch.source_of[run.run_id] = run, source
                run_ids.add(run.run_id)
        batch.sources.append(source)

    def _matters(self, run: Run) -> bool:
        errors = self._settings.general.errors
        return self._settings.admits(run.folder) and not is_callers_mistake(run, errors)
