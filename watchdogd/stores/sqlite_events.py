"""The events of a SQLite store's runs, each read at most once and only if it matters."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from watchdogd.core.errors import StoreError
from watchdogd.core.facts.model import ENDED, STOPPED, Status
from watchdogd.core.facts.prose import Words
from watchdogd.core.facts.trace import OUTPUT, Event, EventKind, Trace, outline
from watchdogd.stores import payloads
from watchdogd.stores.connection import Snapshot
from watchdogd.stores.source import LAST_FEW, Reading, Row

PAGE = 2000
EVENTS_FOR_NOTICES = 5000
"""Once the runs that ended last have this many between them, no earlier one is read in full."""

# Nearly all rows are text deltas, and are told apart without leaving SQLite. Quotes in JSON strings
# are escaped, so no string can match. Only a `tool_call` holds objects of any shape, so it is ruled
# out first. GLOB is faster than instr(), the more so when its first character is a rare one.
IS_TEXT = """((payload_json NOT GLOB '*_call"*' AND (
    payload_json GLOB '*{"type":"assistant"*' OR payload_json GLOB '*{"type":"thinking"*'
)) IS TRUE)"""
_AFTER = "FROM run_events WHERE run_id = :run AND seq > :after"
_IN_PAGE = f"{_AFTER} AND seq <= :last"
_LAST_TEXT = f"SELECT seq {_IN_PAGE} AND {IS_TEXT} ORDER BY seq DESC LIMIT 1"
_TELLING_EVENTS = f"""SELECT seq, created_at, payload_json {_IN_PAGE}
    AND (NOT {IS_TEXT} OR seq = ({_LAST_TEXT})) ORDER BY seq"""
_END_OF_PAGE = f"SELECT seq, created_at {_AFTER} ORDER BY seq LIMIT 1 OFFSET {PAGE}"
_BACKWARDS = "FROM run_events WHERE run_id = ? ORDER BY seq DESC"

_Position = tuple[Any, object]
"""The `seq` and the time of an event, as the store spells them."""
_Last = _Position | None
"""Of a run's last event, if it has one."""


class _Known(NamedTuple):
    trace: Trace
    last: _Last


_NOTHING = _Known(Trace(), None)


class Tracer:
    """A run that has ended gets only an outline, unless a finding about it may need its calls."""

    def __init__(self) -> None:
        self._whole: dict[str, _Known] = {}
        self._outlines: dict[str, _Known] = {}

    def traces(self, db: Snapshot, rows: Sequence[Row], reading: Reading) -> list[Trace]:
        ids = {row.run_id for row in rows}
        self._whole = {run_id: self._whole[run_id] for run_id in ids & self._whole.keys()}
        query = f"SELECT seq, created_at {_BACKWARDS} LIMIT 1"
        lasts = {run_id: db.execute(query, [run_id]).fetchone() for run_id in ids}
        in_full = self._whole.keys() | _needed_in_full(rows, lasts, reading)
        self._outlines = {run_id: self._outlines[run_id] for run_id in ids & self._outlines.keys()}
        traces = []
        for row in rows:
            last = lasts[row.run_id]
            trace = None if row.run_id in in_full else self._outline(db, row, last, reading)
            if trace is None or _went_on_after_cancel(row, trace):
                trace = self._follow(db, row.run_id, last, reading)
            traces.append(trace)
        return traces

    def _outline(self, db: Snapshot, row: Row, last: _Last, reading: Reading) -> Trace:
        if last and row.known_status is Status.FINISHED:
            # That it finished shows that the model had answered.
            at = reading.time(last[1])
            return Trace(last[0], last_at=at, last_output_at=at)
        known = self._outlines.get(row.run_id, _NOTHING)
        if known.last != last:
            known = _Known(outline(_last_events(db, row.run_id, reading)), last)
            db.confirm()
            self._outlines[row.run_id] = known
        return known.trace

    def _follow(self, db: Snapshot, run_id: str, last: _Last, reading: Reading) -> Trace:
        """Each page is kept once it is confirmed, so a read that must start again loses one."""
        known = self._whole.get(run_id, _NOTHING)
        # A store that was replaced or restored no longer has the event that we stopped at.
        same = "SELECT 1 FROM run_events WHERE run_id = ? AND seq = ? AND created_at IS ?"
        if (
            known.last
            and known.last != last
            and not db.execute(same, [run_id, *known.last]).fetchone()
        ):
            known = _NOTHING
        while last and known.last != last:
            page = {"run": run_id, "after": -1 if known.last is None else known.last[0]}
            page_end = _end_of_page(db, page, last)
            events = db.execute(_TELLING_EVENTS, page | {"last": page_end[0]})
            known = _Known(known.trace.extended(_event(reading, *e) for e in events), page_end)
            db.confirm()
            self._whole[run_id] = known
        return known.trace


