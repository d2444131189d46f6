"""Failures that we expect. Each message names the cause and the next step."""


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
