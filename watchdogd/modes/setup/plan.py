"""What `setup` will write, worked out before anything is changed."""

import os
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from watchdogd import config
from watchdogd.core.errors import UsageError
from watchdogd.modes.setup import config_file, files
from watchdogd.modes.setup.files import Change, Verb
from watchdogd.modes.setup.launchd import Launchd
from watchdogd.modes.setup.service import Service, installed_command
from watchdogd.modes.setup.systemd import Systemd
from watchdogd.system import system


class Plan(NamedTuple):
    config: Change
    service: Change
    command: list[str]
    """What the service runs."""
    state_dir: str

    @property
    def is_in_usual_places(self) -> bool:
        """Whether a command finds the service with no flag and no variable, as under cron."""
        usual = (
            Path.home() / ".config/watchdogd/config.toml",
            Path.home() / ".local/state/watchdogd",
        )
        return (self.config.path, Path(self.state_dir)) == usual

    @property
    def attach_line(self) -> str:
        place = [] if self.is_in_usual_places else ["--state-dir", self.state_dir]
        return shlex.join([*typed_command(), "attach", *place, "--", "YOUR_COMMAND"])


def typed_command() -> list[str]:
    """What the user types to run this installation."""
    command, on_path = installed_command(), shutil.which("watchdogd")
    return ["watchdogd"] if on_path and os.path.samefile(on_path, command[0]) else command


def user_service() -> Service:
    return Systemd() if system.USES_SYSTEMD else Launchd()


def plan(flags: config.Flags, preset: str, service: Service) -> Plan:
    config_change = config_file.change(Path(config.config_path(flags)), preset)
    # A new config has no state_dir, whatever the one that it replaces has.
    is_new = files.is_unedited(config_change.text)
    state_dir = config.state_dir(flags._replace(config=os.devnull) if is_new else flags)
    # A service sees none of this shell's variables, so it is told both places.
    command = [*installed_command(), "--config", str(config_change.path), "--state-dir", state_dir]
    if odd := [word for word in command if not word.isprintable()]:
        raise UsageError(f"A service's file cannot hold the path {odd[0]!r}. Use a plainer one.")
    return Plan(config_change, _service_change(service, command), command, state_dir)


def _service_change(service: Service, command: list[str]) -> Change:
    old, new = files.read(service.file), service.text(command)
    if old == new:
        return Change(Verb.KEEP, service.file, new)
    if old is None or files.is_unedited(old) or service.is_from_init(old):
        return Change(Verb.WRITE, service.file, new)
    advice = "To go on using it, skip setup, and start your program with `watchdogd attach`."
    return Change(Verb.REPLACE, service.file, new, advice)
