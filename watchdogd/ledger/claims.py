"""Whether an action's claimant is still alive.

A claim is a locked file. The lock passes to the worker with the descriptor, ends with the worker
however it dies, and means the same in every container, which a pid does not.
"""

import fcntl
import os
from contextlib import suppress


def new_name() -> str:
    return os.urandom(12).hex()


def take(path: str) -> int:
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    fcntl.flock(fd, fcntl.LOCK_EX)
    return fd


def is_locked(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def drop(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
