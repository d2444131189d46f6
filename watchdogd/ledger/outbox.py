"""The notifications that each receiver is still owed, and the alerts that have been sent."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from watchdogd.core.telling.alerts.alert import Alert, parse_alert, stored_json
from watchdogd.core.telling.report_json import event_json, parse_event
from watchdogd.core.telling.reports import Announcement
from watchdogd.ledger.file import LedgerFile

TRIES_IN_A_ROW = 2
"""Then others go first, so that one that a receiver always refuses holds up no other run's."""
ALERTS = "alerts"
"""In place of a receiver. These rows are never sent: each is the last alert with its key."""


class Owed(NamedTuple):
    told: Announcement | Alert
    expires_at: float
    tries: int = 0
    id: int | None = None
    """None until it is in the ledger."""


class Outbox:
    def __init__(self, file: LedgerFile) -> None:
        self._file = file

    def add(self, receivers: Iterable[str], owed: Owed) -> None:
        told = owed.told
        row = {
            "run_id": told.topic if isinstance(told, Alert) else told.finding.run_id,
            "event": json.dumps(stored_json(told) if isinstance(told, Alert) else event_json(told)),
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
                stored = json.loads(row["event"])
                told = parse_alert(stored) if "alert" in stored else parse_event(stored)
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

    def last_alerts(self) -> list[Alert]:
        return self._alerts("receiver = ?", [ALERTS])

    def note_alert(self, alert: Alert) -> bool:
        """False if it is no news, as when another watchdogd has sent it."""
        same_key = ("receiver = ? AND run_id = ?", [ALERTS, alert.key])
        with self._file.writing() as db:
            if not alert.is_news(next(iter(self._alerts(*same_key)), None)):
                return False
            db.table("outbox").delete_where(*same_key)
            # It is pruned `keep_history` after this time.
            row = {"receiver": ALERTS, "run_id": alert.key, "expires_at": alert.told.at, "tries": 0}
            db.table("outbox").insert(row | {"event": json.dumps(stored_json(alert))})
        return True

    def _alerts(self, where: str, values: list[str]) -> list[Alert]:
        with self._file.failures():
            rows = self._file.rows("outbox", where, values, order_by="id")
            return [parse_alert(json.loads(row["event"])) for row in rows]
