"""Events as log lines: one line for one change."""

import os
import time
from collections.abc import Sequence
from datetime import datetime

from watchdogd.cli.output import streams
from watchdogd.core.facts.action_log import Outcome
from watchdogd.core.telling.report_json import event_json
from watchdogd.core.telling.reports import (
    ActionReport,
    Announcement,
    CallReport,
    Change,
    UnreadableStore,
)
from watchdogd.core.telling.words import (
    action_words,
    finding_words,
    has_ended_well,
    resolution_words,
)
from watchdogd.core.text import clip, named, printable, short

_COLOURS = {
    "found": "red",
    "still": "red",
    "notice": "yellow",
    "update": "yellow",
    "acted": "cyan",
    "resolved": "green",
}


def calls(listed: Sequence[CallReport]) -> str:
    """The latest open call, and how many more there are."""
    if not listed:
        return ""
    more = f" (+{len(listed) - 1})" if len(listed) > 1 else ""
    return clip(f"{listed[-1].name} {listed[-1].summary}".strip(), 60) + more


def action_text(action: ActionReport, *, with_code: bool = False) -> str:
    code = f" ({action.hold})" if with_code and action.hold else ""
    text = f"{action_words(action)}{code}. {action.reason}"
    return f"{text} {_ending(action)}" if action.new_run_status else text


def _ending(action: ActionReport) -> str:
    result = f": {clip(action.new_run_result, 200)}" if action.new_run_result else "."
    if len(action.new_run_result or "") > 200:
        result += f" (cut short; `watchdogd explain {short(action.new_run_id or '')}` has it all)"
    return f"The resent run ended as {action.new_run_status}{result}"


def _describe(told: Announcement) -> str:
    finding = told.finding
    run = finding.run
    subject = named(run.run_id, run.agent_name) if run else "outage"
    if told.resolution:
        return f"{subject}: {resolution_words(told)}."
    parts = [*map(_ending, told.ended_resends), *map(action_text, told.new_actions)]
    if told.change is Change.FOUND:
        subject += f" in {finding.run.workspace}" if finding.run and finding.run.workspace else ""
        call = f"Call: {calls(finding.open_calls)}." if finding.open_calls else ""
        error = f"Error: {error.rstrip('.')}." if (error := finding.subject.error) else ""
        parts = [f"{finding_words(finding)}.", finding.reason, call, error, *parts, finding.advice]
    return f"{subject}: {' '.join(dict.fromkeys(filter(None, parts)))}"


def parts(told: Announcement | UnreadableStore) -> tuple[str, str, str]:
    """One word for the change, its colour, and the rest."""
    if isinstance(told, UnreadableStore):
        return "error", "red", f"Cannot read {told.path}: {told.error}"
    word = _label(told)
    return word, _COLOURS[word], _describe(told)


def _label(told: Announcement) -> str:
    if told.change is Change.FOUND:
        return "notice" if not told.finding.is_problem else "still" if told.known else "found"
    if told.change is Change.RESOLVED:
        return "resolved" if has_ended_well(told) else "update"
    has_acted = any(action.outcome is Outcome.DONE for action in told.new_actions)
    return "acted" if has_acted else "update"


def show(told: Announcement | UnreadableStore, *, as_json: bool, err: bool) -> None:
    if as_json:
        streams.write_json(event_json(told), indent=None, err=err)
        return
    word, colour, text = parts(told)
    label = streams.coloured(f"{word:<8}", colour, err=err)
    # On stderr our lines are among those of the program of `run`.
    source = "watchdogd: " if err else ""
    streams.write(f"{source}{_stamp(told.at, err=err)}{label} {printable(text)}", err=err)


def say(message: str) -> None:
    """A line of `run`'s log that is not about a finding."""
    streams.say(_stamp(time.time(), err=True) + message)


def _stamp(moment: float, *, err: bool) -> str:
    """The journal stamps lines itself. The variable is inherited, so it names the stream."""
    stream = os.fstat(2 if err else 1)
    if os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}":
        return ""
    return datetime.fromtimestamp(moment).strftime("%Y-%m-%d %H:%M:%S ")
