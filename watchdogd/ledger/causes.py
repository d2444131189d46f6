"""Why the ledger cannot be used. Only damage is called damage, since its cure loses the history."""

import errno
import os
from contextlib import suppress

from watchdogd.core.errors import cause_and_cure

_PAGE = 4096
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_REFUSED = ("SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")
_BAD_CONTENT = (ValueError, TypeError, KeyError)
"""What a row raises when it is not as we wrote it."""


def explained(error: Exception, path: str) -> str:
    """The cause and the cure, to follow a colon."""
    code = getattr(error, "sqlite_errorname", "")
    if isinstance(error, OSError):
        return cause_and_cure(error)
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return "another process has it locked. End whatever holds it open in a transaction."
    if code.startswith(_DAMAGE) or isinstance(error, _BAD_CONTENT):
        return f"it is damaged ({error}). Move it away, and a new one will be started."
    if code == "SQLITE_FULL":
        return cause_and_cure(OSError(errno.ENOSPC, ""))
    # Each of these stands for many causes, so the system is asked for the real one.
    if code.startswith(_REFUSED) and (refusal := write_refusal(path)):
        return cause_and_cure(refusal)
    return f"SQLite says: {error}. Check the file and its disk, or choose another --state-dir."


def write_refusal(path: str) -> OSError | None:
    """What stops the file at `path` from growing, if anything. It leaves nothing behind."""
    import tempfile

    size, folder = 0, os.path.dirname(os.path.abspath(path))
    with suppress(OSError):
        size = os.path.getsize(path)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            os.pwrite(trial.fileno(), bytes(_PAGE), size)
    except OSError as error:
        return error
    # Not by opening it: closing a second descriptor would drop SQLite's locks on the file.
    is_denied = os.path.exists(path) and not os.access(path, os.R_OK | os.W_OK)
    return OSError(errno.EACCES, "") if is_denied else None


def why_unwritable(state_dir: str) -> str | None:
    """A lack of space, which stops a daemon from writing its heartbeat. To follow a colon."""
    refusal = write_refusal(os.path.join(state_dir, "daemon.beat"))
    # Any other refusal may be ours alone, and not the daemon's.
    lacks_space = refusal and refusal.errno in (errno.ENOSPC, errno.EDQUOT)
    return cause_and_cure(refusal) if refusal and lacks_space else None
