"""The process that carries out a batch of actions. It holds their claim for as long as it lives."""

import pickle
import signal
import sys
import time

from watchdogd.actions.job import Batch, CalledOff, Hung
from watchdogd.actions.table import handler_of
from watchdogd.core.errors import LedgerError
from watchdogd.ledger import claims


def _perform(batch: Batch) -> None:
    try:
        with batch.interruptible():
            handler_of(batch.jobs[0].action).perform(batch)
    except (CalledOff, Exception, Hung) as error:
        for job in batch.jobs:
            if not job.is_over:
                job.give_up(error)


def _close(batch: Batch) -> None:
    """A job with no result stays open, and the next sweep settles it."""
    with batch.ledger.writing():
        for job in batch.jobs:
            if job.result:
                closed = {"closed_at": time.time(), "committed": job.committed}
                batch.ledger.actions.record(job.action.id, job.result, **closed)


def main() -> None:
    batch = Batch(pickle.load(sys.stdin.buffer))
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, batch.on_stop)
    _perform(batch)
    try:
        _close(batch)
    except LedgerError as error:
        sys.exit(str(error))
    claims.drop(batch.ledger.claim_path(batch.assignment.claim))
    sys.exit(next((job.crash for job in batch.jobs if job.crash), None))
