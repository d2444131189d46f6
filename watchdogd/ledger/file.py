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


class LedgerFile:
    """Opened for reading, it creates nothing, and a ledger that is not there is an empty one."""

    def __init__(self, state_dir: str, *, writable: bool) -> None:
        self.state_dir = state_dir
        self.path = os.path.join(state_dir, FILE)
        self.writable = writable
        self._db: Database | None = None
        self._inode = 0
        self._depth, self._has_failed = 0, False

    def claim_path(self, claim: str) -> str:
        return os.path.join(self.state_dir, "claims", claim)

    def allow_writes(self, writable: bool) -> None:
        if writable != self.writable:
            self.close()
            self.writable = writable

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def rows(
        self, table: str, where: str | None = None, values: Sequence[object] = (), **how: Any
    ) -> list[Row]:
        """A ledger that is only read is not migrated, and a table that it lacks has no rows."""
        with self.failures():
            db = self._open()
            return list(db.table(table).rows_where(where, values, **how)) if db else []

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Everything read within it is of one moment."""
        with self.failures():
            if db := self._open():
                with db.atomic():
                    yield
            else:
                yield

    @contextmanager
    def writing(self) -> Iterator["Database"]:
        """One transaction, which those within it join."""
        with self.failures():
            db = self._open()
            if db is None or not self.writable:
                raise LedgerError(f"The ledger {self.path} is open for reading only.")
            if db.conn.in_transaction:
                yield db
                return
            with db.conn:
                # The lock is taken first, so that what is read stays true until the write.
                db.execute("BEGIN IMMEDIATE")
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

    def _open(self) -> "Database | None":
        if self._db and (self._db.conn.in_transaction or self._inode_now() == self._inode):
            return self._db
        try:
            return self._open_afresh()
        except (sqlite3.Error, OSError):
            if self._inode_now() == self._inode:
                raise
            # It was moved away just then, as we advise for one that is damaged.
            return self._open_afresh()

    def _open_afresh(self) -> "Database | None":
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

        from sqlite_utils import Database

        # Not WAL, whose side files a reader would have to create.
        uri = f"file://{quote(os.fsencode(self.path))}?mode={'rw' if self.writable else 'ro'}"
        self._db = db = Database(sqlite3.connect(uri, uri=True, timeout=5), execute_plugins=False)
        applied = db.table("_sqlite_migrations")
        formats = applied.count if applied.exists() else 0
        if formats > FORMATS:
            self.close()
            raise LedgerError(f"A newer watchdogd wrote the ledger {self.path}; upgrade this one.")
        if self.writable and formats < FORMATS:
            self._migrate(db)
        return db

    def _migrate(self, db: "Database") -> None:
        from watchdogd.ledger.migrations import migrations

        folder = os.open(self.state_dir, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            migrations.apply(db)
        finally:
            os.close(folder)
