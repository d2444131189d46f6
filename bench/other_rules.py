"""Other tools' loop rules, written from their published descriptions.

They see each call's full arguments, as they do inside their own agents.
"""

import json
from collections import Counter
from collections.abc import Callable, Sequence

from fixtures.lab import Json

Steps = Sequence[Json]


def _calls(steps: Steps) -> list[str]:
    return [step["tool"] + json.dumps(step["args"], sort_keys=True) for step in steps]


def _is_periodic(keys: Sequence[object], period: int, length: int) -> bool:
    """Whether `length` keys in a row repeat with that period."""
    matched = 0
    for at in range(period, len(keys)):
        matched = matched + 1 if keys[at] == keys[at - period] else 0
        if matched >= length - period:
            return True
    return False


def openhands(steps: Steps) -> bool:
    """One call, thought and result four times; one failing call four times; or ABABAB."""
    acts = list(zip(_calls(steps), (step["text"] for step in steps), strict=True))
    whole = list(zip(acts, (step["result"] for step in steps), strict=True))
    failing = [
        acts[at] if s["error"] and s["tool"] != "shell" else at for at, s in enumerate(steps)
    ]
    return _is_periodic(whole, 1, 4) or _is_periodic(failing, 1, 4) or _is_periodic(whole, 2, 6)


def gemini_cli(steps: Steps) -> bool:
    """A cycle of one to five calls, five times over. Its text rule and model check are left out."""
    calls = _calls(steps)
    return any(_is_periodic(calls, size, 5 * size) for size in range(1, 6))


def opencode(steps: Steps) -> bool:
    """One call three times."""
    return _is_periodic(_calls(steps), 1, 3)


def crush(steps: Steps) -> bool:
    """One call and result six times in ten steps."""
    pairs = list(zip(_calls(steps), (step["result"] for step in steps), strict=True))
    return any(max(Counter(pairs[at : at + 10]).values()) > 5 for at in range(len(pairs) - 9))


def openclaw(steps: Steps) -> bool:
    """Its warning: a call already made ten times in the last thirty, or two in turn for ten."""
    calls = _calls(steps)
    often = any(calls[max(0, at - 30) : at].count(call) >= 10 for at, call in enumerate(calls))
    windows = (calls[at : at + 10] for at in range(len(calls) - 9))
    return often or any(ten[0] != ten[1] and _is_periodic(ten, 2, 10) for ten in windows)


RULES: dict[str, Callable[[Steps], bool]] = {
    "OpenHands": openhands,
    "Gemini CLI": gemini_cli,
    "opencode": opencode,
    "Crush": crush,
    "OpenClaw": openclaw,
}
