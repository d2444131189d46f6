"""Events as log lines: one line for one change."""

import os
from collections.abc import Sequence
from datetime import datetime

from watchdogd.cli.output import streams
from watchdogd.core.telling.report_json import event_json
from watchdogd.core.telling.reports import (
    ActionReport,
    Announcement,
    CallReport,
    Change,
    Sequel,
    UnreadableStore,
)
from watchdogd.core.text import clip, named, printable, short

_COLOURS = {Change.FOUND: "red", Change.ACTED: "cyan", Change.RESOLVED: "green"}


def calls(listed: Sequence[CallReport]) -> str:
    """The latest open call, and how many more there are."""
    if not listed:
        return ""
    more = f" (+{len(listed) - 1})" if len(listed) > 1 else ""
    return clip(f"{listed[-1].name} {listed[-1].summary}".strip(), 60) + more


def action_text(action: ActionReport) -> str:
    outcome = f"held ({action.hold})" if action.hold else action.outcome.replace("_", " ")
    text = f"{action.name} {outcome}: {action.reason}"
    return f"{text} {_ending(action)}" if action.new_run_status else text


def _ending(action: ActionReport) -> str:
    result = f": {clip(action.new_run_result, 200)}" if action.new_run_result else "."
    if len(action.new_run_result or "") > 200:
        result += f" (cut short; `watchdogd explain {short(action.new_run_id or '')}` has it all)"
    return f"The resent run ended as {action.new_run_status}{result}"


def _describe(told: Announcement) -> str:
    finding = told.finding
    run = finding.run
    subject = f"{finding.kind} {named(run.run_id, run.agent_name)}" if run else str(finding.kind)
    if told.resolution:
        sequel = f" ({told.sequel})" if told.sequel else ""
        return f"{subject}: {(told.resolution + sequel).replace('_', ' ')}"
    parts = [*map(_ending, told.ended_resends), *map(action_text, told.new_actions)]
    if told.change is Change.FOUND:
        subject += f" in {finding.run.workspace}" if finding.run and finding.run.workspace else ""
        call = f"Call: {calls(finding.open_calls)}." if finding.open_calls else ""
        error = f"Error: {error.rstrip('.')}." if (error := finding.subject.error) else ""
        parts = [finding.reason, call, error, *parts, finding.advice]
    return f"{subject}: {' '.join(dict.fromkeys(filter(None, parts)))}"


def parts(told: Announcement | UnreadableStore) -> tuple[str, str, str]:
    """One word for the change, its colour, and the rest."""
    if isinstance(told, UnreadableStore):
        return "store_error", "red", f"{told.path}: {told.error}"
    if told.change is Change.FOUND and not told.finding.is_problem:
        return "notice", "yellow", _describe(told)
    is_bad = told.sequel not in (None, Sequel.FINISHED, Sequel.GOES_ON)
    colour = "yellow" if is_bad else _COLOURS[told.change]
    return "standing" if told.known else told.change, colour, _describe(told)


def line(told: Announcement | UnreadableStore, *, err: bool = False, stamped: bool = True) -> str:
    word, colour, text = parts(told)
    label = streams.coloured(f"{word:<8}", colour, err=err)
    stamp = datetime.fromtimestamp(told.at).strftime("%Y-%m-%d %H:%M:%S ")
    return f"{stamp * stamped}{label} {printable(text)}"


def show(told: Announcement | UnreadableStore, *, as_json: bool, err: bool) -> None:
    if as_json:
        streams.write_json(event_json(told), indent=None, err=err)
    elif err:
        streams.write(f"watchdogd: {line(told, err=True, stamped=False)}", err=True)
    else:
        streams.write(line(told, stamped=not _to_journal()))


def _to_journal() -> bool:
    """The journal stamps lines itself. The variable is inherited, so it names the stream."""
    stdout = os.fstat(1)
    return os.environ.get("JOURNAL_STREAM") == f"{stdout.st_dev}:{stdout.st_ino}"
