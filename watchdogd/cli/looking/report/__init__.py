"""`watchdogd report`."""

import time
from dataclasses import replace

from watchdogd import config
from watchdogd.cli import options
from watchdogd.cli.looking.period import period
from watchdogd.core.errors import UsageError
from watchdogd.tools.in_force import in_force
from watchdogd.tools.report.gather import gather


def report(since: str, until: str | None, *, jobs: bool, markdown: bool) -> int:
    if markdown and options.as_json():
        raise UsageError("Choose one of --json and --markdown.")
    only_in = config.load_what_is_right(options.flags()).workspaces
    settings = replace(in_force(options.flags()).settings, workspaces=only_in)
    gathered = gather(settings, *period(since, until), time.time())
    if options.as_json():
        from watchdogd.cli.looking.report import as_json

        as_json.write(gathered, with_jobs=jobs)
    else:
        from watchdogd.cli.looking.report import as_text, job_table, writers

        writer = writers.Markdown() if markdown else writers.Terminal()
        as_text.write_unreadable(gathered, writer)
        (job_table if jobs else as_text).write(gathered, writer)
    return 3 if gathered.unreadable else 0
