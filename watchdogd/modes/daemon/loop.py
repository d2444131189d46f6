"""The daemon. File events, signals and workers only wake the one thread that sweeps."""

import signal
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from watchdogd import __version__, config
from watchdogd.config.describe import policy_words
from watchdogd.config.settings import Notify, Settings
from watchdogd.config.shared import daemon_note
from watchdogd.core.deciding.gate.safety import RECOVERY
from watchdogd.core.errors import ConfigError
from watchdogd.core.text import count, scrub, span
from watchdogd.ledger.heartbeat import Heartbeat
from watchdogd.modes.clock_watch import ClockWatch
from watchdogd.modes.daemon import systemd
from watchdogd.modes.daemon.file_events import CONFIG_SETTLES_IN, FileEvents
from watchdogd.modes.daemon.timer import Chore, Timer
from watchdogd.sweep.overview import with_overview
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweep, Sweeper
from watchdogd.sweep.wake import Wake
from watchdogd.tell.outlets import Outlets

if TYPE_CHECKING:
    from watchdogd.tell.metrics import Metrics

FASTEST_POLL = 0.1
"""Any faster, and we would take CPU from the programs that we watch."""


class Daemon:
    def __init__(
        self,
        flags: config.Flags,
        outlets: Outlets,
        say: Callable[[str], None],
        *,
        report_on_bad_config: bool,
    ) -> None:
        self._flags, self._outlets, self._say = flags, outlets, say
        self._due = {Chore.PRUNE}
        self._wake = Wake()
        # Before the load, so that a change made during it is not missed.
        self._files = FileEvents(config.config_path(flags), self._wake.set)
        self._config_refused = False
        self._settings = self._first_settings(report_on_bad_config)
        self._sweeper = Sweeper(self._settings.state_dir, outlets, self._wake)
        self._heartbeat = Heartbeat(self._settings.state_dir)
        self._clock = ClockWatch(self._wake.set)
        self._timer = Timer(self._ask, self._wake)
        self._metrics: Metrics | None = None
        self._failure = self._note = ""
        self._started_at = time.time()

    def _first_settings(self, report_on_bad_config: bool) -> Settings:
        try:
            settings = config.load(self._flags)
            self._outlets.notify_as(settings)
        except ConfigError as error:
            if not report_on_bad_config:
                raise
            mistakes = " | ".join(error.mistakes)
            self._outlets.warning(f"Only reporting until the config is mended. {mistakes}")
            self._config_refused = True
            return replace(config.load_what_is_right(self._flags), notify=Notify())
        return settings

    @property
    def _poll(self) -> float:
        return max(min(self._settings.poll, systemd.ping_interval()), FASTEST_POLL)

    @property
    def _scope(self) -> Scope:
        return Scope(self._settings, records=True, sees_programs=True, keeps_backlog=True)

    def _ask(self, chore: Chore) -> None:
        self._due.add(chore)
        self._wake.set()

    def _take(self, chore: Chore) -> bool:
        due = chore in self._due
        if due:
            self._due.discard(chore)
        return due

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self._ask(Chore.STOP))
        signal.signal(signal.SIGINT, lambda *_: self._ask(Chore.STOP))
        signal.signal(signal.SIGHUP, lambda *_: self._ask(Chore.RELOAD))
        self._listen()
        self._sweeper.answerer.listen(Scope(self._settings, records=True))
        self._timer.repeat(self._poll)
        self._announce(f"watchdogd {__version__} is")
        try:
            while Chore.STOP not in self._due:
                self._round()
                self._timer.wait()
        finally:
            self._shut_down()

    def _listen(self) -> None:
        if address := self._settings.listen:
            from watchdogd.tell.metrics import Metrics, serve

            self._metrics = Metrics()
            self._metrics.config_error.set(self._config_refused)
            self._outlets.shows.append(self._metrics.count)
            heartbeat = self._heartbeat
            port = serve(
                address, self._metrics, lambda: bool(heartbeat.last and heartbeat.last.fresh)
            )
            self._say(f"Serving /metrics and /healthz on {address[0]}:{port}.")

    def _announce(self, lead: str) -> None:
        settings = self._settings
        self._say(
            f"{lead} watching {', '.join(settings.stores)} every {span(settings.poll)}. "
            f"Policy: {policy_words(settings)}."
        )
        for warning in config.warnings_about(settings):
            self._outlets.warning(warning)
        self._note = daemon_note(settings, self._started_at)

    def _round(self) -> None:
        try:
            changed = self._files.config_changed()
            if (not self._files.config_is_changing and self._take(Chore.RELOAD)) or changed:
                systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
                self._reload()
            self._files.watch(self._settings.stores)
            self._sweep()
            self._failure = ""
        except Exception as error:
            # There is no heartbeat for this round, so a fault that lasts gets us restarted.
            failure = scrub(f"{type(error).__name__}: {error}", self._settings.secrets)
            if failure != self._failure:
                self._outlets.warning(f"A sweep failed ({failure}). Please report this as a bug.")
            self._failure = failure
        if self._files.config_is_changing:
            self._timer.sweep_in(CONFIG_SETTLES_IN)

    def _sweep(self) -> None:
        now, began = time.time(), time.monotonic()
        sweeper, settings = self._sweeper, self._settings
        if before := self._clock.jumped_from():
            sweeper.reader.clock_stepped(now := time.time(), before)
            self._say(f"Time jumped; live programs get {span(RECOVERY)} before any action.")
        if self._take(Chore.REFRESH):
            sweeper.reader.distrust_file_times(now)
        sweep = sweeper.sweep(self._scope, now)
        if (due := sweep.next_due()) and due < now + self._poll:
            self._timer.sweep_in(due - time.time())
        if self._take(Chore.PRUNE):
            sweeper.prune(settings, now)
        self._heartbeat.beat(settings.poll, with_overview(self._note, sweep, settings))
        if self._metrics:
            took = time.monotonic() - began
            self._metrics.swept(
                sweep.judgement, sweep.reports, sweep.pauses, sweep.ledger_error, took
            )
        # A start or a reload is complete only now that the heartbeat shows it to other commands.
        systemd.notify("READY=1", "WATCHDOG=1", f"STATUS={_status(sweep)}")

    def _reload(self) -> None:
        old = self._settings
        refused = False
        try:
            new = config.load(self._flags)
            if self._files.config_moved():
                # We may have read half of it. It is loaded again once it has settled.
                return
            if new.notify != old.notify:
                self._outlets.notify_as(replace(new, state_dir=old.state_dir))
        except ConfigError as error:
            refused = True
            self._outlets.warning(f"Keeping the old config. {' | '.join(error.mistakes)}")
        else:
            if (new.state_dir, new.listen) != (old.state_dir, old.listen):
                self._outlets.warning("state_dir and listen change only when watchdogd restarts.")
            self._settings = replace(new, state_dir=old.state_dir, listen=old.listen)
            self._timer.repeat(self._poll)
            self._announce("Reloaded the config; now")
            for warning in config.overridden(self._flags):
                self._outlets.warning(warning)
        if self._metrics:
            self._metrics.config_error.set(refused)

    def _shut_down(self) -> None:
        systemd.notify("STOPPING=1")
        self._files.close()
        self._sweeper.actor.stop()
        if self._sweeper.actor.own:
            self._sweeper.sweep(self._scope, time.time())
        self._sweeper.answerer.close()
        if self._outlets.courier:
            self._outlets.courier.close()
        self._heartbeat.close()
        self._say("Stopped.")


def _status(sweep: Sweep) -> str:
    judgement = sweep.judgement
    parts = [
        count(len(judgement.sdk_stores), "store"),
        count(len(judgement.active_cases), "active run"),
        count(sum(report.is_problem for report in sweep.reports), "problem"),
    ]
    if unread := sum(store.error is not None for store in judgement.stores):
        parts.append(f"{unread} unreadable")
    return ", ".join(parts)
