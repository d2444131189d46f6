"""Asking the kernel who holds a store. These work across containers and on read-only mounts."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from watchdogd.stores import ONE_AT_A_TIME
from watchdogd.system import system
from watchdogd.system.files import lock_on

# SQLite holds a shared lock on each of these ranges for as long as a WAL database is open.
IN_DATABASE = (0x4000_0002, 510)
IN_SHM = (128, 1)

Locks = tuple[int | None, int | None]
"""A holder of the lock on index.db and one of that on its -shm; 0 for a process out of view."""


@contextmanager
def _opened(path: str) -> Iterator[int]:
    with ONE_AT_A_TIME:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            yield fd
        finally:
            os.close(fd)


def _holder(path: str, start: int, length: int) -> int | None:
    try:
        with _opened(path) as fd:
            kind, pid = lock_on(fd, start, length)
    except FileNotFoundError:
        return None
    return None if kind == fcntl.F_UNLCK else max(pid, 0)


def lock_holders(path: str) -> Locks:
    """Takes no lock. Of several holders, Linux names the one that has held longest."""
    return _holder(path, *IN_DATABASE), _holder(f"{path}-shm", *IN_SHM)


def has_writer(path: str) -> bool | None:
    """None if there is no telling. The lease ends with the next system call."""
    try:
        with _opened(path) as fd:
            granted = system.take_lease(fd)
    except OSError:
        return None
    return None if granted is None else not granted
