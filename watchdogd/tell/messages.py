"""A notification as people read it: a title, a body, and how Apprise should colour it."""

import re
from typing import NamedTuple

from watchdogd.core.facts.action_log import Outcome
from watchdogd.core.facts.model import Status
from watchdogd.core.telling.alerts.alert import Alert, Stage
from watchdogd.core.telling.reports import (
    CYCLE_FOLLOWS,
    Announcement,
    Change,
    FindingReport,
    Resolution,
    Sequel,
    UnreadableStore,
)
from watchdogd.core.telling.words import (
    action_words,
    finding_words,
    has_ended_well,
    resolution_words,
)
from watchdogd.core.text import named, printable

_MARKUP = re.compile(r"[@<>&*`~|\[\]\\#{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)")


class Message(NamedTuple):
    title: str
    body: str
    kind: str
    """As Apprise names it. Only good news is a success."""


TRIAL = Message("watchdogd: test", "This is a test, and nothing is wrong.", "info")


def inert(text: str) -> str:
    """Swap what a chat service takes for markup, a link or a mention for its full-width twin."""
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + 0xFEE0), printable(text))


def message(told: Announcement | Alert, *, details: bool) -> Message:
    return _of_alert(told, details) if isinstance(told, Alert) else _of_change(told, details)


def _of_change(told: Announcement, details: bool) -> Message:
    finding = told.finding
    summary = finding_words(finding)
    if told.resolution:
        summary = resolution_words(told)
    elif told.change is Change.ACTED and (taken := [a for a in finding.actions if not a.hold]):
        has_ended_badly = taken[-1].new_run_status not in (None, Status.FINISHED)
        summary = "The resent run did not finish" if has_ended_badly else action_words(taken[-1])
    lines = _about(finding, details, is_over=bool(told.resolution))
    if told.resolution is Resolution.UNWATCHED:
        lines.append("Its store is no longer watched, so the problem may still be there.")
    if told.change is Change.FOUND:
        lines += _open_calls(finding, details)
    for action in finding.actions:
        lines.append(_prose(f"{action_words(action)}. {action.reason}"))
        if status := action.new_run_status:
            result = (action.new_run_result or "") if details else ""
            lines.append(inert(f"The resent run ended as {status}. {result}".strip()))
    if told.change is Change.FOUND:
        lines.append(_prose(finding.advice))
    return Message(_title(summary, finding), "\n".join(lines), _kind(told))


def _kind(told: Announcement) -> str:
    if told.change is Change.ACTED:
        endings = {each.new_run_status for each in told.finding.actions} - {None, Status.FINISHED}
        has_failed = any(action.outcome is Outcome.FAILED for action in told.finding.actions)
        return "warning" if has_failed or endings else "info"
    if told.resolution and has_ended_well(told):
        return "success"
    has_moved_on = told.sequel in (None, Sequel.FINISHED, Sequel.GOES_ON)
    return "info" if told.resolution and has_moved_on else "warning"


def _of_alert(alert: Alert, details: bool) -> Message:
    told, is_over = alert.told, alert.stage is Stage.OVER
    summary = alert.summary if is_over else f"Action needed: {alert.summary}"
    if isinstance(told, UnreadableStore):
        title, kind = _title(summary), "success"
        lines = [inert(told.path), _prose(f"{'It was' if is_over else 'Error'}: {told.error}")]
    else:
        title, lines = _title(summary, told.finding), _about(told.finding, details, is_over=is_over)
        lines += [] if is_over else _open_calls(told.finding, details)
        # The end of an alert is explained only where something may still be undone.
        kind = "info" if alert.explanation else "success"
    lines += map(_prose, alert.explanation.splitlines())
    lines += [inert(alert.command)] if alert.command else []
    return Message(title, "\n".join(lines), "warning" if alert.command else kind)


def _title(summary: str, finding: FindingReport | None = None) -> str:
    name = finding.run.agent_name if finding and finding.run else None
    return f"watchdogd: {summary}" + (f" ({inert(name)})" if name else "")


def _about(finding: FindingReport, details: bool, *, is_over: bool) -> list[str]:
    lines = []
    if run := finding.run:
        lines.append(inert(f"{named(run.run_id, run.agent_name)} in {run.workspace}"))
    reason, lead, cycle = finding.reason.partition(CYCLE_FOLLOWS)
    lines.append("The first message said: " * is_over + reason + (lead + inert(cycle)) * details)
    if finding.subject.error:
        lines.append(inert(f"Error: {finding.subject.error}"))
    return lines


def _open_calls(finding: FindingReport, details: bool) -> list[str]:
    return [
        inert(f"Open call: {call.name} {call.summary if details else ''}".strip())
        for call in finding.open_calls[-3:]
    ]


def _prose(text: str) -> str:
    """Our own sentences, which may quote a command or text from a store."""
    return inert(text.replace("`", "'"))
