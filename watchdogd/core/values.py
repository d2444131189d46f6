"""Single values, as people type them. Each parser raises ValueError saying what it expected."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from watchdogd.core.text import DAY, HOUR, MINUTE, scrub
from watchdogd.core.tools import ALLOWABLE, spellings

Parser = Callable[[Any], Any]

LONGEST = 36_500 * DAY
_UNITS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms msec msecs millisecond milliseconds"),
        (1.0, "s sec secs second seconds"),
        (MINUTE, "m min mins minute minutes"),
        (HOUR, "h hr hrs hour hours"),
        (DAY, "d day days"),
        (7 * DAY, "w week weeks"),
    )
    for name in names.split()
}
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_PART = rf"{_NUMBER}\s*([a-z]+)\s*"
_OTHER_AGENTS_TOOLS = {"write": "edit", "bash": "shell", "terminal": "shell", "subagent": "task"}
_USUAL_TOOLS = "read, grep, glob, ls, edit, delete, shell, task and mcp (for every MCP tool)"


def nearest(word: str, names: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower()[:100], list(names), 1)), None)


def duration(value: Any) -> float:
    seconds = None
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and len(typed := value.strip().lower()) < 100:
        parts = re.findall(_PART, typed)
        if re.fullmatch(_NUMBER, typed):
            seconds = float(typed)
        elif re.fullmatch(f"(?:{_PART})+", typed) and all(unit in _UNITS for _, unit in parts):
            seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if seconds is None or not 0 <= seconds <= LONGEST:
        raise ValueError("expected a duration such as 90s, 10m or 1h30m")
    return float(seconds)


def positive_duration(value: Any) -> float:
    if (seconds := duration(value)) < 0.001:
        raise ValueError("expected a duration above zero; to turn a limit off, use one like 365d")
    return seconds


def whole_number(least: int) -> Parser:
    def parse(value: Any) -> int:
        if isinstance(value, str) and re.fullmatch(r"\d{1,9}", value.strip()):
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int) or not least <= value < 10**9:
            raise ValueError(f"expected a whole number, {least} or more")
        return value

    return parse


def choice(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        word = value.strip().lower() if isinstance(value, str) else ""
        if word in choices:
            return word
        guess = nearest(word, choices)
        hint = f'; did you mean "{guess}"?' if guess else ""
        raise ValueError(f"expected one of {', '.join(choices)}{hint}")

    return parse


def boolean(value: Any) -> bool:
    word = str(value).strip().lower() if isinstance(value, str | bool) or value in (0, 1) else ""
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("expected true or false")
    return word in ("true", "yes", "on", "1")


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("expected some text")
    return value


class TypedPath(str):
    """A path as it was typed. The loader makes it absolute, since it knows where it came from."""


def path(value: Any) -> TypedPath:
    return TypedPath(text(value))


def list_of(item: Parser) -> Parser:
    def parse(value: Any) -> tuple[Any, ...]:
        return tuple(map(item, value if isinstance(value, list) else [value]))

    return parse


def names(value: Any) -> tuple[str, ...]:
    """A list of words, which may also be typed as `read, edit` or, unquoted by a shell, `[a,b]`."""
    return tuple(word for each in list_of(text)(value) for word in re.findall(r"[^][,\s]+", each))


def names_in_any_case(value: Any) -> tuple[str, ...]:
    return tuple(name.lower() for name in names(value))


def phrase(value: Any) -> str:
    return text(value).strip().lower()


def _tool_name(typed: str) -> str:
    known = {spelt.lower(): spelt for name in ALLOWABLE for spelt in spellings(name)}
    if typed.lower() in known:
        return known[typed.lower()]
    guess = _OTHER_AGENTS_TOOLS.get(typed.lower()) or nearest(typed, map(str.lower, ALLOWABLE))
    hint = f'did you mean "{known[guess]}"?' if guess else f"the usual ones are {_USUAL_TOOLS}"
    raise ValueError(f"the SDK has no tool {scrub(repr(typed), limit=40)}; {hint}")


def tool_names(value: Any) -> tuple[str, ...]:
    return tuple(map(_tool_name, names(value)))


def tools(value: Any) -> str | tuple[str, ...]:
    return "all" if [name.lower() for name in names(value)] == ["all"] else tool_names(value)


def setting_sources(value: Any) -> tuple[str, ...]:
    return tuple(map(choice("project", "user", "team", "mdm", "plugins", "all"), names(value)))


def address(value: Any) -> tuple[str, int]:
    typed = str(value).strip() if isinstance(value, str | int) else ""
    host, _, port = typed.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65_535 or not host.isprintable():
        raise ValueError("expected a port such as 9477, or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def mcp_server(value: Any) -> dict[str, Any]:
    import json

    if not isinstance(value, dict) or not ("command" in value or "url" in value):
        raise ValueError("expected a table with a command or a url")
    try:
        json.dumps(value)
    except TypeError:
        raise ValueError("expected only text, numbers, lists and tables in it") from None
    return value
