"""`watchdogd pause` and `unpause`."""

import time

from watchdogd.cli import options
from watchdogd.cli.output import streams
from watchdogd.config.settings import Settings
from watchdogd.core.errors import UsageError
from watchdogd.core.facts.pauses import Pause
from watchdogd.core.telling.report_json import VERSION, Json
from watchdogd.core.text import iso, printable, short, span
from watchdogd.modes import pause as mode
from watchdogd.tools.in_force import in_force


def pause_json(pause: Pause) -> Json:
    return pause._asdict() | {"at": iso(pause.at), "until": pause.until and iso(pause.until)}


def subject(pause: Pause) -> str:
    return short(pause.run_id) if pause.run_id else "everything"


def _settings() -> Settings:
    if options.flags().dry_run:
        raise UsageError("A pause has no dry run. Drop --dry-run.")
    return in_force(options.flags(), any_config=True).settings


def pause(run: str | None, seconds: float | None, reason: str) -> None:
    added, too_late = mode.pause(_settings(), run, seconds, reason)
    if options.as_json():
        streams.write_json({"version": VERSION, "pause": pause_json(added)})
    else:
        lifting = f"`watchdogd unpause{f' {short(added.run_id)}' if added.run_id else ''}`"
        end = f"for {span(seconds)}" if seconds else f"until {lifting}"
        what = subject(added) + " and its resends" * bool(added.run_id)
        streams.write(printable(f"Paused {what}, {end}. Findings are still reported."))
    for action in too_late:
        streams.warn(f"The {action.name} of {short(action.run_id)} had begun, and takes effect.")


def unpause(run: str | None) -> None:
    lifted, left = mode.unpause(_settings(), run)
    if options.as_json():
        lists = {"lifted": list(map(pause_json, lifted)), "pauses": list(map(pause_json, left))}
        streams.write_json({"version": VERSION, **lists})
        return
    lines = [f"Lifted the pause on {subject(each)}." for each in lifted]
    lines = lines or [f"There is no pause on {run or 'everything'}."]
    lines += [f"Still paused: {subject(each)}, {each.describe(time.time())}" for each in left]
    streams.write("\n".join(map(printable, lines)))
