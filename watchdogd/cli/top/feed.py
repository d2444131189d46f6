"""The thread that reads for `top`, so that the screen never waits for a store."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from watchdogd import config
from watchdogd.cli.looking.timeline_json import timeline_json
from watchdogd.core.errors import StoreError, WatchdogError
from watchdogd.core.telling.report_json import Json
from watchdogd.tools.explain import timeline_of
from watchdogd.tools.status import Board, Lookout

LOOKS_EVERY = 2.0
SHARE_OF_A_CORE = 0.02
"""With many runs it looks less often, to stay within this."""
LOOKS_AT_LEAST_EVERY = 15.0
_LATEST_CALLS = 50


class Feed:
    def __init__(self, flags: config.Flags, on_news: Callable[[], object]) -> None:
        self.board: Board | None = None
        self.error: str | None = None
        self.timeline: tuple[str, Json] | None = None
        """With the id of its run."""
        self._flags, self._on_news = flags, on_news
        self._selected: str | None = None
        self._due_at = 0.0
        self._wake = threading.Event()
        self._is_stopped = False

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.board.used.settings.secrets if self.board else ()

    def start(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True
        self._wake.set()

    def select(self, run_id: str | None) -> None:
        if run_id != self._selected:
            self._selected = run_id
            self._wake.set()

    def look_now(self) -> None:
        self._due_at = 0.0
        self._wake.set()

    def _read(self) -> None:
        lookout = Lookout(self._flags, lambda warning: None)
        while not self._is_stopped:
            self._wake.clear()
            if time.monotonic() >= self._due_at:
                began, is_first = time.thread_time(), self.board is None
                self._due_at = time.monotonic() + LOOKS_EVERY
                self._look(lookout)
                self._read_timeline()
                # The first look reads whole runs, and says nothing of what later ones cost.
                rest = 0.0 if is_first else (time.thread_time() - began) / SHARE_OF_A_CORE
                if self._due_at:
                    self._due_at = max(
                        self._due_at, time.monotonic() + min(rest, LOOKS_AT_LEAST_EVERY)
                    )
            else:
                self._read_timeline()
            self._on_news()
            self._wake.wait(self._due_at - time.monotonic())

    def _look(self, lookout: Lookout) -> None:
        try:
            self.board, self.error = lookout.look(), None
        except WatchdogError as error:
            self.error = str(error)
        except Exception as error:
            # A screen that looked live and was not would be worse than one that says so.
            self.error = f"A look failed ({type(error).__name__}: {error}). Please report this."

    def _read_timeline(self) -> None:
        board, run_id = self.board, self._selected
        line = board and next(
            (each for each in board.lines if each.case.run.run_id == run_id), None
        )
        if board and line and run_id:
            with suppress(StoreError, KeyError):
                timeline = timeline_of(line.case, line.source)
                timeline.spans = timeline.spans[-_LATEST_CALLS:]
                secrets = board.used.settings.secrets
                self.timeline = run_id, timeline_json(timeline, line.case, line.finding, secrets)
