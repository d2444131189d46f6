"""The questions of `setup`. They are asked only on a terminal."""

import os

import click

from watchdogd.cli.output import streams
from watchdogd.config.presets import PRESETS
from watchdogd.core.errors import UsageError
from watchdogd.core.text import printable


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(1)


def agrees(question: str) -> bool:
    return can_ask() and click.confirm(printable(question), default=False)


def preset() -> str:
    choices = "".join(f"\n  {name:<7}{each.suits}" for name, each in PRESETS.items())
    if not can_ask():
        raise UsageError(f"Say what your program is for, with --for chat or --for batch:{choices}")
    streams.write(f"What is your program for?{choices}")
    return str(click.prompt("Choose one", type=click.Choice(list(PRESETS), False)))
