"""Where settings come from: the config file, the environment and the flags, as unchecked tables.

This is outside `config`, which is slow to import, because a program waits while `attach` finds the
state folder.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from watchdogd.core import values
from watchdogd.core.errors import ConfigError

PREFIX = "WATCHDOGD_"
MAX_FILE_BYTES = 1 << 20


class Flags(NamedTuple):
    config: str | None = None
    sets: tuple[str, ...] = ()
    stores: tuple[str, ...] = ()
    workspaces: tuple[str, ...] = ()
    state_dir: str | None = None
    listen: str | None = None
    action: str | None = None
    idle: str | None = None
    dry_run: bool = False
    preset: str | None = None


class Layer(NamedTuple):
    """The settings from one place. A later layer overrides an earlier one."""

    where: str
    """The file, variable or flag, as a message names it."""
    table: dict[str, Any]
    base: str = ""
    """The folder that its relative paths start from."""


def _xdg(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    return base if os.path.isabs(base) else os.path.expanduser(default)


def config_home() -> str:
    return _xdg("XDG_CONFIG_HOME", "~/.config")


def absolute(path: str, base: str = "") -> str:
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


def _named_config(flags: Flags) -> str | None:
    return flags.config or os.environ.get("WATCHDOGD_CONFIG")


def config_path(flags: Flags) -> str:
    """Where the config file is, or would be."""
    return absolute(_named_config(flags) or os.path.join(config_home(), "watchdogd", "config.toml"))


def file_to_read(flags: Flags) -> str | None:
    """The default file need not exist. One that the user has named must."""
    file = config_path(flags)
    return file if _named_config(flags) or os.path.lexists(file) else None


def state_dir(flags: Flags) -> str:
    """Mistakes or not: a daemon that has refused a new config is still healthy."""
    variables = from_variables(lambda key: key == "state_dir")
    return state_dir_in([*from_file(file_to_read(flags), []), *variables, *from_flags(flags, [])])


def state_dir_in(layers: Iterable[Layer]) -> str:
    folder = os.path.join(_xdg("XDG_STATE_HOME", "~/.local/state"), "watchdogd")
    for layer in layers:
        with suppress(ValueError):
            folder = absolute(values.path(layer.table.get("state_dir")), layer.base)
    return folder


def from_file(file: str | None, mistakes: list[str]) -> Iterator[Layer]:
    if file:
        try:
            yield Layer(file, file_table(file), os.path.dirname(file))
        except ConfigError as error:
            mistakes += error.mistakes


def from_variables(is_wanted: Callable[[str], bool]) -> Iterator[Layer]:
    """A layer for each variable that has our prefix and names a wanted key."""
    for name, typed in sorted(os.environ.items()):
        key = name.removeprefix(PREFIX).lower().replace("__", ".")
        if name.startswith(PREFIX) and typed and is_wanted(key):
            yield Layer(name, _assignment(key, typed))


def from_flags(flags: Flags, mistakes: list[str]) -> Iterator[Layer]:
    """Weakest first."""
    for each in flags.sets:
        key, equals, typed = each.partition("=")
        if equals:
            yield Layer("--set", _assignment(key, typed))
        else:
            mistakes.append(f"--set {key}: expected KEY=VALUE, as in budgets.idle=5m")
    if flags.idle is not None:
        yield Layer("--idle", {"budgets": {"idle": flags.idle}})
    if flags.stores:
        yield Layer("--store", {"stores": list(flags.stores)})
    if flags.state_dir is not None:
        yield Layer("--state-dir", {"state_dir": flags.state_dir})
    if flags.listen is not None:
        yield Layer("--listen", {"listen": flags.listen})


def read_text(path: str) -> str:
    """A small text file. Raises ValueError with the cause."""
    try:
        # Non-blocking, or a FIFO with no writer would hang us; a pipe with one is read whole.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            os.set_blocking(file.fileno(), True)
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError("it is over 1 MiB, so it is probably the wrong file")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise ValueError(f"{error.strerror}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from error


def file_table(path: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_text(path).replace("\r\n", "\n"))
    except tomllib.TOMLDecodeError as error:
        hint = '; text needs straight quotes, as in idle = "10m"'
        needs_quotes = str(error).startswith(("Invalid value", "Expected newline"))
        raise ConfigError([f"{path}: not valid TOML: {error}{hint * needs_quotes}"]) from error
    except RecursionError as error:
        raise ConfigError([f"{path}: it is nested too deeply to be a config"]) from error
    except ValueError as error:
        raise ConfigError([f"{path}: cannot be read: {error}"]) from error


def _assignment(key: str, typed: str) -> dict[str, Any]:
    """The table for KEY=VALUE, where the value is TOML or else plain text."""
    import tomllib

    value: Any
    try:
        parsed = tomllib.loads(f"value = {typed}")
        # Only what is written as TOML: a path like 2026 or a prompt with a # in it stays text.
        value = parsed["value"] if len(parsed) == 1 and typed.lstrip()[:1] in "\"'[{" else typed
    except (ValueError, RecursionError):
        value = typed
    table: dict[str, Any] = {}
    for name in reversed(key.strip().split(".", 4)):
        value = table = {name: value}
    return table
