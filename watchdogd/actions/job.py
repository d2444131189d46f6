"""An action as its worker sees it: the run, the ledger row, and the checks before acting."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from watchdogd.actions.order import Order
from watchdogd.core.errors import StoreError
from watchdogd.core.model import Run, Store
from watchdogd.core.owners import Evidence, Owner
from watchdogd.core.text import scrub, span
from watchdogd.ledger import Ledger
from watchdogd.owners.holders import Owners
from watchdogd.stores.fleet import source_at

Changes = dict[str, object]
"""Columns of the action's row."""


# Not Exceptions: they are raised from signal handlers, and must pass the SDK's own `except`s.
class CalledOff(BaseException):
    pass


class Hung(BaseException):
    pass


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    def expire(signum: int, frame: FrameType | None) -> None:
        raise Hung(f"the SDK's bridge did not answer within {span(seconds)}")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Job:
    def __init__(self, order: Order) -> None:
        self.order = order
        self.ledger = Ledger(order.state_dir, writable=True)
        self.source = source_at(order.store)
        self.followed = frozenset({order.run_id})
        self.committed = False
        self.stopping = False
        self.may_interrupt = False

    def on_stop(self, signum: int, frame: FrameType | None) -> None:
        self.stopping = True
        if self.may_interrupt:
            self.may_interrupt = False
            raise CalledOff("watchdogd was stopping.")

    def clean(self, text: object) -> str:
        """One line, and not the whole of a bridge's stack trace."""
        return scrub(" ".join(str(text).split()), self.order.secrets, 400)

    def record(self, **changes: object) -> None:
        self.ledger.update(self.order.action_id, if_open=False, **changes)
        with suppress(OSError):
            os.write(1, b"\n")

    def store(self) -> Store:
        self.source.expire()
        store = self.source.read(time.time(), 0.0, self.followed)
        if store.error:
            raise StoreError(f"the store cannot be read. {store.error}")
        return store

    def run(self) -> Run:
        if (run := self.store().run(self.order.run_id)) is None:
            raise CalledOff("The run is no longer in its store.")
        return run

    def unchanged(self) -> Run:
        """The run, if it is still as it was judged."""
        run = self.run()
        if not run.is_latest and not run.active:
            raise CalledOff("The agent has had a newer turn, so it was left alone.")
        if self.order.mark not in (None, run.fingerprint):
            now = "woke up" if run.active else f"changed, and is now {run.status}"
            raise CalledOff(f"The run {now}, so it was left alone.")
        return run

    def evidence(self) -> Evidence:
        """A fresh look at the owner, who must be no more alive than when it was judged."""
        run = self.unchanged()
        evidence = Owners().of([(self.source.store, run)])[self.order.store, run.run_id]
        if evidence.holders.unlocked:
            raise CalledOff("A process has the store open without its locks.")
        if any(process.stopped for process in evidence.suspects):
            raise CalledOff("The run's program has been stopped, as in a debugger.")
        if self.order.owner_gone and evidence.owner is Owner.ALIVE:
            raise CalledOff(f"The run's program is there after all: {evidence.why}.")
        return evidence

    def commit(self) -> Run:
        """The last thing before acting. The write is slow, so the last look comes after it."""
        self.may_interrupt = False
        if self.stopping:
            raise CalledOff("watchdogd was stopping.")
        self.record(committed=True)
        run = self.unchanged()
        self.committed = True
        return run
