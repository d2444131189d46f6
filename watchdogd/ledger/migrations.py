"""The ledger's format. A released migration never changes: add one below it.

A reporting scan reads a ledger without migrating it, so a new column needs a default in `Action`.
"""

import sqlite_utils

migrations = sqlite_utils.Migrations("watchdogd")


@migrations()
def m001_actions_findings_events(db: sqlite_utils.Database) -> None:
    db.execute(
        """CREATE TABLE actions (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            run_id TEXT NOT NULL,
            agent_id TEXT NOT NULL,
            store BLOB NOT NULL,
            name TEXT NOT NULL,
            attempt INTEGER NOT NULL,
            started_at REAL NOT NULL,
            policy_key TEXT NOT NULL,
            due_at REAL NOT NULL,
            by_hand INTEGER NOT NULL,
            owes_resend INTEGER NOT NULL,
            depth INTEGER NOT NULL,
            beside_owner INTEGER NOT NULL,
            owner TEXT,
            claim TEXT NOT NULL,
            committed INTEGER NOT NULL,
            outcome TEXT,
            reason TEXT NOT NULL,
            owner_released INTEGER,
            new_run_id TEXT,
            new_run_status TEXT,
            new_run_result TEXT,
            stopped_by TEXT,
            closed_at REAL,
            told INTEGER NOT NULL,
            finding TEXT NOT NULL,
            UNIQUE (run_id, name, attempt)
        )"""
    )
    db.table("findings").create({"id": str, "found_at": float, "finding": str}, pk="id")
    db.table("events").create({"id": int, "at": float, "run_id": str, "event": str}, pk="id")
    db.table("events").create_index(["at"])


@migrations()
def m002_observations_outbox_pauses_indexes(db: sqlite_utils.Database) -> None:
    db.table("sightings").create(
        {"run_id": str, "at": float, "owner": str, "cwd": bytes}, pk="run_id"
    )
    db.table("last_clock_step").create({"id": int, "at": float}, pk="id")
    owed = {"receiver": str, "run_id": str, "event": str, "expires_at": float, "tries": int}
    db.table("outbox").create({"id": int, **owed}, pk="id")
    db.table("outbox").create_index(["receiver", "run_id"])
    pause = {"run_id": str, "at": float, "until": float, "reason": str}
    db.table("pauses").create(pause, pk="run_id")
    db.table("actions").add_column("via", str, not_null_default="bridge")
    db.table("actions").add_column("seconds_so_far", float, not_null_default=0)
    db.table("actions").add_column("calls_so_far", int, not_null_default=0)
    db.table("events").create_index(["run_id"])
    db.table("actions").create_index(["closed_at"])
    db.table("actions").create_index(["new_run_id"])
    db.execute(
        """CREATE INDEX unfinished ON actions (id) WHERE closed_at IS NULL OR told = 0
        OR owner_released = 0 OR (new_run_id IS NOT NULL AND told < 2)"""
    )


@migrations()
def m003_checkpoints_probes_gaps_exits(db: sqlite_utils.Database) -> None:
    db.table("actions").add_column("checkpoint_at", float)
    db.table("actions").add_column("is_early", int, not_null_default=0)
    db.table("actions").add_column("trouble", str)
    db.table("actions").add_column("verdict", str)
    gap = {"run_id": str, "began_at": float, "ended_at": float}
    db.table("gaps").create(gap, pk=("run_id", "began_at"))
    ended = {"command": str, "started_at": float, "ended_at": float, "status": int, "jobs": str}
    db.table("exits").create({"id": int, **ended}, pk="id")
