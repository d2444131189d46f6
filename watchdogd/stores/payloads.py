"""The SDK's times and event payloads. Whatever is in them, nothing here raises."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from watchdogd.core import tools
from watchdogd.core.facts.model import ENDED, RecordedOwner
from watchdogd.core.facts.repetition import Gist
from watchdogd.core.facts.trace import Event, EventKind
from watchdogd.core.text import bounded, well_formed
from watchdogd.stores.gists import gist
from watchdogd.system import system

MAX_BYTES = 128 << 20
LONGEST_STRING = 4096
_YEAR_2001, _YEAR_9000 = 1e9, 2.2e11
_PLAIN_KINDS = {"usage": EventKind.TURN_END, "summary": EventKind.SUMMARY}
_LONGEST_TIMEOUT_MS = 365 * 86_400_000


def moment(value: object) -> float | None:
    """A time in ISO 8601 (UTC unless it says otherwise), or in epoch seconds or milliseconds."""
    if isinstance(text := value, str):
        try:
            parsed = datetime.fromisoformat(text)
            value = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
            return value if _YEAR_2001 < value < _YEAR_9000 else None
        except (ValueError, OverflowError):
            value = float(text) if re.fullmatch(r"[0-9]{10,13}(\.[0-9]+)?", text) else None
    for per_second in (1, 1000):
        if (
            isinstance(value, int | float)
            and _YEAR_2001 * per_second < value < _YEAR_9000 * per_second
        ):
            return value / per_second
    return None


def table(text: object) -> dict[str, Any] | None:
    """The JSON object in `text`, or None."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    try:
        parsed = json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def string(value: object) -> str:
    if not isinstance(value, str):
        return ""
    is_plain = len(value) <= LONGEST_STRING and value.isascii()
    return value if is_plain else well_formed(bounded(value, LONGEST_STRING))


def event(seq: int, at: float, payload: object) -> Event:
    message = (table(payload) or {}).get("message")
    kind = message.get("type") if isinstance(message, dict) else None
    if not isinstance(message, dict) or not isinstance(kind, str):
        return Event(seq, at, EventKind.UNREADABLE)
    if kind in ("assistant", "thinking"):
        return Event(seq, at, EventKind.TEXT)
    status = string(message.get("status"))
    if kind == "tool_call":
        return _call_event(seq, at, message, status.lower())
    if kind == "status" and status.upper() in ENDED:
        return Event(seq, at, EventKind.END, "", status.upper(), string(message.get("message")))
    return Event(seq, at, _PLAIN_KINDS.get(kind, EventKind.OTHER))


def words(payload: object) -> str:
    """The text or the thinking in an event, if it has any."""
    match table(payload):
        case {"message": {"type": "thinking", "text": str(text)}}:
            return well_formed(text)
        case {"message": {"type": "assistant", "message": {"content": list(blocks)}}}:
            texts = (block.get("text") for block in blocks if isinstance(block, dict))
            return well_formed("".join(text for text in texts if isinstance(text, str)))
        case _:
            return ""


def _part(record: dict[str, Any], name: str) -> dict[str, Any]:
    value = record.get(name)
    return value if isinstance(value, dict) else {}


def _seconds(milliseconds: object) -> float | None:
    if isinstance(milliseconds, int | float) and milliseconds > 0:
        return min(milliseconds, _LONGEST_TIMEOUT_MS) / 1000
    return None


def _call_event(seq: int, at: float, message: dict[str, Any], status: str) -> Event:
    call_id, name = string(message.get("call_id")), string(message.get("name")) or "unknown"
    if not call_id or not status:
        return Event(seq, at, EventKind.UNREADABLE)
    args = _part(message, "args")
    timeout = _seconds(args.get("timeout")) if name == "shell" else None
    mcp_tool = string(args.get("toolName")) if name == "mcp" else ""
    summary = tools.summary(name, args)
    if status not in ("completed", "error"):
        return Event(seq, at, EventKind.CALL_OPEN, call_id, name, summary, timeout, mcp_tool)

    result = _part(message, "result")
    failed, value = "error" in (status, result.get("status")), _part(result, "value")
    went_wrong = failed or bool(value.get("exitCode") or value.get("isError"))
    is_cut = "truncated" in message and any(_part(message, "truncated").values())
    try:
        found = gist(name, args, result, went_wrong=went_wrong) if result and not is_cut else Gist()
    except RecursionError:
        found = Gist()
    opening = (seq, at, EventKind.CALL_CLOSE, call_id, name, summary, timeout, mcp_tool)
    return Event._make((*opening, failed, value.get("isBackground") is True, found, went_wrong))


def agent_name(stored: object) -> str | None:
    name = string(stored).strip()
    return None if name in ("", "New Agent") else name


def tokens(usage: object) -> int:
    total = (table(usage) or {}).get("totalTokens") if usage else 0
    return total if isinstance(total, int) and total > 0 else 0


def has_own_file_system(metadata: object) -> bool:
    """Whether the agent was made with `local.fs`, which only its program can supply."""
    return (table(metadata) or {}).get("localFileSystem") is True


def recorded_owner(metadata: object, run_id: str) -> RecordedOwner | None:
    """The record goes stale, so it counts only for the run that it names."""
    record = (table(metadata) or {}).get("localRunOwner")
    if not isinstance(record, dict) or record.get("runId") != run_id:
        return None
    pid, ticks = record.get("pid"), record.get("startTimeTicks")
    if not isinstance(pid, int) or not 0 < pid < 2**31:
        return None
    return RecordedOwner(pid, ticks if isinstance(ticks, int) and system.HAS_START_TICKS else None)
