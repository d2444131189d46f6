"""Writing to stdout and stderr, either of which may be closed, full or unable to encode."""

import io
import json
import os
import select
import sys
from typing import Any

import click

from watchdogd.core.text import printable


class _WaitingFile(io.FileIO):
    """Waits for room in a full pipe, even if that is non-blocking.

    Node makes it so for all who share it, and `run` shares its streams with the program.
    """

    def write(self, data: Any, /) -> int:
        while (written := super().write(data)) is None:
            select.select([], [self], [])
        return written


def prepare() -> None:
    # With a standard descriptor closed, the next file opened, perhaps a ledger, would become it.
    # These stand-ins are not inherited, so the program of `run` finds it closed, as it was.
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        else:
            file = io.BufferedWriter(_WaitingFile(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)


def write(text: str, *, err: bool = False) -> None:
    """One whole line at once. A reader that has gone away stops nothing else."""
    stream = sys.stderr if err else sys.stdout
    try:
        stream.write(f"{text}\n")
        stream.flush()
    except OSError as error:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if not err and not isinstance(error, BrokenPipeError):
            warn(f"Cannot write to stdout ({error.strerror}); its output is being dropped.")


def write_json(value: object, *, indent: int | None = 2, err: bool = False) -> None:
    write(json.dumps(value, indent=indent), err=err)


def coloured(text: str, colour: str, *, err: bool = False) -> str:
    wanted = (sys.stderr if err else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    return click.style(text, fg=colour) if wanted and os.environ.get("TERM") != "dumb" else text


def say(message: str) -> None:
    write(f"watchdogd: {printable(message)}", err=True)


def warn(message: str) -> None:
    write(f"watchdogd: {coloured('warning:', 'yellow', err=True)} {printable(message)}", err=True)


def complain(message: str) -> None:
    """Lines that are indented by two spaces stay lines; any other control character is shown."""
    lines = "\n  ".join(map(printable, message.split("\n  ")))
    write(f"watchdogd: {coloured('error:', 'red', err=True)} {lines}", err=True)
