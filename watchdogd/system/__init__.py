"""All that differs between Linux and other systems, such as macOS. Only `linux` uses /proc."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from watchdogd.core.facts.owners import Process
from watchdogd.system.files import FileId

FORCE_PORTABLE = "_WATCHDOGD_PORTABLE"
"""For tests: use the portable way on Linux too, and fail if our own code opens /proc."""


class System(Protocol):
    HAS_START_TICKS: bool
    """`Process.ticks` is the number that the SDK and the attach file record."""
    TELLS_READERS: bool
    """`written_files` leaves out the files that are only read."""
    USES_SYSTEMD: bool
    """For a user's services. Otherwise it is launchd."""

    def process(self, pid: int) -> Process | None:
        """None if it has ended, or cannot be seen."""

    def all_pids(self) -> list[int]: ...

    def sees_every_process(self) -> bool:
        """False in a container, or where processes are hidden: others may hold a store unseen."""

    def may_have_variable(self, pid: int, *names: str) -> bool:
        """A quick test for any of them: a whole environment costs too much to ask of everyone."""

    def written_files(self, pid: int, names: frozenset[str]) -> Iterator[tuple[str, FileId]]:
        """The files of those names that it has open for writing. Raises PermissionError."""

    def as_seen_by(self, pid: int, path: str) -> str:
        """Our way to the file that has that path for the process, which may be in a container."""

    def has_been_adopted(self, bridge: Process, parent: Process) -> bool:
        """Whether `parent` is not the program that started the bridge."""

    def is_networked(self, path: str) -> bool:
        """Whether a process on another machine could hold the file."""

    def take_lease(self, fd: int) -> bool | None:
        """Whether a read lease on the file is granted; None where there are no leases.

        It is refused if any process at all has the file open for writing. While it is held, an
        `open` for writing waits, and does not fail.
        """

    def shortcut_to(self, folder: str) -> AbstractContextManager[str]:
        """A short path that leads to the folder."""

    def keepalive_seconds(self) -> int | None:
        """When TCP starts to keep an idle connection alive, if that is known."""


def _chosen() -> System:
    if sys.platform == "linux" and not os.environ.get(FORCE_PORTABLE):
        from watchdogd.system import linux

        return linux
    from watchdogd.system import portable

    if sys.platform == "linux":
        sys.addaudithook(_forbid_proc)
    return portable


def _forbid_proc(event: str, given: tuple[object, ...]) -> None:
    """psutil stands in for the other system's own calls, and may go on using it."""
    if event in ("open", "os.listdir", "os.scandir") and str(given[0]).startswith("/proc"):
        caller = sys._getframe(1).f_globals.get("__name__", "")
        if caller.startswith("watchdogd"):
            raise AssertionError(f"{caller} used {given[0]}, although {FORCE_PORTABLE} is set.")


system = _chosen()
