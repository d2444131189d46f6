"""Processes, and the stores that they have open.

Linux is asked directly: psutil rounds start times to a second, which cannot tell a crashed program
from its restart, and knows open files only by a path that differs between containers.
"""

import os
import stat
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from watchdogd.core.facts.owners import Process

LINUX = sys.platform == "linux"
WORKER_MARK = "_WATCHDOGD_WORKER"
"""In the environment of our bridges and all that they start; its value is the action's claim."""
PROGRAM_MARK = "_WATCHDOGD_RUN"
"""In the environment of the program that `watchdogd run` started, and of all that it starts."""
AGENT_MARK = "CURSOR_AGENT"
"""The SDK sets it to 1 for each command that an agent runs."""
HOOK_MARK = "CURSOR_PROJECT_DIR"
"""The SDK sets it to the workspace for each hook."""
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


def _portable_process(pid: int) -> Process | None:
    import psutil

    try:
        found = psutil.Process(pid)
        status, started_at = found.status(), found.create_time()
        parent, session = found.ppid(), os.getsid(pid)
    except (psutil.Error, OSError):
        return None
    if status == psutil.STATUS_ZOMBIE:
        return None
    stopped = status == psutil.STATUS_STOPPED
    return Process(pid, round(started_at * 100), started_at, stopped, parent, session)


def still(known: Process) -> Process | None:
    """The same process as it is now; None if it has ended, even if its pid is in use again."""
    found = process(known.pid)
    return found if found and found.ticks == known.ticks else None


def identified(identity: str) -> Process | None:
    """The process that `Process.identity` names, if it is still running."""
    found = process(int(identity.partition(":")[0]))
    return found if found and found.identity == identity else None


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


def environment(pid: int) -> dict[str, str]:
    """Empty where it is hidden from us, as macOS hides that of its own programs."""
    import psutil

    try:
        return psutil.Process(pid).environ()
    except (psutil.Error, OSError):
        return {}


def arguments(pid: int) -> list[str]:
    """Empty if it has ended, or cannot be seen."""
    import psutil

    try:
        return psutil.Process(pid).cmdline()
    except (psutil.Error, OSError):
        return []


def may_have_variable(pid: int, name: str) -> bool:
    """A quick test before `environment`, which costs too much to ask of every process."""
    if not LINUX:
        return True
    try:
        with open(f"/proc/{pid}/environ", "rb", 0) as file:
            variables = file.readall()
    except OSError:
        return True
    return not variables or f"{name}=".encode() in variables


def variable(pid: int, name: str) -> str | None:
    return environment(pid).get(name) if may_have_variable(pid, name) else None


def working_directory(pid: int) -> str | None:
    """None unless the path names the same folder here, which across containers it may not."""
    import psutil

    with suppress(psutil.Error, OSError):
        path = psutil.Process(pid).cwd()
        if os.path.samefile(path, f"/proc/{pid}/cwd" if LINUX else path):
            return path
    return None


def marked(name: str, value: str) -> list[Process]:
    """The processes that inherited a variable, wherever they have been reparented to."""
    pids = (pid for pid in all_pids() if pid != os.getpid() and variable(pid, name) == value)
    return [found for pid in pids if (found := process(pid))]


class ProcessTable:
    """Every process in view, listed once, when it is first asked about."""

    @cached_property
    def all(self) -> list[Process]:
        return [found for pid in all_pids() if (found := process(pid))]

    @cached_property
    def by_pid(self) -> dict[int, Process]:
        return {each.pid: each for each in self.all}

    @cached_property
    def by_session(self) -> defaultdict[int, list[Process]]:
        members: defaultdict[int, list[Process]] = defaultdict(list)
        for each in self.all:
            members[each.session].append(each)
        return members

    @cached_property
    def maybe_agents_commands(self) -> list[Process]:
        """Those that have the variable of an agent's shell, or whose variables are hidden."""
        return [each for each in self.all if may_have_variable(each.pid, AGENT_MARK)]

    @cached_property
    def maybe_hooks(self) -> list[Process]:
        return [each for each in self.all if may_have_variable(each.pid, HOOK_MARK)]

    @cached_property
    def _by_parent(self) -> defaultdict[int, list[Process]]:
        children: defaultdict[int, list[Process]] = defaultdict(list)
        for each in self.all:
            children[each.parent].append(each)
        return children

    def children(self, parents: Iterable[Process]) -> list[Process]:
        return [child for parent in parents for child in self._by_parent[parent.pid]]

    def families(self, roots: Iterable[Process]) -> list[Process]:
        """Those of `roots` that still run, and all their descendants."""
        found: dict[int, Process] = {}
        generation = [root for root in roots if still(root)]
        while generation:
            found |= {each.pid: each for each in generation}
            generation = [child for child in self.children(generation) if child.pid not in found]
        return list(found.values())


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
