"""The `findings` that stand, and the `events` that `history` shows."""

import json
import math
from collections.abc import Collection, Container

from watchdogd.core.judging.processes import PREFIX
from watchdogd.core.telling.lifecycle import Standing
from watchdogd.core.telling.report_json import event_json, finding_json, parse_event, parse_finding
from watchdogd.core.telling.reports import Announcement, FindingReport
from watchdogd.ledger.file import ANY_OF, LedgerFile

NO_RUN = ""
"""In place of a run's id, in the events of an outage."""


class Findings:
    def __init__(self, file: LedgerFile) -> None:
        self._file = file

    def found_at(self, apart_from: Container[str] = ()) -> dict[str, float]:
        """By id. The ids alone come from an index, which is far quicker than reading each row."""
        listed = self._file.rows("findings", select="json_group_array(id) AS ids")
        with self._file.failures():
            ids = [each for row in listed for each in json.loads(row["ids"])]
        wanted = json.dumps([each for each in ids if each not in apart_from])
        rows = self._file.rows("findings", f"id IN {ANY_OF}", [wanted], select="id, found_at")
        return {row["id"]: row["found_at"] for row in rows}

    def standing(self) -> list[Standing]:
        with self._file.failures():
            rows = self._file.rows("findings")
            return [Standing(r["found_at"], parse_finding(json.loads(r["finding"]))) for r in rows]

    def about_processes(self) -> list[FindingReport]:
        with self._file.failures():
            rows = self._file.rows("findings", "instr(id, ?)", [f":{PREFIX}"])
            return [parse_finding(json.loads(row["finding"])) for row in rows]

    def add(self, found: Announcement) -> bool:
        """False if it was there already."""
        finding = found.finding
        with self._file.writing() as db:
            if db.table("findings").count_where("id = ?", [finding.id]):
                return False
            stored = json.dumps(finding_json(finding))
            db.table("findings").insert({"id": finding.id, "found_at": found.at, "finding": stored})
        return True

    def remove(self, finding_id: str) -> bool:
        """False if it was not there."""
        with self._file.writing() as db:
            was_there = db.table("findings").count_where("id = ?", [finding_id]) > 0
            db.table("findings").delete_where("id = ?", [finding_id])
        return was_there

    def has_history(self, finding: FindingReport) -> bool:
        """Whether there is any event about its run."""
        run_id = finding.run_id or NO_RUN
        return bool(self._file.rows("events", "run_id = ?", [run_id], select="id", limit=1))

    def add_to_history(self, told: Announcement) -> None:
        event = json.dumps(event_json(told._replace(known=None)))
        with self._file.writing() as db:
            run_id = told.finding.run_id or NO_RUN
            db.table("events").insert({"at": told.at, "run_id": run_id, "event": event})

    def history(
        self, since: float, until: float, run_ids: Collection[str] | None = None
    ) -> list[Announcement]:
        """Oldest first."""
        where, values = "at BETWEEN ? AND ?", list[object]((since, until))
        if run_ids is not None:
            # The plus keeps SQLite from choosing the index of times.
            where, values = f"+{where} AND run_id IN {ANY_OF}", [*values, json.dumps(list(run_ids))]
        with self._file.failures():
            rows = self._file.rows("events", where, values, order_by="id")
            return [parse_event(json.loads(row["event"])) for row in rows]

    def runs_in_history(self, prefix: str) -> set[str]:
        between = [prefix, f"{prefix}\U0010ffff"]
        rows = self._file.rows("events", "run_id BETWEEN ? AND ?", between, select="run_id")
        return {row["run_id"] for row in rows}

    def stores_in_history(self, prefix: str) -> set[str]:
        """Where the runs whose id starts so have been seen."""
        events = self.history(-math.inf, math.inf, self.runs_in_history(prefix))
        return {event.finding.run.store for event in events if event.finding.run}
