"""Reports as JSON, for output and for the ledger.

These names are a contract: add to them, never change them.
"""

from datetime import datetime
from typing import Any

from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.facts.action_log import ActionName, Outcome, Verdict, Via
from watchdogd.core.facts.model import Status
from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.error_classes import ErrorClass
from watchdogd.core.judging.findings import Cause, Kind, Level
from watchdogd.core.telling.reports import (
    ActionReport,
    Announcement,
    CallReport,
    Change,
    FindingReport,
    OutageReport,
    Resolution,
    RunReport,
    Sequel,
    UnreadableStore,
)
from watchdogd.core.text import iso

Json = dict[str, Any]

VERSION = 1


def run_json(run: RunReport) -> Json:
    calls = [call._asdict() | {"since": iso(call.since)} for call in run.open_calls]
    return run._asdict() | {"open_calls": calls}


def healthy_json(run: RunReport) -> Json:
    return run_json(run) | {"seconds_left": run.seconds_left}


def action_json(action: ActionReport) -> Json:
    names = ["name", "outcome", "hold", "reason", "id", "run_id"]
    if action.name is not ActionName.TERMINATE:
        names += ["via"]
    if action.name is ActionName.CANCEL:
        names += ["owner_released"]
    if action.name is ActionName.RESEND:
        names += ["attempt", "new_run_id"]
    if action.name is ActionName.PROBE:
        names += ["verdict"]
    if action.new_run_status:
        names += ["new_run_status", "new_run_result"]
    cut = {"new_run_result_is_cut": True} if action.result_is_cut else {}
    until = {"until": iso(action.until)} if action.until else {}
    return {name: getattr(action, name) for name in names} | cut | until


def finding_json(finding: FindingReport) -> Json:
    subject = finding.subject
    if isinstance(subject, RunReport):
        about = run_json(subject)
    else:
        about = dict.fromkeys(RunReport._fields) | subject._asdict()
        about |= {
            "open_calls": [],
            "run_ids": list(subject.run_ids),
            "last_failure_at": iso(subject.last_failure_at),
        }
    return {
        "id": finding.id,
        "kind": finding.kind,
        "cause": finding.cause,
        "level": finding.level,
        **about,
        "since": finding.since and iso(finding.since),
        "reason": finding.reason,
        "advice": finding.advice,
        "actions": list(map(action_json, finding.actions)),
    }


def event_json(told: Announcement | UnreadableStore) -> Json:
    if isinstance(told, UnreadableStore):
        return {"event": "store_error", "at": iso(told.at), "store": told.path, "error": told.error}
    event: Json = {"event": told.change, "at": iso(told.at)}
    if told.resolution:
        event |= {"resolution": told.resolution, "sequel": told.sequel}
    event["finding"] = finding_json(told.finding)
    return event if told.known is None else event | {"known": told.known}


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _parse_run(stored: Json) -> RunReport:
    calls = (
        CallReport(call["call_id"], call["name"], _time(call["since"]), call["summary"])
        for call in stored["open_calls"]
    )
    return RunReport(
        **{name: stored[name] for name in RunReport._fields if name in stored}
    )._replace(
        status=Status(stored["status"]),
        owner=Owner(stored["owner"]),
        open_calls=tuple(calls),
        error_class=stored["error_class"] and ErrorClass(stored["error_class"]),
    )


def _parse_action(stored: Json) -> ActionReport:
    plain = {name: stored[name] for name in ActionReport._fields if name in stored}
    return ActionReport(**plain)._replace(
        name=ActionName(stored["name"]),
        outcome=Outcome(stored["outcome"]),
        via=Via(stored.get("via", Via.BRIDGE)),
        verdict=Verdict(stored["verdict"]) if stored.get("verdict") else None,
        hold=stored["hold"] and HoldCode(stored["hold"]),
        until=_time(stored["until"]) if "until" in stored else None,
    )


def parse_finding(stored: Json) -> FindingReport:
    """Raises KeyError, TypeError or ValueError if it is not one."""
    subject: RunReport | OutageReport
    if stored["kind"] == Kind.OUTAGE:
        subject = OutageReport(
            tuple(stored["run_ids"]),
            _time(stored["last_failure_at"]),
            stored["error"],
            ErrorClass(stored["error_class"]),
        )
    else:
        subject = _parse_run(stored)
    return FindingReport(
        stored["id"],
        Kind(stored["kind"]),
        stored["cause"] and Cause(stored["cause"]),
        Level(stored["level"]),
        subject,
        stored["reason"],
        stored["advice"],
        tuple(map(_parse_action, stored["actions"])),
        _time(stored["since"]) if stored.get("since") else None,
    )


def parse_event(stored: Json) -> Announcement:
    return Announcement(
        Change(stored["event"]),
        _time(stored["at"]),
        parse_finding(stored["finding"]),
        resolution=Resolution(stored["resolution"]) if "resolution" in stored else None,
        known=stored.get("known"),
        sequel=Sequel(stored["sequel"]) if stored.get("sequel") else None,
    )
