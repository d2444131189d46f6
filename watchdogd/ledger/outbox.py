"""The notifications that each receiver is still owed."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from watchdogd.core.telling.report_json import event_json, parse_event
from watchdogd.core.telling.reports import Announcement
from watchdogd.ledger.file import LedgerFile

TRIES_IN_A_ROW = 2
"""Then others go first, so that one that a receiver always refuses holds up no other run's."""


class Owed(NamedTuple):
    told: Announcement
    expires_at: float
    tries: int = 0
    id: int | None = None
    """None until it is in the ledger."""


class Outbox:
    def __init__(self, file: LedgerFile) -> None:
        self._file = file

    def add(self, receivers: Iterable[str], owed: Owed) -> None:
        row = {
            "run_id": owed.told.finding.run_id,
            "event": json.dumps(event_json(owed.told)),
            "expires_at": owed.expires_at,
            "tries": owed.tries,
        }
        with self._file.writing() as db:
            db.table("outbox").insert_all(row | {"receiver": each} for each in receivers)

    def next_for(self, receiver: str) -> Owed | None:
        """Those about one run come in the order in which they happened."""
        firsts = "id IN (SELECT min(id) FROM outbox WHERE receiver = ? GROUP BY run_id)"
        order = f"tries / {TRIES_IN_A_ROW}, id"
        with self._file.failures():
            for row in self._file.rows("outbox", firsts, [receiver], order_by=order, limit=1):
                told = parse_event(json.loads(row["event"]))
                return Owed(told, row["expires_at"], row["tries"], row["id"])
        return None

    def count(self, receiver: str) -> int:
        rows = self._file.rows("outbox", "receiver = ?", [receiver], select="count(*) AS n")
        return sum(row["n"] for row in rows)

    def count_try(self, owed: Owed) -> None:
        with self._file.writing() as db:
            if owed.id and db.table("outbox").count_where("id = ?", [owed.id]):
                db.table("outbox").update(owed.id, {"tries": owed.tries + 1})

    def remove(self, owed_id: int) -> None:
        with self._file.writing() as db:
            db.table("outbox").delete_where("id = ?", [owed_id])

    def drop_expired(self, receiver: str, now: float) -> int:
        """Returns how many there were."""
        expired = ("receiver = ? AND expires_at < ?", [receiver, now])
        if dropped := len(self._file.rows("outbox", *expired, select="id")):
            with self._file.writing() as db:
                db.table("outbox").delete_where(*expired)
        return dropped
