"""Lets a program notice that its run was cancelled from outside, and send again.

The SDK never tells a program of such a cancel, so `messages()` and `wait()` stay blocked:

    with guard(run, cwd=workspace):          # or `async with`
        result = run.wait()                  # now returns when watchdogd cancels the run

    result = send(agent, prompt, cwd=workspace, on_message=print)    # or `await send(...)`

This file needs only the standard library. Import it as `watchdogd.guard`, or copy it.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import glob
import inspect
import logging
import os
import random
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

__all__ = ["guard", "send"]

RESUME = (
    "Your last turn was interrupted. Check what is already done, then carry on from there. "
    "The request was:\n\n"
)

# The first class with a match wins. Any other error is never resent.
_ERROR_CLASSES = {
    "permanent": (
        "invalid api key", "invalid user api key", "bad_api_key", "bad_user_api_key",
        "[permission_denied]", "account closed", "account_closed", "account has been",
        "account is suspended", "account suspended", "account is disabled", "suspicious",
        "too many computers", "free trial", "free plan", "current plan", "upgrade_required",
        "pro_user_only", "out of usage", "usage limit", "usage_limit", "spend limit",
        "spending limit", "hard limit", "usage-based pricing", "usage_pricing", "invoice",
        "payment", "billing", "subscription", "your region", "your country", "unsupported region",
        "unsupported_region", "invalid model", "invalid_model", "bad_model_name",
        "model name is not valid", "model not available", "model not found", "model blocked",
        "model_blocked", "included model", "cannot use this model", "no longer supported",
        "no_longer_supported", "max mode required", "max_mode_required", "nghttp2_frame_size_error",
        "repeated resume attempts made no progress",
    ),
    "once": (
        "protocol error", "database is locked", "authentication error", "error_not_logged_in",
        "[unauthenticated]",
    ),
    "capacity": (
        "resource_exhausted", "high load", "high demand", "overloaded", "at capacity", "rate limit",
        "rate_limit", "too many requests", "enhance_your_calm",
    ),
    "transient": (
        "deadline", "timed out", "[unavailable]", "[internal]", "connection stalled",
        "connection_stalled", "connection failed", "connection aborted", "connection closed",
        "connection reset", "network error", "network_error", "network request failed",
        "fetch failed", "socket hang up", "socket disconnected", "premature close", "nghttp2",
        "http/2", "http2_", "err_stream", "und_err_", "econn", "etimedout", "epipe", "ecanceled",
        "enotfound", "eai_again", "ehostunreach", "enetunreach", "enetdown", "bad gateway",
        "service unavailable", "gateway timeout", "unable to reach", "trouble connecting",
        "temporar", "try again in", "try again later", "try again shortly",
    ),
}  # fmt: skip
_MAX_BACKOFF = 300.0
_CAPACITY_SPAN = 1800.0
_POLL = 0.25
_WARN_AFTER = 2.0
_SETTLES_IN = 2.0
_QUERY = """SELECT run_id, status, error_code,
    EXISTS (SELECT 1 FROM runs n WHERE n.agent_id = r.agent_id AND n.turn_number > r.turn_number),
    (SELECT instr(payload_json, '"status":"CANCELLED"') FROM run_events e
        WHERE e.run_id = r.run_id ORDER BY seq DESC LIMIT 1)
    FROM runs r WHERE run_id IN ({})"""

_log = logging.getLogger("watchdogd.guard")
_warned: set[str] = set()

_Path = str | os.PathLike[str]


class _Stored(NamedTuple):
    status: str
    error: str | None
    superseded: bool
    cancelled_by_program: bool


def _read(path: str, run_ids: list[str]) -> dict[str, _Stored]:
    """A plain read-only connection would create files, and could lock the SDK out of its store."""
    path = os.path.realpath(path)
    live = os.path.exists(f"{path}-wal")
    if not os.path.isfile(path) or (live and not os.path.exists(f"{path}-shm")):
        return {}
    uri = f"file://{quote(os.fsencode(path))}?mode=ro&{'readonly_shm' if live else 'immutable'}=1"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=0)) as db:
            rows = db.execute(_QUERY.format(",".join("?" * len(run_ids))), run_ids).fetchall()
    except sqlite3.Error:
        return {}
    return {run_id: _Stored(*stored) for run_id, *stored in rows}


def _version(path: str) -> object:
    """It changes whenever the store does. None where that cannot be told."""
    try:
        files = [os.stat(path), os.stat(f"{path}-wal")]
    except OSError:
        return None
    # File times are coarse, so a write that closely follows another may leave no sign.
    if abs(time.time() - max(file.st_mtime for file in files)) < _SETTLES_IN:
        return None
    return [(file.st_ino, file.st_size, file.st_mtime_ns) for file in files]


class _Watcher:
    """One thread for all of a program's guards. It asks each store once, and only if it changed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._guards: set[Guard] = set()
        self._thread: threading.Thread | None = None

    def add(self, guarded: Guard) -> None:
        with self._lock:
            self._guards.add(guarded)
            # After a fork the thread is not there.
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._watch, name=__name__, daemon=True)
                self._thread.start()

    def remove(self, guarded: Guard) -> None:
        with self._lock:
            self._guards.discard(guarded)

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL)
            with self._lock:
                guards = list(self._guards)
                if not guards:
                    self._thread = None
                    return
            by_store: dict[str | None, list[Guard]] = {}
            for guarded in guards:
                by_store.setdefault(guarded._path, []).append(guarded)
            for path, sharing in by_store.items():
                with contextlib.suppress(Exception):
                    self._look(path, sharing)

    def _look(self, path: str | None, guards: list[Guard]) -> None:
        if path is None:
            for guarded in guards:
                guarded._saw(guarded._stored())
            return
        version = _version(path)
        if due := [each for each in guards if version is None or each._version != version]:
            found = _read(path, [guarded._run.id for guarded in due])
            for guarded in due:
                stored = found.get(guarded._run.id) or guarded._stored()
                guarded._version = version if stored else None
                guarded._saw(stored)


