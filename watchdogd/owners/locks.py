"""Asking the kernel who holds a store. These work across containers and on read-only mounts."""

import fcntl
import os
import signal
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from watchdogd.owners.processes import LINUX
from watchdogd.stores import ONE_AT_A_TIME

# SQLite holds a shared lock on each of these ranges for as long as a WAL database is open.
IN_DATABASE = (0x4000_0002, 510)
IN_SHM = (128, 1)
_NETWORKED = ("nfs", "cifs", "smb", "9p", "ceph", "afs", "lustre", "gpfs", "virtiofs", "fuse")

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


def lock_on(fd: int, start: int, length: int) -> tuple[int, int]:
    """The kind of lock that another process has on those bytes, and its pid."""
    if LINUX:
        asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
        kind, *_, pid = struct.unpack("hhqqi4x", fcntl.fcntl(fd, fcntl.F_GETLK, asked))
    else:
        asked = struct.pack("qqihh", start, length, 0, fcntl.F_WRLCK, os.SEEK_SET)
        _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(fd, fcntl.F_GETLK, asked))
    return kind, pid


def lock_holders(path: str) -> Locks:
    """Takes no lock. Of several holders, Linux names the one that has held longest."""
    return _holder(path, *IN_DATABASE), _holder(f"{path}-shm", *IN_SHM)


def take_lease(fd: int) -> bool | None:
    """Whether Linux grants a read lease on the file; None where there are no leases.

    It is refused if any process at all has the file open for writing. While it is held, an `open`
    for writing waits, and does not fail.
    """
    if not LINUX:
        return None
    try:
        # A broken lease is announced by SIGIO, which kills; this signal is ignored.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def has_writer(path: str) -> bool | None:
    """None if there is no telling. The lease ends with the next system call."""
    try:
        with _opened(path) as fd:
            granted = take_lease(fd)
    except OSError:
        return None
    return None if granted is None else not granted


def is_networked(path: str) -> bool:
    """Whether a process on another machine could hold the file."""
    if not LINUX:
        import psutil

        mounts = [m for m in psutil.disk_partitions(all=True) if path.startswith(m.mountpoint)]
        return max(mounts, key=lambda mount: len(mount.mountpoint)).fstype.startswith(_NETWORKED)
    device = os.stat(path).st_dev
    with open("/proc/self/mountinfo", errors="replace") as file:
        for line in file:
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                kind = line.partition(" - ")[2].split()[0]
                return kind.startswith(_NETWORKED) and kind != "fuse.fuse-overlayfs"
    return False
