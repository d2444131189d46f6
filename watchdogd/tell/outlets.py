"""Where what a sweep tells goes: the log, the receivers of notifications, and the metrics."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from watchdogd.config.settings import Settings
from watchdogd.core.report import Json

if TYPE_CHECKING:
    from watchdogd.tell.notify import Notifier

Show = Callable[[Json, list[Json]], None]
"""Takes an event, and those of its finding's actions that are new."""


class Outlets:
    def __init__(self, show: Show, warning: Callable[[str], None]) -> None:
        self.shows = [show]
        self._warning = warning
        self._notifier: Notifier | None = None

    def notify_as(self, settings: Settings) -> None:
        """Raises ConfigError, and then nothing has changed."""
        notifier = None
        if (settings.notify.urls or settings.notify.command) and not settings.dry_run:
            from watchdogd.tell.notify import Notifier

            notifier = Notifier(settings, self._warning)
        if self._notifier:
            self._notifier.retire()
        self._notifier = notifier

    def event(self, event: Json, fresh: list[Json], *, notify: bool) -> None:
        if notify and self._notifier:
            self._notifier.send(event)
        for show in self.shows:
            show(event, fresh)

    def warning(self, message: str) -> None:
        self._warning(message)

    def close(self) -> None:
        if self._notifier:
            self._notifier.close()
