"""Where what a sweep tells goes: the log, the metrics, and the receivers of notifications."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from watchdogd.config.settings import Settings
from watchdogd.core.telling.reports import Announcement, UnreadableStore

if TYPE_CHECKING:
    from watchdogd.tell.courier import Courier

Show = Callable[[Announcement | UnreadableStore], None]


class Outlets:
    def __init__(self, show: Show, warning: Callable[[str], None]) -> None:
        self.shows = [show]
        self.warning = warning
        self.courier: Courier | None = None

    def notify_as(self, settings: Settings) -> None:
        """Raises ConfigError, and then nothing has changed."""
        courier = None
        if (settings.notify.urls or settings.notify.command) and not settings.dry_run:
            from watchdogd.tell.courier import Courier

            courier = Courier(settings, self.warning)
        if self.courier:
            self.courier.retire()
        self.courier = courier

    def show(self, told: Announcement | UnreadableStore) -> None:
        for show in self.shows:
            show(told)
