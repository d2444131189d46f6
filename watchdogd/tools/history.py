"""What was found and done, from the ledger."""

import time
from collections.abc import Sequence

from watchdogd.config.settings import Settings
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.errors import NoSuchRun, UsageError
from watchdogd.core.telling.reports import ActionReport, Announcement
from watchdogd.ledger import Ledger
from watchdogd.ledger.findings import NO_RUN
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.search import matches, to_look_at


def history(
    ledger: Ledger, settings: Settings, typed_run: str | None, since: float, until: float
) -> list[Announcement]:
    """Oldest first. With a run, only it and those that resends link to it."""
    if typed_run:
        events = _of_run(ledger, settings, typed_run, since, until)
    else:
        events = ledger.findings.history(since, until)
    if settings.workspaces:
        runs = ((event, event.finding.run) for event in events)
        events = [event for event, run in runs if run and settings.admits(run.workspace)]
    return _with_news(events)


def _of_run(
    ledger: Ledger, settings: Settings, typed: str, since: float, until: float
) -> list[Announcement]:
    spellings = (typed, f"run-{typed}")
    outages = ledger.findings.history(since, until, [NO_RUN])
    named = {run for e in outages for run in e.finding.run_ids if run.startswith(spellings)}
    for prefix in spellings:
        named |= ledger.findings.runs_in_history(prefix) | ledger.actions.resent_runs(prefix)
    named = named.intersection(spellings) or named
    if len(named) > 1:
        raise UsageError(f"{typed} matches {len(named)} runs in the ledger; type more of it.")
    named = named or _latest_of_agent(settings, typed)
    log = ledger.actions.about(named)
    chain = {run for first in named for run in log.chain(first)}
    events = ledger.findings.history(since, until, [*chain, NO_RUN])
    return [event for event in events if chain.intersection(event.finding.run_ids)]


def _latest_of_agent(settings: Settings, typed: str) -> set[str]:
    now = time.time()
    try:
        return {to_look_at(matches(fleet_of(settings), typed, now), typed, now).row.run_id}
    except NoSuchRun:
        return set()


def _worth_telling(actions: Sequence[ActionReport]) -> list[ActionReport]:
    """Without a step that only waits for its turn, or is held because it has been taken."""
    taken = {(each.run_id, each.name) for each in actions if each.new_run_id}
    return [
        each
        for each in actions
        if not (each.hold is HoldCode.BUSY or (each.hold and (each.run_id, each.name) in taken))
    ]


def _with_news(events: list[Announcement]) -> list[Announcement]:
    """An event lists all of its run's actions so far. This marks those that it was the first to."""
    endings: dict[tuple[object, ...], str | None] = {}
    marked = []
    for event in events:
        new, ended = [], []
        for action in _worth_telling(event.finding.actions):
            key = (action.run_id, action.name, action.hold or action.id)
            if key not in endings:
                new.append(action)
            elif endings[key] != action.new_run_status:
                ended.append(action)
            endings[key] = action.new_run_status
        marked.append(event._replace(new_actions=tuple(new), ended_resends=tuple(ended)))
    return marked
