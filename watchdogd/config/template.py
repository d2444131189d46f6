"""The commented config that `watchdogd init config` writes."""

import json
from typing import Any

from watchdogd.config.schema import SECTIONS
from watchdogd.config.settings import Settings
from watchdogd.core.settings import keys_of
from watchdogd.core.text import span

_HEAD = """\
# watchdogd's settings. Everything is commented out, and shows its default unless it says otherwise.
# Durations: "90s", "10m", "1h30m", "0.5h", "2d", or a bare number of seconds.
# A running daemon picks up changes to this file by itself.
"""
_WORKSPACE = """
# Budgets, policy, resend and nudge for some workspaces only. Where several match, the last wins.
#[[workspace]]
#path = "/srv/ci/*"
#policy.stuck = "cancel"
"""


def template() -> str:
    lines = [_HEAD, *_keys(Settings)]
    for name, section in SECTIONS.items():
        lines += ["", commented(f"[{name}]", section.__doc__), *_keys(section)]
    return "\n".join([*lines, _WORKSPACE])


def _keys(section: type[Any]) -> list[str]:
    defaults = section()
    return [
        commented(f"#{name} = {key.example or _toml(getattr(defaults, name))}", key.help)
        for name, key in keys_of(section).items()
    ]


def _toml(default: object) -> str:
    """Every float is a duration."""
    return json.dumps(span(default) if isinstance(default, float) else default)


def commented(line: str, comment: str | None) -> str:
    return f"{line:<34}  # {comment}" if comment else line
