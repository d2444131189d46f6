"""Marking a run CANCELLED through the SDK, which frees its agent."""

import time

from watchdogd.actions import bridge, outcomes
from watchdogd.actions.job import CalledOff, Changes, Hung, Job, deadline
from watchdogd.core.model import Run, Status
from watchdogd.core.rules import LET_GO_WITHIN


def cancel(job: Job) -> Changes:
    run = job.unchanged()
    if not run.active:
        raise CalledOff(f"The run had already ended, as {run.status}.")
    with bridge.onto_store(job, run.workspace, users_files=False) as client:
        job.evidence()
        with deadline(job.order.bridge_timeout):
            handle = client.get_run(run.run_id, {"runtime": "local", "cwd": run.workspace})
        before = job.commit()
        try:
            with deadline(job.order.bridge_timeout):
                handle.cancel()
        except (Exception, Hung):
            # It raises when it races the run's own end, and it may raise after taking effect.
            if job.run().active:
                raise
    after = _once_answered(job)
    if after.fingerprint == before.fingerprint:
        return outcomes.failure("cancel", "the SDK took the call, but the store did not change")
    return outcomes.of_cancel(after, owner_gone=job.order.owner_gone)


def _once_answered(job: Job) -> Run:
    """A guarded owner lets go at once. A busy one may write RUNNING back over our cancel."""
    until = time.monotonic() + (0 if job.order.owner_gone else LET_GO_WITHIN)
    while True:
        run = job.run()
        waiting = run.status is Status.CANCELLED and not run.let_go
        if not waiting or job.stopping or time.monotonic() >= until:
            return run
        time.sleep(0.1)
