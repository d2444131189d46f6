"""Putting each alert together, with its words."""

import zlib
from collections.abc import Sequence

from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.judging.findings import Kind
from watchdogd.core.telling.alerts.alert import Alert, Stage
from watchdogd.core.telling.alerts.endings import Ending
from watchdogd.core.telling.alerts.needs import Need, why_cancelled
from watchdogd.core.telling.alerts.next_step import why_nothing_more
from watchdogd.core.telling.lifecycle import Moment
from watchdogd.core.telling.reports import (
    Announcement,
    Change,
    UnreadableStore,
    report_finding,
    report_taken,
)
from watchdogd.core.telling.words import finding_words
from watchdogd.core.text import count


def for_need(
    need: Need, purpose: str, command: str, moment: Moment, secrets: Sequence[str]
) -> Alert:
    finding, run_id = need.finding, need.finding.case.run.run_id
    report = report_finding(finding, secrets)
    held = [need.action] if need.action else []
    report = report._replace(actions=(*report_taken(moment.log, run_id), *held))
    summary = finding_words(report)
    if finding.kind is Kind.INTERRUPTED_RUN and not need.has_obstacle:
        summary = "Cancelled, and not finished"
        report = report._replace(reason=why_cancelled(finding.case))
    resends = moment.log.resends_before(run_id)
    is_unsaid = resends and need.hold is not HoldCode.ATTEMPTS
    tries = f"watchdogd has resent this job {count(resends, 'time')}." if is_unsaid else ""
    why = f"{tries} {why_nothing_more(need)}".strip()
    told = Announcement(Change.FOUND, moment.judgement.now, report)
    stage = Stage.FINAL if need.is_final else Stage.OPEN
    return Alert(need.key, need.topic, stage, told, summary, f"{why}\n{purpose}".strip(), command)


def for_outage(first: Need, command: str, moment: Moment) -> Alert:
    """`first` is the first of its jobs to need a person."""
    report = next(each for each in moment.reports if each.kind is Kind.OUTAGE)
    lines = (
        f"Jobs are being left undone. {why_nothing_more(first)}",
        report.advice,
        "To list each job, with the command that resends it:",
    )
    told = Announcement(Change.FOUND, moment.judgement.now, report)
    summary = finding_words(report)
    return Alert(report.id, report.id, Stage.OPEN, told, summary, "\n".join(lines), command)


def for_store(store: UnreadableStore, command: str) -> Alert:
    """Stores that have the same error share an alert, since they share a cause."""
    key = f"store:{zlib.crc32(store.error.encode(errors='replace')):08x}"
    explanation = "watchdogd cannot see the runs in it. To check every store:"
    return Alert(key, key, Stage.OPEN, store, "A store cannot be read", explanation, command)


def for_ending(alert: Alert, ending: Ending, command: str | None, moment: Moment) -> Alert:
    told = alert.told._replace(at=moment.judgement.now)
    if isinstance(told, Announcement):
        told = told._replace(
            change=Change.RESOLVED, resolution=ending.resolution, sequel=ending.sequel
        )
    words = ending.summary, ending.explanation, command
    return Alert(alert.key, alert.topic, Stage.OVER, told, *words)
