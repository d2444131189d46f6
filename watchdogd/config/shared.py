"""The settings of a daemon or a `run` as JSON, for other commands. No secret is among them."""

import json
import os
import shutil
from dataclasses import asdict, replace
from typing import Any

from watchdogd.config.schema import SECTIONS
from watchdogd.config.settings import Override, Settings
from watchdogd.core.settings import RunSettings, keys_of

_PLAIN = (
    *("stores", "poll", "lookback", "keep_history", "bridge_timeout", "stores_are_default"),
    *("finds_attached_stores", "workspaces", "dry_run", "file"),
)


def _without_secrets(sections: Any) -> dict[str, dict[str, Any]]:
    shared = {name: dict(keys) for name, keys in sections.items()}
    if servers := shared.get("resend", {}).get("mcp_servers"):
        shared["resend"]["mcp_servers"] = {name: {} for name in servers}
    return shared


def daemon_note(settings: Settings, started_at: float) -> str:
    """What a daemon says of itself."""
    hook = settings.notify.command[0] if settings.notify.command else None
    return json.dumps(
        {
            "pid": os.getpid(),
            "started_at": started_at,
            "settings": settings_json(settings),
            "hook": hook and (shutil.which(hook) or hook),
            "notify_urls": len(settings.notify.urls),
        }
    )


def settings_json(settings: Settings) -> dict[str, Any]:
    general = {name: asdict(section) for name, section in settings.general._asdict().items()}
    return {name: getattr(settings, name) for name in _PLAIN} | {
        "general": _without_secrets(general),
        "overrides": [(each.path, _without_secrets(each.sections)) for each in settings.overrides],
        "api_key_files": list(settings.api_keys),
    }


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _known(sections: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The writer may be of another version, with keys that this one lacks."""
    return {
        name: {key: _frozen(value) for key, value in keys.items() if key in keys_of(SECTIONS[name])}
        for name, keys in sections.items()
        if name in SECTIONS
    }


def adopted(theirs: dict[str, Any], own: Settings) -> Settings:
    """`own` supplies the secrets, so that output can still hide them."""
    return replace(
        own,
        **{name: _frozen(theirs[name]) for name in _PLAIN},
        general=RunSettings().changed(_known(theirs["general"])),
        overrides=tuple(Override(path, _known(sections)) for path, sections in theirs["overrides"]),
        api_keys={file: own.api_keys.get(file, "") for file in theirs["api_key_files"]},
        other_secrets=own.secrets,
    )
