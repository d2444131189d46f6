"""Telling whether two calls had the same result, apart from what changes by itself."""

import json
import re
from typing import Any

# Colours, times of day, and durations and speeds such as `1.2s` and `30 MB/s`.
_CHANGES_BY_ITSELF = (
    r"\x1b\[[0-9;?]*[A-Za-z]"
    r"|(?<![:.\d])\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?!\d)"
    r"|(?<![\d.])\d+(?:\.\d+)? ?(?:[mµn]?s|secs?|seconds|[A-Za-z]+/s|s/[a-z]+)\b"
)
_EACH_END = 200
_LONGEST_MASKED = 1 << 16


def gist(tool: str, summary: str, result: dict[str, Any]) -> int:
    """A number that is the same for steps that are alike, within this process."""
    value = result.get("value")
    if tool == "shell" and isinstance(value, dict):
        status, streams = value.get("exitCode"), (value.get("stdout"), value.get("stderr"))
        outlines = (_outline(str(stream), has_failed=bool(status)) for stream in streams)
        return hash((tool, summary, str(status), *outlines))
    if tool == "read" and isinstance(value, dict) and isinstance(value.get("content"), str):
        return hash((tool, summary, value["content"]))
    whole = json.dumps(result, ensure_ascii=False)
    return hash((tool, summary, _masked(whole) if tool == "mcp" else whole))


def _masked(text: str) -> str:
    if len(text) > 2 * _LONGEST_MASKED:
        middle = text[_LONGEST_MASKED:-_LONGEST_MASKED]
        return _masked(text[:_LONGEST_MASKED]) + middle + _masked(text[-_LONGEST_MASKED:])
    return re.sub(_CHANGES_BY_ITSELF, "", text)


def _outline(output: str, *, has_failed: bool) -> tuple[str, str, int, str]:
    """A command's verdict is at an end of its output. One that works may count in the middle."""
    output = _masked(output)
    digits = "" if has_failed else re.sub(r"\D+", "", output)
    return output[:_EACH_END], output[-_EACH_END:], len(output), digits
