"""`watchdogd history`."""

import time
from contextlib import suppress
from datetime import datetime

from watchdogd import config
from watchdogd.cli import log, options, streams
from watchdogd.core import values
from watchdogd.core.errors import UsageError
from watchdogd.core.report import VERSION, Json
from watchdogd.core.text import printable
from watchdogd.ledger import Ledger
from watchdogd.sweep.survey import in_workspaces


def _moment(option: str, typed: str | None, default: float) -> float:
    if typed is None:
        return default
    with suppress(ValueError):
        return time.time() - values.duration(typed.removesuffix(" ago"))
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(typed).timestamp()
    raise UsageError(
        f"{option} {typed}: expected a duration such as 2h, or a time such as 2026-03-02T12:00."
    )


def _runs_in(event: Json) -> set[str]:
    finding = event["finding"]
    resent = (action.get("new_run_id") for action in finding["actions"])
    return {each for each in (finding["run_id"], *finding.get("run_ids", ()), *resent) if each}


def _of_run(ledger: Ledger, events: list[Json], typed: str) -> list[Json]:
    named = {
        run
        for event in events
        for run in _runs_in(event)
        if run.startswith((typed, f"run-{typed}"))
    }
    named = named & {typed, f"run-{typed}"} or named
    if len(named) > 1:
        raise UsageError(f"{typed} matches {len(named)} runs in the ledger; type more of it.")
    chain = {run for first in named for run in ledger.past().chain(first)}
    return [event for event in events if chain & _runs_in(event)]


def history(run: str | None, since: str | None, until: str | None) -> None:
    settings = config.load(options.flags(), resends=False)
    ledger = Ledger(settings.state_dir, writable=False)
    events = list(
        ledger.history(_moment("--since", since, 0.0), _moment("--until", until, float("inf")))
    )
    if settings.workspaces:
        events = [e for e in events if in_workspaces(settings, e["finding"]["workspace"] or "/")]
    if run:
        events = _of_run(ledger, events, run)

    if options.as_json():
        streams.write_json({"version": VERSION, "events": events})
        return
    if not events:
        streams.write(f"Nothing like that is recorded in {printable(ledger.path)}.")
    told: dict[tuple[object, ...], str | None] = {}
    for event in events:
        fresh = []
        # Each event lists all of its run's actions so far.
        for action in event["finding"]["actions"]:
            key = (action["run_id"], action["name"], action["hold"] or action["id"])
            status = action.get("new_run_status")
            if key not in told or told[key] != status:
                fresh.append(action | {"known": key in told})
            told[key] = status
        # Advice was for the moment, and is noise in a record.
        streams.write(log.line(event | {"finding": event["finding"] | {"advice": ""}}, fresh))
