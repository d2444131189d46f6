"""`watchdogd history`."""

import time
from contextlib import suppress
from datetime import datetime

from watchdogd import config
from watchdogd.cli import log, options, streams
from watchdogd.core import values
from watchdogd.core.errors import UsageError
from watchdogd.core.report_json import VERSION, event_json
from watchdogd.core.text import printable
from watchdogd.ledger import Ledger
from watchdogd.tools import history as tool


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


def history(run: str | None, since: str | None, until: str | None) -> None:
    settings = config.load(options.flags(), resends=False)
    ledger = Ledger(settings.state_dir, writable=False)
    between = _moment("--since", since, 0.0), _moment("--until", until, float("inf"))
    events = tool.history(ledger, settings, run, *between)
    if options.as_json():
        streams.write_json({"version": VERSION, "events": list(map(event_json, events))})
        return
    if not events:
        streams.write(f"Nothing like that is recorded in {printable(ledger.path)}.")
    for event in events:
        # Advice was for the moment, and is noise in a record.
        streams.write(log.line(event._replace(finding=event.finding._replace(advice=""))))
