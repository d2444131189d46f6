"""`watchdogd history`."""

from dataclasses import replace
from datetime import datetime

from watchdogd import config
from watchdogd.cli import options
from watchdogd.cli.looking.period import period
from watchdogd.cli.output import log, streams
from watchdogd.cli.output.page import Page, plain
from watchdogd.core.telling.report_json import VERSION, event_json
from watchdogd.core.text import printable
from watchdogd.ledger import Ledger
from watchdogd.tools import history as tool
from watchdogd.tools.in_force import in_force


def history(run: str | None, since: str | None, until: str | None) -> None:
    settings = config.load(options.flags(), resends=False)
    # A name is looked up in the stores, and the daemon knows where those are.
    settings = replace(in_force(options.flags()).settings, workspaces=settings.workspaces)
    ledger = Ledger(settings.state_dir, writable=False)
    events = tool.history(ledger, settings, run, *period(since, until))
    if options.as_json():
        streams.write_json({"version": VERSION, "events": list(map(event_json, events))})
        return
    if not events:
        streams.write(f"Nothing like that is recorded in {printable(ledger.path)}.")
    page = Page()
    for event in events:
        # Advice was for the moment, and is noise in a record.
        word, colour, text = log.parts(event._replace(finding=event.finding._replace(advice="")))
        stamp = datetime.fromtimestamp(event.at).strftime("%Y-%m-%d %H:%M:%S ")
        page.paragraph(text, plain(stamp) + plain(f"{word:<9}", colour), indent=2)
