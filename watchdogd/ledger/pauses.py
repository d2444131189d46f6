"""The `pauses` table."""

from collections.abc import Iterable

from watchdogd.core.facts.pauses import Pause
from watchdogd.ledger.file import LedgerFile

_EVERYTHING = ""


class Pauses:
    def __init__(self, file: LedgerFile) -> None:
        self._file = file

    def in_force(self, now: float) -> list[Pause]:
        rows = self._file.rows("pauses", "until IS NULL OR until > ?", [now], order_by="at")
        return [Pause(**row)._replace(run_id=row["run_id"] or None) for row in rows]

    def add(self, pause: Pause) -> None:
        """It replaces any other on the same run."""
        with self._file.writing() as db:
            row = pause._asdict() | {"run_id": pause.run_id or _EVERYTHING}
            db.table("pauses").insert(row, replace=True)

    def remove(self, pauses: Iterable[Pause]) -> None:
        with self._file.writing() as db:
            for pause in pauses:
                db.table("pauses").delete_where("run_id = ?", [pause.run_id or _EVERYTHING])
