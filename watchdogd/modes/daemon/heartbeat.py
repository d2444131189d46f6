"""How `watchdogd health` learns that a daemon is sweeping.

Each daemon keeps a locked file with the time of its last sweep. The lock ends with the daemon, and
the clock is the monotonic one, so neither a stale file nor a stepped clock can mislead.
"""

import glob
import os
import time
from contextlib import suppress
from typing import NamedTuple

from watchdogd.ledger import claims

GRACE = 30.0
_WIDTH = 48


class Beat(NamedTuple):
    at: float
    poll: float

    @property
    def age(self) -> float:
        return max(0.0, time.clock_gettime(time.CLOCK_MONOTONIC) - self.at)

    @property
    def fresh(self) -> bool:
        return self.age <= 3 * self.poll + GRACE


def _files(state_dir: str) -> list[str]:
    return glob.glob(os.path.join(glob.escape(state_dir), "daemon-*.beat"))


def last_beat(state_dir: str) -> Beat | None:
    """The latest of any daemon that is still running."""
    beats = []
    for path in filter(claims.is_held, _files(state_dir)):
        with suppress(OSError, ValueError, TypeError), open(path) as file:
            beats.append(Beat(*map(float, file.read().split())))
    return max(beats, default=None)


class Heartbeat:
    def __init__(self, state_dir: str) -> None:
        self.last: Beat | None = None
        self._state_dir = state_dir
        self._path = os.path.join(state_dir, f"daemon-{os.urandom(6).hex()}.beat")
        self._fd: int | None = None
        self._made: list[str] = []
        while not os.path.exists(state_dir):
            self._made.append(state_dir)
            state_dir = os.path.dirname(state_dir)
        for path in _files(self._state_dir):
            if not claims.is_held(path):
                claims.drop(path)

    def beat(self, poll: float) -> None:
        self.last = Beat(time.clock_gettime(time.CLOCK_MONOTONIC), poll)
        # A state folder that cannot be written is told of by the ledger, and shown by `health`.
        with suppress(OSError):
            if self._fd is not None and not os.fstat(self._fd).st_nlink:
                os.close(self._fd)
                self._fd = None
            if self._fd is None:
                self._fd = claims.take(self._path)
            os.pwrite(self._fd, f"{self.last.at:.3f} {poll}".ljust(_WIDTH).encode(), 0)

    def close(self) -> None:
        """Leaves nothing behind, which matters after a dry run."""
        claims.drop(self._path)
        with suppress(OSError):
            for folder in self._made:
                os.rmdir(folder)
