"""The hooks that are configured for a workspace, read from the files that the SDK reads."""

import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

DEFAULT_TIMEOUT = 60.0
_OF_WORKSPACE = (".cursor/hooks.json", ".claude/settings.json", ".claude/settings.local.json")
_OF_EVERY_WORKSPACE = (
    "~/.cursor/hooks.json",
    "~/.claude/settings.json",
    "/etc/cursor/hooks.json",
    "/Library/Application Support/Cursor/hooks.json",
)
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Hook(NamedTuple):
    command: str
    timeout: float


def configured_hooks(workspace: str) -> list[Hook]:
    files = [os.path.join(workspace, name) for name in _OF_WORKSPACE]
    files += map(os.path.expanduser, _OF_EVERY_WORKSPACE)
    return [hook for file in files if os.path.isfile(file) for hook in _hooks_in(file)]


def _hooks_in(file: str) -> list[Hook]:
    """None if the file is damaged, for then the SDK runs none of them."""
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as opened:
            settings = json.loads(_STRING_OR_COMMENT.sub(r"\1", opened.read()))
        return [*_commands(settings["hooks"])]
    except (OSError, LookupError, RecursionError, TypeError, ValueError):
        return []


def _commands(part: object) -> Iterator[Hook]:
    """Cursor's files and Claude's nest them differently."""
    match part:
        case {"command": str(command), "timeout": int(timeout) | float(timeout)}:
            yield Hook(command, timeout)
        case {"command": str(command)}:
            yield Hook(command, DEFAULT_TIMEOUT)
        case dict() | list():
            for inner in part.values() if isinstance(part, dict) else part:
                yield from _commands(inner)
