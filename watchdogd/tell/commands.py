"""Spelling out a command, so that it works as it stands in the shell of whoever is told."""

import os
import shlex
from collections.abc import Sequence

from watchdogd.config.settings import Settings
from watchdogd.core.facts.model import Store
from watchdogd.core.text import is_under


def spelt_out(command: Sequence[str], settings: Settings, store: Store | None = None) -> str:
    """It names each place that is not the default. `store` is that of the run in the command."""
    words, home = list(command), os.path.expanduser("~")
    if words[0] != "watchdogd":
        return shlex.join(words)
    default_stores = os.path.realpath(f"{home}/.cursor/projects")
    is_the_sdks = store is not None and store.abilities.is_the_sdks
    if store and is_the_sdks and not is_under(os.path.realpath(store.path), default_stores):
        words += ["--store", store.path]
    if settings.file not in (None, f"{home}/.config/watchdogd/config.toml"):
        words += ["--config", str(settings.file)]
    if settings.state_dir != f"{home}/.local/state/watchdogd":
        words += ["--state-dir", settings.state_dir]
    return shlex.join(words)
