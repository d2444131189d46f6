"""What an active run is waiting for."""

from enum import StrEnum

from watchdogd.core.facts.model import Status
from watchdogd.core.judging.findings import Case


class Awaited(StrEnum):
    MODEL = "model"
    TOOL = "tool"
    HOOK = "hook"
    PROGRAM = "program"
    """A callback has not returned, the program is stopped, or it has yet to send a prompt."""


def awaited(case: Case) -> Awaited | None:
    """None for a run that has ended, or whose program is gone."""
    run, budget = case.run, case.budget
    if not run.active or case.owner_gone:
        return None
    if case.hook:
        return Awaited.HOOK
    if case.own_work or case.stop or run.status is Status.QUEUED:
        return Awaited.PROGRAM
    has_open_call = not all(map(run.trace.has_moved_past, run.trace.open_calls))
    has_work = case.driver.in_flight or (budget and budget.tool)
    return Awaited.TOOL if has_open_call or has_work else Awaited.MODEL
