"""The records that attached programs keep. Their format is a contract with every attach file."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from watchdogd.config.settings import Settings
from watchdogd.core.facts.attachment import Attachment, GivenUp, Recorded, State
from watchdogd.stores.fleet import Fleet, is_start
from watchdogd.system import system

PROTOCOL = 1


def folder_in(state_dir: str) -> str:
    return os.path.join(state_dir, "attached")


class Records:
    def __init__(self, state_dir: str) -> None:
        self.folder = folder_in(state_dir)
        self.unreadable: list[str] = []
        """Those that are damaged, or of a later protocol. Their runs count as not attached."""
        self._known: dict[tuple[str, int, int], Attachment | None] = {}

    def read(self) -> list[Attachment]:
        """Only this user's. A file is parsed again only when it has been replaced."""
        known, self._known = self._known, {}
        with suppress(OSError), os.scandir(self.folder) as entries:
            for entry in (each for each in entries if each.name.endswith(".json")):
                with suppress(OSError):
                    info = entry.stat()
                    version = (entry.path, info.st_ino, info.st_mtime_ns)
                    if info.st_uid == os.geteuid() and entry.is_file():
                        self._known[version] = (
                            known[version] if version in known else _load(entry.path)
                        )
        self.unreadable = [path for (path, _, _), found in self._known.items() if found is None]
        return sorted(filter(None, self._known.values()), key=lambda each: each.saved_at)


def fleet_of(settings: Settings, *, with_starts: bool = True) -> Fleet:
    """The stores that the settings name, and those of attached programs.

    The record of a call that has no run yet is read as a store too, `with_starts`.
    """
    fleet = Fleet(settings.stores)
    fleet.also = frozenset(
        record.store
        for record in Records(settings.state_dir).read()
        if (with_starts if record.is_start else settings.finds_attached_stores)
    )
    return fleet


def mark_passed_on(record: Attachment) -> None:
    """For a bridge that has died, and so cannot record that its program has had an ending."""
    path, new = Path(record.file), Path(f"{record.file}.{os.getpid()}.new")
    with suppress(OSError):
        fields = json.loads(path.read_bytes()) | {"state": State.PASSED_ON}
        new.touch(0o600)
        new.write_text(json.dumps(fields))
        new.replace(path)


def _load(path: str) -> Attachment | None:
    with open(path, "rb") as file:
        content = file.read()
    try:
        fields = json.loads(content)
        return _attachment(path, fields) if fields["protocol"] == PROTOCOL else None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        return None


def _checked(value: Any, kind: type, *, optional: bool = False) -> Any:
    if not (isinstance(value, kind) or (optional and value is None)):
        raise TypeError(value)
    return value


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(_checked(each, str) for each in _checked(value or [], list))


def optional_time(value: Any) -> float | None:
    return None if value is None else float(value)


def start_ticks(process: dict[str, Any]) -> int | None:
    return _checked(process.get("ticks"), int, optional=True) if system.HAS_START_TICKS else None


def _path(value: Any) -> str:
    if not os.path.isabs(_checked(value, str)) or b"\0" in os.fsencode(value):
        raise ValueError(value)
    return str(value)


def _attachment(path: str, fields: dict[str, Any]) -> Attachment:
    model = fields.get("model") or {}
    recorded = Recorded(
        request=_checked(fields.get("request", ""), str),
        has_images=bool(fields.get("has_images")),
        steers=_texts(fields.get("steers")),
        model=_checked(model.get("id"), str, optional=True),
        model_params=json.dumps(model.get("params")),
        tools=None if fields.get("tools") is None else _texts(fields["tools"]),
        disallowed_tools=_texts(fields.get("disallowed_tools")),
        mode=_checked(fields.get("mode"), str, optional=True),
        sandbox=_checked(fields.get("sandbox"), bool, optional=True),
        auto_review=_checked(fields.get("auto_review"), bool, optional=True),
        dirs=_texts(fields.get("dirs")),
        setting_sources=_texts(fields.get("setting_sources")),
        mcp_servers=_checked(fields.get("mcp_servers", {}), dict),
        unrecorded=_texts(fields.get("unrecorded")),
    )
    return Attachment(
        file=path,
        program=os.path.basename(path).partition(".")[0],
        agent_id=_checked(fields["agent"], str),
        store=path if is_start(path) else _path(fields["store"]),
        is_start=is_start(path),
        for_agent=_checked(fields.get("for_agent"), str, optional=True),
        cwd=_path(fields["cwd"]),
        state=State(fields["state"]),
        run_ids=_texts(fields["runs"]),
        saved_at=float(fields["at"]),
        recorded=recorded,
        pid=_checked(fields["pid"], int),
        ticks=start_ticks(fields),
        mark=_checked(fields.get("mark"), str, optional=True),
        given_up=GivenUp(fields["given_up"]) if fields.get("given_up") else None,
        probe_group=_checked(fields.get("probe_group"), str, optional=True),
        checkpoint_at=optional_time(fields.get("checkpoint_at")),
    )
