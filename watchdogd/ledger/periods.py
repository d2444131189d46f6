"""The `events` of a period, which may be too many to hold at once."""

import json
from collections.abc import Iterator

from watchdogd.core.telling.report_json import parse_event
from watchdogd.core.telling.reports import Announcement, Change
from watchdogd.ledger.file import LedgerFile

_PAGE = 200


def found_and_resolved(file: LedgerFile, since: float, until: float) -> Iterator[Announcement]:
    """Oldest first. No lock is held between pages, so a long report keeps no daemon waiting."""
    where, at, last_id = "at BETWEEN ? AND ? AND (at > ? OR id > ?)", since, -1
    while page := file.rows(
        "events", where, [at, until, at, last_id], order_by="at, id", limit=_PAGE
    ):
        with file.failures():
            stored = (json.loads(row["event"]) for row in page)
            events = [parse_event(each) for each in stored if each["event"] != Change.ACTED]
        yield from events
        at, last_id = page[-1]["at"], page[-1]["id"]