_watcher = _Watcher()


class Guard:
    """Watches one run in the background. Made by `guard`."""

    def __init__(self, run: Any, cwd: _Path | None, store: _Path | None) -> None:
        self.released = False
        """Whether the run was stopped from outside, so that the guard let go of it."""
        self._run = run
        self._store = store and os.path.expanduser(store)
        self._cwd = os.fspath(cwd or os.getcwd())
        self._path: str | None = None
        self._worth_resending = False
        self._version: object = None
        """That of the store, when the run was last read from it."""
        self._unread_since: float | None = None
        self._done = False
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Guard:
        with contextlib.suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()
        _watcher.add(self)
        return self

    def __exit__(self, *raised: object) -> None:
        self._done = True
        _watcher.remove(self)

    async def __aenter__(self) -> Guard:
        return self.__enter__()

    async def __aexit__(self, *raised: object) -> None:
        self.__exit__()

    def _candidates(self) -> Iterator[str]:
        if self._path:
            yield self._path
        if self._store:
            yield (
                os.path.join(self._store, "index.db") if os.path.isdir(self._store) else self._store
            )
            return
        projects = glob.escape(os.path.expanduser("~/.cursor/projects"))
        for spelling in {self._cwd, os.path.abspath(self._cwd), os.path.realpath(self._cwd)}:
            slug = re.sub("[^A-Za-z0-9]+", "-", spelling).strip("-")
            yield from glob.glob(os.path.join(projects, slug, "sdk-agent-store/*/index.db"))

    def _stored(self) -> _Stored | None:
        # Not Agent.get_run: it would replace the live handle, and a cancel then frees nothing.
        with contextlib.suppress(Exception):
            for path in self._candidates():
                if stored := _read(path, [self._run.id]).get(self._run.id):
                    self._path = os.path.realpath(path)
                    return stored
        return None

    def _saw(self, stored: _Stored | None) -> None:
        if stored is None:
            self._unread_since = self._unread_since or time.monotonic()
            if time.monotonic() - self._unread_since > _WARN_AFTER:
                self._warn("cannot find the run in a store; pass the agent's cwd=, or store=")
            return
        self._unread_since = None
        if stored.status not in ("CANCELLED", "EXPIRED"):
            return
        _watcher.remove(self)
        if self._done or stored.cancelled_by_program or self._run.status != "running":
            return
        # An expiry, or a cancel with an error code, means that another program took over.
        self._worth_resending = stored.status == "CANCELLED" and not stored.error
        self.released = True
        # In a thread of its own, since a bridge that hangs must not hold up the other guards.
        threading.Thread(target=self._release, daemon=True).start()

    def _release(self) -> None:
        while not self._done:
            try:
                cancelling = self._run.cancel()
                if inspect.iscoroutine(cancelling) and self._loop:
                    asyncio.run_coroutine_threadsafe(cancelling, self._loop).result()
                return
            except Exception as error:
                self._warn(f"could not let go of a cancelled run ({error})")
                time.sleep(_POLL)

    def _warn(self, problem: str) -> None:
        place = self._store or self._cwd
        if place not in _warned and not self._done:
            _warned.add(place)
            _log.warning(
                "The watchdogd guard for %s %s. The run goes on unguarded.", place, problem
            )


