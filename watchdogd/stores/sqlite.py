"""The SQLite store: its runs, and their new events."""

import json
import os
from collections.abc import Collection, Iterator
from functools import partial
from sqlite3 import Connection
from typing import Any

from watchdogd.core.errors import StoreError
from watchdogd.core.model import Status
from watchdogd.core.trace import Event, EventKind, Trace
from watchdogd.stores import connection, payloads
from watchdogd.stores.source import LAST_FEW, MAX_RUNS, Reading, Row, Source

_REQUIRED = {
    "agents": {"agent_id", "workspace_ref"},
    "runs": {"run_id", "agent_id", "status", "updated_at"},
    "run_events": {"run_id", "seq", "payload_json", "created_at"},
}
_PAGE = 2000

# Nearly all rows are text deltas, and are told apart without leaving SQLite. Quotes inside JSON
# strings are escaped, so the first match is the envelope's own key.
_IS_TEXT = """ifnull(substr(payload_json, instr(payload_json, '"message":') + 10, 18)
    IN ('{"type":"assistant', '{"type":"thinking"'), 0)"""
_OF_RUN = "FROM run_events WHERE run_id = :run AND seq > :after"
_LAST_TEXT = f"SELECT seq {_OF_RUN} AND {_IS_TEXT} ORDER BY seq DESC LIMIT 1"
_TELLING_EVENTS = f"""SELECT seq, created_at, payload_json {_OF_RUN}
    AND (NOT {_IS_TEXT} OR seq = ({_LAST_TEXT})) ORDER BY seq"""
_LAST_EVENT = "SELECT seq, created_at FROM run_events WHERE run_id = ? ORDER BY seq DESC LIMIT 1"

# julianday() is null for a time that it cannot read, and such a run is looked at.
_WANTED = f"""r.rowid IN (
    SELECT rowid FROM runs WHERE ifnull(status, '') NOT IN
        ('FINISHED', 'ERROR', 'CANCELLED', 'EXPIRED')
        OR ifnull(julianday(updated_at) >= :since / 86400.0 + 2440587.5, 1)
    UNION SELECT rowid FROM runs WHERE run_id IN (SELECT value FROM json_each(:followed))
    UNION SELECT * FROM (SELECT rowid FROM runs ORDER BY rowid DESC LIMIT {LAST_FEW}))"""

Followed = tuple[Trace, object]
"""A trace, and its last event's time as the store spells it."""


class SqliteSource(Source):
    def __init__(self, path: str) -> None:
        super().__init__(path, ())
        self._resolve()
        self._traces: dict[str, Followed] = {}

    def _resolve(self) -> None:
        """SQLite keeps the side files beside the real file, and a link to that may be changed."""
        self.real = os.path.realpath(self.path)
        self.files = (self.path, f"{self.real}-wal")

    def _read(self, reading: Reading) -> list[tuple[Row, Trace]]:
        self._resolve()
        found, self._traces = connection.reading(self.real, partial(self._snapshot, reading))
        return found

    def _snapshot(
        self, reading: Reading, db: Connection
    ) -> tuple[list[tuple[Row, Trace]], dict[str, Followed]]:
        values = {"since": reading.since, "followed": json.dumps(sorted(reading.followed))}
        rows = [row for _, row in _rows(db, f"{_WANTED} LIMIT {MAX_RUNS + 1}", values)]
        if len(rows) > MAX_RUNS:
            raise StoreError(f"It has over {MAX_RUNS:,} active or recent runs; shorten lookback.")
        found, traces = [], {}
        for row in rows:
            if reading.wants(row) or row.known_status is Status.ERROR:
                traces[row.run_id] = _follow(db, row.run_id, self._traces.get(row.run_id), reading)
                found.append((row, traces[row.run_id][0]))
            else:
                last = db.execute(_LAST_EVENT, (row.run_id,)).fetchone()
                found.append((row, Trace(last and last[0])))
        return found, traces

    def rows(self, prefix: str = "") -> Iterator[Row]:
        where = f"""r.rowid > :after AND substr(r.run_id, 1, length(:prefix)) = :prefix
            ORDER BY r.rowid LIMIT {_PAGE}"""
        values = {"after": -1, "prefix": payloads.string(prefix)}
        while page := connection.reading(self.real, lambda db: _rows(db, where, values)):
            yield from (row for _, row in page)
            values["after"] = page[-1][0]

    def events(self, run_ids: Collection[str], reading: Reading) -> Iterator[tuple[str, Event]]:
        return ((run_id, event) for run_id in run_ids for event in self._events(run_id, reading))

    def _events(self, run_id: str, reading: Reading) -> Iterator[Event]:
        query = f"""SELECT seq, created_at, {_IS_TEXT}, payload_json {_OF_RUN}
            ORDER BY seq LIMIT {_PAGE}"""
        values = {"run": run_id, "after": -1}

        def page_of(db: Connection) -> list[Event]:
            return [
                Event(seq, reading.time(at), EventKind.TEXT)
                if is_text
                else _event(reading, seq, at, payload)
                for seq, at, is_text, payload in db.execute(query, values)
            ]

        while page := connection.reading(self.real, page_of):
            yield from page
            values["after"] = page[-1].seq


