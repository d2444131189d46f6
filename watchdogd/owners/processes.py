"""Processes, and the stores that they have open.

Linux is asked directly: psutil rounds start times to a second, which cannot tell a crashed program
from its restart, and knows open files only by a path that differs between containers.
A bridge's command line holds a token, so none is ever read.
"""

import os
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from watchdogd.core.owners import Process

LINUX = sys.platform == "linux"
WORKER_MARK = "_WATCHDOGD_WORKER"
"""In the environment of our bridges and all that they start; its value is the action's claim."""
_FIRST_PID_NAMESPACE = "pid:[4026531836]"

FileId = tuple[int, int]


def file_id(path: str) -> FileId:
    info = os.stat(path)
    return info.st_dev, info.st_ino


def process(pid: int) -> Process | None:
    """None if it has ended, or cannot be seen."""
    if not LINUX:
        return _portable_process(pid)
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            first_seen = os.fstat(file.fileno()).st_mtime
        state, threads, ticks = fields[0], int(fields[17]), int(fields[19])
    except (OSError, IndexError):
        return None
    if state in b"ZX" and threads <= 1:
        return None
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    # A clock stepped forward makes a process look younger, but leaves its entry's time alone.
    return Process(pid, ticks, min(time.time() - age, first_seen), state in b"Tt")


def _portable_process(pid: int) -> Process | None:
    import psutil

    try:
        found = psutil.Process(pid)
        status, started_at = found.status(), found.create_time()
    except psutil.Error:
        return None
    if status == psutil.STATUS_ZOMBIE:
        return None
    return Process(pid, round(started_at * 100), started_at, status == psutil.STATUS_STOPPED)


def still(known: Process) -> Process | None:
    """The same process as it is now; None if it has ended, even if its pid is in use again."""
    found = process(known.pid)
    return found if found and found.ticks == known.ticks else None


def sees_every_process() -> bool:
    """False in a container, or where /proc hides processes: others may hold a store unseen."""
    if not LINUX:
        return True
    try:
        return os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE and os.path.exists(
            "/proc/1"
        )
    except OSError:
        return False


def all_pids() -> list[int]:
    if LINUX:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    import psutil

    return psutil.pids()


def variable(pid: int, name: str) -> str | None:
    import psutil

    try:
        return psutil.Process(pid).environ().get(name)
    except (psutil.Error, OSError):
        return None


def marked(name: str, value: str) -> list[Process]:
    """The processes that inherited a variable, wherever they have been reparented to."""
    pids = (pid for pid in all_pids() if pid != os.getpid() and variable(pid, name) == value)
    return [found for pid in pids if (found := process(pid))]


def family(root: Process) -> list[Process]:
    """A process and all its descendants."""
    import psutil

    try:
        children = psutil.Process(root.pid).children(recursive=True) if still(root) else []
    except psutil.Error:
        children = []
    return [found for found in (still(root), *(process(c.pid) for c in children)) if found]


def written_files(pid: int, names: frozenset[str]) -> Iterator[tuple[str, FileId]]:
    """The files of those names that it has open for writing. Raises PermissionError."""
    if not LINUX:
        yield from _portable_files(pid, names)
        return
    with suppress(FileNotFoundError, ProcessLookupError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{fd}"
            try:
                path = os.readlink(link)
                if path.rpartition("/")[2] in names and os.lstat(link).st_mode & stat.S_IWUSR:
                    identity = file_id(link)
                    # The number may have gone to another file between those calls.
                    if os.readlink(link) == path:
                        yield path, identity
            except PermissionError:
                raise
            except OSError:
                continue


def _portable_files(pid: int, names: frozenset[str]) -> Iterator[tuple[str, FileId]]:
    import psutil

    with suppress(psutil.Error, OSError):
        for file in psutil.Process(pid).open_files():
            if os.path.basename(file.path) in names:
                yield file.path, file_id(file.path)


class Writers:
    """One pass over all processes: who has files of these names open for writing."""

    def __init__(self, names: frozenset[str]) -> None:
        self.of: defaultdict[FileId, set[int]] = defaultdict(set)
        for pid in all_pids():
            with suppress(PermissionError):
                for _, identity in written_files(pid, names):
                    self.of[identity].add(pid)
