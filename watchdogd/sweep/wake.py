"""Waking the one thread that sweeps."""

from contextlib import suppress
from queue import Empty, SimpleQueue


class Wake:
    """Like `threading.Event`, which can deadlock when it is set from a signal handler."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[None] = SimpleQueue()

    def set(self) -> None:
        self._calls.put(None)

    def clear(self) -> None:
        while not self._calls.empty():
            self._calls.get()

    def wait(self, seconds: float | None = None) -> None:
        with suppress(Empty):
            self._calls.get(timeout=seconds)
