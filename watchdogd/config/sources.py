"""Raw tables from the config file, the environment and `--set`."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from watchdogd.config.schema import TOP
from watchdogd.core.errors import ConfigError
from watchdogd.core.values import nearest

PREFIX = "WATCHDOGD_"
MAX_FILE_BYTES = 1 << 20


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


def assignment(key: str, typed: str) -> dict[str, Any]:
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


def environment_tables(environ: Mapping[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, typed in sorted(environ.items()):
        key = name.removeprefix(PREFIX).lower().replace("__", ".")
        if not name.startswith(PREFIX) or key == "config" or not typed:
            continue
        # Kubernetes sets WATCHDOGD_PORT and the like for a Service of our name.
        if key.split("_")[0] in ("port", "service"):
            continue
        if "." in key or nearest(key, TOP) or key.split("_")[0] in TOP or key == "idle":
            yield name, assignment(key, typed)
