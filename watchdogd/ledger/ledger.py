"""The ledger file. Every method raises LedgerError if it cannot do what it says."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from urllib.parse import quote

from watchdogd.core.action_log import Action, ActionLog, ActionName, Outcome
from watchdogd.core.errors import LedgerError
from watchdogd.core.owners import Sighting
from watchdogd.core.report import Json

FILE = "ledger.db"
FORMATS = 2
"""How many migrations this version has."""
_FIELDS = frozenset(field.name for field in fields(Action))


class Ledger:
    """Opened for reading, it creates nothing, and a ledger that is not there is an empty one."""

    def __init__(self, state_dir: str, *, writable: bool) -> None:
        self.state_dir = state_dir
        self.path = os.path.join(state_dir, FILE)
        self.writable = writable
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._past: tuple[object, ActionLog] | None = None

    def claim_path(self, claim: str) -> str:
        return os.path.join(self.state_dir, "claims", claim)

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = self._past = None

    def _connect(self) -> sqlite3.Connection | None:
        try:
            inode = os.stat(self.path).st_ino
        except FileNotFoundError:
            inode = 0
        if self._db and inode == self._inode:
            return self._db
        self.close()
        if not inode and not self.writable:
            return None
        if not inode:
            os.makedirs(self.state_dir, mode=0o700, exist_ok=True)
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))
        if not os.path.isfile(self.path):
            raise sqlite3.DatabaseError("it is not a regular file")
        # Not WAL, whose side files a reader would have to create.
        uri = f"file://{quote(os.fsencode(self.path))}?mode={'rw' if self.writable else 'ro'}"
        self._db = db = sqlite3.connect(uri, uri=True, timeout=5)
        self._inode = os.stat(self.path).st_ino
        if self.writable and _formats(db) < FORMATS:
            self._migrate(db)
        if _formats(db) > FORMATS:
            self.close()
            raise LedgerError(f"A newer watchdogd wrote the ledger {self.path}; upgrade this one.")
        if not _formats(db):
            self.close()
        return self._db

    def _migrate(self, db: sqlite3.Connection) -> None:
        from watchdogd.ledger.migrations import migrate

        folder = os.open(self.state_dir, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            migrate(db)
        finally:
            os.close(folder)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            self.close()
            cause = error.strerror if isinstance(error, OSError) else error
            cure = "Free some space and check its permissions, or choose another --state-dir."
            if not isinstance(error, sqlite3.OperationalError | OSError):
                cure = "It is damaged: move it away, and a new one will be started."
            raise LedgerError(f"The ledger {self.path} cannot be used ({cause}). {cure}") from error

    def _select(self, query: str, *values: object) -> Iterator[Json]:
        with self._failures():
            if db := self._connect():
                cursor = db.execute(query, values)
                names = [column[0] for column in cursor.description]
                yield from (dict(zip(names, row, strict=True)) for row in cursor.fetchall())

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._failures():
            db = self._connect()
            if db is None or not self.writable:
                raise LedgerError(f"The ledger {self.path} is open for reading only.")
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db

    def past(self) -> ActionLog:
        versions = list(self._select("PRAGMA data_version"))
        version = (versions, self._db and self._db.total_changes)
        if self._past is None or self._past[0] != version:
            with self._failures():
                actions = [
                    _action(row) for row in self._select("SELECT * FROM actions ORDER BY id")
                ]
            self._past = (version, ActionLog(actions))
        return self._past[1]

    def intend(self, action: Action, finding: Json, seen: ActionLog) -> int | None:
        """Record an intent and return its id; None if anyone has recorded one since `seen`.

        So the limits that the gate checked against `seen` hold across every watchdogd.
        """
        row = asdict(action) | {"store": os.fsencode(action.store), "finding": json.dumps(finding)}
        # From the clock, so that a ledger that replaces this one does not reuse a worker's id.
        row["id"] = max(seen.last_id + 1, int(action.started_at * 1000))
        with self._transaction() as db:
            if db.execute("SELECT 1 FROM actions WHERE id > ?", (seen.last_id,)).fetchone():
                return None
            marks = ", ".join(f":{name}" for name in row)
            return db.execute(
                f"INSERT INTO actions ({', '.join(row)}) VALUES ({marks})", row
            ).lastrowid

    def update(self, action_id: int, *, if_open: bool = False, **changes: object) -> None:
        settings = ", ".join(f"{name} = :{name}" for name in changes)
        where = "id = :id" + (" AND closed_at IS NULL" if if_open else "")
        with self._transaction() as db:
            db.execute(f"UPDATE actions SET {settings} WHERE {where}", changes | {"id": action_id})

    def finding_behind(self, action: Action) -> Json:
        with self._failures():
            rows = self._select("SELECT finding FROM actions WHERE id = ?", action.id)
            return _finding(next((json.loads(row["finding"]) for row in rows), None))

    def open_findings(self) -> list[tuple[float, Json]]:
        """Each with the time that it was found."""
        with self._failures():
            rows = self._select("SELECT * FROM findings")
            return [(row["found_at"], _finding(json.loads(row["finding"]))) for row in rows]

    def found(self, event: Json, now: float) -> tuple[bool, float]:
        """Whether the finding is news, and when it was first found."""
        finding = event["finding"]
        with self._transaction() as db:
            query = "SELECT found_at FROM findings WHERE id = ?"
            if known := db.execute(query, (finding["id"],)).fetchone():
                return False, known[0]
            db.execute(
                "INSERT INTO findings VALUES (?, ?, ?)", (finding["id"], now, json.dumps(finding))
            )
            _log(db, event, now)
        return True, now

    def acted(self, event: Json, actions: list[Action], now: float) -> bool:
        """Whether these outcomes are news."""
        with self._transaction() as db:
            query = "UPDATE actions SET told = ?1 WHERE id = ?2 AND told < ?1"
            news = db.executemany(query, [(a.progress, a.id) for a in actions]).rowcount > 0
            if news:
                _log(db, event, now)
        return news

    def resolved(self, event: Json, now: float) -> bool:
        """Whether its end is news."""
        with self._transaction() as db:
            query = "DELETE FROM findings WHERE id = ?"
            news = db.execute(query, (event["finding"]["id"],)).rowcount > 0
            if news:
                _log(db, event, now)
        return news

    def sightings(self, run_ids: Iterable[str]) -> dict[str, Sighting]:
        # A ledger that is only read is not migrated, and may not have the table yet.
        if not list(self._select("SELECT 1 FROM sqlite_master WHERE name = 'sightings'")):
            return {}
        query = "SELECT * FROM sightings WHERE run_id IN (SELECT value FROM json_each(?))"
        return {
            row["run_id"]: Sighting(row["at"], row["owner"], row["cwd"] and os.fsdecode(row["cwd"]))
            for row in self._select(query, json.dumps(list(run_ids)))
        }

    def sighted(self, run_id: str, sighting: Sighting) -> None:
        row = (run_id, sighting.at, sighting.owner, sighting.cwd and os.fsencode(sighting.cwd))
        with self._transaction() as db:
            db.execute("INSERT OR REPLACE INTO sightings VALUES (?, ?, ?, ?)", row)

    def history(self, since: float, until: float) -> Iterator[Json]:
        """The events, oldest first."""
        with self._failures():
            query = "SELECT event FROM events WHERE at BETWEEN ? AND ? ORDER BY id"
            for row in self._select(query, since, until):
                event = dict(json.loads(row["event"]))
                yield event | {"finding": _finding(event.get("finding"))}

    def prune(self, before: float) -> None:
        """Forget what is old, except about a run that still has a finding."""
        standing = "SELECT substr(id, instr(id, ':') + 1) FROM findings"
        with self._transaction() as db:
            for table, time in (("events", "at"), ("actions", "closed_at"), ("sightings", "at")):
                old = f"{time} < ? AND run_id NOT IN ({standing})"
                db.execute(f"DELETE FROM {table} WHERE {old}", (before,))


def _formats(db: sqlite3.Connection) -> int:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'").fetchall():
        return 0
    return int(db.execute("SELECT count(*) FROM _sqlite_migrations").fetchall()[0][0])


def _log(db: sqlite3.Connection, event: Json, now: float) -> None:
    row = (now, event["finding"]["run_id"] or "", json.dumps(event))
    db.execute("INSERT INTO events (at, run_id, event) VALUES (?, ?, ?)", row)


def _finding(stored: object) -> Json:
    if not isinstance(stored, dict) or not stored.keys() >= {"id", "kind", "store", "run_id"}:
        raise ValueError("it holds a finding that is not one")
    return stored


def _action(row: Json) -> Action:
    known = {name: value for name, value in row.items() if name in _FIELDS}
    for name in ("by_hand", "owes_resend", "beside_owner", "committed", "owner_released"):
        known[name] = None if known[name] is None else bool(known[name])
    known["store"], known["name"] = os.fsdecode(known["store"]), ActionName(known["name"])
    known["outcome"] = known["outcome"] and Outcome(known["outcome"])
    return Action(**known)
