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
from watchdogd.core.telling.alerts.alert import Alert, alert_json
from watchdogd.core.telling.report_json import event_json
from watchdogd.core.telling.reports import Announcement, Change
from watchdogd.core.text import iso
from watchdogd.tell.messages import TRIAL, message

HOOK_TIMEOUT = 30.0
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|^WATCHDOG|^NOTIFY_SOCKET", re.I)


class Trial(NamedTuple):
    """What `doctor --notify` sends."""

    at: float


Send = Callable[[Announcement | Alert | Trial], str | None]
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


def _apprise(url: str, number: int, *, details: bool) -> Send:
    import apprise

    service = apprise.Apprise()
    if not service.add(url):
        raise ConfigError(
            [f"notify.urls: Apprise does not accept URL {number}; compare it with Apprise's docs"]
        )

    def send(told: Announcement | Alert | Trial) -> str | None:
        title, body, kind = TRIAL if isinstance(told, Trial) else message(told, details=details)
        sent = service.notify(
            body, title, apprise.NotifyType(kind), body_format=apprise.NotifyFormat.TEXT
        )
        return None if sent else "it refused the message, or could not be reached"

    return send


def _hook(
    argv: tuple[str, ...], secrets: tuple[str, ...], told: Announcement | Alert | Trial
) -> str | None:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not _SECRET_NAME.search(name) and not any(len(s) > 7 and s in value for s in secrets)
    }
    if isinstance(told, Trial):
        event = {"event": "test", "at": iso(told.at)}
    elif isinstance(told, Alert):
        event = alert_json(told)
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
