"""The user service under launchd, on macOS."""

import os
import plistlib
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from watchdogd.ledger.heartbeat import last_beat
from watchdogd.modes.setup import files
from watchdogd.modes.setup.service import call, succeeds, wait_until

LABEL = "local.watchdogd"
"""macOS has a watchdogd of its own, com.apple.watchdogd."""
_STOPS_WITHIN = 45


class Launchd:
    def __init__(self) -> None:
        self.file = Path.home() / f"Library/LaunchAgents/{LABEL}.plist"
        self._log = Path.home() / "Library/Logs/watchdogd.log"
        self.log_command = shlex.join(["tail", str(self._log)])
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{LABEL}"

    def check_manager(self) -> None:
        call("launchctl", "print", self._domain)

    def text(self, command: Sequence[str]) -> str:
        job = {
            "Label": LABEL,
            "ProgramArguments": list(command),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": _STOPS_WITHIN,
            "StandardOutPath": str(self._log),
            "StandardErrorPath": str(self._log),
            # A core dump could hold an API key.
            "HardResourceLimits": {"Core": 0},
        }
        plist = plistlib.dumps(job, sort_keys=False).decode()
        return files.signed(plist.replace("<plist ", f"<!-- {files.SIGNATURE}. -->\n<plist ", 1))

    def is_from_init(self, text: str) -> bool:
        return False

    def start(self, state_dir: str) -> list[str]:
        self._unload()
        if not self._log.exists():
            files.write(self._log, "")
        began = time.clock_gettime(time.CLOCK_MONOTONIC)
        call("launchctl", "bootstrap", self._domain, str(self.file))

        def has_swept() -> bool:
            beat = last_beat(state_dir)
            return beat is not None and beat.at > began

        wait_until(has_swept, "It made no sweep")
        return []

    def stop(self) -> list[str]:
        self._unload()
        files.remove(self._log)
        return []

    def _is_loaded(self) -> bool:
        return succeeds("launchctl", "print", self._target)

    def _unload(self) -> None:
        if self._is_loaded():
            # It can return, and even fail, while the service is still stopping.
            succeeds("launchctl", "bootout", self._target)
            wait_until(lambda: not self._is_loaded(), f"launchd did not stop {LABEL}")
