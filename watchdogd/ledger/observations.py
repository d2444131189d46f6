"""What was seen once and cannot be seen again: runs' owners, gaps, and steps of the clock."""

import json
import os
from collections.abc import Iterable, Mapping

from watchdogd.core.facts.gaps import Gap
from watchdogd.core.facts.owners import Sighting
from watchdogd.ledger.file import ANY_OF, LedgerFile


class Observations:
    def __init__(self, file: LedgerFile) -> None:
        self._file = file

    def sightings(self, run_ids: Iterable[str]) -> dict[str, Sighting]:
        rows = self._file.rows("sightings", f"run_id IN {ANY_OF}", [json.dumps(list(run_ids))])
        return {
            row["run_id"]: Sighting(row["at"], row["owner"], row["cwd"] and os.fsdecode(row["cwd"]))
            for row in rows
        }

    def add_sightings(self, sightings: Mapping[str, Sighting]) -> None:
        rows = (
            {"run_id": run_id, "at": at, "owner": owner, "cwd": cwd and os.fsencode(cwd)}
            for run_id, (at, owner, cwd) in sightings.items()
        )
        with self._file.writing() as db:
            db.table("sightings").insert_all(rows, replace=True)

    def gaps(self, run_ids: Iterable[str]) -> list[Gap]:
        rows = self._file.rows("gaps", f"run_id IN {ANY_OF}", [json.dumps(list(run_ids))])
        return [Gap(**row) for row in rows]

    def add_gaps(self, gaps: Iterable[Gap]) -> None:
        """One that has ended replaces its earlier row."""
        with self._file.writing() as db:
            db.table("gaps").insert_all((gap._asdict() for gap in gaps), replace=True)

    def clock_stepped_at(self) -> float:
        """Zero if no step has been seen."""
        return max((row["at"] for row in self._file.rows("last_clock_step")), default=0.0)

    def set_clock_stepped_at(self, at: float) -> None:
        with self._file.writing() as db:
            db.table("last_clock_step").insert({"id": 1, "at": at}, replace=True)
