"""Keeping a store open while our bridge opens or closes it.

The first process to open a SQLite store, and the last to close it, lock it for an instant. The SDK
has no busy timeout yet when it starts, so a program that starts in that instant fails with
"database is locked". With the store kept open, our bridge is neither the first nor the last.

Read nothing from the store meanwhile: closing any descriptor of it would drop our locks.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import quote

from watchdogd.actions.job import CalledOff
from watchdogd.owners import locks
from watchdogd.system import system
from watchdogd.system.files import lock_on

_LOCKS_COME_WITHIN = 2.0


@contextmanager
def kept_open(store: str) -> Iterator[None]:
    path = os.path.realpath(store)
    with open(path, "rb") as file, ExitStack() as opened:
        give_up_at = time.monotonic() + _LOCKS_COME_WITHIN
        while not _keep(path, file.fileno(), opened):
            if time.monotonic() > give_up_at:
                raise CalledOff("A process has the store open without its locks.")
            time.sleep(0.001)
        yield


def _keep(path: str, fd: int, opened: ExitStack) -> bool:
    """False if a program is just opening or closing the store."""
    leased = system.take_lease(fd)
    if leased:
        _open_first(path, fd, opened)
        return True
    # Without leases, as on macOS, a store that nobody has open cannot be opened unnoticed.
    return _join(path, fd, opened) or leased is None


def _open_first(path: str, leased_fd: int, opened: ExitStack) -> None:
    """Under the lease, a program that starts waits in its `open`, and does not meet our lock."""
    try:
        uri = f"file://{quote(os.fsencode(path))}?mode=ro"
        connection = opened.enter_context(closing(sqlite3.connect(uri, uri=True, timeout=1)))
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
    finally:
        fcntl.fcntl(leased_fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)


def _join(path: str, fd: int, opened: ExitStack) -> bool:
    """Take the two shared locks that every connection has, if some connection has them now."""
    with ExitStack() as taken:
        try:
            _share(fd, *locks.IN_DATABASE, taken)
            shm = taken.enter_context(open(f"{path}-shm", "rb")).fileno()
            # This lock tells the next opener to trust the -shm file, so we must never be its first.
            if lock_on(shm, *locks.IN_SHM)[0] != fcntl.F_RDLCK:
                return False
            _share(shm, *locks.IN_SHM, taken)
        except OSError:
            return False
        opened.enter_context(taken.pop_all())
    return True


def _share(fd: int, start: int, length: int, taken: ExitStack) -> None:
    fcntl.lockf(fd, fcntl.LOCK_SH | fcntl.LOCK_NB, length, start)
    taken.callback(fcntl.lockf, fd, fcntl.LOCK_UN, length, start)
