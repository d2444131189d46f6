"""One run as `status` and `top` show it: what it is doing, and what will happen next."""

import math
from functools import cached_property
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HOLDS, HoldCode
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.cycles import Cycle, cycle_of
from watchdogd.core.judging.findings import Case, Kind
from watchdogd.core.telling.reports import FindingReport, name_of
from watchdogd.core.telling.words import hold_words
from watchdogd.core.text import scrub, span
from watchdogd.ledger.heartbeat import Mode
from watchdogd.stores.source import Source
from watchdogd.sweep.sweeper import Sweep
from watchdogd.tools.explain import forecast

_STEPS: dict[str, str] = {ActionName.PROBE: "check the service", ActionName.TERMINATE: "end it"}


class Look(NamedTuple):
    """One sweep that changed nothing, and whose settings it was made with."""

    sweep: Sweep
    settings: Settings
    watched_by: Mode | None
    """None where they are the command's own."""
    is_of_unwatched_runs: bool = False
    """There is no daemon, and the screen also shows runs that a `watchdogd run` does watch."""


class Next(NamedTuple):
    action: str | None
    """`report`, or an action's name. None if nothing is to come."""
    at: float | None = None
    """None if it is held with no end in sight."""
    hold: HoldCode | None = None
    was_nudged: bool = False
    condition: str = ""
    """For a healthy run: what it would have to go on doing."""

    def words(self, now: float) -> str:
        if self.action is None:
            return "-"
        if self.hold is HoldCode.LOOP_UNPROVEN:
            return "cancel if it goes on"
        if self.was_nudged:
            return "nudged; nothing more"
        if self.at is None:
            return hold_words(ActionName(self.action), self.hold) if self.hold else "only reported"
        step = _STEPS.get(self.action, self.action)
        when = f"in {span(round(self.at - now))}" if self.at > now + 0.5 else "now"
        if self.condition:
            return f"{step} {when} if {self.condition}"
        is_wait_plain = self.hold in (None, HoldCode.ACT_AFTER, HoldCode.BACKOFF)
        return f"{step} {when}" + (
            f": {HOLDS[self.hold].words}" if self.hold and not is_wait_plain else ""
        )


class Line:
    """One run. Most of what it says is worked out only when it is shown."""

    def __init__(
        self, case: Case, finding: FindingReport | None, decisions: list[Decision], look: Look
    ) -> None:
        self.case, self.finding = case, finding
        self._decisions, self._sweep = decisions, look.sweep
        self.settings, self.watched_by = look.settings, look.watched_by
        self._is_unwatched = look.is_of_unwatched_runs
        self._secrets = look.settings.secrets
        self.budget = case.budget
        self.has_problem = finding is not None and finding.is_problem

    @property
    def urgency(self) -> tuple[int, float]:
        """Lowest first: active problems by age, healthy runs by time left, and ended ones."""
        run = self.case.run
        if not run.active and not self.case.driver.keeps_ending_back:
            return 2, -run.last_activity
        if self.has_problem:
            return 0, (self.finding and self.finding.since) or run.last_activity
        if self.budget is None:
            return 1, math.inf
        budgets, due_at = self.case.settings.budgets, self.case.silent_since + self.budget.seconds
        if budgets.max_duration:
            due_at = min(due_at, self.case.reaches(budgets.max_duration))
        return 1, due_at

    @property
    def source(self) -> Source:
        return self._sweep.snapshot.fleet.sources[self.case.store.path]

    @cached_property
    def name(self) -> str | None:
        return name_of(self.case.run, self._secrets)

    @cached_property
    def _cycle(self) -> Cycle | None:
        return cycle_of(self.case)

    @property
    def _repeats_within_budget(self) -> bool:
        cycle = self._cycle
        return not self.has_problem and cycle is not None and cycle.is_going_round(self.case.now)

    @cached_property
    def doing(self) -> str:
        run, kind = self.case.run, self.finding.kind if self.finding else None
        calls = run.trace.unanswered or run.trace.open_calls
        is_in_call = calls and not run.trace.has_moved_past(calls[-1])
        call = f"{calls[-1].mcp_tool or calls[-1].name} {calls[-1].summary}" if is_in_call else ""
        cycle = self._cycle
        labels = cycle.repetition.labels if cycle else ()
        repeated = "; ".join([*labels[:3], *["and more"] * (len(labels) > 3)])
        if not run.active:
            words = f"failed: {run.failure}" if run.failure else run.status.lower()
        elif self.case.owner_gone:
            words = "crashed"
        elif cycle and kind is Kind.LOOPING_RUN:
            words = f"{'looping' if cycle.is_sure else 'may be looping'}: {repeated}"
        elif run.call and not self.case.hook:
            words = f"in {run.call}"
        elif self.case.stop:
            words = "its program is stopped"
        elif self.case.hook:
            words = f"in a hook: {call}" if call else "in a hook"
        elif self.case.own_work:
            words = f"in its program: {self.case.own_work[0].name}"
        elif self._repeats_within_budget:
            words = f"repeating: {repeated}"
        elif call:
            words = call
        elif run.status is Status.QUEUED:
            words = "no prompt yet"
        elif self.budget and self.budget.tool:
            words = f"background {self.budget.tool}"
        elif self.case.driver.in_flight:
            words = self.case.driver.in_flight[0].name
        else:
            words = "starting" if run.trace.last_output_at is None else "with the model"
        lead = {
            Kind.STUCK_RUN: "stuck: ",
            Kind.RUNAWAY_RUN: "over its limit: ",
            Kind.RETRY_LOOP: "retrying: ",
        }
        has_lead = kind in lead and not self.case.owner_gone
        return scrub((lead[kind] if kind and has_lead else "") + words, self._secrets, 200)

    def next_words(self, now: float) -> str:
        return "nothing: it is not watched" if self._is_unwatched else self.next.words(now)

    @cached_property
    def next(self) -> Next:
        now = self.case.now
        if self._decisions:
            steps = [_next(decision, now) for decision in self._decisions]
            return next((step for step in steps if step.at), steps[-1])
        if self.has_problem:
            return Next("report", was_nudged=bool(self.case.log.nudges(self.case.run.run_id)))
        if self._cycle and self._repeats_within_budget:
            return if_it_goes_on(self.case, self._cycle)
        coming = forecast(self.case, self._sweep)
        if coming is None:
            return Next(None)
        condition = "silent" if coming.is_for_silence else "it goes on"
        if coming.first_step is None:
            return Next(coming.choice, coming.due_at, condition=condition)
        step = _next(coming.first_step, coming.due_at)
        return step._replace(action=coming.choice, condition=condition) if step.at else step


def if_it_goes_on(case: Case, cycle: Cycle) -> Next:
    """Of a run that repeats itself, but not yet for long enough to count as a loop."""
    acts = case.settings.policy.looping != "report"
    action = "nudge" if acts and case.driver.can(ActionName.NUDGE) else "report"
    return Next(action, case.now + cycle.seconds_left(case), condition="it goes on")


def _next(decision: Decision, due_at: float) -> Next:
    """A look never writes, so a step that nothing else holds is held as a dry run."""
    hold, action = decision.hold, decision.intent.name
    if hold is None or hold.code in (HoldCode.DRY_RUN, HoldCode.BUSY, HoldCode.PROBING):
        return Next(action, due_at)
    return Next(action, hold.until, hold.code)
