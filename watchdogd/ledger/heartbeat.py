"""How other commands learn that a daemon or a `run` is sweeping, and with which settings.

Each keeps a locked file with the time of its last sweep. The lock ends with the process, and
the clock is the monotonic one, so neither a stale file nor a stepped clock can mislead.
"""

import glob
import os
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from watchdogd.ledger import claims

GRACE = 30.0
_WIDTH = 48

Mode = Literal["daemon", "run"]


class Beat(NamedTuple):
    at: float
    poll: float
    path: str = ""

    @property
    def age(self) -> float:
        return max(0.0, time.clock_gettime(time.CLOCK_MONOTONIC) - self.at)

    @property
    def fresh(self) -> bool:
        return self.age <= 3 * self.poll + GRACE


def _files(state_dir: str, mode: Mode) -> list[str]:
    return glob.glob(os.path.join(glob.escape(state_dir), f"{mode}-*.beat"))


def last_beat(state_dir: str) -> Beat | None:
    """The latest of any daemon that is still running."""
    return max(live_beats(state_dir, "daemon"), default=None)


def live_beats(state_dir: str, mode: Mode) -> list[Beat]:
    beats = []
    for path in filter(claims.is_locked, _files(state_dir, mode)):
        with suppress(OSError, ValueError, TypeError), open(path) as file:
            at, poll = map(float, file.read().split())
            beats.append(Beat(at, poll, path))
    return beats


def _note_path(beat_path: str) -> str:
    return beat_path.removesuffix(".beat") + ".json"


def note_of(beat: Beat) -> bytes:
    """What that process says of itself; nothing, if it is of an earlier version."""
    with suppress(OSError), open(_note_path(beat.path), "rb") as file:
        return file.read()
    return b""


class Heartbeat:
    def __init__(self, state_dir: str, mode: Mode = "daemon") -> None:
        self.last: Beat | None = None
        self._state_dir = state_dir
        self._path = os.path.join(state_dir, f"{mode}-{os.urandom(6).hex()}.beat")
        self._fd: int | None = None
        self._note = ""
        self._made: list[str] = []
        while not os.path.exists(state_dir):
            self._made.append(state_dir)
            state_dir = os.path.dirname(state_dir)
        for path in _files(self._state_dir, mode):
            if not claims.is_locked(path):
                claims.drop(_note_path(path))
                claims.drop(path)

    def beat(self, poll: float, note: str) -> None:
        self.last = Beat(time.clock_gettime(time.CLOCK_MONOTONIC), poll)
        # A state folder that cannot be written is told of by the ledger, and shown by `health`.
        with suppress(OSError):
            if self._fd is not None and not os.fstat(self._fd).st_nlink:
                os.close(self._fd)
                self._fd = None
            if self._fd is None:
                self._fd, self._note = claims.take(self._path), ""
            if note != self._note:
                self._write_note(note)
            os.pwrite(self._fd, f"{self.last.at:.3f} {poll}".ljust(_WIDTH).encode(), 0)

    def _write_note(self, note: str) -> None:
        draft = f"{_note_path(self._path)}.new"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(note)
        os.replace(draft, _note_path(self._path))
        self._note = note

    def close(self) -> None:
        """Leaves nothing behind, which matters after a dry run."""
        claims.drop(_note_path(self._path))
        claims.drop(self._path)
        with suppress(OSError):
            for folder in self._made:
                os.rmdir(folder)
