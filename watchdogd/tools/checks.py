"""One answer of `doctor`."""

from typing import NamedTuple


class Check(NamedTuple):
    name: str
    status: str
    """`ok`, `warn` or `fail`."""
    detail: str
    remedy: str | None = None
