"""The hold on a resend while something that the old run began is still at work."""

from collections.abc import Iterator

from watchdogd.core.deciding.holds import Hold, HoldCode
from watchdogd.core.deciding.plan import Request
from watchdogd.core.facts.attachment import InFlight, WorkKind
from watchdogd.core.judging.budgets import work_budget
from watchdogd.core.judging.findings import Case
from watchdogd.core.text import span

WINDS_UP_IN = 5.0
"""After its run has ended, even work that is past its budget has this long to end too."""


def in_the_way(case: Case) -> list[InFlight]:
    """The work that a resend could repeat while it is still going on."""
    safe = case.settings.resend.safe_to_repeat

    def is_harmless(work: InFlight) -> bool:
        is_call = work.kind in (WorkKind.TOOL, WorkKind.SHELL)
        # A cancel ends a shell, and a failure does not.
        will_be_ended = work.kind is WorkKind.SHELL and case.run.active
        return will_be_ended or (is_call and work.name.lower() in safe)

    return [work for work in case.driver.in_flight if not is_harmless(work)]


def holds(case: Case, request: Request | None) -> Iterator[Hold]:
    if (request and request.beside_owner) or not (blocking := in_the_way(case)):
        return

    def deadline(work: InFlight) -> float:
        if work.is_out_of_sight:
            return 0.0
        began_at = work.since + case.lost_since(work.since)
        budget_ends_at = began_at + work_budget(work, case.settings.budgets).seconds
        return max(budget_ends_at, case.run.ended_at + WINDS_UP_IN if case.run.ended_at else 0.0)

    work = min(blocking, key=deadline)
    at_work = f"A resend could repeat {work.label}, which has run for {span(case.now - work.since)}"
    lift = "`--beside-owner` resends anyway."
    if work.kind in (WorkKind.TOOL, WorkKind.SHELL):
        lift += " If it is safe to run twice, name it in resend.safe_to_repeat."
    if case.now < deadline(work):
        yield Hold(HoldCode.IN_FLIGHT, f"{at_work}. {lift}", deadline=deadline(work))
    else:
        why = "out of the SDK's sight" if work.is_out_of_sight else "past its budget"
        yield Hold(HoldCode.IN_FLIGHT_TOO_LONG, f"{at_work} and is now {why}. {lift}")