def guard(run: Any, *, cwd: _Path | None = None, store: _Path | None = None) -> Guard:
    """Within this `with` or `async with`, a cancel from outside releases `messages()` and `wait()`.

    `cwd` is the agent's workspace, by default the working directory. `store` is an index.db or its
    folder, for a store in another place. If the store cannot be read, one warning is logged.
    """
    return Guard(run, cwd, store)


def _classify(error: str) -> str:
    matches = (
        name for name, signs in _ERROR_CLASSES.items() if any(s in error.lower() for s in signs)
    )
    return next(matches, "unknown")


def _field(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


def _changed(record: Any, **changes: Any) -> Any:
    """The SDK takes either its own dataclasses or plain mappings."""
    changes = {name: value for name, value in changes.items() if _field(record, name) is not None}
    if not changes:
        return record
    if isinstance(record, Mapping):
        return {k: v for k, v in {**record, **changes}.items() if v is not None}
    return dataclasses.replace(record, **changes)


@dataclasses.dataclass
class _Sending:
    """What the sync and async loops share: what to send next, and whether to."""

    prompt: Any
    options: Any
    attempts: int
    backoff: float
    max_backoff: float | None
    resends: int = 0
    error: str = ""

    def saw(self, message: Any) -> None:
        if (
            _field(message, "type") == "status"
            and str(_field(message, "status")).upper() == "ERROR"
        ):
            self.error = _field(message, "message") or ""

    def wait_before_resend(self, result: Any, guarded: Guard) -> float | None:
        """None if there is to be no resend."""
        limit = self.attempts if result.status == "cancelled" and guarded._worth_resending else 0
        first_wait, longest = self.backoff, _MAX_BACKOFF
        if result.status == "error":
            error_class = _classify(_field(result, "error_message") or self.error)
            limits = {"transient": self.attempts, "capacity": self.attempts, "once": 1}
            limit = min(limits.get(error_class, 0), self.attempts)
            if error_class == "capacity" and limit > 0:
                # So that the doubling waits add up to the span, scaled by `backoff`.
                first_wait *= _CAPACITY_SPAN / (2 ** min(limit, 10) - 1)
                longest = _CAPACITY_SPAN
        if self.resends >= limit:
            return None
        longest = longest if self.max_backoff is None else self.max_backoff
        return min(first_wait * 2.0 ** min(self.resends, 64), longest) * random.uniform(0.75, 1.0)

    def prepare_resend(self, guarded: Guard) -> bool:
        """False if someone else has sent on the agent in the meantime."""
        stored = guarded._stored()
        if stored and stored.superseded:
            return False
        if not self.resends:
            # The request is repeated, because a run that broke early has not saved it.
            if isinstance(self.prompt, str):
                self.prompt = RESUME + self.prompt
            else:
                self.prompt = _changed(
                    self.prompt, text=RESUME + (_field(self.prompt, "text") or "")
                )
            # A repeated key would fetch the old run, and `force` could expire a healthy one.
            local = _changed(_field(self.options, "local"), force=None)
            self.options = _changed(
                self.options, idempotency_key=None, idempotencyKey=None, local=local
            )
        self.resends, self.error = self.resends + 1, ""
        return True

    def lost_the_race(self, error: Exception) -> bool:
        return self.resends > 0 and "already has active run" in str(error)


def send(
    agent: Any,
    prompt: Any,
    *,
    cwd: _Path | None = None,
    store: _Path | None = None,
    on_message: Callable[[Any], Any] | None = None,
    on_run: Callable[[Any], Any] | None = None,
    options: Any = None,
    attempts: int = 3,
    backoff: float = 1.0,
    max_backoff: float | None = None,
) -> Any:
    """Send a prompt, read its stream to the end under a guard, and return the last run's result.

    After a cancel from outside, or an error that a resend helps, it sends again on the same agent,
    at most `attempts` times, waiting `backoff` seconds and then twice as long each time. After a
    capacity error the waits are longer, and add up to `backoff` times half an hour. It never
    resends after the program's own cancel, a permanent error, or a newer turn from elsewhere.

    `on_run` gets each run as it starts, and `on_message` each message. If either raises, the run is
    cancelled. `options` goes to `agent.send`. With an async agent, await the call.
    """
    sending = _Sending(prompt, options, attempts, backoff, max_backoff)
    loop = _send_async if inspect.iscoroutinefunction(agent.send) else _send_sync
    return loop(
        agent, sending, lambda run: Guard(run, cwd, store), on_run or _ignore, on_message or _ignore
    )


_Callback = Callable[[Any], Any]


def _ignore(value: Any) -> None:
    return None


def _send_sync(
    agent: Any,
    sending: _Sending,
    guarding: Callable[[Any], Guard],
    on_run: _Callback,
    on_message: _Callback,
) -> Any:
    result = None
    while True:
        try:
            run = agent.send(sending.prompt, sending.options)
        except Exception as error:
            if sending.lost_the_race(error):
                return result
            raise
        with guarding(run) as guarded:
            try:
                on_run(run)
                for message in run.messages():
                    sending.saw(message)
                    on_message(message)
                result = run.wait()
            except BaseException:
                with contextlib.suppress(Exception):
                    run.cancel()
                raise
        if (wait := sending.wait_before_resend(result, guarded)) is None:
            return result
        time.sleep(wait)
        if not sending.prepare_resend(guarded):
            return result


async def _send_async(
    agent: Any,
    sending: _Sending,
    guarding: Callable[[Any], Guard],
    on_run: _Callback,
    on_message: _Callback,
) -> Any:
    async def call(callback: _Callback, value: Any) -> None:
        if inspect.isawaitable(outcome := callback(value)):
            await outcome

    result = None
    while True:
        try:
            run = await agent.send(sending.prompt, sending.options)
        except Exception as error:
            if sending.lost_the_race(error):
                return result
            raise
        async with guarding(run) as guarded:
            try:
                await call(on_run, run)
                async for message in run.messages():
                    sending.saw(message)
                    await call(on_message, message)
                result = await run.wait()
            except BaseException:
                with contextlib.suppress(Exception):
                    await run.cancel()
                raise
        if (wait := sending.wait_before_resend(result, guarded)) is None:
            return result
        await asyncio.sleep(wait)
        if not await asyncio.to_thread(sending.prepare_resend, guarded):
            return result
