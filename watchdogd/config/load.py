"""From weakest to strongest: the file, a preset, the environment, and flags."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from watchdogd import config_sources
from watchdogd.config.api_keys import key_mistake, with_api_keys
from watchdogd.config.presets import PRESETS
from watchdogd.config.schema import TOP, WORKSPACE, Checker
from watchdogd.config.settings import Notify, Override, Settings
from watchdogd.config_sources import Flags, Layer
from watchdogd.core.errors import ConfigError
from watchdogd.core.settings import RunSettings
from watchdogd.core.values import TypedPath, nearest


def load(flags: Flags, *, resends: bool = True) -> Settings:
    """Raises one ConfigError with every mistake.

    Without `resends`, the key file of a resend policy need not be readable.
    """
    checker = Checker()
    settings = with_api_keys(_read(flags, checker))
    for path, variant in settings.every_variant().items():
        file, place = variant.resend.api_key_file, f"[[workspace]] {path}: " if path else ""
        is_needed = resends and file and "resend" in variant.policy.choices
        if is_needed and (mistake := key_mistake(file)):
            checker.mistakes.append(place + mistake)
    if checker.mistakes:
        raise ConfigError(list(dict.fromkeys(checker.mistakes)))
    return settings


def load_what_is_right(flags: Flags) -> Settings:
    """Of a config with mistakes. It only reports, as a mistake may have been meant as a limit."""
    return with_api_keys(_read(flags._replace(action="report"), Checker()))


def _read(flags: Flags, checker: Checker) -> Settings:
    file = config_sources.file_to_read(flags)
    merged: dict[str, Any] = {}
    layers = []
    for layer in _layers(flags, file, checker):
        layers.append(layer)
        _merge(merged, _parse(layer.table, layer.where, layer.base, checker))
        if flags.preset and layer.where == file:
            # What the preset leaves off must not come from the file either.
            for setting in PRESETS[flags.preset].settings:
                merged.get(setting.section, {}).pop(setting.name, None)

    merged["state_dir"] = config_sources.state_dir_in(layers)
    overrides = [Override(entry.pop("path"), entry) for entry in merged.pop("workspace", [])]
    general = RunSettings().changed({name: merged.pop(name, {}) for name in RunSettings._fields})
    if flags.action:
        forced = {"policy": _forced_policy(flags.action)}
        general = general.changed(forced)
        overrides += [Override("*", forced)] if overrides else []
    return Settings(
        stores_are_default=not merged.get("stores"),
        finds_attached_stores=not flags.stores,
        stores=merged.pop("stores", None) or (os.path.expanduser("~/.cursor/projects"),),
        notify=Notify(**merged.pop("notify", {})),
        general=general,
        overrides=tuple(overrides),
        workspaces=tuple(os.path.realpath(os.path.expanduser(each)) for each in flags.workspaces),
        dry_run=flags.dry_run,
        file=file,
        **merged,
    )


def overridden(flags: Flags) -> list[str]:
    """A sentence for each flag or variable that keeps a key of the file from taking effect."""
    file, checker = config_sources.config_path(flags), Checker()
    tables = _layers(flags, file if os.path.lexists(file) else None, checker)
    sources = [(where, _flat(_parse(table, where, base, checker))) for where, table, base in tables]
    if flags.action:
        sources.append(("--action", _flat({"policy": _forced_policy(flags.action)})))
    strongest = {key: (where, value) for where, keys in sources for key, value in keys.items()}
    return [
        f"{key} in the config has no effect, since {strongest[key][0]} overrides it."
        for where, keys in sources
        for key, value in keys.items()
        if where == file and key != "workspace" and strongest[key][1] != value
    ]


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _layers(flags: Flags, file: str | None, checker: Checker) -> Iterator[Layer]:
    """Weakest first."""
    yield from config_sources.from_file(file, checker.mistakes)
    if flags.preset:
        yield Layer("--for", PRESETS[flags.preset].table())
    yield from config_sources.from_variables(_is_meant_as_key)
    yield from config_sources.from_flags(flags, checker.mistakes)


def _is_meant_as_key(key: str) -> bool:
    # Kubernetes sets WATCHDOGD_PORT and the like for a Service of our name.
    if key == "config" or key.split("_")[0] in ("port", "service"):
        return False
    return bool("." in key or nearest(key, TOP) or key.split("_")[0] in TOP or key == "idle")


def _parse(table: dict[str, Any], where: str, base: str, checker: Checker) -> dict[str, Any]:
    entries = table.pop("workspace", [])
    parsed: dict[str, Any] = _anchored(checker.check(table, TOP, where), base)
    parsed["workspace"] = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        place = f"{where}: [[workspace]] {number}"
        if not isinstance(entry, dict) or "path" not in entry:
            checker.mistakes.append(f'{place}: needs a path, such as path = "/srv/ci/*"')
        if isinstance(entry, dict) and "path" in (own := checker.check(entry, WORKSPACE, place)):
            own["path"] = own["path"] if own["path"].startswith("*") else TypedPath(own["path"])
            parsed["workspace"].append(_anchored(own, base))
    return parsed


def _anchored(parsed: Any, base: str) -> Any:
    """With every path in it made absolute."""
    match parsed:
        case TypedPath():
            return config_sources.absolute(parsed, base)
        case tuple():
            return tuple(_anchored(each, base) for each in parsed)
        case dict():
            return {name: _anchored(each, base) for name, each in parsed.items()}
        case _:
            return parsed


def _merge(into: dict[str, Any], stronger: Mapping[str, Any]) -> None:
    for key, value in stronger.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            _merge(into[key], value)
        else:
            into[key] = into.get(key, []) + value if key == "workspace" else value


def _forced_policy(action: str) -> dict[str, str]:
    policy = {"stuck": action, "orphaned": action}
    policy["failed"] = "resend" if action == "resend" else "report"
    only_stopped = dict.fromkeys(("blocked_owner", "looping", "runaway"), "report")
    return policy | (only_stopped if action == "report" else {})
