"""The `actions` table. A sweep reads only the rows that it needs, each by an index."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence

from watchdogd.core.facts.action_log import (
    Action,
    ActionLog,
    ActionName,
    Outcome,
    Result,
    Verdict,
    Via,
)
from watchdogd.core.telling.report_json import finding_json, parse_finding
from watchdogd.core.telling.reports import FindingReport
from watchdogd.ledger.file import ANY_OF, LedgerFile, Row

UNFINISHED = (
    "closed_at IS NULL OR told = 0 OR owner_released = 0 OR (new_run_id IS NOT NULL AND told < 2)"
)
"""SQLite uses the index `unfinished` only for the very condition that it was made with."""
_COLUMNS = {"try_number": "attempt", "attempts_used": "depth"}
"""The fields of `Action` whose column has another name."""


class Actions:
    def __init__(self, file: LedgerFile) -> None:
        self._file = file

    def _where(self, where: str, *values: object) -> list[Action]:
        with self._file.failures():
            return _in_order(map(_action, self._file.rows("actions", where, values)))

    def _last_id(self) -> int:
        last = self._file.rows("actions", select="id", order_by="id DESC", limit=1)
        return int(last[0]["id"]) if last else 0

    def all(self) -> list[Action]:
        return self._where("true")

    def count(self) -> int:
        return sum(row["n"] for row in self._file.rows("actions", select="count(*) AS n"))

    def open(self) -> list[Action]:
        return self._where("closed_at IS NULL")

    def with_ids(self, ids: Collection[int]) -> list[Action]:
        return self._where(f"id IN {ANY_OF}", json.dumps(list(ids))) if ids else []

    def current(self, closed_since: float, owing_since: float, probed_since: float) -> ActionLog:
        """Those that are unfinished or recent, and less recent ones that owe a resend or probed."""
        with self._file.reading():
            actions = [
                *self._where(UNFINISHED),
                *self._where("closed_at >= ?", closed_since),
                *self._where("closed_at >= ? AND owes_resend", owing_since),
                *self._where("closed_at >= ? AND name = 'probe'", probed_since),
            ]
            return ActionLog(_in_order(actions), self._last_id())

    def about(self, run_ids: Iterable[str]) -> ActionLog:
        with self._file.reading():
            return self.with_chains(ActionLog(last_id=self._last_id()), run_ids)

    def with_chains(self, log: ActionLog, run_ids: Iterable[str]) -> ActionLog:
        """`log`, and every action on these runs and on those that resends link to them.

        The result is still of the moment at which `log` was read: its own rows are kept as they
        were, and later ones are left out.
        """
        found: list[Action] = []
        asked: set[str] = set()
        wanted = set(run_ids)
        while wanted and log.last_id:
            names = json.dumps(list(wanted))
            rows = self._where(f"run_id IN {ANY_OF} OR new_run_id IN {ANY_OF}", names, names)
            found += [action for action in rows if action.id <= log.last_id]
            asked |= wanted
            wanted = {run for a in rows for run in (a.run_id, a.new_run_id) if run} - asked
        return ActionLog(_in_order([*found, *log.actions]), log.last_id)

    def resent_runs(self, prefix: str) -> set[str]:
        """The ids that start so, of the runs that resends started."""
        between = [prefix, f"{prefix}\U0010ffff"]
        rows = self._file.rows(
            "actions", "new_run_id BETWEEN ? AND ?", between, select="new_run_id"
        )
        return {row["new_run_id"] for row in rows}

    def findings_behind(self, ids: Collection[int]) -> dict[int, FindingReport]:
        with self._file.failures():
            names = [json.dumps(list(ids))]
            rows = self._file.rows("actions", f"id IN {ANY_OF}", names, select="id, finding")
            return {row["id"]: parse_finding(json.loads(row["finding"])) for row in rows}

    def intend(
        self, intents: Sequence[tuple[Action, FindingReport]], seen: ActionLog
    ) -> list[Action] | None:
        """Record them, each with its finding. None if anyone has recorded one since `seen`.

        So the limits that the gate checked against `seen` hold across every watchdogd.
        """
        # From the clock, so that a ledger that replaces this one does not reuse a worker's id.
        first_id = max(seen.last_id + 1, int(intents[0][0].started_at * 1000))
        actions = [action._replace(id=first_id + n) for n, (action, _) in enumerate(intents)]
        with self._file.writing() as db:
            if self._last_id() > seen.last_id:
                return None
            db.table("actions").insert_all(map(_row, actions, (report for _, report in intents)))
        return actions

    def update(self, action_id: int, **columns: object) -> None:
        with self._file.writing() as db:
            # The ledger may have been replaced since the action began.
            if db.table("actions").count_where("id = ?", [action_id]):
                db.table("actions").update(action_id, columns)

    def record(self, action_id: int, result: Result, **columns: object) -> None:
        known = {name: value for name, value in result._asdict().items() if value is not None}
        self.update(action_id, **known, **columns)

    def mark_told(self, progress: Mapping[int, int]) -> bool:
        """`progress` is by id. Returns whether any of it goes beyond what was told."""
        with self._file.writing():
            news = [a.id for a in self.with_ids(progress) if a.told < progress[a.id]]
            for action_id in news:
                self.update(action_id, told=progress[action_id])
        return bool(news)


def _in_order(actions: Iterable[Action]) -> list[Action]:
    """Oldest first. Of two readings of one row, the last one given is kept."""
    by_id = {action.id: action for action in actions}
    return [by_id[action_id] for action_id in sorted(by_id)]


def _row(action: Action, finding: FindingReport) -> Row:
    return {_COLUMNS.get(name, name): value for name, value in action._asdict().items()} | {
        "store": os.fsencode(action.store),
        "finding": json.dumps(finding_json(finding)),
    }


def _action(row: Row) -> Action:
    columns = {name: _COLUMNS.get(name, name) for name in Action._fields}
    known = {name: row[column] for name, column in columns.items() if column in row}
    for name in ("by_hand", "owes_resend", "beside_owner", "committed", "owner_released"):
        known[name] = None if known[name] is None else bool(known[name])
    known["store"], known["name"] = os.fsdecode(known["store"]), ActionName(known["name"])
    known["is_early"] = bool(known.get("is_early"))
    known["verdict"] = Verdict(known["verdict"]) if known.get("verdict") else None
    known["via"] = Via(known.get("via", Via.BRIDGE))
    known["outcome"] = known["outcome"] and Outcome(known["outcome"])
    return Action(**known)
