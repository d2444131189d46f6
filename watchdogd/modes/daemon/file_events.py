"""Hearing at once of a new workspace or a changed config. It only wakes the sweep, which looks."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from watchdogd.core.errors import StoreError
from watchdogd.stores.discovery import INDEX, JSONL_RUNS
from watchdogd.stores.source import Signature, signature

MAX_ROOTS_HEARD = 8
"""Each costs a thread. Any more are only polled."""
CONFIG_SETTLES_IN = 0.3

_APPEARS: list[type[events.FileSystemEvent]] = [
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.FileCreatedEvent,
    events.FileMovedEvent,
]


class _Handler(events.FileSystemEventHandler):
    def __init__(self, react: Callable[[events.FileSystemEvent], None]) -> None:
        self._react = react

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._react(event)


class FileEvents:
    def __init__(self, config: str, wake: Callable[[], None]) -> None:
        self._config = config
        self._wake = wake
        self._loaded = self._seen = self._config_now()
        self._seen_at = 0.0
        self._watches: dict[tuple[str, bool], ObservedWatch | None] = {}
        self._observer = Observer()
        self._observer.start()

    def _config_now(self) -> Signature:
        """It follows links, so a ConfigMap's swap of `..data` shows as a new file."""
        try:
            return signature((self._config,))
        except (OSError, StoreError):
            return ()

    @property
    def config_is_changing(self) -> bool:
        return self._seen != self._loaded

    def config_moved(self) -> bool:
        """Whether it has changed since `config_changed` last looked."""
        return self._config_now() != self._seen

    def config_changed(self) -> bool:
        """True once for each change, when it has settled: half a config may be a valid one."""
        if (current := self._config_now()) != self._seen:
            self._seen, self._seen_at = current, time.monotonic()
        if self.config_is_changing and time.monotonic() - self._seen_at >= CONFIG_SETTLES_IN:
            self._loaded = current
            return True
        return False

    def watch(self, roots: tuple[str, ...]) -> None:
        """Only the roots themselves: a recursive watch would grow with every agent ever made."""
        wanted = {(root, False) for root in roots[:MAX_ROOTS_HEARD]}
        wanted.add((os.path.dirname(self._config), True))
        for key in self._watches.keys() - wanted:
            if watch := self._watches.pop(key):
                with suppress(KeyError):
                    self._observer.unschedule(watch)
        for folder, is_config in wanted - self._watches.keys():
            if os.path.isdir(folder):
                self._watches[folder, is_config] = self._schedule(folder, is_config)

    def _schedule(self, folder: str, is_config: bool) -> ObservedWatch | None:
        handler = _Handler(self._beside_config if is_config else self._under_root)
        kinds = [*_APPEARS, events.FileClosedEvent] if is_config else _APPEARS
        try:
            return self._observer.schedule(handler, folder, event_filter=kinds)
        except OSError:
            # Out of inotify watches, say. The poll still finds everything.
            return None

    def _beside_config(self, event: events.FileSystemEvent) -> None:
        if self.config_moved():
            self._wake()

    def _under_root(self, event: events.FileSystemEvent) -> None:
        if event.is_directory or os.path.basename(event.src_path) in (INDEX, JSONL_RUNS):
            self._wake()

    def close(self) -> None:
        self._observer.stop()
