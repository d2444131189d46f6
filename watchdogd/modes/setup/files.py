"""The files that `setup` writes. A checksum in each shows whether a person has edited it."""

import hashlib
import itertools
import os
import re
import shutil
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from watchdogd.config_sources import read_text
from watchdogd.core.errors import WatchdogError

SIGNATURE = "Written by `watchdogd setup`"
_CHECKSUM = re.compile(rf"(?<={SIGNATURE}) \(checksum (\w+)\)")


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def signed(text: str) -> str:
    """Adds the checksum after `SIGNATURE`, which the text must have in a comment."""
    return text.replace(SIGNATURE, f"{SIGNATURE} (checksum {_checksum(text)})", 1)


def is_from_setup(text: str) -> bool:
    return SIGNATURE in text


def is_unedited(text: str) -> bool:
    return _CHECKSUM.findall(text) == [_checksum(_CHECKSUM.sub("", text))]


def read(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        return read_text(str(path)) if os.path.lexists(path) else None
    except ValueError as error:
        raise WatchdogError(f"Cannot read {path}: {error}. Nothing was changed.") from error


class Verb(Enum):
    KEEP = auto()
    WRITE = auto()
    """Nothing that a person wrote is lost."""
    REPLACE = auto()
    """The file is a person's, so they must agree, and it is kept as a backup."""


class Change(NamedTuple):
    verb: Verb
    path: Path
    text: str
    """What the file holds afterwards."""
    advice: str = ""
    """For a person who wants to keep their own file."""
    excerpt: str = ""
    """What to show in place of `text`, if that may have a person's secrets."""


def back_up(path: Path) -> Path:
    """Moves the file to a name that is not taken, and returns that."""
    names = (Path(f"{path}.bak{number or ''}") for number in itertools.count())
    backup = next(name for name in names if not os.path.lexists(name))
    try:
        return path.rename(backup)
    except OSError as error:
        raise _cannot("move", path, error) from error


def write(path: Path, text: str) -> None:
    """Whole or not at all. A new file is private, as a config can hold tokens."""
    real = path.resolve()
    draft = Path(f"{real}.{os.getpid()}.new")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(0o600)
        try:
            draft.write_text(text, "utf-8")
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _cannot("write", path, error) from error


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise _cannot("remove", path, error) from error


def _cannot(verb: str, path: Path, error: OSError) -> WatchdogError:
    return WatchdogError(f"Cannot {verb} {path}: {error.strerror}. Mend that, and run this again.")
