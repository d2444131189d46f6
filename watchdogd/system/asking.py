"""Asking psutil about a process."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import psutil

T = TypeVar("T")
_TRIES = 3


def ask(pid: int, question: Callable[["psutil.Process"], T]) -> T | None:
    """None if it has ended or will not say. On macOS psutil now and then fails for no reason."""
    import psutil

    for _ in range(_TRIES):
        try:
            return question(psutil.Process(pid))
        except (psutil.Error, OSError):
            return None
        except (RuntimeError, SystemError):
            continue
    return None
