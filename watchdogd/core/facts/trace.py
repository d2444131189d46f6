"""A run's events, folded into the few facts that the rules need."""

from collections import deque
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from watchdogd.core.facts.prose import Prose
from watchdogd.core.facts.repetition import Gist, Repeats, Step

MAX_OPEN_CALLS = 1000
MAX_BACKGROUND_SHELLS = 50
# The SDK starts a shell's timer a moment apart from the event that we time it by.
_TIMEOUT_SLACK = 0.1


class EventKind(Enum):
    TEXT = auto()
    CALL_OPEN = auto()
    CALL_CLOSE = auto()
    TURN_END = auto()
    END = auto()
    SUMMARY = auto()
    OTHER = auto()
    UNREADABLE = auto()


OUTPUT = (EventKind.TEXT, EventKind.CALL_OPEN, EventKind.CALL_CLOSE)


class Event(NamedTuple):
    seq: int
    at: float
    kind: EventKind
    call_id: str = ""
    name: str = ""
    """The tool of a call, or the status of an end."""
    text: str = ""
    """What a call is about, or the message of an end."""
    timeout: float | None = None
    mcp_tool: str = ""
    failed: bool = False
    in_background: bool = False
    """Of a call that closes: its result says that the work goes on."""
    gist: Gist = Gist()
    went_wrong: bool = False
    """It failed, or its command did."""


class Call(NamedTuple):
    call_id: str
    name: str
    since: float
    seq: int
    summary: str = ""
    timeout: float | None = None
    mcp_tool: str = ""
    """The store names every MCP or custom tool `mcp`. This is the tool's own name."""

    def may_go_on_after(self, close: Event) -> bool:
        """A shell's result does not say so, but its timing does.

        A shell is backgrounded at its timeout, and one that starts in the background has none.
        """
        if self.name != "shell" or close.failed:
            return close.in_background
        return self.timeout is None or close.at - self.since >= self.timeout - _TIMEOUT_SLACK


class Trace(NamedTuple):
    seq: int | None = None
    """Of the last event; None if the run has none."""
    last_at: float | None = None
    last_output_at: float | None = None
    open_calls: tuple[Call, ...] = ()
    last_close_seq: int = -1
    moved_on_seq: int = -1
    """The model has spoken or taken a new step since any call that opened before this."""
    background_shells: tuple[Call, ...] = ()
    """The latest shell calls that closed while their command may have gone on."""
    background_task: Call | None = None
    """The latest call that left a subagent at work. The store never shows one end."""
    turn_ended: bool = False
    """The model has finished its turn, and has said nothing since."""
    end: Event | None = None
    """The terminal status that the owner itself wrote."""
    last_is_unreadable: bool = False
    has_summary: bool = False
    calls: int = 0
    """How many it has made."""
    repeats: Repeats = Repeats()
    last_call_seq: int = -1
    last_call_at: float | None = None
    """Of the last event of any call."""
    prose: Prose | None = None
    """Only of a run that has streamed for a long time since then. Its store's reader adds it."""

    @property
    def unanswered(self) -> list[Call]:
        """The calls opened since one last closed."""
        return [call for call in self.open_calls if call.seq > self.last_close_seq]

    @property
    def open_shells(self) -> list[Call]:
        return [call for call in self.open_calls if call.name == "shell"]

    def has_moved_past(self, call: Call) -> bool:
        return call.seq < self.moved_on_seq

    def extended(self, events: Iterable[Event]) -> "Trace":
        """The trace after `events`. All text events but the last may be left out."""
        calls = {call.call_id: call for call in self.open_calls}
        shells = deque(self.background_shells, MAX_BACKGROUND_SHELLS)
        output_at, close_seq, moved_on = self.last_output_at, self.last_close_seq, self.moved_on_seq
        task, turn_ended, end = self.background_task, self.turn_ended, self.end
        made, has_summary = self.calls, self.has_summary
        repeats, last_call_seq, last_call_at = self.repeats, self.last_call_seq, self.last_call_at
        event = None
        for event in events:
            kind = event.kind
            if kind is EventKind.CALL_OPEN:
                if event.call_id not in calls:
                    # Calls of one step open together, so one that follows a result is a new step.
                    moved_on = max(moved_on, close_seq)
                    made += 1
                calls[event.call_id] = opened(event, calls.get(event.call_id))
                if len(calls) > MAX_OPEN_CALLS:
                    del calls[next(iter(calls))]
                last_call_seq, last_call_at = event.seq, event.at
            elif kind is EventKind.CALL_CLOSE:
                call = opened(event, calls.pop(event.call_id, None))
                step = Step(call.name, call.summary, call.since, event.at, event.went_wrong)
                repeats = repeats.after(event.gist, step)
                if call.may_go_on_after(event):
                    if call.name == "shell":
                        shells.append(call)
                    else:
                        task = call
                close_seq, last_call_seq, last_call_at = event.seq, event.seq, event.at
            elif kind is EventKind.TEXT:
                moved_on = event.seq
            elif kind is EventKind.TURN_END:
                turn_ended = True
            elif kind is EventKind.END:
                end = event
            elif kind is EventKind.SUMMARY:
                has_summary = True
            if kind in OUTPUT:
                output_at, turn_ended = event.at, False
        if event is None:
            return self
        return Trace(
            seq=event.seq,
            last_at=event.at,
            last_output_at=output_at,
            open_calls=tuple(calls.values()),
            last_close_seq=close_seq,
            moved_on_seq=moved_on,
            background_shells=tuple(shells),
            background_task=task,
            turn_ended=turn_ended,
            end=end,
            last_is_unreadable=event.kind is EventKind.UNREADABLE,
            has_summary=has_summary,
            calls=made,
            repeats=repeats,
            last_call_seq=last_call_seq,
            last_call_at=last_call_at,
        )


def outline(last_events: Iterable[Event]) -> Trace:
    """How a run ended, from its last output and what followed. It says nothing of its calls."""
    whole = Trace().extended(last_events)
    return whole._replace(open_calls=(), background_shells=(), background_task=None)


def opened(event: Event, known: Call | None) -> Call:
    """A call is reported running several times, while its arguments stream in."""
    if known is None:
        return Call(
            event.call_id,
            event.name,
            event.at,
            event.seq,
            event.text,
            event.timeout,
            event.mcp_tool,
        )
    summary, timeout = event.text or known.summary, event.timeout or known.timeout
    mcp_tool = event.mcp_tool or known.mcp_tool
    if (summary, timeout, mcp_tool) == (known.summary, known.timeout, known.mcp_tool):
        return known
    return known._replace(summary=summary, timeout=timeout, mcp_tool=mcp_tool)
