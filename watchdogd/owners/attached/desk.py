"""Our own socket, at which attached programs ask whether to wait for us.

A program holds a run's ending back only while its connection is open and our word is fresh.
"""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from watchdogd.core.deciding.waiting import Question
from watchdogd.core.text import HOUR
from watchdogd.owners.attached import sockets
from watchdogd.owners.attached.records import PROTOCOL, folder_in

FIRST_WAIT = 15.0
"""For a sweep to come to a new question."""
MAX_QUESTIONS = 500
"""Each takes a descriptor. Any more are told not to wait."""
_ASKS_WITHIN = 24 * HOUR
"""A program's event loop may be blocked between connecting and asking. If it ends, we hear so."""


class Desk:
    def __init__(self, state_dir: str, wake: Callable[[], None]) -> None:
        """Raises OSError."""
        folder, name = folder_in(state_dir), f"watchdogd-{os.urandom(6).hex()}"
        self._path, self._wake = os.path.join(folder, f"{name}.sock"), wake
        self._asking: dict[socket.socket, Question | None] = {}
        """None until the question has come."""
        os.makedirs(state_dir, 0o700, exist_ok=True)
        os.makedirs(folder, 0o700, exist_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            # Under another name until it listens, since a socket that refuses is tidied away.
            with sockets.address(folder, f"{name}.new") as path:
                self._listener.bind(path)
            self._listener.listen(MAX_QUESTIONS)
            os.rename(os.path.join(folder, f"{name}.new"), self._path)
        except OSError:
            self._listener.close()
            raise
        threading.Thread(target=self._receive, daemon=True).start()

    @property
    def can_be_found(self) -> bool:
        return os.path.exists(self._path)

    def _receive(self) -> None:
        with suppress(OSError, RuntimeError):
            while True:
                connection = self._listener.accept()[0]
                self._asking[connection] = None
                if len(self._asking) > MAX_QUESTIONS:
                    self.answer(connection, 0.0)
                else:
                    threading.Thread(target=self._take, args=[connection], daemon=True).start()
        self.close()

    def _take(self, connection: socket.socket) -> None:
        asked = sockets.read_line(connection, _ASKS_WITHIN) or {}
        agent_id, run_id = asked.get("agent"), asked.get("run")
        is_understood = asked.get("protocol") == PROTOCOL and isinstance(run_id, str | None)
        if not is_understood or not isinstance(agent_id, str):
            self.answer(connection, 0.0)
        elif self.answer(connection, FIRST_WAIT):
            self._asking[connection] = Question(agent_id, run_id)
            self._wake()

    def questions(self) -> dict[socket.socket, Question]:
        return {connection: asked for connection, asked in self._asking.copy().items() if asked}

    def answer(
        self,
        connection: socket.socket,
        wait: float,
        why: str | None = None,
        until: float | None = None,
    ) -> bool:
        """`wait` is in seconds. Returns whether the program is waiting now."""
        with suppress(OSError):
            connection.setblocking(False)
            sockets.write_line(connection, {"wait": wait, "why": why, "until": until})
            if wait:
                return True
        self._asking.pop(connection, None)
        connection.close()
        return False

    def close(self) -> None:
        """Those that wait give another watchdogd a few seconds to take our place."""
        with suppress(OSError):
            os.unlink(self._path)
        for connection in [self._listener, *self._asking.copy()]:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()
