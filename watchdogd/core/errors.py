"""Failures that we expect. Each message names the cause and the next step."""

import errno


class WatchdogError(Exception):
    exit_status = 3


class UsageError(WatchdogError):
    exit_status = 2


class ConfigError(UsageError):
    def __init__(self, mistakes: list[str]) -> None:
        self.mistakes = mistakes
        count = "a mistake" if len(mistakes) == 1 else f"{len(mistakes)} mistakes"
        super().__init__("\n  ".join([f"The configuration has {count}:", *mistakes]))


class StoreError(WatchdogError):
    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.passing = passing
        """Whether a healthy store looks like this for a moment, as while it is created."""


class LedgerError(WatchdogError):
    pass


class NoSuchRun(UsageError):
    pass


_REFUSALS = {
    errno.ENOSPC: ("the disk is full", "Free some space on it."),
    errno.EDQUOT: ("this user's disk quota is used up", "Free some space, or raise the quota."),
    errno.EFBIG: (
        "a limit on the size of files has been reached",
        "Raise it (`ulimit -f`, or LimitFSIZE in a systemd unit).",
    ),
    errno.EROFS: (
        "the file system is read-only",
        "Make it writable (ReadWritePaths, in a systemd unit).",
    ),
    errno.EACCES: ("permission is denied", "Run watchdogd as the owner, or give it access."),
    errno.EPERM: ("permission is denied", "Run watchdogd as the owner, or give it access."),
    errno.EMFILE: (
        "too many files are open",
        "Raise the limit (`ulimit -n`, or LimitNOFILE in a systemd unit).",
    ),
}


def cause_and_cure(error: OSError) -> str:
    """Why the system refused, and what to do about it. It is written to follow a colon."""
    other = (str(error.strerror or error), "Check the path and its disk.")
    cause, cure = _REFUSALS.get(error.errno or 0, other)
    return f"{cause}. {cure}"
