"""Where what a sweep tells goes: the log, the metrics, and the receivers of notifications."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from watchdogd.config.settings import Settings
from watchdogd.core.telling.lifecycle import Moment
from watchdogd.core.telling.reports import Announcement, UnreadableStore
from watchdogd.ledger import Ledger
from watchdogd.ledger.trouble import LedgerTrouble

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

    @property
    def courier_of_changes(self) -> "Courier | None":
        """None if receivers want only alerts."""
        return self.courier if self.courier and not self.courier.alerter else None

    def alert(
        self,
        moment: Moment,
        unreadable: Sequence[UnreadableStore],
        ledger: Ledger,
        trouble: LedgerTrouble,
    ) -> None:
        """After every sweep, since a job can come to need a person with no change to tell."""
        courier = self.courier
        if courier and courier.alerter and ledger.writable:
            has_sent = courier.alerter.after_sweep(moment, unreadable, ledger, trouble)
            if has_sent:
                courier.wake()

    def show(self, told: Announcement | UnreadableStore) -> None:
        for show in self.shows:
            show(told)
