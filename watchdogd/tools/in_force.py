"""Whose settings a command speaks for: those of the watchdogd at work, unless it has its own."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from watchdogd import config
from watchdogd.config.settings import Settings
from watchdogd.config.shared import adopted
from watchdogd.core.facts.attachment import Attachment
from watchdogd.core.settings import Budgets
from watchdogd.core.text import span
from watchdogd.ledger.heartbeat import Beat, last_beat, live_beats, note_of

_BAD_NOTE = (ValueError, TypeError, KeyError, AttributeError)


class Daemon(NamedTuple):
    beat: Beat
    pid: int | None = None
    """None if it says nothing of itself, as one of an earlier version does."""
    started_at: float | None = None
    hook: str | None = None
    notify_urls: int = 0

    def describe(self) -> str:
        about = (
            f"pid {self.pid}, up {span(time.time() - self.started_at)}, " if self.started_at else ""
        )
        state = "running" if self.beat.fresh else "not checking runs; restart it"
        return f"{state} ({about}last check {span(self.beat.age)} ago)"


class Supervisor(NamedTuple):
    """A `watchdogd run` that is at work."""

    pid: int
    command: str
    mark: str
    """The records of its program carry this, if that is attached."""
    settings: Settings
    """With no stores."""
    stores: tuple[str, ...]
    run_ids: frozenset[str]

    def watches(self, run_id: str, record: Attachment | None) -> bool:
        return run_id in self.run_ids or (record is not None and record.mark == self.mark)


class InForce(NamedTuple):
    settings: Settings
    daemon: Daemon | None
    are_the_daemons: bool
    supervisors: tuple[Supervisor, ...] = ()
    has_own: bool = False
    """The command was given settings, and then speaks for no other watchdogd."""

    @property
    def source(self) -> str:
        return "daemon" if self.are_the_daemons else "own"

    @property
    def whose(self) -> str:
        if self.daemon and self.are_the_daemons:
            return f"the running daemon's (pid {self.daemon.pid})"
        return "this command's own, " + ("not the daemon's" if self.daemon else "as no daemon runs")

    @property
    def spoken_for(self) -> tuple[Supervisor, ...]:
        return () if self.has_own else self.supervisors

    def comes_before_daemon(self, of_supervisor: Settings) -> bool:
        """Of a run that both watch: whether the policy to show is that of the `watchdogd run`."""
        return _acts(of_supervisor) or not (self.are_the_daemons and _acts(self.settings))

    def budgets_of(self, run_id: str) -> Budgets:
        """Those that `status` shows for the run."""
        watching = (each.settings for each in self.spoken_for if run_id in each.run_ids)
        return next(filter(self.comes_before_daemon, watching), self.settings).general.budgets

    @property
    def with_all_stores(self) -> Settings:
        """For finding a run, which may be in a store that only a `watchdogd run` knows of."""
        more = (store for each in self.spoken_for for store in each.stores)
        return replace(self.settings, stores=tuple(dict.fromkeys((*self.settings.stores, *more))))


def _acts(settings: Settings) -> bool:
    return settings.acts and not settings.dry_run


def in_force(flags: config.Flags, *, any_config: bool = False) -> InForce:
    """Raises ConfigError for a bad config that would be used, unless `any_config` will do."""
    lenient = config.load_what_is_right(flags)
    daemon, theirs = None, None
    if beat := last_beat(lenient.state_dir):
        daemon = Daemon(beat)
        with suppress(*_BAD_NOTE):
            note = json.loads(note_of(beat))
            theirs = adopted(note["settings"], lenient)
            daemon = Daemon(beat, *(note[name] for name in Daemon._fields[1:]))
    supervisors = tuple(sorted(_supervisors(lenient), key=lambda each: each.pid))
    has_own = bool(flags.config or flags.sets or flags.stores or flags.action or flags.idle)
    if theirs and not has_own:
        return InForce(theirs, daemon, True, supervisors)
    settings = lenient if any_config else config.load(flags, resends=False)
    return InForce(settings, daemon, False, supervisors, has_own)


def _supervisors(own: Settings) -> Iterator[Supervisor]:
    """One that is stopped, as by Ctrl-Z, does nothing and is left out."""
    for beat in (each for each in live_beats(own.state_dir, "run") if each.fresh):
        with suppress(*_BAD_NOTE):
            note = json.loads(note_of(beat))
            settings = replace(adopted(note["settings"], own), stores=())
            stores, run_ids = tuple(note["stores"]), frozenset(note["runs"])
            yield Supervisor(note["pid"], note["command"], note["mark"], settings, stores, run_ids)
