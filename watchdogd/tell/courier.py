"""Delivering what the receivers are owed. Each has its own thread, so none delays anything else."""

import fcntl
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from watchdogd.config.settings import Settings
from watchdogd.core.errors import LedgerError
from watchdogd.core.telling.alerts.alert import Alert
from watchdogd.core.telling.reports import Announcement
from watchdogd.core.text import count, span
from watchdogd.ledger import Ledger
from watchdogd.ledger.outbox import Owed
from watchdogd.tell.alerter import Alerter
from watchdogd.tell.receivers import Receiver, receivers

RETRY_AFTER = (1.0, 4.0, 15.0, 60.0)
"""The last one repeats."""
LOOKS_EVERY = 30.0
"""For what another watchdogd has left undelivered."""
PATIENCE = 10.0
"""At the end, a receiver that has taken nothing for this long is left to the next watchdogd."""
MAX_CARRIED = 1000


class Courier:
    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        """Raises ConfigError."""
        self._keep_trying = settings.notify.keep_trying
        self._routes = [_Route(receiver, settings, warn) for receiver in receivers(settings)]
        only_when_needed = settings.notify.only_when_needed
        self.alerter = Alerter(settings, self.post, self.carry) if only_when_needed else None
        """If there is one, receivers get its alerts in place of each change."""

    def _owed(self, told: Announcement | Alert) -> Owed:
        return Owed(told, time.time() + self._keep_trying)

    def post(self, told: Announcement | Alert, ledger: Ledger) -> None:
        """Within the transaction that records it, so that a crash loses neither."""
        ledger.outbox.add((route.receiver.key for route in self._routes), self._owed(told))

    def wake(self) -> None:
        for route in self._routes:
            route.news.set()

    def carry(self, told: Announcement | Alert) -> None:
        """In memory, for as long as the ledger cannot take it."""
        for route in self._routes:
            route.carry(self._owed(told))

    def retire(self) -> None:
        for route in self._routes:
            route.retire()

    def close(
        self, at_most: float = PATIENCE, stopping: Callable[[], bool] = lambda: False
    ) -> None:
        """Deliver what can be delivered in that time."""
        if self.alerter:
            self.alerter.before_exit()
        began = time.monotonic()
        for route in self._routes:
            route.finishing = True
            route.news.set()
        for route in self._routes:
            while route.thread.is_alive():
                limit = began + (min(at_most, PATIENCE) if stopping() else at_most)
                if time.monotonic() > min(limit, max(began, route.delivered_at) + PATIENCE):
                    break
                route.thread.join(0.1)
        self.retire()
        for route in self._routes:
            route.say_what_is_left()


class _Route:
    """To one receiver."""

    def __init__(self, receiver: Receiver, settings: Settings, warn: Callable[[str], None]) -> None:
        self.receiver = receiver
        self.news = threading.Event()
        self.finishing = False
        """Stop once nothing is owed."""
        self.delivered_at = 0.0
        self._warn = warn
        self._keep_trying = span(settings.notify.keep_trying)
        self._ledger = Ledger(settings.state_dir, writable=True)
        self._carried: deque[Owed] = deque()
        self._delivered: list[int] = []
        """Those that the ledger has not yet been able to forget."""
        self._failures = 0
        self._retired = self._is_clear = False
        self.thread = threading.Thread(target=self._deliver, daemon=True)
        self.thread.start()

    def carry(self, owed: Owed) -> None:
        if len(self._carried) >= MAX_CARRIED:
            name = self.receiver.name
            self._warn(
                f"{name} is {MAX_CARRIED} behind, with no ledger; a notification was dropped."
            )
        else:
            self._carried.append(owed)
        self.news.set()

    def retire(self) -> None:
        self._retired = True
        self.news.set()

    def say_what_is_left(self) -> None:
        # A send that is cut short may be repeated later, so it gets a moment to end.
        self.thread.join(1.0)
        if not self._is_clear:
            kept = f"The ledger keeps them for {self._keep_trying}, for the next watchdogd to send."
            lost = f"{len(self._carried)} are lost, since the ledger could not take them."
            self._warn(
                f"{self.receiver.name} has not taken every notification. "
                f"{lost if self._carried else kept}"
            )

    def _deliver(self) -> None:
        while not self._retired:
            self.news.clear()
            finishing = self.finishing
            with self._turn() as is_ours:
                owed = self._next()
                self._is_clear = owed is None
                if owed and is_ours and self._send(owed):
                    continue
            if owed is None and finishing:
                break
            retry_after = RETRY_AFTER[min(max(self._failures, 1), len(RETRY_AFTER)) - 1]
            self.news.wait(retry_after if owed else LOOKS_EVERY)
        self._ledger.close()

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        """False while another watchdogd that shares the ledger is sending to this receiver."""
        path = os.path.join(self._ledger.state_dir, f"notify-{self.receiver.key}.lock")
        with ExitStack() as stack:
            is_ours = True
            try:
                os.makedirs(self._ledger.state_dir, mode=0o700, exist_ok=True)
                fcntl.flock(stack.enter_context(open(path, "a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                # With a state folder that cannot be written, telling twice beats not telling.
                is_ours = not isinstance(error, BlockingIOError)
            yield is_ours

    def _next(self) -> Owed | None:
        outbox, key = self._ledger.outbox, self.receiver.key
        with suppress(LedgerError):
            self._forget_delivered()
            while self._carried:
                outbox.add([key], self._carried[0])
                self._carried.popleft()
            if dropped := outbox.drop_expired(key, time.time()):
                self._warn(
                    f"{self.receiver.name} missed {count(dropped, 'notification')}, after "
                    f"{self._keep_trying} of trying. `watchdogd history` has the record."
                )
            return outbox.next_for(key)
        return self._carried[0] if self._carried else None

    def _forget_delivered(self) -> None:
        while self._delivered:
            self._ledger.outbox.remove(self._delivered[-1])
            self._delivered.pop()

    def _send(self, owed: Owed) -> bool:
        failure = self.receiver.send(owed.told)
        with suppress(LedgerError):
            if failure is None:
                self._failures, self.delivered_at = 0, time.monotonic()
                if owed.id is None:
                    self._carried.popleft()
                else:
                    self._delivered.append(owed.id)
                    self._forget_delivered()
            else:
                self._failures += 1
                if self._failures == 1:
                    self._warn(
                        f"{self.receiver.name} did not take a notification: {failure}. "
                        f"Check its setting; we keep trying for {self._keep_trying}."
                    )
                if owed.id:
                    self._ledger.outbox.count_try(owed)
        return failure is None
