"""What `setup` needs of a service manager, and what systemd's and launchd's code share."""

import os
import shlex
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from watchdogd.core.errors import WatchdogError
from watchdogd.core.text import MINUTE, span

PATIENCE = 3 * MINUTE
"""Enough for the service to stop, and then to make its first sweep."""


class Service(Protocol):
    """watchdogd as a service of this user."""

    file: Path
    log_command: str

    def check_manager(self) -> None:
        """Raises WatchdogError if this user has no service manager here."""

    def text(self, command: Sequence[str]) -> str:
        """What `file` must hold to run that command."""

    def is_from_init(self, text: str) -> bool:
        """Whether it is just as `watchdogd init` writes it."""

    def start(self, state_dir: str) -> list[str]:
        """Starts or restarts it, and waits for its first sweep. Returns what to tell the user."""

    def stop(self) -> list[str]:
        """Takes back all that `start` did. Returns what to tell the user."""


def installed_command() -> list[str]:
    """What runs this installation of watchdogd, whatever the PATH."""
    script = os.path.join(sysconfig.get_path("scripts"), "watchdogd")
    if os.path.basename(sys.argv[0]) == "watchdogd":
        script = os.path.abspath(sys.argv[0])
    return [script] if os.access(script, os.X_OK) else [sys.executable, "-m", "watchdogd"]


def call(*command: str) -> str:
    """Returns its output. Raises WatchdogError with its own words if it fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE,
        )
    except OSError as error:
        raise WatchdogError(f"Cannot run {command[0]}: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise WatchdogError(f"`{shlex.join(command)}` took over {span(PATIENCE)}.") from error
    if done.returncode:
        said = " ".join(done.stderr.split()).rstrip(".") or f"exit status {done.returncode}"
        raise WatchdogError(f"`{shlex.join(command)}` failed: {said}.")
    return done.stdout


def succeeds(*command: str) -> bool:
    try:
        call(*command)
    except WatchdogError:
        return False
    return True


def wait_until(condition: Callable[[], bool], failure: str) -> None:
    give_up_at = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > give_up_at:
            raise WatchdogError(f"{failure} within {span(PATIENCE)}.")
        time.sleep(0.1)