def _follow(db: Connection, run_id: str, known: Followed | None, reading: Reading) -> Followed:
    last = db.execute(_LAST_EVENT, (run_id,)).fetchone()
    if last is None:
        return Trace(), None
    trace, stamp = known or (Trace(), None)
    if (trace.seq, stamp) == last:
        return trace, stamp
    # A store that was replaced or restored no longer has the event that we stopped at.
    same = "SELECT 1 FROM run_events WHERE run_id = ? AND seq = ? AND created_at IS ?"
    if not db.execute(same, (run_id, trace.seq, stamp)).fetchone():
        trace = Trace()
    values = {"run": run_id, "after": -1 if trace.seq is None else trace.seq}
    rows = db.execute(_TELLING_EVENTS, values)
    return trace.extended(_event(reading, *row) for row in rows), last[1]


def _event(reading: Reading, seq: object, at: object, payload: object) -> Event:
    if not isinstance(seq, int):
        raise StoreError("run_events.seq is not a number; this watchdogd cannot read that layout.")
    return payloads.event(seq, reading.time(at), payload)


def _columns(db: Connection) -> dict[str, set[str]]:
    columns = {
        table: {column[1] for column in db.execute(f"PRAGMA table_info({table})")}
        for table in _REQUIRED
    }
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StoreError("It is empty, or still being created; try again.", passing=True)
    for table, required in _REQUIRED.items():
        if not columns[table]:
            message = f"It has no table {table}: it is still being created, or is not the SDK's."
            raise StoreError(message, passing=True)
        if lacking := sorted(required - columns[table]):
            raise StoreError(
                f"Its table {table} has no column {', '.join(lacking)}; "
                "a newer watchdogd may know this layout."
            )
    return columns


def _rows(db: Connection, where: str, values: dict[str, Any]) -> list[tuple[int, Row]]:
    columns = _columns(db)

    def r(column: str) -> str:
        return f"substr(r.{column}, 1, 4096)" if column in columns["runs"] else "NULL"

    def a(column: str) -> str:
        return f"substr(a.{column}, 1, 65536)" if column in columns["agents"] else "NULL"

    turn = "turn_number" if "turn_number" in columns["runs"] else "rowid"
    query = f"""SELECT r.rowid, {r("run_id")}, {r("agent_id")}, {a("workspace_ref")},
            {r("status")}, r.{turn},
            NOT EXISTS (SELECT 1 FROM runs n WHERE n.agent_id = r.agent_id AND n.{turn} > r.{turn}),
            ifnull({a("latest_checkpoint_ref_json")}, 'null') NOT IN ('null', ''),
            {r("model")}, {r("model_params_json")}, {r("error_code")}, {r("result")},
            ifnull({r("started_at")}, {r("created_at")}), {r("updated_at")},
            coalesce({r("cancelled_at")}, {r("expired_at")}, {r("finished_at")}),
            (SELECT p.updated_at FROM runs p WHERE p.agent_id = r.agent_id AND p.{turn} < r.{turn}
                ORDER BY p.{turn} DESC LIMIT 1),
            {a("metadata_json")}
        FROM runs r LEFT JOIN agents a ON a.agent_id = r.agent_id WHERE {where}"""
    found = []
    for rowid, run_id, *fields, metadata in db.execute(query, values):
        name = payloads.string(run_id) or f"row-{rowid}"
        record = payloads.table(metadata)
        of_agent = payloads.recorded_owner(record, name), payloads.has_own_file_system(record)
        found.append((rowid, Row._make((name, *fields, *of_agent))))
    return found