def _end_of_page(db: Snapshot, page: Mapping[str, Any], last: _Position) -> _Position:
    fits_in_one = isinstance(last[0], int) and last[0] - page["after"] <= PAGE + 1
    if fits_in_one:
        return last
    return db.execute(_END_OF_PAGE, page).fetchone() or last


def _needed_in_full(rows: Sequence[Row], lasts: Mapping[str, _Last], reading: Reading) -> set[str]:
    needed, recent = set(reading.interest.followed), []
    for row in filter(reading.wants, rows):
        status = row.known_status
        failed = status is Status.ERROR and row.is_latest
        if status not in ENDED or failed or reading.interest.in_full:
            needed.add(row.run_id)
        elif (ended_at := payloads.moment(row.updated_at) or 0.0) > reading.interest.notices_after:
            recent.append((ended_at, row.run_id))
    events = 0
    for _, run_id in heapq.nlargest(LAST_FEW, recent):
        if events < EVENTS_FOR_NOTICES:
            needed.add(run_id)
            last = lasts[run_id]
            events += last[0] if last and isinstance(last[0], int) else 0
    return needed


def _went_on_after_cancel(row: Row, trace: Trace) -> bool:
    ended_at = payloads.moment(row.ended_at) or payloads.moment(row.updated_at) or 0.0
    return row.known_status in STOPPED and (trace.last_output_at or 0.0) > ended_at


def _last_events(db: Snapshot, run_id: str, reading: Reading) -> list[Event]:
    """From its last output on."""
    events = []
    for row in db.execute(f"SELECT seq, created_at, payload_json {_BACKWARDS}", [run_id]):
        events.append(_event(reading, *row))
        if events[-1].kind in OUTPUT:
            break
    return events[::-1]


def page_of(run_id: str, after: int, reading: Reading, db: Snapshot) -> list[Event]:
    """Every event, text included."""
    query = f"SELECT seq, created_at, {IS_TEXT}, payload_json {_AFTER} ORDER BY seq LIMIT {PAGE}"
    return [
        Event(seq, reading.time(at), EventKind.TEXT)
        if is_text
        else _event(reading, seq, at, payload)
        for seq, at, is_text, payload in db.execute(query, {"run": run_id, "after": after})
    ]


def page_of_words(run_id: str, after: int, reading: Reading, db: Snapshot) -> list[Words]:
    query = f"SELECT seq, created_at, payload_json {_AFTER} ORDER BY seq LIMIT {PAGE}"
    return [
        Words(seq, reading.time(at), payloads.words(payload))
        for seq, at, payload in db.execute(query, {"run": run_id, "after": after})
        if isinstance(seq, int)
    ]


def _event(reading: Reading, seq: object, at: object, payload: object) -> Event:
    if not isinstance(seq, int):
        raise StoreError("run_events.seq is not a number; this watchdogd cannot read that layout.")
    return payloads.event(seq, reading.time(at), payload)
