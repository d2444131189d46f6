"""What the service leaves beside the ledger, and the folders that `setup` made for its files."""

import itertools
import math
import time
from contextlib import suppress
from pathlib import Path

from watchdogd.ledger import claims
from watchdogd.modes.setup.systemd import config_homes
from watchdogd.owners.attached.tidy import tidy
from watchdogd.stores.discovery import BRIDGE_HOMES


def clear_state_folder(state_dir: str) -> None:
    """Keeps the ledger, and whatever a running program or another watchdogd still uses.

    The record of an undone job stays too. It may be all that keeps the job from being resent.
    """
    tidy(state_dir, (), keep_for=math.inf, now=time.time(), keeps_news=False)
    folder = Path(state_dir)
    for locked in [*folder.glob("notify-*.lock"), *folder.glob("*.beat")]:
        if not claims.is_locked(str(locked)):
            # A watchdogd that was killed has left its settings beside its heartbeat.
            claims.drop(str(locked.with_suffix(".json")))
            claims.drop(str(locked))
    for name in ("attached", "claims", BRIDGE_HOMES):
        with suppress(OSError):
            (folder / name).rmdir()


def remove_empty_config_folders() -> None:
    names = ("watchdogd", "systemd/user/default.target.wants", "systemd/user", "systemd", "")
    for home, name in itertools.product(config_homes(), names):
        with suppress(OSError):
            (home / name).rmdir()
