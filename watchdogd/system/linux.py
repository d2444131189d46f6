"""Linux is asked directly.

psutil rounds start times to a second, which cannot tell a crashed program from its restart, and
knows open files only by a path that differs between containers.
"""

import fcntl
import os
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from watchdogd.core.facts.owners import Process
from watchdogd.system.files import NETWORKED, FileId, file_id

HAS_START_TICKS = TELLS_READERS = USES_SYSTEMD = True
_FIRST_PID_NAMESPACE = "pid:[4026531836]"


def process(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", 0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()
            first_seen = os.fstat(file.fileno()).st_mtime
        state, threads, ticks = fields[0], int(fields[17]), int(fields[19])
    except (OSError, IndexError):
        return None
    if state in b"ZX" and threads <= 1:
        return None
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    # A clock stepped forward makes a process look younger, but leaves its entry's time alone.
    started_at = min(time.time() - age, first_seen)
    return Process(pid, ticks, started_at, state in b"Tt", int(fields[1]), int(fields[3]))


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def sees_every_process() -> bool:
    return _target("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE and os.path.exists("/proc/1")


def may_have_variable(pid: int, *names: str) -> bool:
    try:
        with open(f"/proc/{pid}/environ", "rb", 0) as file:
            variables = file.readall()
    except OSError:
        return True
    return not variables or any(f"{name}=".encode() in variables for name in names)


def written_files(pid: int, names: frozenset[str]) -> Iterator[tuple[str, FileId]]:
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


def as_seen_by(pid: int, path: str) -> str:
    return f"/proc/{pid}/root{path}"


def has_been_adopted(bridge: Process, parent: Process) -> bool:
    """Any process may adopt an orphan, and a program may be process 1 of its container.

    But only the program has the other end of the bridge's stderr.
    """
    import glob

    stderr = _target(f"/proc/{bridge.pid}/fd/2")
    open_files = map(_target, glob.iglob(f"/proc/{parent.pid}/fd/*"))
    return stderr.startswith("pipe:") and stderr not in open_files


def _target(link: str) -> str:
    with suppress(OSError):
        return os.readlink(link)
    return ""


def is_networked(path: str) -> bool:
    device = os.stat(path).st_dev
    with open("/proc/self/mountinfo", errors="replace") as file:
        for line in file:
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                kind = line.partition(" - ")[2].split()[0]
                return kind.startswith(NETWORKED) and kind != "fuse.fuse-overlayfs"
    return False


def take_lease(fd: int) -> bool | None:
    try:
        # A broken lease is announced by SIGIO, which kills; this signal is ignored.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


@contextmanager
def shortcut_to(folder: str) -> Iterator[str]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def keepalive_seconds() -> int | None:
    with suppress(OSError), open("/proc/sys/net/ipv4/tcp_keepalive_time") as file:
        return int(file.read())
    return None
