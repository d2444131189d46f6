"""The file that each attached process keeps about itself."""

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

from watchdogd.core.facts.owners import Process
from watchdogd.core.text import scrub
from watchdogd.owners import processes
from watchdogd.owners.attached.records import PROTOCOL, folder_in, start_ticks

_RECORDED_WITHIN = 60.0
"""Of its start, an MCP server is in the file. Without start ticks, that is all that tells it."""


class Host(NamedTuple):
    file: str
    pid: int
    process: Process | None
    """None if it has ended, or is in a container that we cannot see into."""
    cwd: str
    mark: str | None
    saved_at: float
    has_exited: bool
    """By itself, and with no job left."""
    servers: tuple[Process, ...]
    """Its MCP servers, as far as they are still running."""
    warnings: tuple[str, ...]
    ticks: int | None
    python: Process | None
    """The program of a bridge, if the file names it and it is still running."""


def hosts_in(state_dir: str) -> list[Host]:
    found = []
    with suppress(OSError), os.scandir(folder_in(state_dir)) as entries:
        for entry in (each for each in entries if each.name.endswith(".host")):
            with suppress(AttributeError, LookupError, OSError, TypeError, ValueError):
                if entry.is_file() and entry.stat().st_uid == os.geteuid():
                    found += _load(entry.path)
    return found


def _load(path: str) -> list[Host]:
    with open(path, "rb") as file:
        fields = json.load(file)
    if fields["protocol"] != PROTOCOL:
        return []
    servers = ((_running(each), each["at"]) for each in fields["servers"])
    host = Host(
        file=path,
        pid=int(fields["pid"]),
        process=_running(fields),
        cwd=str(fields["cwd"]),
        mark=fields.get("mark"),
        saved_at=float(fields["at"]),
        has_exited=bool(fields.get("exited")),
        servers=tuple(p for p, at in servers if p and p.started_at > at - _RECORDED_WITHIN),
        warnings=tuple(scrub(str(each), limit=300) for each in fields["warnings"]),
        ticks=start_ticks(fields),
        python=_running(fields["python"] | {"at": fields["at"]}) if "python" in fields else None,
    )
    return [host]


def _running(recorded: dict[str, Any]) -> Process | None:
    """A process that has its pid now, and had it already when that was recorded, is the same."""
    found = processes.process(int(recorded["pid"]))
    is_same = (
        found and found.predates(recorded["at"]) and start_ticks(recorded) in (None, found.ticks)
    )
    return found if is_same else None
