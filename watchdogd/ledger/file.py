"""Opening the ledger's file, and its transactions."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from watchdogd.core.errors import LedgerError
from watchdogd.ledger.causes import explained

if TYPE_CHECKING:
    from sqlite_utils import Database

FILE = "ledger.db"
FORMATS = 3
"""How many migrations this version has."""
ANY_OF = "(SELECT value FROM json_each(?))"
"""After `IN`, for a list of any length that is given as JSON."""

Row = dict[str, Any]


def _has_table(connection: sqlite3.Connection, name: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
    return bool(connection.execute(query, [name]).fetchall())


def _migrations_applied(connection: sqlite3.Connection) -> int:
    if not _has_table(connection, "_sqlite_migrations"):
        return 0
    return len(connection.execute("SELECT 1 FROM _sqlite_migrations").fetchall())


class LedgerFile:
    """Opened for reading, it creates nothing, and a ledger that is not there is an empty one.

    Only a writer loads sqlite-utils, which would add a quarter to the time of a scan.
    """

    def __init__(self, state_dir: str, *, writable: bool) -> None:
        self.state_dir = state_dir
        self.path = os.path.join(state_dir, FILE)
        self.writable = writable
        self._connection: sqlite3.Connection | None = None
        self._writer: Database | None = None
        self._inode = 0
        self._depth, self._has_failed = 0, False

    def claim_path(self, claim: str) -> str:
        return os.path.join(self.state_dir, "claims", claim)

    def allow_writes(self, writable: bool) -> None:
        if writable != self.writable:
            self.close()
            self.writable = writable

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._writer = None

    def rows(
        self,
        table: str,
        where: str = "true",
        values: Sequence[object] = (),
        *,
        select: str = "*",
        order_by: str | None = None,
        limit: int = -1,
    ) -> list[Row]:
        """A ledger that is only read is not migrated, and a table that it lacks has no rows."""
        order = f"ORDER BY {order_by}" if order_by else ""
        query = f"SELECT {select} FROM {table} WHERE {where} {order} LIMIT {limit}"
        with self.failures():
            connection = self._open()
            if connection is None or not _has_table(connection, table):
                return []
            cursor = connection.execute(query, values)
            columns = [column[0] for column in cursor.description]
            return [dict(zip(columns, row, strict=True)) for row in cursor]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Everything read within it is of one moment."""
        with self.failures():
            connection = self._open()
            if connection is None or connection.in_transaction:
                yield
                return
            with connection:
                connection.execute("BEGIN")
                yield

    @contextmanager
    def writing(self) -> Iterator["Database"]:
        """One transaction, which those within it join."""
        with self.failures():
            connection, db = self._open(), self._writer
            if connection is None or db is None:
                raise LedgerError(f"The ledger {self.path} is open for reading only.")
            if connection.in_transaction:
                yield db
                return
            with connection:
                # The lock is taken first, so that what is read stays true until the write.
                connection.execute("BEGIN IMMEDIATE")
                yield db

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Only the outermost closes the file, since those around it must first roll back."""
        self._depth += 1
        try:
            yield
        except (sqlite3.Error, OSError, ValueError, TypeError, KeyError) as error:
            self._has_failed = True
            why = explained(error, self.path)
            raise LedgerError(f"The ledger {self.path} cannot be used: {why}") from error
        finally:
            self._depth -= 1
            if self._has_failed and not self._depth:
                # So that it is opened afresh.
                self._has_failed = False
                self.close()

    def _inode_now(self) -> int:
        try:
            return os.stat(self.path).st_ino
        except FileNotFoundError:
            return 0

    def _open(self) -> sqlite3.Connection | None:
        connection = self._connection
        if connection and (connection.in_transaction or self._inode_now() == self._inode):
            return connection
        try:
            return self._open_afresh()
        except (sqlite3.Error, OSError):
            if self._inode_now() == self._inode:
                raise
            # It was moved away just then, as we advise for one that is damaged.
            return self._open_afresh()

    def _open_afresh(self) -> sqlite3.Connection | None:
        self.close()
        self._inode = self._inode_now()
        if not self._inode and not self.writable:
            return None
        if not self._inode:
            os.makedirs(self.state_dir, mode=0o700, exist_ok=True)
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))
            self._inode = self._inode_now()
        if not os.path.isfile(self.path):
            raise LedgerError(f"The ledger {self.path} is not a regular file. Move it away.")

        # Not WAL, whose side files a reader would have to create.
        uri = f"file://{quote(os.fsencode(self.path))}?mode={'rw' if self.writable else 'ro'}"
        self._connection = connection = sqlite3.connect(uri, uri=True, timeout=5)
        formats = _migrations_applied(connection)
        if formats > FORMATS:
            self.close()
            raise LedgerError(f"A newer watchdogd wrote the ledger {self.path}; upgrade this one.")
        if self.writable:
            from sqlite_utils import Database

            self._writer = Database(connection, execute_plugins=False)
            if formats < FORMATS:
                self._migrate(self._writer)
        return connection

    def _migrate(self, db: "Database") -> None:
        from watchdogd.ledger.migrations import migrations

        folder = os.open(self.state_dir, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            migrations.apply(db)
        finally:
            os.close(folder)
