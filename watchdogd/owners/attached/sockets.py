"""Talking to attached programs: one line of JSON each way, on a connection of its own."""

import json
import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from watchdogd.core.facts.attachment import Presence
from watchdogd.owners.attached.records import PROTOCOL
from watchdogd.system import system

Message = dict[str, Any]

_LONGEST_ADDRESS = 100
_LONGEST_LINE = 1 << 24
_AT_ONCE = 100


@contextmanager
def address(folder: str, name: str) -> Iterator[str]:
    """A socket's path is limited in length, so a long one goes through a shortcut."""
    path = os.path.join(folder, name)
    if len(os.fsencode(path)) < _LONGEST_ADDRESS:
        yield path
        return
    with system.shortcut_to(folder) as shortcut:
        yield os.path.join(shortcut, name)


def write_line(connection: socket.socket, message: Mapping[str, Any]) -> None:
    connection.sendall(json.dumps({"protocol": PROTOCOL, **message}).encode() + b"\n")


def read_line(connection: socket.socket, seconds: float) -> Message | None:
    """None if no message comes in time."""
    try:
        connection.settimeout(max(seconds, 0.001))
        with connection.makefile("rb") as lines:
            message = json.loads(lines.readline(_LONGEST_LINE))
    except (OSError, ValueError):
        return None
    return message if isinstance(message, dict) else None


def _call(connection: socket.socket, folder: str, name: str, message: Message) -> Presence | None:
    """None if the message is on its way."""
    connection.setblocking(False)
    try:
        with address(folder, f"{name}.sock") as path:
            connection.connect(path)
    except ConnectionRefusedError:
        return Presence.GONE
    except BlockingIOError:
        # So many calls wait for it already that the kernel takes no more.
        return Presence.SILENT
    except OSError:
        return Presence.UNKNOWN
    try:
        connection.settimeout(1.0)
        write_line(connection, message)
    except OSError:
        return Presence.SILENT
    return None


def ask_all(
    folder: str, names: Sequence[str], message: Message, seconds: float
) -> dict[str, Message | Presence]:
    """Each program's answer, or why there is none. They all have the same `seconds`."""
    answers: dict[str, Message | Presence] = {}
    for start in range(0, len(names), _AT_ONCE):
        with ExitStack() as opened:
            waiting = {}
            for name in names[start : start + _AT_ONCE]:
                connection = opened.enter_context(socket.socket(socket.AF_UNIX))
                if trouble := _call(connection, folder, name, message):
                    answers[name] = trouble
                else:
                    waiting[name] = connection
            until = time.monotonic() + seconds
            for name, connection in waiting.items():
                answers[name] = read_line(connection, until - time.monotonic()) or Presence.SILENT
    return answers


def ask(folder: str, name: str, message: Message, seconds: float) -> Message | Presence:
    return ask_all(folder, [name], message, seconds)[name]


def is_refused(folder: str, name: str) -> bool:
    return ask(folder, name, {"order": "state"}, 0.0) is Presence.GONE
