"""Whose settings a command speaks for: the running daemon's, unless it is given its own."""

import json
import time
from contextlib import suppress
from typing import NamedTuple

from watchdogd import config
from watchdogd.config.settings import Settings
from watchdogd.config.shared import adopted
from watchdogd.core.text import span
from watchdogd.ledger.heartbeat import Beat, last_beat, note_of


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
        state = "running" if self.beat.fresh else "not sweeping; restart it"
        return f"{state} ({about}last sweep {span(self.beat.age)} ago)"


class InForce(NamedTuple):
    settings: Settings
    daemon: Daemon | None
    are_the_daemons: bool

    @property
    def source(self) -> str:
        return "daemon" if self.are_the_daemons else "own"

    @property
    def whose(self) -> str:
        if self.daemon and self.are_the_daemons:
            return f"the running daemon's (pid {self.daemon.pid})"
        return "this command's own, " + ("not the daemon's" if self.daemon else "as no daemon runs")


def in_force(flags: config.Flags, *, any_config: bool = False) -> InForce:
    """Raises ConfigError for a bad config that would be used, unless `any_config` will do."""
    lenient = config.load_what_is_right(flags)
    daemon, theirs = None, None
    if beat := last_beat(lenient.state_dir):
        daemon = Daemon(beat)
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            note = json.loads(note_of(beat))
            theirs = adopted(note["settings"], lenient)
            daemon = Daemon(beat, *(note[name] for name in Daemon._fields[1:]))
    has_own = flags.config or flags.sets or flags.stores or flags.action or flags.idle
    if theirs and not has_own:
        return InForce(theirs, daemon, True)
    return InForce(lenient if any_config else config.load(flags, resends=False), daemon, False)
