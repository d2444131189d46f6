"""Reading what a report needs: the period's events and rows, and few runs' events."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.errors import StoreError
from watchdogd.core.facts.action_log import Outcome
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.trace import Trace
from watchdogd.core.judging.error_classes import gist
from watchdogd.core.judging.findings import Kind
from watchdogd.core.judging.undone import is_callers_mistake
from watchdogd.core.telling.reports import CYCLE_FOLLOWS, Announcement, Change
from watchdogd.core.text import scrub
from watchdogd.core.tools import STORED
from watchdogd.ledger import Ledger
from watchdogd.ledger.exits import Exit
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.fleet import source_at
from watchdogd.stores.source import Interest, Source, of_history
from watchdogd.tools.impatience import GaveUp, given_up
from watchdogd.tools.report import incidents
from watchdogd.tools.report.incidents import Incident, Setback, Work
from watchdogd.tools.report.programs import EndedProgram, ended_programs
from watchdogd.tools.report.undone import Undone, undone_work

_TURNS_FOLLOWED = 200
_RECURRING_LISTED = 5


class Report(NamedTuple):
    since: float
    until: float
    undone: list[Undone]
    incidents: list[Incident]
    runs: list[Run]
    """All that were under way in the period."""
    actions: Counter[str]
    """Those that were done in it, by name."""
    tools: list[tuple[str, int]]
    errors: list[tuple[str, int]]
    """With `tools`: those that were in more than one piece of work, the commonest first."""
    given_up: list[GaveUp]
    programs: list[EndedProgram]
    lost_bridges: list[Announcement]
    unreadable: dict[str, str]


class _Stores:
    def __init__(self, settings: Settings, now: float) -> None:
        self._settings, self._reading = settings, of_history(now)
        fleet = fleet_of(settings)
        fleet.discover(now)
        self._sources, self.errors = fleet.sources, dict(fleet.discovery.errors)
        if not settings.stores_are_default:
            self.errors |= dict.fromkeys(fleet.discovery.empty_roots, "No store was found here.")
        self.in_period: dict[str, tuple[Source, Run]] = {}
        self.unfinished: dict[str, tuple[Source, Run]] = {}

    def read(
        self, since: float, until: float, events: Iterable[Announcement], exits: Iterable[Exit]
    ) -> None:
        # The store of an attached program may be one that only the ledger still names.
        named = {e.finding.run.store for e in events if e.finding.run and e.finding.run.attached}
        named |= {job.store for each in exits for job in each.jobs}
        named = named if self._settings.finds_attached_stores else set()
        others = (source_at(path) for path in named - self._sources.keys() if os.path.exists(path))
        self._sources = {**self._sources, **{source.path: source for source in others}}
        for source in self._sources.values():
            try:
                for rows, into in (
                    (source.between(since, until), self.in_period),
                    (source.unfinished(), self.unfinished),
                ):
                    runs = (self._reading.run(row, Trace()) for row in rows)
                    into |= {run.run_id: (source, run) for run in runs if self._matters(run)}
            except StoreError as error:
                self.errors[source.path] = str(error)

    def _matters(self, run: Run) -> bool:
        errors = self._settings.general.errors
        return self._settings.admits(run.folder) and not is_callers_mistake(run, errors)

    def find(self, run_id: str, store: str) -> Run | None:
        """A program may be killed after a run's last event, and before its row is updated."""
        source, run = self.in_period.get(run_id) or (self._sources.get(store), None)
        if source is None or (run and run.status is Status.FINISHED):
            return run
        interest = Interest(0.0, frozenset({run_id}), only_followed=True)
        return source.read(self._reading.now, interest).run(run_id)

    def turns_from(self, run_id: str, store: str | None) -> list[Run]:
        """Up to the first that finished."""
        known, runs = self.in_period.get(run_id), []
        source = known[0] if known else self._sources.get(store or "")
        with suppress(StoreError):
            for row in source.turns_from(run_id, _TURNS_FOLLOWED) if source else ():
                runs.append(self._reading.run(row, Trace()))
                if runs[-1].status is Status.FINISHED:
                    break
        return runs


def gather(settings: Settings, since: float, until: float, now: float) -> Report:
    """Raises LedgerError."""
    ledger, stores = Ledger(settings.state_dir, writable=False), _Stores(settings, now)
    until = min(until, now)
    events = [
        event
        for event in ledger.findings.history(since, until)
        if event.finding.run is None or settings.admits(event.finding.run.workspace)
    ]
    exits = [
        each._replace(jobs=[job for job in each.jobs if settings.admits(job.workspace)])
        for each in ledger.exits.between(since, until)
    ]
    exits = [each for each in exits if each.jobs or not settings.workspaces]
    stores.read(since, until, events, exits)
    runs = [run for _, run in stores.in_period.values()]
    begun = {job.run_id for each in exits for job in each.jobs}
    told_of = {event.finding.run.run_id for event in events if event.finding.run}
    log = ledger.actions.about({*told_of, *begun, *stores.unfinished, *stores.in_period})
    setbacks = [*incidents.setbacks_in(events, log)]
    setbacks += [
        incidents.failure_of(run, scrub(run.failure or "no message", settings.secrets))
        for run in runs
        if run.status is Status.ERROR and (run.ended_at or 0.0) <= until
    ]

    store_of = {
        each.run_id: each.finding.run.store
        for each in setbacks
        if each.finding and each.finding.run
    }
    works = incidents.works_of(
        setbacks, lambda run_id: stores.turns_from(run_id, store_of.get(run_id)), log, now
    )
    undone = undone_work(stores.unfinished.values(), log, settings, now)
    ids = {each.run.run_id for each in undone}
    works = [w._replace(is_undone=any(run.run_id in ids for run in w.runs[-1:])) for w in works]
    done = (a for a in log.actions if a.outcome is Outcome.DONE and since <= a.started_at <= until)
    return Report(
        since=since,
        until=until,
        undone=undone,
        incidents=incidents.incidents_of(works, events, until),
        runs=[run for run in runs if not run.call],
        actions=Counter(action.name for action in done),
        tools=_recurring(
            {tool for each in work.setbacks for tool in _tools_in(each)} for work in works
        ),
        errors=_recurring_errors(works),
        given_up=given_up(stores.in_period.values(), log, now),
        programs=ended_programs(exits, log, stores.find, ids),
        lost_bridges=[
            e for e in events if e.change is Change.FOUND and e.finding.kind is Kind.LOST_BRIDGE
        ],
        unreadable=stores.errors,
    )


def _tools_in(setback: Setback) -> list[str]:
    """The one that stuck, or those that went round."""
    if setback.finding is None:
        return []
    cycle = setback.finding.reason.partition(CYCLE_FOLLOWS)[2]
    looped = [
        word for call in cycle.split("; ") if (word := call.partition(" ")[0]).lower() in STORED
    ]
    return looped or [call.name for call in setback.finding.open_calls[-1:]]


def _recurring(groups: Iterable[set[str]]) -> list[tuple[str, int]]:
    counts = Counter(name for group in groups for name in sorted(group))
    return [(name, times) for name, times in counts.most_common(_RECURRING_LISTED) if times > 1]


def _recurring_errors(works: list[Work]) -> list[tuple[str, int]]:
    errors = [{each.error for each in work.setbacks if each.error} for work in works]
    example = {gist(error): error for own in errors for error in own}
    return [
        (example[name], times) for name, times in _recurring(set(map(gist, own)) for own in errors)
    ]
