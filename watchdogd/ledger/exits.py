"""The `exits` table: how each program of `watchdogd run` ended."""

import json
from typing import NamedTuple

from watchdogd.ledger.file import LedgerFile


class Begun(NamedTuple):
    """A job, by its first run."""

    run_id: str
    store: str
    workspace: str


class Exit(NamedTuple):
    command: str
    """Only its start, cleaned of secrets."""
    started_at: float
    ended_at: float
    status: int
    """Minus the signal's number, if it died of one."""
    jobs: list[Begun]


class Exits:
    def __init__(self, file: LedgerFile) -> None:
        self._file = file

    def add(self, ended: Exit) -> None:
        with self._file.writing() as db:
            db.table("exits").insert(ended._asdict() | {"jobs": json.dumps(ended.jobs)})

    def between(self, since: float, until: float) -> list[Exit]:
        """Oldest first."""
        rows = self._file.rows("exits", "ended_at BETWEEN ? AND ?", [since, until], order_by="id")
        with self._file.failures():
            return [
                Exit(
                    row["command"],
                    row["started_at"],
                    row["ended_at"],
                    row["status"],
                    [Begun(*job) for job in json.loads(row["jobs"])],
                )
                for row in rows
            ]
