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
        outputs = (_outline(str(value.get(stream, ""))) for stream in ("stdout", "stderr"))
        return hash((tool, summary, str(value.get("exitCode")), *outputs))
    if tool == "read" and isinstance(value, dict) and isinstance(value.get("content"), str):
        return hash((tool, summary, value["content"]))
    whole = json.dumps(result, ensure_ascii=False)
    return hash((tool, summary, _masked(whole) if tool == "mcp" else whole))


def _masked(text: str) -> str:
    if len(text) > 2 * _LONGEST_MASKED:
        middle = text[_LONGEST_MASKED:-_LONGEST_MASKED]
        return _masked(text[:_LONGEST_MASKED]) + middle + _masked(text[-_LONGEST_MASKED:])
    return re.sub(_CHANGES_BY_ITSELF, "", text)


def _outline(output: str) -> tuple[str, str, int]:
    """The middle of a command's long output is full of noise, and its verdict is at an end."""
    output = _masked(output)
    return output[:_EACH_END], output[-_EACH_END:], len(output)
