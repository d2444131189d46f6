"""Times as text, and making text from a store safe to show."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR

HIDDEN = "[hidden]"
LONGEST_TEXT = 20_000
# Anything shorter is a placeholder, and hiding it would garble ordinary words.
_SHORTEST_SECRET = 8
_LONGEST_SECRET = 300
_SECRETS = (
    r"(?i)(\b(?:bearer|basic) +)[\w.~+/=-]{12,}",
    r"(?i)((?:api[_-]?key|token|secret|passw(?:or)?d|(?:access|encryption|private)[_-]?key)"
    r"[\"']?(?:=|: ?)[\"']?)[^\s\"'&,;]{4,}",
    r"(?i)(--[\w-]{0,30}(?:key|token|secret|password) +[\"']?)[^\s\"']{4,}",
    r"(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)",
    r"()\b(?:key_|crsr_|cursor_|sk-|gh[opsu]_|github_pat_|xox[abp]-|AKIA|eyJ)[\w.-]{16,}",
)
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def span(seconds: float) -> str:
    """A duration in at most two units, in a form that the config accepts."""
    if seconds < 9.95:
        return f"{round(max(seconds, 0), 1):g}s"
    whole = round(seconds)
    for size, unit, lesser, lesser_unit in (
        (86_400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        if whole >= size:
            rest = whole % size // lesser
            return f"{whole // size}{unit}" + (f"{rest}{lesser_unit}" if rest else "")
    return f"{whole}s"


def iso(moment: float) -> str:
    stamp = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
    return stamp.replace("+00:00", "Z")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short(run_id: str) -> str:
    """Enough of a run's id to type back in."""
    if run_id.startswith("start-"):
        return run_id[: len("start-") + 8]
    return run_id[:12] if len(run_id) == len("run-") + 36 else run_id


def named(run_id: str, agent_name: str | None) -> str:
    return f"{run_id} ({agent_name})" if agent_name else run_id


def is_under(path: str, folder: str) -> bool:
    """Whether it is that folder, or inside it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def clip(text: str, limit: int) -> str:
    """Only for text that is our own, or has been scrubbed."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def bounded(text: str, limit: int) -> str:
    """A cut for text that has not been scrubbed yet. It leaves no start of a secret behind."""
    if len(text) <= limit:
        return text
    kept = text[: limit - 1]
    last_word = re.split(r"\s", kept[-_LONGEST_SECRET:])[-1]
    return kept.removesuffix(last_word) + "…"


def well_formed(text: str) -> str:
    """Without the lone surrogates that JSON allows and UTF-8 does not."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def scrub(text: str, secrets: Iterable[str] = (), limit: int = 500) -> str:
    """Hide the given secrets and whatever looks like one, then shorten."""
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    text = bounded(text, max(limit + 1, LONGEST_TEXT))
    for pattern in _SECRETS:
        text = re.sub(pattern, rf"\1{HIDDEN}", text)
    return clip(well_formed(text), limit)


def printable(text: str) -> str:
    """One line that a terminal shows and never obeys."""
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)
