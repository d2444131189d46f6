"""What is going on now, and what will happen next. It never acts."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from watchdogd import config
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.errors import LedgerError
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.cycles import Cycle, cycle_of
from watchdogd.core.judging.findings import Case, Kind
from watchdogd.core.judging.processes import LEVELS, PREFIX
from watchdogd.core.telling.reports import FindingReport, name_of
from watchdogd.core.text import scrub, span
from watchdogd.owners import processes
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweep, Sweeper
from watchdogd.tell.outlets import Outlets
from watchdogd.tools.explain import forecast
from watchdogd.tools.in_force import InForce, in_force


class Next(NamedTuple):
    action: str | None
    """`report`, or an action's name. None if nothing is to come."""
    at: float | None = None
    """None if it is held with no end in sight."""
    hold: HoldCode | None = None
    was_nudged: bool = False

    def words(self, now: float) -> str:
        if self.action is None:
            return "-"
        if self.hold is HoldCode.LOOP_UNPROVEN:
            return "cancel if it goes on"
        if self.was_nudged:
            return "nudged; nothing more"
        if self.at is None:
            return f"{self.action} held: {self.hold}" if self.hold else "only reported"
        when = f"in {span(round(self.at - now))}" if self.at > now + 0.5 else "now"
        return f"{self.action} {when}" + (f" ({self.hold})" if self.hold else "")


class Line:
    """One run. Most of what it says is worked out only when it is shown."""

    def __init__(
        self, case: Case, finding: FindingReport | None, decisions: list[Decision], board: "Board"
    ) -> None:
        self.case, self.finding = case, finding
        self._decisions, self._sweep = decisions, board.sweep
        self._secrets = board.used.settings.secrets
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
            Kind.RUNAWAY_RUN: "runaway: ",
            Kind.RETRY_LOOP: "retrying: ",
        }
        has_lead = kind in lead and not self.case.owner_gone
        return scrub((lead[kind] if kind and has_lead else "") + words, self._secrets, 200)

    @cached_property
    def next(self) -> Next:
        now = self.case.now
        if self._decisions:
            steps = [_next(decision, now) for decision in self._decisions]
            return next((step for step in steps if step.at), steps[-1])
        if self.has_problem:
            return Next("report", was_nudged=bool(self.case.log.nudges(self.case.run.run_id)))
        if self._cycle and self._repeats_within_budget:
            acts = self.case.settings.policy.looping != "report"
            action = "nudge" if acts and self.case.driver.can(ActionName.NUDGE) else "report"
            return Next(action, now + self._cycle.seconds_left(self.case))
        coming = forecast(self.case, self._sweep)
        if coming is None or coming.first_step is None:
            return Next(coming.choice, coming.due_at) if coming else Next(None)
        step = _next(coming.first_step, coming.due_at)
        return step._replace(action=coming.choice) if step.at else step


def _next(decision: Decision, due_at: float) -> Next:
    """A look never writes, so a step that nothing else holds is held as a dry run."""
    hold, action = decision.hold, decision.intent.name
    if hold is None or hold.code in (HoldCode.DRY_RUN, HoldCode.BUSY, HoldCode.PROBING):
        return Next(action, due_at)
    return Next(action, hold.until, hold.code)


class Board:
    """One look."""

    def __init__(
        self, used: InForce, sweep: Sweep, only_in: tuple[str, ...], recorded: list[FindingReport]
    ) -> None:
        self.used, self.sweep = used, sweep
        findings = {run_id: report for report in sweep.reports for run_id in report.run_ids}
        decisions: dict[str, list[Decision]] = {}
        for decision in sweep.decisions:
            decisions.setdefault(decision.intent.run_id, []).append(decision)
        admits = replace(used.settings, workspaces=only_in).admits
        lines = (
            Line(case, findings.get(case.run.run_id), decisions.get(case.run.run_id, []), self)
            for case in sweep.judgement.cases
            if (case.run.active or case.run.is_latest) and admits(case.run.folder)
        )
        shown = (
            e
            for e in lines
            if e.case.run.active or e.case.driver.keeps_ending_back or e.has_problem
        )
        self.lines = sorted(shown, key=lambda line: line.urgency)
        about_processes = {
            each.id: each for each in (*recorded, *sweep.reports) if _is_of_process(each)
        }
        self.processes = [e for e in about_processes.values() if e.run and admits(e.run.workspace)]
        """The findings about them."""
        self.unreadable = [store for store in sweep.judgement.stores if store.error]
        self.outage = next((each for each in sweep.reports if each.kind is Kind.OUTAGE), None)


class Lookout:
    """It keeps what it has read, so a second look costs only what has changed."""

    def __init__(self, flags: config.Flags, warn: Callable[[str], None]) -> None:
        self._flags = flags
        own = config.load_what_is_right(flags)
        self._only_in = own.workspaces
        self._sweeper = Sweeper(own.state_dir, Outlets(lambda told: None, warn))

    def look(self, used: InForce | None = None) -> Board:
        used = used or in_force(self._flags)
        scope = Scope(
            used.settings,
            records=False,
            adopts=False,
            shows_waits=True,
            sees_programs=True,
            notices_after=math.inf,
        )
        return Board(used, self._sweeper.sweep(scope, time.time()), self._only_in, self._recorded())

    def _recorded(self) -> list[FindingReport]:
        """What a daemon has learned by following a process, which one look cannot show."""
        with suppress(LedgerError):
            return [*filter(_is_still_so, self._sweeper.ledger.findings.about_processes())]
        return []


def _is_of_process(finding: FindingReport) -> bool:
    return finding.kind in LEVELS


def _is_still_so(finding: FindingReport) -> bool:
    """Going by whether its process still runs. `since` is when that started."""
    process = processes.process(int((finding.run_id or "").removeprefix(PREFIX)))
    return process is not None and process.predates((finding.since or 0.0) + 1)
