"""Sending one notification: through Apprise, or to the command hook."""

import hashlib
import json
import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.errors import ConfigError
from watchdogd.core.facts.action_log import Outcome
from watchdogd.core.facts.model import Status
from watchdogd.core.telling.report_json import event_json
from watchdogd.core.telling.reports import CYCLE_FOLLOWS, Announcement, Change, Resolution, Sequel
from watchdogd.core.text import iso, named, printable

HOOK_TIMEOUT = 30.0
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|^WATCHDOG|^NOTIFY_SOCKET", re.I)
_MARKUP = re.compile(r"[@<>&*`~|\[\]\\#{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)")

_SEQUELS = {
    Sequel.FINISHED: "Its agent's latest run has finished.",
    Sequel.GOES_ON: "Its agent is at work again.",
    Sequel.UNFINISHED: "The work is not done.",
    Sequel.ANOTHER_PROBLEM: "It is not over: its agent has another problem now.",
    Sequel.OUTAGE: "It is not over: it is part of an outage now.",
}


class Trial(NamedTuple):
    """What `doctor --notify` sends."""

    at: float


Send = Callable[[Announcement | Trial], str | None]
"""Delivers it, or says why it could not."""


class Receiver(NamedTuple):
    name: str
    """For messages, which never repeat a URL."""
    key: str
    """For the ledger, which never holds one."""
    send: Send


def receivers(settings: Settings) -> list[Receiver]:
    """Raises ConfigError for a URL that Apprise does not know."""
    notify = settings.notify
    found = [
        Receiver(f"notify.urls entry {n}", _key(url), _apprise(url, n, details=notify.details))
        for n, url in enumerate(notify.urls, 1)
    ]
    if notify.command:
        hook = partial(_hook, notify.command, settings.secrets)
        found.append(Receiver("notify.command", _key(notify.command), hook))
    return list({receiver.key: receiver for receiver in found}.values())


def _key(address: object) -> str:
    return hashlib.sha256(json.dumps(address).encode()).hexdigest()[:16]


def inert(text: str) -> str:
    """Swap what a chat service takes for markup, a link or a mention for its full-width twin."""
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + 0xFEE0), printable(text))


def message(told: Announcement, *, details: bool) -> tuple[str, str]:
    finding, found = told.finding, told.change is Change.FOUND
    title = f"watchdogd: {finding.kind} {(told.resolution or told.change).replace('_', ' ')}"
    lines = []
    if run := finding.run:
        title += f": {inert(run.agent_name)}" if run.agent_name else ""
        lines.append(inert(f"{named(run.run_id, run.agent_name)} in {run.workspace}"))
    if told.sequel:
        lines.append(_SEQUELS[told.sequel])
    reason, lead, cycle = finding.reason.partition(CYCLE_FOLLOWS)
    lines.append("It was: " * bool(told.resolution) + reason + (lead + inert(cycle)) * details)
    if told.resolution is Resolution.UNWATCHED:
        lines.append("Its store is no longer watched, so it may still be so.")
    for call in finding.open_calls[-3:] if found else ():
        lines.append(inert(f"Open call: {call.name} {call.summary if details else ''}".strip()))
    if finding.subject.error:
        lines.append(inert(f"Error: {finding.subject.error}"))
    for action in finding.actions:
        lines.append(inert(f"{action.name} {action.outcome}: {action.reason}"))
        if status := action.new_run_status:
            result = (action.new_run_result or "") if details else ""
            lines.append(inert(f"The resent run ended as {status}. {result}".strip()))
    if found:
        lines.append(inert(finding.advice.replace("`", "'")))
    return title, "\n".join(lines)


def _kind(told: Announcement) -> str:
    """As Apprise names it. Only good news is a success."""
    endings = (action.new_run_status for action in told.finding.actions if action.new_run_status)
    has_failed = any(action.outcome is Outcome.FAILED for action in told.new_actions)
    if told.change is Change.ACTED:
        return "warning" if has_failed or set(endings) - {Status.FINISHED} else "info"
    if told.sequel in (Sequel.FINISHED, Sequel.GOES_ON):
        return "success"
    if told.change is Change.FOUND or told.sequel:
        return "warning"
    return "success" if told.resolution is Resolution.RECOVERED else "info"


def _apprise(url: str, number: int, *, details: bool) -> Send:
    import apprise

    service = apprise.Apprise()
    if not service.add(url):
        raise ConfigError(
            [f"notify.urls: Apprise does not accept URL {number}; compare it with Apprise's docs"]
        )

    def send(told: Announcement | Trial) -> str | None:
        title, body, kind = "watchdogd: test", "This is a test, and nothing is wrong.", "info"
        if isinstance(told, Announcement):
            (title, body), kind = message(told, details=details), _kind(told)
        sent = service.notify(
            body, title, apprise.NotifyType(kind), body_format=apprise.NotifyFormat.TEXT
        )
        return None if sent else "it refused the message, or could not be reached"

    return send


def _hook(
    argv: tuple[str, ...], secrets: tuple[str, ...], told: Announcement | Trial
) -> str | None:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not _SECRET_NAME.search(name) and not any(len(s) > 7 and s in value for s in secrets)
    }
    if isinstance(told, Trial):
        event = {"event": "test", "at": iso(told.at)}
    else:
        event = event_json(told._replace(known=False) if told.change is Change.FOUND else told)
    try:
        with _group_that_ends_with_us() as group:
            # Its output goes to stderr: our stdout may be JSON.
            hook = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=2, env=environment, process_group=group
            )
            try:
                hook.communicate(json.dumps(event).encode() + b"\n", HOOK_TIMEOUT)
            except subprocess.TimeoutExpired:
                os.killpg(group, signal.SIGKILL)
                hook.kill()
                hook.wait()
                return f"it took over {HOOK_TIMEOUT:g}s"
    except OSError as error:
        return f"{argv[0]}: {error.strerror}"
    return f"it exited with status {hook.returncode}" if hook.returncode else None


@contextmanager
def _group_that_ends_with_us() -> Iterator[int]:
    """Its leader waits on a pipe from us, which closes however we die, and then kills it."""
    command = ["/bin/sh", "-c", "trap '' TERM INT HUP; read _; kill -s KILL 0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={}, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            leader.kill()
