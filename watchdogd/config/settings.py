"""The settings of one watchdogd as a whole. `core.settings` has those that apply to a run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from watchdogd.core import values
from watchdogd.core.settings import RunSettings, key
from watchdogd.core.text import DAY, HOUR, MINUTE
from watchdogd.core.values import list_of, positive_duration


def _command(value: Any) -> tuple[str, ...]:
    """An argv. One string is split into words, but never given to a shell."""
    if isinstance(value, str) and not os.path.exists(os.path.expanduser(values.text(value))):
        import shlex

        value = shlex.split(value)
    argv: tuple[str, ...] = list_of(values.text)(value)
    return (os.path.expanduser(argv[0]), *argv[1:]) if argv else ()


@dataclass(frozen=True)
class Notify:
    """Who is told of problems."""

    urls: tuple[str, ...] = key((), list_of(values.text), "Apprise URLs", secret=True)
    command: tuple[str, ...] = key(
        (), _command, "argv, no shell; it gets the event as JSON on stdin", secret=True
    )
    only_when_needed: bool = key(
        False, values.boolean, "one message when a person must act, and one when that is over"
    )
    details: bool = key(False, values.boolean, "put call arguments and results in Apprise messages")
    keep_trying: float = key(
        DAY, positive_duration, "how long a notification waits for a receiver that is down"
    )


class Override(NamedTuple):
    """One `[[workspace]]`."""

    path: str
    sections: Mapping[str, Mapping[str, Any]]

    def matches(self, workspace: str) -> bool:
        workspace = workspace.rstrip("/") or "/"
        return workspace == self.path or fnmatchcase(workspace, self.path)


@dataclass(frozen=True)
class Settings:
    """The keys at the top of the file, and all that is under them."""

    stores: tuple[str, ...] = key(
        (),
        list_of(values.path),
        "each an index.db, a JSONL store or a folder to search",
        '["~/.cursor/projects"]',
    )
    poll: float = key(5.0, positive_duration, "between sweeps")
    lookback: float = key(
        HOUR, positive_duration, "how long a run that has ended stays of interest"
    )
    keep_history: float = key(
        30 * DAY, positive_duration, "older entries are pruned from the ledger"
    )
    bridge_timeout: float = key(MINUTE, positive_duration, "for each step that we ask of the SDK")
    state_dir: str = key("", values.path, "where the ledger is", '"~/.local/state/watchdogd"')
    listen: tuple[str, int] | None = key(
        None, values.address, "/metrics and /healthz; off by default", '"127.0.0.1:9477"'
    )

    general: RunSettings = field(default_factory=RunSettings)
    """For a run whose workspace no override matches."""
    overrides: tuple[Override, ...] = ()
    notify: Notify = field(default_factory=Notify)
    stores_are_default: bool = True
    finds_attached_stores: bool = True
    """Wherever they are. `--store` turns it off, since that narrows one command."""
    workspaces: tuple[str, ...] = ()
    dry_run: bool = False
    file: str | None = None
    api_keys: Mapping[str | None, str] = field(default_factory=dict, repr=False)
    """By `resend.api_key_file`; None stands for the key of the environment."""
    other_secrets: tuple[str, ...] = field(default=(), repr=False)

    def for_workspace(self, workspace: str) -> RunSettings:
        settings = self.general
        for override in self.overrides:
            if override.matches(workspace):
                settings = settings.changed(override.sections)
        return settings

    def every_variant(self) -> dict[str | None, RunSettings]:
        """The general settings under None, and those of each [[workspace]] under its path."""
        return {None: self.general} | {o.path: self.for_workspace(o.path) for o in self.overrides}

    def admits(self, workspace: str) -> bool:
        """Whether --workspace lets it in. A relative path may be any folder, so it is let in."""
        if not self.workspaces or not os.path.isabs(workspace):
            return True
        return "\0" not in workspace and os.path.realpath(workspace) in self.workspaces

    @property
    def acts(self) -> bool:
        return any(each.policy.choices != {"report"} for each in self.every_variant().values())

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*self.api_keys.values(), *self.notify.urls, *self.other_secrets)
