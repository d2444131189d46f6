"""The user service under systemd, and the units that ship with the package."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from watchdogd import config
from watchdogd.core.errors import WatchdogError
from watchdogd.modes.setup import files
from watchdogd.modes.setup.service import call, installed_command, succeeds

UNIT = "watchdogd.service"
_TEMPLATES = Path(__file__).parents[2] / "templates/systemd"
_SHIPPED_PROGRAM = "/usr/local/bin/watchdogd"
_HEAD = f"""\
# {files.SIGNATURE}.
# To change it, use `systemctl --user edit watchdogd`.
"""
_LINGERING_IS_OURS = "# setup also turns lingering on for this user. It was off.\n"


def config_homes() -> set[Path]:
    """This shell's, and the usual one. By default, systemd keeps its links in the usual one."""
    return {Path(config.config_home()), Path.home() / ".config"}


def user_units() -> Path:
    return Path(config.config_home(), "systemd/user")


def command_line(command: Sequence[str]) -> str:
    """Quoted for a unit. systemd expands variables in the arguments, but not in the program."""
    words = [command[0], *(word.replace("$", "$$") for word in command[1:])]
    escaped = (re.sub(r'(["\\])', r"\\\1", word).replace("%", "%%") for word in words)
    return " ".join(word if re.fullmatch(r"[\w/.@%+-]+", word) else f'"{word}"' for word in escaped)


def shipped_unit(name: str) -> str:
    """With the path of this installation."""
    text = (_TEMPLATES / name).read_text()
    return text.replace(_SHIPPED_PROGRAM, command_line(installed_command()))


class Systemd:
    """Lingering makes systemd run a user's services from boot, and not only during a login."""

    log_command = "journalctl --user -u watchdogd"

    def __init__(self) -> None:
        self.file = user_units() / UNIT
        self._user = str(os.getuid())

    def check_manager(self) -> None:
        call("systemctl", "--user", "show", "--property=Version")

    def text(self, command: Sequence[str]) -> str:
        lingering_is_ours = self._lingering_is_ours() or not self._lingers()
        unit = re.sub(
            "(?m)^ExecStart=.*", lambda _: f"ExecStart={command_line(command)}", shipped_unit(UNIT)
        )
        return files.signed(_HEAD + _LINGERING_IS_OURS * lingering_is_ours + "#\n" + unit)

    def is_from_init(self, text: str) -> bool:
        return text == shipped_unit(UNIT)

    def start(self, state_dir: str) -> list[str]:
        # By its path, as systemd may not have this shell's XDG_CONFIG_HOME. This reloads it too.
        call("systemctl", "--user", "enable", str(self.file))
        # The unit is of Type=notify, so this returns after the first sweep.
        call("systemctl", "--user", "restart", UNIT)
        if self._lingers():
            return []
        if succeeds("loginctl", "--no-ask-password", "enable-linger", self._user):
            return ["Turned lingering on, so the service also runs while you are logged out."]
        return [
            "The service stops when you log out. To keep it running: "
            f"sudo loginctl enable-linger {self._user}"
        ]

    def stop(self) -> list[str]:
        # Neither command accepts a unit that systemd does not know, as after a failed setup.
        if succeeds("systemctl", "--user", "cat", UNIT):
            call("systemctl", "--user", "stop", UNIT)
            succeeds("systemctl", "--user", "reset-failed", UNIT)
            call("systemctl", "--user", "disable", UNIT)
        if not (self._lingering_is_ours() and self._lingers()):
            return []
        turn_off = f"loginctl disable-linger {self._user}"
        if self._has_other_services():
            return [f"Lingering stays on, for your other services. To turn it off: {turn_off}"]
        if succeeds("loginctl", "--no-ask-password", "disable-linger", self._user):
            return ["Turned lingering off again."]
        return [f"Lingering is still on. To turn it off: sudo {turn_off}"]

    def _lingers(self) -> bool:
        try:
            return call("loginctl", "show-user", self._user, "--property=Linger") == "Linger=yes\n"
        except WatchdogError:
            # It knows only the users who linger or are logged in.
            return False

    def _lingering_is_ours(self) -> bool:
        return _LINGERING_IS_OURS in (files.read(self.file) or "")

    def _has_other_services(self) -> bool:
        """They may have come to rely on lingering, and would be stopped without it."""
        return any(any(home.glob("systemd/user/*.wants/*")) for home in config_homes())
