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
from watchdogd.core.report_json import event_json
from watchdogd.core.reports import CYCLE_FOLLOWS, Announcement, Change, Resolution
from watchdogd.core.text import printable

HOOK_TIMEOUT = 30.0
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|^WATCHDOG|^NOTIFY_SOCKET", re.I)
_MARKUP = re.compile(r"[@<>&*`~|\[\]\\#{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)")

Send = Callable[[Announcement], str | None]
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
    lines = [inert(f"{run.run_id} in {run.workspace}")] if (run := finding.run) else []
    reason, lead, cycle = finding.reason.partition(CYCLE_FOLLOWS)
    lines.append(reason + (lead + inert(cycle)) * details)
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


def _apprise(url: str, number: int, *, details: bool) -> Send:
    import apprise

    service = apprise.Apprise()
    if not service.add(url):
        raise ConfigError(
            [f"notify.urls: Apprise does not accept URL {number}; compare it with Apprise's docs"]
        )

    def send(told: Announcement) -> str | None:
        title, body = message(told, details=details)
        kind = apprise.NotifyType.INFO
        if told.change is Change.FOUND:
            kind = apprise.NotifyType.WARNING
        elif told.change is Change.RESOLVED and told.resolution is not Resolution.UNWATCHED:
            kind = apprise.NotifyType.SUCCESS
        sent = service.notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT)
        return None if sent else "it refused the message, or could not be reached"

    return send


def _hook(argv: tuple[str, ...], secrets: tuple[str, ...], told: Announcement) -> str | None:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not _SECRET_NAME.search(name) and not any(len(s) > 7 and s in value for s in secrets)
    }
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
