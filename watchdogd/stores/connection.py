"""Reading another program's WAL database without its ever noticing.

A plain `mode=ro` connection creates side files and can run WAL recovery, which fails an SDK that is
just starting with "database is locked". So the way in depends on which files are there.
"""

import errno
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar
from urllib.parse import quote

from watchdogd.core.errors import StoreError, cause_and_cure
from watchdogd.stores import ONE_AT_A_TIME, payloads
from watchdogd.stores.source import GONE, explained, signature

T = TypeVar("T")

MAX_COPY_BYTES = 2 << 30
MAX_READ_SECONDS = 30.0
_WAITS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.1)
_SETTLES_WITHIN = 3.0
_MAY_PASS = ("SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PROTOCOL", "SQLITE_IOERR")


class _Changed(Exception):
    """A writer came while we read without locks."""


class Snapshot(sqlite3.Connection):
    confirm: Callable[[], None]
    """Returns only if what has been read so far is true, so that a long read can keep its work."""


def reading(path: str, work: Callable[[Snapshot], T]) -> T:
    """Run `work` on one snapshot of the store. It may be run more than once."""
    waits, give_up_at = list(_WAITS), time.monotonic() + _SETTLES_WITHIN
    while True:
        try:
            with ONE_AT_A_TIME:
                return _attempt(path, work)
        except OSError as error:
            raise explained(error) from error
        except _Changed as error:
            if time.monotonic() > give_up_at:
                raise StoreError("It kept changing while it was read.", passing=True) from error
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if not waits or not _code(error).startswith(_MAY_PASS):
                raise _refusal(path, error) from error
            time.sleep(waits.pop(0))


def _attempt(path: str, work: Callable[[Snapshot], T]) -> T:
    files = (path, f"{path}-wal", f"{path}-shm", f"{path}-journal")
    before = main, wal, shm, journal = signature(files)
    if main is None:
        raise StoreError(GONE, passing=True)
    if wal and shm:
        return _run(path, "mode=ro&readonly_shm=1", work, lambda: None)
    if journal and journal[1]:
        raise StoreError("It is locked in the middle of a write; try again.", passing=True)

    def confirm() -> None:
        """Neither way below takes a lock, so a result or an error counts only if nothing moved."""
        if signature(files) != before:
            raise _Changed

    try:
        if wal and wal[1]:
            return _run_on_copy(path, main[1] + wal[1], work, confirm)
        # Without mode=ro SQLite opens even an immutable file for writing, and would create it.
        return _run(path, "mode=ro&immutable=1", work, confirm)
    finally:
        confirm()


def _run_on_copy(
    path: str, size: int, work: Callable[[Snapshot], T], confirm: Callable[[], None]
) -> T:
    """A WAL with no index can only be read by building one, which must not be in their folder."""
    import shutil
    import tempfile

    if size > MAX_COPY_BYTES:
        raise StoreError(
            "It has a -wal but no -shm, and is over the 2 GiB that we copy to read such a store. "
            "Let its program open it once."
        )
    with tempfile.TemporaryDirectory(prefix="watchdogd-") as folder:
        copy = os.path.join(folder, "index.db")
        try:
            shutil.copyfile(path, copy)
            shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            where = os.path.dirname(folder)
            message = f"Reading it takes a copy in {where}, and {cause_and_cure(error)}"
            raise StoreError(message) from error
        return _run(copy, "mode=ro", work, confirm)


def _run(path: str, options: str, work: Callable[[Snapshot], T], confirm: Callable[[], None]) -> T:
    uri = f"file://{quote(os.fsencode(path))}?{options}"
    deadline = time.monotonic() + MAX_READ_SECONDS
    with closing(Snapshot(uri, uri=True, timeout=0, isolation_level=None)) as connection:
        connection.confirm = confirm
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, payloads.MAX_BYTES)
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
        connection.execute("BEGIN")
        return work(connection)


def _code(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


def _refusal(path: str, error: Exception) -> StoreError:
    code = _code(error)
    for file in (path, f"{path}-wal", f"{path}-shm"):
        if os.path.exists(file) and not os.access(file, os.R_OK):
            name = os.path.basename(file)
            return StoreError(f"Permission denied on {name}; run watchdogd as the store's user.")
    if code.startswith("SQLITE_BUSY"):
        return StoreError("It is locked by another process; try again.", passing=True)
    if code == "SQLITE_NOTADB":
        return StoreError("It is not a SQLite database; check the path, or move the file away.")
    if code == "SQLITE_TOOBIG":
        return StoreError("It holds a value over our limit of 128 MiB; cancel that run by hand.")
    if code == "SQLITE_INTERRUPT":
        return StoreError(f"Reading it took over {MAX_READ_SECONDS:g}s; try a shorter lookback.")
    if code.startswith("SQLITE_CORRUPT") or isinstance(error, UnicodeDecodeError):
        return StoreError(f"It is damaged or truncated ({error}); restore it, or move it away.")
    return StoreError(f"SQLite cannot read it ({error}); try `watchdogd doctor`.", passing=True)
