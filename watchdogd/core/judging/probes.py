"""What probes have shown about a failed run: whether the fault is the service's or the job's."""

import zlib
from itertools import takewhile
from typing import NamedTuple

from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.core.judging.error_classes import likeness
from watchdogd.core.judging.findings import Case
from watchdogd.core.judging.outage import failed_without_output
from watchdogd.core.text import MINUTE

_TRIES_AT_PROBING = 2


class Probing(NamedTuple):
    trouble: str
    """Runs with the same one share their probes."""
    failed_in_a_row: list[Action]
    """The latest probes, if they failed as the run did. The last one comes first."""
    is_answered: bool
    """A probe has given its verdict since the run failed, or its program can send none."""
    met_outage: bool
    """A probe failed as the run did, just before the run or since."""

    @property
    def is_down(self) -> bool:
        """As far as is known."""
        return self.met_outage and bool(self.failed_in_a_row)


def can_probe(case: Case) -> bool:
    record = case.driver.record if case.driver.works_from_inside else None
    return bool(record and record.probe_group and case.settings.resend.probe)


def probing(case: Case) -> Probing | None:
    """None for a run that no probe can say anything about."""
    run, record = case.run, case.driver.record
    if not (record and can_probe(case) and failed_without_output(run)):
        return None
    if not case.error_class.may_pass:
        return None
    error = likeness(run.failure or "", case.settings.errors)
    trouble = f"{record.probe_group}:{zlib.crc32(error.encode()):08x}"
    probes = [each for each in case.log.probes if each.verdict and each.trouble == trouble]
    own = case.log.on(run.run_id, ActionName.PROBE)
    cannot_probe = sum(each.outcome is Outcome.FAILED for each in own) >= _TRIES_AT_PROBING

    failed_at = run.ended_at or 0.0
    since = [each for each in probes if (each.closed_at or 0.0) >= failed_at]
    fresh_from = failed_at - case.settings.resend.cooldown - MINUTE
    before = [each for each in probes if fresh_from < (each.closed_at or 0.0) < failed_at]
    return Probing(
        trouble,
        failed_in_a_row=[*takewhile(case.log.shows_outage, reversed(probes))],
        is_answered=bool(since) or cannot_probe,
        met_outage=any(map(case.log.shows_outage, [*before[-1:], *since])),
    )
