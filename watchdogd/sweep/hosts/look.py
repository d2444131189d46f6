"""What one look at the processes has to go by."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from watchdogd.core.facts.owners import Process
from watchdogd.core.judging import processes as found
from watchdogd.core.judging.findings import Case
from watchdogd.owners.attached.hosts import Host
from watchdogd.sweep.read import Snapshot
from watchdogd.sweep.scope import Scope

SETTLES_IN = 2.0


class Settling:
    """Processes that end together do not end at one instant, so a state must last to count."""

    def __init__(self) -> None:
        self._before: dict[object, float] = {}
        self._since: dict[object, float] = {}
        self._now = self._new_since = 0.0

    def begin(self, now: float) -> None:
        # What is so at our very first look may have been so for long.
        self._new_since = now if self._now else 0.0
        self._before, self._since, self._now = self._since, {}, now

    def was_seen(self, state: object) -> bool:
        """At the last look."""
        return state in self._before

    def has_lasted(self, state: object) -> bool:
        """Ask at every look at which it is so."""
        self._since[state] = self._before.get(state, self._new_since)
        return self._now >= self._since[state] + SETTLES_IN

    @property
    def is_unsettled(self) -> bool:
        return any(self._now < since + SETTLES_IN for since in self._since.values())


class Look(NamedTuple):
    snapshot: Snapshot
    scope: Scope
    cases: Sequence[Case]
    run_ids: set[str]
    """Of the runs that are still in view."""
    hosts: Sequence[Host]
    owners: Mapping[str, Process | None]
    """By run."""
    settling: Settling

    def case_of(self, process: Process, folder: str) -> Case:
        settings = self.scope.settings.for_workspace(folder)
        return found.case_of(process, folder, settings, self.snapshot.log, self.snapshot.now)
