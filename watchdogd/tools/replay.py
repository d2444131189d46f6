"""Replaying finished runs through the real rules, to learn what they would have done."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.facts.owners import Evidence, Owner
from watchdogd.core.facts.prose import Prose, Words
from watchdogd.core.facts.shells import Shells, Terminal, terminals_of, weigh_shells
from watchdogd.core.facts.trace import Event, EventKind, Trace
from watchdogd.core.judging.budgets import Budget
from watchdogd.core.judging.cycles import long_enough
from watchdogd.core.judging.drivers import OurBridge
from watchdogd.core.judging.findings import Case
from watchdogd.core.judging.rules import loops
from watchdogd.core.judging.rules.quiet import waiting_for_model_since
from watchdogd.core.judging.rules.runaway import past_ceiling
from watchdogd.core.judging.rules.stuck import stuck
from watchdogd.core.text import MINUTE
from watchdogd.tools.impatience import GaveUp

MARGIN = 1.5
ENOUGH_RUNS = 20
EXAMPLES_KEPT = 10
EARLY_MINUTES = (1, 2, 3, 5)
_SHORTEST_SILENCE = 0.05
_BATCH = 500
_SILENCES_BESIDE_SHELLS = 100
_ALIVE = Evidence(Owner.ALIVE, "the run finished")


class Silence(NamedTuple):
    seconds: float
    budget: float
    run_id: str


@dataclass(slots=True)
class Caught:
    """The finished runs that a rule on busy runs would have met."""

    flagged: int = 0
    cancelled: int = 0
    """Under a policy that cancels."""
    examples: list[str] = field(default_factory=list)

    def note(self, run_id: str, *, flagged: bool, cancelled: bool) -> None:
        self.flagged += flagged
        self.cancelled += cancelled
        if flagged and len(self.examples) < EXAMPLES_KEPT:
            self.examples.append(run_id)


@dataclass(slots=True)
class Tally:
    settings: Settings
    runs: int = 0
    without_events: int = 0
    cancelled: int = 0
    examples: list[str] = field(default_factory=list)
    loops: Caught = field(default_factory=Caught)
    runaways: Caught = field(default_factory=Caught)
    longest: dict[str, Silence] = field(default_factory=dict)
    """By the key under `budgets` that would set its budget."""
    runs_by_model: Counter[str] = field(default_factory=Counter)
    resent_early: Counter[tuple[str, int]] = field(default_factory=Counter)
    """By model, and by the minutes that `budgets.early` would have been set to."""
    given_up: list[GaveUp] = field(default_factory=list)
    _needed: dict[str | None, dict[str, float]] = field(default_factory=dict)
    _in_force: dict[str, dict[str, float]] = field(default_factory=dict)

    def note(self, run: Run, silence: float, budget: Budget) -> None:
        key = f"calls.{budget.tool}" if budget.tool else budget.key
        if key not in self.longest or silence > self.longest[key].seconds:
            self.longest[key] = Silence(silence, budget.seconds, run.run_id)
        overrides = (o for o in self.settings.overrides if o.matches(run.workspace))
        place = run.workspace if any("budgets" in o.sections for o in overrides) else None
        if place and budget.tool:
            self._in_force.setdefault(place, {})[key] = budget.setting
        if silence * MARGIN > budget.seconds:
            enough = math.ceil((silence * MARGIN - budget.added) / MINUTE) * MINUTE
            needed = self._needed.setdefault(place, {})
            needed[key] = max(needed.get(key, 0.0), enough)

    def suggestions(self) -> dict[str | None, dict[str, float]]:
        """The budgets to set: under None the general ones, else by workspace."""
        general, suggested = self._needed.get(None, {}), dict(self._needed)
        # A general entry for a tool would take the place of a workspace's longer `slow_call`.
        for place, budgets in self._in_force.items():
            if kept := {key: seconds for key, seconds in budgets.items() if key in general}:
                suggested[place] = kept | suggested.get(place, {})
        return suggested


class Replay:
    """Judges one run at the last moment of each of its silences, and after each of its calls."""

    def __init__(
        self,
        run: Run,
        tally: Tally,
        terminals: Sequence[Terminal],
        words_after: Callable[[int], Iterator[Words]],
    ) -> None:
        self._words_after = words_after
        self._finished_at = run.ended_at or 0.0
        self._run = run._replace(status=Status.RUNNING, updated_at=run.started_at, ended_at=None)
        self._settings = tally.settings.for_workspace(run.workspace)
        self._tally = tally
        self._trace = Trace()
        self._batch: list[Event] = []
        self._at: float | None = None
        self._cancelled = self._looped = self._cancelled_for_looping = False
        self._longest_for_model = 0.0
        self._terminals = [
            terminal
            for terminal in terminals_of(run, terminals, ())
            if terminal.started_at <= self._finished_at
        ]
        self._beside_shells: list[tuple[float, float, Trace]] = []
        """The longest such silences. Only the run's end shows which shell calls were lost."""

    def feed(self, event: Event) -> None:
        self._silent_until(event.at)
        if event.kind in (EventKind.CALL_OPEN, EventKind.CALL_CLOSE):
            self._judge_text()
        self._at = max(event.at, self._at or self._run.started_at)
        self._batch.append(event if event.at == self._at else event._replace(at=self._at))
        if event.kind in (EventKind.CALL_OPEN, EventKind.CALL_CLOSE):
            self._fold()
            self._judge_loops(self._trace, self._at)
        elif len(self._batch) >= _BATCH:
            self._fold()

    def finish(self) -> None:
        tally = self._tally
        self._silent_until(self._finished_at)
        self._judge_text()
        for _, moment, trace in self._beside_shells:
            self._judge(trace, moment)
        run_id = self._run.run_id
        tally.loops.note(run_id, flagged=self._looped, cancelled=self._cancelled_for_looping)
        ran_away = past_ceiling(self._case(self._trace, self._finished_at)) is not None
        tally.runaways.note(run_id, flagged=ran_away, cancelled=ran_away)
        if self._at is not None:
            model = self._run.model or "unknown"
            tally.runs_by_model[model] += 1
            passed = (each for each in EARLY_MINUTES if self._longest_for_model > each * MINUTE)
            tally.resent_early.update((model, minutes) for minutes in passed)
        tally.runs += self._at is not None
        tally.without_events += self._at is None
        tally.cancelled += self._cancelled
        if self._cancelled and len(tally.examples) < EXAMPLES_KEPT:
            tally.examples.append(self._run.run_id)

    def _fold(self) -> None:
        self._trace, self._batch = self._trace.extended(self._batch), []

    def _silent_until(self, moment: float) -> None:
        if self._at is None or moment - self._at < _SHORTEST_SILENCE:
            return
        self._fold()
        if not self._trace.open_shells:
            self._judge(self._trace, moment)
            return
        full = len(self._beside_shells) >= _SILENCES_BESIDE_SHELLS
        push = heapq.heappushpop if full else heapq.heappush
        push(self._beside_shells, (moment - self._at, moment, self._trace))

    def _case(self, trace: Trace, moment: float) -> Case:
        run = self._run._replace(trace=trace)
        shells = self._shells_at(run, moment)
        return Case(
            run, Store(""), _ALIVE, OurBridge(), self._settings, ActionLog(), 0.0, moment, shells
        )

    def _judge(self, trace: Trace, moment: float) -> None:
        case = self._case(trace, moment)
        self._cancelled |= stuck(case) is not None
        if case.silence > MINUTE and (since := waiting_for_model_since(case)):
            self._longest_for_model = max(self._longest_for_model, moment - since)
        if budget := case.budget:
            self._tally.note(case.run, case.silence, budget)

    def _judge_text(self) -> None:
        """At each piece of the text since the last call, if that streamed for long enough."""
        self._fold()
        trace = self._trace
        if self._run._replace(trace=trace).seconds_of_text < self._settings.budgets.loop:
            return
        prose, last = Prose(trace.last_call_seq, trace.last_call_seq), trace.seq or 0
        for words in takewhile(lambda each: each.seq <= last, self._words_after(prose.seq)):
            before, prose = prose.repetition, prose.extended([words])
            if prose.repetition.steps > before.steps:
                self._judge_loops(trace._replace(prose=prose), words.at)

    def _judge_loops(self, trace: Trace, moment: float) -> None:
        """As for a program that cannot be nudged, which is cancelled soonest."""
        may_loop = any(long_enough(trace)) or len(trace.open_calls) > 1
        if self._cancelled_for_looping or not may_loop:
            return
        case = self._case(trace, moment)
        if finding := loops.retry_loop(case) or loops.looping(case):
            self._looped = True
            self._cancelled_for_looping = loops.doubt_about(finding, finding.due_at) is None

    def _shells_at(self, run: Run, moment: float) -> Shells:
        """As a sweep would have seen them then. A call that never came back had no process."""
        terminals = [
            t if t.written_at <= moment else t._replace(written_at=moment, ended=False)
            for t in self._terminals
            if t.started_at <= moment
        ]
        lost = {call.call_id for call in self._trace.open_shells}
        lost &= {call.call_id for call in run.trace.open_shells}
        return weigh_shells(run, terminals, None, moment)._replace(lost=frozenset(lost))
