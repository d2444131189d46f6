"""What the ledger recorded in the period. Failures are not taken from it: the stores have them."""

import sys
from collections import defaultdict
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.findings import Kind
from watchdogd.core.telling.reports import (
    CYCLE_FOLLOWS,
    Announcement,
    Change,
    FindingReport,
    Resolution,
    RunReport,
)
from watchdogd.core.telling.words import finding_words
from watchdogd.core.tools import STORED
from watchdogd.ledger import Ledger
from watchdogd.ledger.periods import found_and_resolved
from watchdogd.tools.report.agents import Agent
from watchdogd.tools.report.setbacks import Moment, Setback, Trouble

_TROUBLES = {
    Kind.STUCK_RUN: Trouble.HANG,
    Kind.QUIET_RUN: Trouble.HANG,
    Kind.LOOPING_RUN: Trouble.LOOP,
    Kind.RETRY_LOOP: Trouble.LOOP,
    Kind.RUNAWAY_RUN: Trouble.RUNAWAY,
}


class TroubledRun(NamedTuple):
    store: str
    agent: Agent
    setbacks: list[Setback]


class RecordedOutage(NamedTuple):
    found_at: float
    error: str
    run_ids: tuple[str, ...]
    """Those that had failed when it was found."""
    ended_at: float | None = None
    has_recovered: bool = False


class LostBridge(NamedTuple):
    at: float
    process: str
    workspace: str


class Recorded:
    def __init__(self, ledger: Ledger, settings: Settings, since: float, until: float) -> None:
        """Raises LedgerError."""
        self.run_ids: set[str] = set()
        """Of every run or process that had a finding."""
        self.troubled: dict[str, TroubledRun] = {}
        self.outages: list[RecordedOutage] = []
        self.lost_bridges: list[LostBridge] = []
        self.attached_stores: set[str] = set()
        self._standing: dict[str, int] = {}
        """By finding: its place in `outages`, or among its run's setbacks."""
        for event in found_and_resolved(ledger, since, until):
            if (run := event.finding.run) is None:
                self._add_of_outage(event)
            elif settings.admits(run.workspace):
                self._add_of_run(event, run)
        self._standing.clear()

    def troubled_by_store(self) -> dict[str, list[str]]:
        by_store = defaultdict(list)
        for run_id, troubled in self.troubled.items():
            by_store[troubled.store].append(run_id)
        return by_store

    def _add_of_outage(self, event: Announcement) -> None:
        finding = event.finding
        if event.change is Change.FOUND:
            self._standing[finding.id] = len(self.outages)
            self.outages += [RecordedOutage(event.at, finding.subject.error or "", finding.run_ids)]
        elif (place := self._standing.pop(finding.id, None)) is not None:
            self.outages[place] = self.outages[place]._replace(
                ended_at=event.at, has_recovered=event.resolution is Resolution.RECOVERED
            )

    def _add_of_run(self, event: Announcement, run: RunReport) -> None:
        finding = event.finding
        self.run_ids.add(run_id := sys.intern(run.run_id))
        if run.attached:
            self.attached_stores.add(run.store)
        if event.change is Change.RESOLVED:
            place = self._standing.pop(finding.id, None)
            if place is not None and event.resolution is Resolution.RECOVERED:
                setbacks = self.troubled[run_id].setbacks
                setbacks[place] = setbacks[place]._replace(recovered_at=event.at)
        elif finding.kind is Kind.LOST_BRIDGE:
            self.lost_bridges.append(LostBridge(event.at, run_id, run.workspace))
        elif finding.kind in _TROUBLES:
            agent = Agent(run.agent_id, run.agent_name, sys.intern(run.workspace))
            own = self.troubled.setdefault(run_id, TroubledRun(sys.intern(run.store), agent, []))
            self._standing[finding.id] = len(own.setbacks)
            own.setbacks.append(_setback(event, run))


def _setback(found: Announcement, run: RunReport) -> Setback:
    finding = found.finding
    calls = "".join(f" Waiting for: {c.name} {c.summary}" for c in finding.open_calls[-1:])
    return Setback(
        run_id=sys.intern(run.run_id),
        trouble=Trouble.CRASH if run.owner is Owner.GONE else _TROUBLES[finding.kind],
        since=finding.since or found.at - run.silent_seconds,
        told=Moment(found.at, sys.intern(f"{finding_words(finding)}."), finding.reason + calls),
        tools=_tools_in(finding),
        is_notice=not finding.is_problem,
    )


def _tools_in(finding: FindingReport) -> tuple[str, ...]:
    cycle = finding.reason.partition(CYCLE_FOLLOWS)[2]
    words = (call.partition(" ")[0] for call in cycle.split("; "))
    looped = [word for word in words if word.lower() in STORED]
    return tuple(map(sys.intern, looped or [call.name for call in finding.open_calls[-1:]]))
