"""Putting a report together."""

import os
from collections import ChainMap, Counter
from collections.abc import Iterable
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.error_classes import gist
from watchdogd.ledger import Ledger
from watchdogd.ledger.exits import Exit
from watchdogd.tools.impatience import GaveUp
from watchdogd.tools.report.batches import Stores
from watchdogd.tools.report.incidents import Incident, incidents_of
from watchdogd.tools.report.jobs import Job
from watchdogd.tools.report.programs import EndedProgram, ended_program
from watchdogd.tools.report.recorded import LostBridge, Recorded
from watchdogd.tools.report.sends import with_sends_joined
from watchdogd.tools.report.tally import Tally
from watchdogd.tools.report.undone import Undone

_RECURRING_LISTED = 5


class Report(NamedTuple):
    since: float
    until: float
    now: float
    has_ledger: bool
    undone: list[Undone]
    """Latest first."""
    jobs: list[Job]
    """All that were under way in the period, oldest first."""
    troubled: list[Job]
    """Those that are in an incident."""
    incidents: list[Incident]
    runs: Counter[Status]
    actions: Counter[ActionName]
    """Those that were done in the period."""
    tools: list[tuple[str, int]]
    errors: list[tuple[str, int]]
    """With `tools`: those that were in more than one job, the commonest first."""
    given_up: list[GaveUp]
    programs: list[EndedProgram]
    lost_bridges: list[LostBridge]
    unreadable: dict[str, str]


def gather(settings: Settings, since: float, until: float, now: float) -> Report:
    """Raises LedgerError."""
    ledger, until = Ledger(settings.state_dir, writable=False), min(until, now)
    recorded = Recorded(ledger, settings, since, until)
    exits = _exits(ledger, settings, since, until)
    begun = [job for each in exits for job in each.jobs]
    stores = Stores(settings, recorded.attached_stores | {job.store for job in begun}, now)
    asked_for = recorded.troubled_by_store()
    for job in begun:
        asked_for.setdefault(job.store, []).append(job.run_id)

    tally = Tally(settings, ledger, recorded, (since, until), now)
    for batch in stores.batches(since, until):
        tally.add(batch, asked_for)
    tally.add_what_no_store_has()

    jobs = sorted(with_sends_joined(tally.jobs.values(), tally.records), key=_order)
    troubled = [job for job in jobs if job.setbacks]
    by_first_run = ChainMap(tally.jobs, tally.other_jobs)
    return Report(
        since=since,
        until=until,
        now=now,
        has_ledger=os.path.exists(ledger.path),
        undone=sorted(tally.undone.values(), key=lambda each: each.updated_at, reverse=True),
        jobs=[job for job in jobs if job.is_request],
        troubled=troubled,
        incidents=incidents_of(troubled, recorded.outages, settings.general.errors),
        runs=Counter(tally.statuses.values()),
        actions=Counter(tally.actions.values()),
        tools=_recurring(
            {tool for each in job.setbacks for tool in each.tools} for job in troubled
        ),
        errors=_recurring_errors(troubled),
        given_up=list(tally.given_up.values()),
        programs=[ended_program(each, by_first_run) for each in exits],
        lost_bridges=recorded.lost_bridges,
        unreadable=stores.errors,
    )


def _exits(ledger: Ledger, settings: Settings, since: float, until: float) -> list[Exit]:
    exits = [
        each._replace(jobs=[job for job in each.jobs if settings.admits(job.workspace)])
        for each in ledger.exits.between(since, until)
    ]
    return [each for each in exits if each.jobs or not settings.workspaces]


def _order(job: Job) -> tuple[float, str]:
    """A job whose store is gone is known only by its setbacks."""
    return job.setbacks[0].since if job.started_at is None else job.started_at, job.run_ids[0]


def _tools_in(job: Job) -> set[str]:
    return {tool for setback in job.setbacks for tool in setback.tools}


def _recurring(groups: Iterable[set[str]]) -> list[tuple[str, int]]:
    counts = Counter(name for group in groups for name in sorted(group))
    return [(name, times) for name, times in counts.most_common(_RECURRING_LISTED) if times > 1]


def _recurring_errors(jobs: list[Job]) -> list[tuple[str, int]]:
    errors = [own for job in jobs if (own := {each.error for each in job.setbacks if each.error})]
    example = {gist(error): error for own in errors for error in own}
    return [
        (example[name], times) for name, times in _recurring(set(map(gist, own)) for own in errors)
    ]
