"""What the service leaves beside the ledger, and the folders that `setup` made for its files."""

import os
import time
from contextlib import suppress
from pathlib import Path

from watchdogd import config
from watchdogd.ledger import claims
from watchdogd.owners.attached.tidy import tidy


def clear_state_folder(state_dir: str) -> None:
    """Keeps the ledger, and whatever a running program or another watchdogd still uses."""
    tidy(state_dir, (), keep_for=0.0, now=time.time())
    for lock in map(str, Path(state_dir).glob("notify-*.lock")):
        if not claims.is_locked(lock):
            claims.drop(lock)
    for name in ("attached", "claims", "bridge-homes"):
        with suppress(OSError):
            Path(state_dir, name).rmdir()


def remove_empty_config_folders() -> None:
    for name in ("watchdogd", "systemd/user/default.target.wants", "systemd/user", "systemd", ""):
        with suppress(OSError):
            os.rmdir(os.path.join(config.config_home(), name))
