"""The holds on a probe. One is sent at a time for all the runs that failed alike."""

from collections.abc import Iterator

from watchdogd.core.deciding.gate.inputs import Situation
from watchdogd.core.deciding.holds import Hold, HoldCode
from watchdogd.core.deciding.outages import has_try_left, wait_after
from watchdogd.core.judging.findings import Case
from watchdogd.core.judging.probes import probing
from watchdogd.core.text import count, span

MAX_PROBES_AT_ONCE = 4
ANSWER_TAKES = 5.0
"""After a probe's deadline, for its program to say so."""


def holds(case: Case, situation: Situation) -> Iterator[Hold]:
    """A probe changes no run, so it needs no room under `max_actions`."""
    if (known := probing(case)) is None:
        return
    takes, run_id = situation.probe_deadline + ANSWER_TAKES, case.run.run_id
    # One that is overdue, as in a program that has been stopped, keeps no other run waiting.
    under_way = [
        probe
        for probe in situation.log.probes
        if probe.open and (probe.run_id == run_id or case.now < probe.started_at + takes)
    ]
    for probe in (each for each in under_way if each.trouble == known.trouble):
        deadline = probe.started_at + takes
        yield Hold(
            HoldCode.PROBING, "A test prompt is on its way to the service.", deadline=deadline
        )
    if known.is_down:
        # A run that has just failed may be at fault itself, and soon gets a probe of its own.
        failed = known.failed_in_a_row
        # The first probe may have been sent in place of a try, and then lengthens no wait.
        steps = len(failed) - has_try_left(case) if known.is_answered else 1
        wait = wait_after(max(steps, 1), case)
        if case.now < (until := (failed[0].closed_at or case.now) + wait):
            reason = f"{count(len(failed), 'test prompt')} failed too; the next waits {span(wait)}."
            yield Hold(HoldCode.OUTAGE, reason, until)
    if len(under_way) >= MAX_PROBES_AT_ONCE:
        yield Hold(HoldCode.BUSY, f"{len(under_way)} other test prompts are on their way.")
