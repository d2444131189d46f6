"""The process that carries out one action. It holds the action's claim for as long as it lives."""

import json
import signal
import sys
import time

from watchdogd.actions import outcomes
from watchdogd.actions.job import CalledOff, Changes, Hung, Job
from watchdogd.actions.order import Order
from watchdogd.core.action_log import ActionName, Outcome
from watchdogd.core.errors import LedgerError
from watchdogd.ledger import claims


def _carry_out(job: Job) -> Changes:
    if job.order.step == ActionName.TERMINATE:
        from watchdogd.actions.terminate import terminate as step
    elif job.order.step == ActionName.CANCEL:
        from watchdogd.actions.cancel import cancel as step
    else:
        from watchdogd.actions.resend import resend as step
    return step(job)


def _outcome(job: Job) -> Changes:
    try:
        try:
            job.may_interrupt = True
            return _carry_out(job)
        finally:
            job.may_interrupt = False
    except CalledOff as why:
        return {"outcome": Outcome.CALLED_OFF, "reason": str(why), "committed": job.committed}
    except (Exception, Hung) as error:
        # Once it may have taken effect, only the store can say, and the next sweep asks it.
        cause = job.clean(error) or type(error).__name__
        if job.committed:
            sys.exit(cause)
        return outcomes.failure(job.order.step, cause)


def main() -> None:
    job = Job(Order(**json.load(sys.stdin)))
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, job.on_stop)
    changes = _outcome(job)
    try:
        job.record(closed_at=time.time(), **changes)
    except LedgerError as error:
        sys.exit(str(error))
    claims.drop(job.ledger.claim_path(job.order.claim))
