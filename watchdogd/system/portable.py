"""Every other system is asked through psutil."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from watchdogd.core.facts.owners import Process
from watchdogd.core.text import is_under
from watchdogd.system.asking import ask
from watchdogd.system.files import NETWORKED, FileId, file_id

HAS_START_TICKS = TELLS_READERS = USES_SYSTEMD = False
_MOST_REMEMBERED = 10_000

_started_at: dict[int, float] = {}
"""As first seen. When the clock is set, psutil moves a process's start time, but not its hash."""


def process(pid: int) -> Process | None:
    return ask(pid, _described)


def _described(found: psutil.Process) -> Process | None:
    status, identity = found.status(), abs(hash(found))
    if status == psutil.STATUS_ZOMBIE:
        return None
    if len(_started_at) > _MOST_REMEMBERED:
        _started_at.clear()
    started_at = min(found.create_time(), _started_at.setdefault(identity, found.create_time()))
    stopped = status == psutil.STATUS_STOPPED
    return Process(found.pid, identity, started_at, stopped, found.ppid(), os.getsid(found.pid))


def all_pids() -> list[int]:
    return psutil.pids()


def sees_every_process() -> bool:
    return True


def may_have_variable(pid: int, *names: str) -> bool:
    return True


def written_files(pid: int, names: frozenset[str]) -> Iterator[tuple[str, FileId]]:
    files = ask(pid, psutil.Process.open_files)
    if files is None and process(pid):
        raise PermissionError
    for file in files or ():
        with suppress(OSError):
            if os.path.basename(file.path) in names:
                yield file.path, file_id(file.path)


def as_seen_by(pid: int, path: str) -> str:
    return path


def has_been_adopted(bridge: Process, parent: Process) -> bool:
    return parent.pid == 1


def is_networked(path: str) -> bool:
    mounts = [each for each in psutil.disk_partitions(all=True) if is_under(path, each.mountpoint)]
    nearest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype.startswith(NETWORKED)


def take_lease(fd: int) -> bool | None:
    return None


@contextmanager
def shortcut_to(folder: str) -> Iterator[str]:
    """Not in TMPDIR, which on a Mac is long itself."""
    with tempfile.TemporaryDirectory(prefix="watchdogd-", dir="/tmp") as scratch:
        os.symlink(folder, link := os.path.join(scratch, "to"))
        yield link


def keepalive_seconds() -> int | None:
    return None
