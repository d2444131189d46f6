"""What one sweep covers, and what it may do. Each mode makes its own."""

import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.deciding.plan import Request
from watchdogd.core.facts.attachment import Attachment
from watchdogd.core.facts.model import Run, Store
from watchdogd.core.facts.owners import Process
from watchdogd.core.judging.findings import Finding
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.text import is_under


class Scope(NamedTuple):
    settings: Settings
    records: bool
    """Without it the ledger is only read, and so nothing can be done."""
    adopts: bool = True
    """Take over the findings and outcomes that earlier processes left in these stores."""
    includes: Callable[[Store, Run, Attachment | None], bool] | None = None
    """Narrows the sweep to these runs, and those that this process has resent."""
    pinned: Mapping[str, frozenset[str]] = MappingProxyType({})
    """By store: runs to read however old they are, with a look at their owners."""
    judges_only_pinned: bool = False
    """And those that can affect them: the ledger's, and ended runs that a program waits for."""
    reads_only_pinned: bool = False
    """Their stores, and those of the runs that the ledger follows. No others are looked for."""
    thorough: bool = False
    """Look at the owner of every active run, and read every recent one in full."""
    shows_waits: bool = False
    """Look for the hooks of every silent run, and not only of those that could have a finding."""
    sees_programs: bool = False
    """Give the findings about processes too."""
    keeps_backlog: bool = False
    """Leave out of `cases`, `findings` and `decisions` the problems that have not changed."""
    notices_after: float = 0.0
    """A notice about a run that ended before this is not worth reading that run for."""
    request: Request | None = None
    exits_soon: bool = False
    """It is a scan, or a person's command."""
    scan_began_with: frozenset[str] | None = None
    """In a scan's later sweeps: the runs that had a finding in its first."""
    mark: str | None = None
    """Under `watchdogd run`: what the records of its program carry."""
    attaches: bool = False
    """Under `watchdogd run --attach`."""
    bridges: Sequence[Process] = ()
    """Under `watchdogd run`: those of its program."""
    has_exited_by_itself: bool = False
    """Under `watchdogd run`: its program has ended, and was not killed."""
    abandoned_bridges: Sequence[Process] = ()
    """Under `watchdogd run`: those that its program has left, and that have no more to do."""
    program_rule: Callable[[Judgement], Finding | None] | None = None
    """Under `watchdogd run`: why its program should be ended, if it should."""

    @property
    def writes(self) -> bool:
        return self.records and not self.settings.dry_run

    @property
    def answers_programs(self) -> bool:
        """Only a watchdogd that may act tells attached programs to wait."""
        return self.writes and (self.settings.acts or self.request is not None)

    @property
    def follows_programs(self) -> bool:
        """Whether a look at each run's owner is worth its cost, which for a bare scan it is not."""
        return self.sees_programs and (self.records or self.shows_waits or self.mark is not None)

    def watches(self, store: str) -> bool:
        """A root that names a file of a JSONL store stands for that store's folder."""
        return any(
            is_under(store, root) or os.path.dirname(os.path.realpath(root)) == store
            for root in self.settings.stores
        )

    def takes_store_of(self, record: Attachment) -> bool:
        if self.mark:
            return record.mark == self.mark
        return self.settings.finds_attached_stores or record.is_start

    def is_ours(self, resumer: Attachment | None) -> bool:
        """Whether the program of this `run` has resumed an agent that another one left."""
        return resumer is not None and self.mark is not None and resumer.mark == self.mark

    def pins(self, store: Store, run: Run) -> bool:
        return run.run_id in self.pinned.get(store.path, ())
