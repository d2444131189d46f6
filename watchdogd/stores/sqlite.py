"""The SQLite store: its runs. `sqlite_events` reads their events."""

import json
import os
from collections.abc import Collection, Iterator
from functools import partial
from sqlite3 import Connection
from typing import Any

from watchdogd.core.errors import StoreError
from watchdogd.core.facts.prose import Words
from watchdogd.core.facts.trace import Event, Trace
from watchdogd.stores import connection, payloads
from watchdogd.stores.connection import Snapshot
from watchdogd.stores.source import LAST_FEW, MAX_RUNS, Reading, Row, Source, id_prefixes, is_agent
from watchdogd.stores.sqlite_events import PAGE, Tracer, page_of, page_of_words

_REQUIRED = {
    "agents": {"agent_id", "workspace_ref"},
    "runs": {"run_id", "agent_id", "status", "updated_at"},
    "run_events": {"run_id", "seq", "payload_json", "created_at"},
}

_UPDATED_SINCE = """r.rowid IN (
    SELECT rowid FROM runs WHERE julianday(updated_at) >= :since / 86400.0 + 2440587.5)"""
_UNFINISHED = """r.rowid IN (SELECT rowid FROM runs u WHERE status IS NOT 'FINISHED' AND NOT EXISTS
    (SELECT 1 FROM runs n WHERE n.agent_id = u.agent_id AND n.rowid > u.rowid))"""
_FOLLOWED = "r.run_id IN (SELECT value FROM json_each(:followed))"
_MATCHING = """SELECT rowid FROM runs WHERE substr(run_id, 1, length(:bare)) = :bare
        OR substr(run_id, 1, length(:prefixed)) = :prefixed
    UNION ALL SELECT max(rowid) FROM runs
        WHERE agent_id IN (SELECT value FROM json_each(:agents)) GROUP BY agent_id"""
# julianday() is null for a time that it cannot read, and such a run is looked at.
_WANTED = f"""r.rowid IN (
    SELECT rowid FROM runs WHERE ifnull(status, '') NOT IN
        ('FINISHED', 'ERROR', 'CANCELLED', 'EXPIRED')
        OR ifnull(julianday(updated_at) >= :since / 86400.0 + 2440587.5, 1)
    UNION SELECT rowid FROM runs WHERE run_id IN (SELECT value FROM json_each(:followed))
    UNION SELECT * FROM (SELECT rowid FROM runs ORDER BY rowid DESC LIMIT {LAST_FEW}))"""


