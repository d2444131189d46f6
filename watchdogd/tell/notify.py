"""Apprise and the command hook. Each receiver has its own thread, so none delays anything else."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Full, Queue

from watchdogd.config.settings import Settings
from watchdogd.core.errors import ConfigError
from watchdogd.core.report import Json
from watchdogd.core.text import printable

RETRY_AFTER = (1.0, 4.0, 15.0)
HOOK_TIMEOUT = 30.0
FLUSH_WITHIN = 10.0
MAX_WAITING = 1000
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL|^WATCHDOG|^NOTIFY_SOCKET", re.I)
_MARKUP = re.compile(r"[@<>&*`~|\[\]\\#{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)")

Send = Callable[[Json], str | None]
"""Delivers an event, or says why it could not."""


def inert(text: str) -> str:
    """Swap what a chat service takes for markup, a link or a mention for its full-width twin."""
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + 0xFEE0), printable(text))


def message(event: Json, *, details: bool) -> tuple[str, str]:
    finding = event["finding"]
    what = event.get("resolution", "").replace("_", " ") or event["event"]
    title = f"watchdogd: {finding['kind']} {what}"
    lines = [inert(f"{finding['run_id']} in {finding['workspace']}")] if finding["run_id"] else []
    lines.append(finding["reason"])
    for call in finding["open_calls"][-3:] if event["event"] == "found" else ():
        lines.append(
            inert(f"Open call: {call['name']} {call['summary'] if details else ''}".strip())
        )
    if finding["error"]:
        lines.append(inert(f"Error: {finding['error']}"))
    for action in finding["actions"]:
        lines.append(inert(f"{action['name']} {action['outcome']}: {action['reason']}"))
        if status := action.get("new_run_status"):
            result = (action["new_run_result"] or "") if details else ""
            lines.append(inert(f"The resent run ended as {status}. {result}".strip()))
    if event["event"] == "found":
        lines.append(inert(finding["advice"].replace("`", "'")))
    return title, "\n".join(lines)


def _apprise(url: str, number: int, *, details: bool) -> Send:
    import apprise

    service = apprise.Apprise()
    if not service.add(url):
        raise ConfigError(
            [f"notify.urls: Apprise does not accept URL {number}; compare it with Apprise's docs"]
        )
    kinds = {"found": apprise.NotifyType.WARNING, "resolved": apprise.NotifyType.SUCCESS}

    def send(event: Json) -> str | None:
        title, body = message(event, details=details)
        kind = kinds.get(event["event"], apprise.NotifyType.INFO)
        sent = service.notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT)
        return None if sent else "it refused the message, or could not be reached"

    return send


def _hook(argv: tuple[str, ...], secrets: tuple[str, ...], event: Json) -> str | None:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not _SECRET_NAME.search(name) and not any(len(s) > 7 and s in value for s in secrets)
    }
    try:
        # Its output goes to stderr: our stdout may be JSON.
        hook = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=2, env=environment, start_new_session=True
        )
    except OSError as error:
        return f"{argv[0]}: {error.strerror}"
    try:
        hook.communicate(json.dumps(event).encode() + b"\n", HOOK_TIMEOUT)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(hook.pid, signal.SIGKILL)
        hook.wait()
        return f"it took over {HOOK_TIMEOUT:g}s"
    return f"it exited with status {hook.returncode}" if hook.returncode else None


class _Receiver:
    def __init__(self, name: str, send: Send, warn: Callable[[str], None]) -> None:
        self._name, self._send, self._warn = name, send, warn
        self._waiting: Queue[Json | None] = Queue(MAX_WAITING)
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def put(self, event: Json | None) -> None:
        try:
            self._waiting.put_nowait(event)
        except Full:
            self._warn(f"{self._name} is {MAX_WAITING} notifications behind; one was dropped.")

    def join(self, until: float) -> None:
        self._thread.join(max(0.0, until - time.monotonic()))
        if self._thread.is_alive():
            self._warn(f"{self._name} had not taken every notification when watchdogd stopped.")

    def _deliver(self) -> None:
        while event := self._waiting.get():
            for wait in (0.0, *RETRY_AFTER):
                time.sleep(wait)
                if (failure := self._send(event)) is None:
                    break
            else:
                self._warn(f"{self._name} missed a notification: {failure}. Check its setting.")


class Notifier:
    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        """Raises ConfigError for a URL that Apprise does not know. No message repeats a URL."""
        notify = settings.notify
        sends = {
            f"notify.urls entry {number}": _apprise(url, number, details=notify.details)
            for number, url in enumerate(notify.urls, 1)
        }
        if notify.command:
            sends["notify.command"] = partial(_hook, notify.command, settings.secrets)
        self._receivers = [_Receiver(name, send, warn) for name, send in sends.items()]

    def send(self, event: Json) -> None:
        for receiver in self._receivers:
            receiver.put(event)

    def retire(self) -> None:
        """Take no more, but go on delivering what is waiting."""
        for receiver in self._receivers:
            receiver.put(None)

    def close(self) -> None:
        self.retire()
        until = time.monotonic() + FLUSH_WITHIN
        for receiver in self._receivers:
            receiver.join(until)
