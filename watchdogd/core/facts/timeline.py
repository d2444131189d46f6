"""A run's events as calls and silences, for `explain`."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field

from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.trace import Call, Event, EventKind, opened

SLICES = 240
SILENCES_KEPT = 3
SHORTEST_SILENCE = 1.0


@dataclass(slots=True)
class Span:
    call: Call
    repeats: bool
    """It was opened while an earlier call just like it had not come back."""
    reports: int = 1
    """How many times it was reported running."""
    until: float | None = None
    state: str = "open"
    """`open`, `lost`, `done` or `backgrounded`."""


@dataclass(slots=True)
class Timeline:
    start: float
    end: float
    events: int = 0
    activity: list[int] = field(default_factory=lambda: [0] * SLICES)
    """Events in each of equal slices of the run."""
    spans: list[Span] = field(default_factory=list)
    silences: list[tuple[float, float]] = field(default_factory=list)
    """The longest few: how long each lasted, and when it began."""

    def note_silence(self, since: float, until: float) -> None:
        if until - since >= SHORTEST_SILENCE:
            self.silences = heapq.nlargest(SILENCES_KEPT, [*self.silences, (until - since, since)])


def timeline(run: Run, events: Iterable[Event], now: float) -> Timeline:
    end = now if run.active else max(run.ended_at or 0.0, run.trace.last_at or 0.0)
    line = Timeline(run.started_at, max(end, run.started_at + 0.001))
    waiting: dict[str, Span] = {}
    unanswered: dict[tuple[str, str], str] = {}
    at, last_close = line.start, 0
    for event in events:
        event = event._replace(at=min(max(event.at, at), line.end))
        line.note_silence(at, event.at)
        at = event.at
        line.events += 1
        line.activity[
            min(int((at - line.start) / (line.end - line.start) * SLICES), SLICES - 1)
        ] += 1
        span = waiting.get(event.call_id)
        if event.kind is EventKind.CALL_OPEN:
            earlier = unanswered.get((event.name, event.text))
            repeats = earlier != event.call_id and earlier in waiting
            if span:
                span.call, span.reports = opened(event, span.call), span.reports + 1
                span.repeats |= repeats
            else:
                waiting[event.call_id] = Span(opened(event, None), repeats)
                line.spans.append(waiting[event.call_id])
            if event.text and not repeats:
                unanswered[event.name, event.text] = event.call_id
        elif event.kind is EventKind.CALL_CLOSE and span:
            del waiting[event.call_id]
            span.until, last_close = at, max(last_close, span.call.seq)
            span.call = opened(event, span.call)
            span.state = "backgrounded" if span.call.may_go_on_after(event) else "done"
    line.note_silence(at, line.end)
    for span in waiting.values():
        if run.status is Status.FINISHED or span.call.seq < last_close:
            span.state = "lost"
    return line