class SqliteSource(Source):
    def __init__(self, path: str) -> None:
        super().__init__(path, ())
        self._resolve()
        self._tracer = Tracer()

    def _resolve(self) -> None:
        """SQLite keeps the side files beside the real file, and a link to that may be changed."""
        real = os.path.realpath(self.path)
        # Usually they are equal, and one copy will do.
        self.real = self.path if real == self.path else real
        self.files = (self.path, f"{self.real}-wal")

    def _read(self, reading: Reading) -> list[tuple[Row, Trace]]:
        self._resolve()
        return connection.reading(self.real, partial(self._snapshot, reading))

    def _snapshot(self, reading: Reading, db: Snapshot) -> list[tuple[Row, Trace]]:
        interest = reading.interest
        values = {"since": reading.since, "followed": json.dumps(sorted(interest.followed))}
        where = _FOLLOWED if interest.only_followed else _WANTED
        rows = [row for _, row in _rows(db, f"{where} LIMIT {MAX_RUNS + 1}", values)]
        if len(rows) > MAX_RUNS:
            raise StoreError(f"It has over {MAX_RUNS:,} active or recent runs; shorten lookback.")
        return list(zip(rows, self._tracer.traces(db, rows, reading), strict=True))

    def rows(self, prefix: str = "") -> Iterator[Row]:
        where = f"""r.rowid > :after AND substr(r.run_id, 1, length(:prefix)) = :prefix
            ORDER BY r.rowid LIMIT {PAGE}"""
        values = {"after": -1, "prefix": payloads.string(prefix)}
        while page := connection.reading(self.real, lambda db: _rows(db, where, values)):
            yield from (row for _, row in page)
            values["after"] = page[-1][0]

    def _select(self, where: str, **values: object) -> list[Row]:
        return [
            row for _, row in connection.reading(self.real, lambda db: _rows(db, where, values))
        ]

    def matching(self, typed: str) -> list[Row]:
        bare, prefixed = map(payloads.string, id_prefixes(typed))

        def select(db: Snapshot) -> list[tuple[int, Row]]:
            name = "name" if "name" in _columns(db)["agents"] else "NULL"
            agents = db.execute(f"SELECT agent_id, {name} FROM agents")
            ids = [agent for agent, named in agents if is_agent(agent, named, typed)]
            values = {"bare": bare, "prefixed": prefixed, "agents": json.dumps(ids)}
            # Nearly every store has none, and is spared the long query of `_rows`.
            if not db.execute(_MATCHING, values).fetchone():
                return []
            return _rows(db, f"r.rowid IN ({_MATCHING})", values)

        return [row for _, row in connection.reading(self.real, select)]

    def unfinished(self) -> list[Row]:
        return self._select(_UNFINISHED)

    def between(self, since: float, until: float) -> list[Row]:
        rows = self._select(_UPDATED_SINCE, since=since)
        return [row for row in rows if (payloads.moment(row.started_at) or 0.0) <= until]

    def whole_result(self, run_id: str) -> str:
        def select(db: Snapshot) -> object:
            result = "result" if "result" in _columns(db)["runs"] else "NULL"
            return db.execute(
                f"SELECT max({result}) FROM runs WHERE run_id = ?", [run_id]
            ).fetchone()[0]

        return result if isinstance(result := connection.reading(self.real, select), str) else ""

    def words(self, run_id: str, after: int, reading: Reading) -> Iterator[Words]:
        while page := connection.reading(self.real, partial(page_of_words, run_id, after, reading)):
            yield from page
            after = page[-1].seq

    def events(self, run_ids: Collection[str], reading: Reading) -> Iterator[tuple[str, Event]]:
        for run_id in run_ids:
            after = -1
            while page := connection.reading(self.real, partial(page_of, run_id, after, reading)):
                yield from ((run_id, event) for event in page)
                after = page[-1].seq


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
        # One more than is kept, so that the cut can be seen.
        length = payloads.LONGEST_STRING + 1
        return f"substr(r.{column}, 1, {length})" if column in columns["runs"] else "NULL"

    def a(column: str) -> str:
        return f"substr(a.{column}, 1, 65536)" if column in columns["agents"] else "NULL"

    turn = "turn_number" if "turn_number" in columns["runs"] else "rowid"
    query = f"""SELECT r.rowid, {r("run_id")}, {r("agent_id")}, {a("workspace_ref")},
            {r("status")}, r.{turn},
            NOT EXISTS (SELECT 1 FROM runs n WHERE n.agent_id = r.agent_id AND n.{turn} > r.{turn}),
            ifnull({a("latest_checkpoint_ref_json")}, 'null') NOT IN ('null', ''),
            ifnull({r("latest_checkpoint_ref_json")}, '')
                NOT IN ('null', '', ifnull({r("start_checkpoint_ref_json")}, '')),
            {r("model")}, {r("model_params_json")}, {r("error_code")}, {r("result")},
            ifnull({r("started_at")}, {r("created_at")}), {r("updated_at")},
            coalesce({r("cancelled_at")}, {r("expired_at")}, {r("finished_at")}),
            (SELECT p.updated_at FROM runs p WHERE p.agent_id = r.agent_id AND p.{turn} < r.{turn}
                ORDER BY p.{turn} DESC LIMIT 1),
            {a("name")}, {r("usage_json")}, {a("metadata_json")}
        FROM runs r LEFT JOIN agents a ON a.agent_id = r.agent_id WHERE {where}"""
    found = []
    for rowid, run_id, *fields, metadata in db.execute(query, values):
        name = payloads.string(run_id) or f"row-{rowid}"
        record = payloads.table(metadata)
        of_agent = payloads.recorded_owner(record, name), payloads.has_own_file_system(record)
        found.append((rowid, Row._make((name, *fields, *of_agent, None))))
    return found
