"""What a program saw and did, as lines of JSON that it, its tools and its hooks append."""

import json
import threading
from pathlib import Path
from typing import Any

Line = dict[str, Any]


class Journal:
    def __init__(self, workspace: Path) -> None:
        self.file = workspace / "journal.jsonl"
        self.file.touch()
        self._lines: list[Line] = []
        self._read_to = 0
        self._lock = threading.Lock()

    def lines(self, event: str | None = None, **wanted: object) -> list[Line]:
        """Those so far, of that event and with those values."""
        with self._lock, open(self.file, "rb") as file:
            file.seek(self._read_to)
            whole, newline, _ = file.read().rpartition(b"\n")
            self._read_to += len(whole + newline)
            self._lines += map(json.loads, whole.splitlines())
            return matching(self._lines, event, **wanted)


def matching(lines: list[Line], event: str | None = None, **wanted: object) -> list[Line]:
    of_event = (line for line in lines if event in (None, line["event"]))
    return [line for line in of_event if all(line.get(key) == wanted[key] for key in wanted)]
