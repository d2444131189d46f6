"""One message of `notify.only_when_needed`, and its JSON."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from watchdogd.core.telling.report_json import Json, event_json, parse_event
from watchdogd.core.telling.reports import Announcement, UnreadableStore


class Stage(StrEnum):
    OPEN = "open"
    """A person must act, and will be told when that is over."""
    FINAL = "final"
    """A person must look, and watchdogd could never tell that it is over."""
    OVER = "over"


class Alert(NamedTuple):
    key: str
    """Names one reason to act, which is told once."""
    topic: str
    """The agent, process, outage or store. Its open alerts end together, with one message."""
    stage: Stage
    told: Announcement | UnreadableStore
    summary: str
    explanation: str = ""
    command: str | None = None
    is_silent: bool = False
    """It is remembered but not sent, since another speaks for it, as an outage's does for a job."""

    @property
    def is_open(self) -> bool:
        return self.stage is Stage.OPEN

    def is_news(self, earlier: "Alert | None") -> bool:
        """`earlier` is the last alert with the same key."""
        if earlier is None:
            return True
        is_over, was_over = self.stage is Stage.OVER, earlier.stage is Stage.OVER
        return self.stage is not Stage.FINAL and is_over != was_over


def alert_json(alert: Alert) -> Json:
    """For the command hook: the event that it would get anyway, with an `alert` in it."""
    event, is_over = event_json(alert.told), alert.stage is Stage.OVER
    if is_over and isinstance(alert.told, UnreadableStore):
        event["event"] = "store_error_over"
    elif isinstance(alert.told, Announcement) and not is_over:
        event["known"] = False
    about = {
        "topic": alert.topic,
        "over": is_over,
        "summary": alert.summary,
        "explanation": alert.explanation,
        "command": alert.command,
    }
    return event | {"alert": about}


def stored_json(alert: Alert) -> Json:
    return alert_json(alert) | {"key": alert.key, "stage": alert.stage, "silent": alert.is_silent}


def parse_alert(stored: Json) -> Alert:
    """Raises KeyError, TypeError or ValueError if it is not one."""
    about = stored["alert"]
    told: Announcement | UnreadableStore
    if "store" in stored:
        at = datetime.fromisoformat(stored["at"]).timestamp()
        told = UnreadableStore(at, stored["store"], stored["error"])
    else:
        told = parse_event(stored)._replace(known=None)
    rest = about["summary"], about["explanation"], about["command"], stored["silent"]
    return Alert(stored["key"], about["topic"], Stage(stored["stage"]), told, *rest)
