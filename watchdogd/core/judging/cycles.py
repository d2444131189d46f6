"""What a run is repeating, how sure that is, and for how long it may go on."""

from collections.abc import Iterator
from typing import NamedTuple

from watchdogd.core import tools
from watchdogd.core.facts.model import Run
from watchdogd.core.facts.repetition import Repetition, label
from watchdogd.core.facts.shells import unseen
from watchdogd.core.facts.trace import Trace
from watchdogd.core.judging.findings import Case

SURE_STEPS, SUSPECTED_STEPS, ROUNDS = 4, 6, 2
_SPARE = 30.0


class Cycle(NamedTuple):
    repetition: Repetition
    is_sure: bool
    why: str
    """It is sure, or only suspected."""
    is_text: bool = False

    def budget(self, case: Case) -> float:
        budgets = case.settings.budgets
        return max(budgets.loop, budgets.slow_call) if self.why_a_wait(case) else budgets.loop

    def why_a_wait(self, case: Case) -> str | None:
        run, repetition = case.run, self.repetition
        if repetition.edits or self.is_text:
            return None
        if repetition.is_mostly_waiting:
            return "most of its time goes on slow calls or pauses"
        if repetition.may_do_new_work:
            return "its tools succeed, and so may do new work each time"
        if run.trace.background_task or (case.shells or unseen(run)).at_work:
            return "a background shell or subagent may be at work"
        return None

    def seconds_left(self, case: Case) -> float:
        return self.budget(case) - self.seconds(case)

    def is_going_round(self, now: float) -> bool:
        """False once its next step is long overdue."""
        return now - self.repetition.last_at <= 2 * self.repetition.longest_step + _SPARE

    def seconds(self, case: Case) -> float:
        return self.repetition.seconds - case.lost_since(self.repetition.since)


def overdue_cycle(case: Case) -> Cycle | None:
    """The surest that is past its budget. Every sweep asks, so the cheap test comes first."""
    for each in long_enough(case.run.trace):
        is_old = each.repetition.seconds >= case.settings.budgets.loop
        if is_old and each.seconds_left(case) <= 0 and not _has_begun_something_new(case.run, each):
            return each
    return None


def cycle_of(case: Case) -> Cycle | None:
    """The surest that is past its budget, or else the surest."""
    if not case.run.active:
        return None
    return overdue_cycle(case) or next(iter(cycles(case.run)), None)


def cycles(run: Run) -> list[Cycle]:
    """Those that are still going on, the surest first."""
    return [each for each in long_enough(run.trace) if not _has_begun_something_new(run, each)]


def long_enough(trace: Trace) -> Iterator[Cycle]:
    same, alike, despite_edits, difference = trace.repeats
    if trace.prose and _goes_round(trace.prose.repetition, SURE_STEPS):
        why = "it says or thinks the same sentences word for word, and makes no call"
        yield Cycle(trace.prose.repetition, is_sure=True, why=why, is_text=True)
    if _goes_round(same, SURE_STEPS):
        yield Cycle(same, is_sure=True, why="the calls and their results are the same each time")
    if _goes_round(alike, SUSPECTED_STEPS):
        yield Cycle(alike, is_sure=False, why=difference.value)
    if _goes_round(despite_edits, SUSPECTED_STEPS) and despite_edits.edits and despite_edits.fails:
        why = "the failure is the same each time, but the edits in between differ"
        yield Cycle(despite_edits, is_sure=False, why=why)


def _goes_round(repetition: Repetition, steps: int) -> bool:
    return repetition.steps >= steps and repetition.rounds >= ROUNDS


def _has_begun_something_new(run: Run, cycle: Cycle) -> bool:
    """A call is reported while its arguments still stream in, so the start of one is not new."""
    if cycle.is_text:
        return False
    calls, labels = run.trace.unanswered, cycle.repetition.labels
    if cycle.is_sure:
        opened = [label(call.name, call.summary) for call in calls]
    else:
        # Its arguments may drift, and an instant call will soon be judged by its result.
        slow = (call for call in calls if not tools.is_instant(call.name))
        opened = [label(call.name, tools.program(call.name, call.summary)) for call in slow]
    return any(not any(known.startswith(each) for known in labels) for each in opened)
