"""A ledger that cannot be used stops every action, but no sweep."""

from collections.abc import Iterator
from contextlib import contextmanager

from watchdogd.core.errors import LedgerError


class LedgerTrouble:
    """The first failure of the ledger in one sweep."""

    def __init__(self) -> None:
        self.error: str | None = None

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except LedgerError as error:
            self.error = self.error or str(error)
