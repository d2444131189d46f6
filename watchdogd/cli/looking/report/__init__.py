"""`watchdogd report`."""

import time
from dataclasses import replace

from watchdogd import config
from watchdogd.cli import options
from watchdogd.cli.looking.period import period
from watchdogd.cli.looking.report.as_json import report_json
from watchdogd.cli.output import streams
from watchdogd.core.errors import UsageError
from watchdogd.tools.in_force import in_force
from watchdogd.tools.report.gather import gather


def report(since: str, until: str | None, markdown: bool) -> int:
    if markdown and options.as_json():
        raise UsageError("Choose one of --json and --markdown.")
    only_in = config.load_what_is_right(options.flags()).workspaces
    settings = replace(in_force(options.flags()).settings, workspaces=only_in)
    gathered = gather(settings, *period(since, until), time.time())
    if options.as_json():
        streams.write_json(report_json(gathered, settings.secrets))
    else:
        from watchdogd.cli.looking.report import as_text, writers

        writer = writers.Markdown() if markdown else writers.Terminal()
        as_text.write(report_json(gathered, settings.secrets), writer)
    return 3 if gathered.unreadable else 0
