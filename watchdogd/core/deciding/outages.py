"""How a failed attached run goes through an outage: when it is probed, and what it is owed."""

import math

from watchdogd.core.facts.action_log import ActionName, Outcome
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.error_classes import attempts_allowed
from watchdogd.core.judging.findings import Case
from watchdogd.core.judging.outage import Outage
from watchdogd.core.judging.probes import can_probe, probing

FIRST_WAIT = 15.0
SLOW_FAILURE = 10.0
"""A run that takes longer to fail, with no output, has been retried by the SDK already."""


def wait_after(tries: int, case: Case) -> float:
    """Before the service is tried again, when it has failed that many times in a row."""
    return min(FIRST_WAIT * 2.0 ** min(tries - 1, 64), case.settings.resend.cooldown)


def attempts_spent(case: Case) -> int:
    used = case.log.attempts_used(case.run.run_id)
    if not case.driver.works_from_inside:
        return used
    # Its program waits meanwhile, so a send that keeps failing cannot be tried for ever.
    tries = case.log.on(case.run.run_id, ActionName.RESEND)
    return used + sum(action.outcome is Outcome.FAILED for action in tries)


def has_try_left(case: Case) -> bool:
    return attempts_spent(case) < attempts_allowed(case.error_class, case.settings.resend.attempts)


def awaits_probe(case: Case) -> bool:
    """Whether a probe must say what to do: the service may be down, or the run has no try left."""
    known, run, resend = probing(case), case.run, case.settings.resend
    if known is None or resend.attempts == 0:
        return False
    if known.met_outage or known.is_answered:
        return known.is_down
    # In an outage the SDK's own retries would make the next try as slow. A probe has none.
    slow = min(SLOW_FAILURE, resend.max_wait or math.inf)
    return (run.ended_at or 0.0) - run.started_at > slow or not has_try_left(case)


def is_outage_try(case: Case, outage: Outage | None) -> bool:
    """A resend of this run uses no attempt, since the fault was not the job's.

    Where there can be no probe, such a resend is itself the test of the service.
    """
    if can_probe(case):
        return bool((known := probing(case)) and known.met_outage)
    if not (outage and case.driver.works_from_inside and case.run.status is Status.ERROR):
        return False
    is_worth_a_try = attempts_allowed(case.error_class, 1) > 0 and not case.run.call
    return outage.covers(case.run) or is_worth_a_try
