"""Processes, and the stores that they have open."""

import operator
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from typing import TypeVar, cast

from watchdogd.core.facts.owners import Process
from watchdogd.system import system
from watchdogd.system.asking import ask
from watchdogd.system.files import FileId

T = TypeVar("T")
WORKER_MARK = "_WATCHDOGD_WORKER"
"""In the environment of our bridges and all that they start; its value is the action's claim."""
PROGRAM_MARK = "_WATCHDOGD_RUN"
"""In the environment of the program that `watchdogd run` started, and of all that it starts."""
AGENT_MARK = "CURSOR_AGENT"
"""The SDK sets it to 1 for each command that an agent runs."""
HOOK_MARK = "CURSOR_PROJECT_DIR"
"""The SDK sets it to the workspace for each hook."""

process = system.process


def still(known: Process) -> Process | None:
    """The same process as it is now; None if it has ended, even if its pid is in use again."""
    found = process(known.pid)
    return found if found and found.ticks == known.ticks else None


def is_stopped(known: Process) -> bool:
    found = still(known)
    return found is not None and found.stopped


def identified(identity: str) -> Process | None:
    """The process that `Process.identity` names, if it is still running."""
    found = process(int(identity.partition(":")[0]))
    return found if found and found.identity == identity else None


def environment(pid: int) -> dict[str, str]:
    """Empty where it is hidden from us, as macOS hides that of its own programs."""
    return ask(pid, lambda found: found.environ()) or {}


def arguments(pid: int) -> list[str]:
    """Empty if it has ended, or cannot be seen."""
    return ask(pid, lambda found: found.cmdline()) or []


def executable(pid: int) -> str:
    """Its file's name, or nothing."""
    return os.path.basename(ask(pid, lambda found: found.exe()) or "")


def megabytes(members: Iterable[Process]) -> int:
    """Of resident memory, in all."""
    sizes = (ask(each.pid, lambda found: found.memory_info().rss) for each in members)
    return round(sum(filter(None, sizes)) / 1e6)


def variable(pid: int, name: str) -> str | None:
    return environment(pid).get(name) if system.may_have_variable(pid, name) else None


def working_directory(pid: int) -> str | None:
    """None unless the path names the same folder here, which across containers it may not."""
    path = ask(pid, lambda found: found.cwd())
    with suppress(OSError):
        if path and os.path.samefile(path, system.as_seen_by(pid, path)):
            return path
    return None


def marked(name: str, value: str) -> list[Process]:
    """The processes that inherited a variable, wherever they have been reparented to."""
    pids = (pid for pid in system.all_pids() if pid != os.getpid() and variable(pid, name) == value)
    return [found for pid in pids if (found := process(pid))]


class ProcessTable:
    """Every process in view, listed once, when it is first asked about."""

    def __init__(self) -> None:
        self._answer = cache(operator.call)

    def ask_once(self, question: Callable[[Process], T], known: Process) -> T:
        """One look at a process serves all the runs that it owns. This lists no other process."""
        return cast(T, self._answer(question, known))

    @cached_property
    def all(self) -> list[Process]:
        return [found for pid in system.all_pids() if (found := process(pid))]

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
    def maybe_shells_or_hooks(self) -> list[Process]:
        """Those that have the SDK's variable for either, or whose variables are hidden."""
        marks = (AGENT_MARK, HOOK_MARK)
        pids = (pid for pid in system.all_pids() if system.may_have_variable(pid, *marks))
        return [found for pid in pids if (found := process(pid))]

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


class Writers:
    """One pass over all processes: who has files of these names open for writing."""

    def __init__(self, names: frozenset[str]) -> None:
        self.of: defaultdict[FileId, set[int]] = defaultdict(set)
        for pid in system.all_pids():
            with suppress(PermissionError):
                for _, identity in system.written_files(pid, names):
                    self.of[identity].add(pid)
