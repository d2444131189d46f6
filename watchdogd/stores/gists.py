"""Telling whether two calls and their results are the same, or only alike."""

import re
import string
from collections.abc import Callable
from typing import Any

from watchdogd.core import tools
from watchdogd.core.facts.repetition import Gist

# These go over whole outputs. Each begins with a character to look for, which makes it fast.
_COLOUR = r"\x1b\[[0-9;?]*[A-Za-z]"
_SPEED_OR_DURATION = (
    r"(?P<amount>[0-9](?:(?<![\w.].)|(?<=0m.))\d{0,8}(?:\.\d+)?) ?"
    r"(?:[A-Za-z]+/s|s/[a-z]+|(?P<unit>[mµn]?s|secs?|seconds))\b"
)
_TIME = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?!\d)"
_DATE = r"(?:\d{2,4}[-/]\d\d[-/]\d{2,4}|\d\d? [A-Z][a-z][a-z])[ T]"
# Any other time may be a position, as is `00:01:02` at the start of a line.
_LOG_STAMP = rf"\n\[?(?:{_DATE}|(?!00)(?=\d\d:\d\d:)){_TIME}"
_BAR_TIMES = rf"\[{_TIME}<[\d:?]+"

_PER_SECOND = {"ms": 1e3, "µs": 1e6, "ns": 1e9}
# A word with a digit in it, unless it is a numbered name such as `test_12`.
_NUMBER_OR_ID = r"(?<![\w-])(?![A-Za-z]+_\d{1,3}(?![\w-]))[\w-]*?\d[\w-]*"
_NAMED_AS_ID = r"(?i:(?<![a-z])id)\W{1,4}[\w-]+"
_TEMPORARY_NAME = r"\btmp[\w.-]*(?:/[\w.-]+)?"
_WORD = r"\w+"
_EACH_END = 200
_LETTERS_ALIKE = str.maketrans(string.ascii_letters, "x" * len(string.ascii_letters))
_LONGEST_MASKED = 1 << 16
_NO_EVIDENCE = Gist(None, None)


def gist(tool: str, args: dict[str, Any], result: dict[str, Any], *, went_wrong: bool) -> Gist:
    """The numbers are equal only within this process."""
    value = result["value"] if isinstance(result.get("value"), dict) else {}
    call = (tool, repr(args | {"timeout": None} if tool == "shell" else args))
    if tool in ("edit", "write") and not went_wrong:
        return _of_edit(call, value)
    output = _output(tool, value, result)
    if not output:
        # The SDK stores a large result as an empty one, so that is never a sure match.
        status = str(value.get("exitCode"))
        return Gist(None, hash((call, status))) if tool == "shell" else _NO_EVIDENCE
    if not went_wrong and tool not in ("shell", "mcp"):
        return Gist(same := hash((call, output)), same)
    output = _without_timings(output, value.get("executionTime"))
    outline = _outline(_masked(_BAR_TIMES, _masked(_LOG_STAMP, f"\n{output}", "\n")))
    if not went_wrong:
        return Gist(hash((call, output)), hash((call, outline)))
    status = str(value.get("exitCode"))
    return Gist(hash((call, status, outline)), hash((status, _failure(tool, args, output))))


def _of_edit(call: tuple[str, str], value: dict[str, Any]) -> Gist:
    """Its arguments may give only its path, so without its diff two edits would look alike."""
    if value.get("linesAdded") == value.get("linesRemoved") == 0:
        return Gist(same := hash(call), same)
    if diff := value.get("diffString"):
        return Gist(same := hash((call, str(diff))), same)
    return _NO_EVIDENCE


def _output(tool: str, value: dict[str, Any], result: dict[str, Any]) -> str:
    """Empty if the store does not hold it all."""
    content = value.get("content")
    if tool == "shell" and value:
        return "\n".join(str(value[key]) for key in ("stdout", "stderr") if value.get(key))
    if isinstance(content, str):
        return content
    if tool == "mcp" and isinstance(content, list):
        texts = [_text_of(item) for item in content]
        return "\n".join(texts) if all(texts) else ""
    return repr(result)


def _text_of(item: Any) -> str:
    match item:
        case {"text": {"text": str(text)}} | {"image": {"data": str(text)}}:
            return text
        case _:
            return ""


def _masked(pattern: str, text: str, instead: str | Callable[[re.Match[str]], str] = "") -> str:
    if len(text) > 2 * _LONGEST_MASKED:
        start, end = text[:_LONGEST_MASKED], text[-_LONGEST_MASKED:]
        middle = text[_LONGEST_MASKED:-_LONGEST_MASKED]
        return re.sub(pattern, instead, start) + middle + re.sub(pattern, instead, end)
    return re.sub(pattern, instead, text)


def _without_timings(output: str, milliseconds: object) -> str:
    """Less its colours, its speeds, and the durations that are of the call itself."""
    took = 1 + (milliseconds / 1000 if isinstance(milliseconds, int) and milliseconds < 1e12 else 0)

    def unless_a_position(found: re.Match[str]) -> str:
        if found["unit"] is None or found.string.endswith("in ", 0, found.start()):
            return ""
        seconds = float(found["amount"]) / _PER_SECOND.get(found["unit"], 1)
        return "" if seconds <= took else found[0]

    return _masked(_SPEED_OR_DURATION, _masked(_COLOUR, output), unless_a_position)


def _outline(output: str) -> tuple[str, str, str]:
    """A verdict is at an end of the output, but a count or a bar may stand anywhere."""
    return output[:_EACH_END], output[-_EACH_END:], output.translate(_LETTERS_ALIKE)


def _failure(tool: str, args: dict[str, Any], output: str) -> tuple[str, ...]:
    """What failed, and what it said besides numbers, ids and the call's own arguments."""
    summary = tools.summary(tool, args)
    own_words = set(re.findall(_WORD, summary))

    def said(text: str) -> str:
        plain = re.sub(f"{_TEMPORARY_NAME}|{_NAMED_AS_ID}|{_NUMBER_OR_ID}", "", text)
        return " ".join(word for word in re.findall(_WORD, plain) if word not in own_words)

    start, end = said(output[: 5 * _EACH_END]), said(output[-5 * _EACH_END :])
    return tool, tools.program(tool, summary), start[:_EACH_END], end[-_EACH_END:]
