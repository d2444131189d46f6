"""Saying each thing once: found, acted, resolved."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from watchdogd.core.action_log import Action
from watchdogd.core.errors import LedgerError
from watchdogd.core.findings import Kind, Level
from watchdogd.core.gate import HoldCode
from watchdogd.core.model import ACTIVE, Status
from watchdogd.core.outage import output_since
from watchdogd.core.report import Json, action_json
from watchdogd.core.text import iso
from watchdogd.ledger import Ledger
from watchdogd.stores.payloads import moment
from watchdogd.sweep.survey import Survey

MAX_ACTIONS_LISTED = 20


class Listener(Protocol):
    def event(self, event: Json, fresh: list[Json], *, notify: bool) -> None:
        """`fresh` lists the finding's actions that have news.

        One that was told of before, and whose resent run has ended since, is marked `known`.
        """

    def warning(self, message: str) -> None: ...


@dataclass(slots=True)
class _Standing:
    found_at: float
    finding: Json
    told: bool = True
    """False for one that an earlier process found, until this one has seen it too."""
    holds: set[tuple[str, str, str]] = field(default_factory=set)


class Teller:
    def __init__(self, ledger: Ledger, listener: Listener) -> None:
        self._ledger = ledger
        self._listener = listener
        self._standing: dict[str, _Standing] = {}
        self._progress: dict[int, int] = {}
        self._store_errors: dict[str, tuple[str, bool]] = {}
        self._warned: set[str] = set()
        self.ledger_error: str | None = None
        """Why the last `tell` could not record what it told."""

    def adopt(self, is_ours: Callable[[Json], bool]) -> None:
        """Take over the findings that an earlier process left open. Raises LedgerError."""
        for found_at, finding in self._ledger.open_findings():
            if is_ours(finding):
                self._standing.setdefault(finding["id"], _Standing(found_at, finding, told=False))

    def found_at(self, finding_id: str, now: float) -> float:
        standing = self._standing.get(finding_id)
        return standing.found_at if standing else now

    def known_as(self, finding: Json) -> Json:
        """A cancel and the resend that follows it at once are told under the one finding."""
        stuck = self._standing.get(f"{Kind.STUCK_RUN}:{finding['run_id']}")
        return stuck.finding if stuck and finding["kind"] == Kind.INTERRUPTED_RUN else finding

    def tell(self, survey: Survey, findings: list[Json], actions: list[Action]) -> None:
        """`actions` are those of the ledger that this process may tell of."""
        self.ledger_error = None
        current = {finding["id"]: finding for finding in reversed(findings)}
        # While an action is under way its run is between states, and none of them is news.
        changing = {action.run_id for action in survey.log.open if action.under_way}
        self._stores(survey)
        self._acted(survey, findings, [a for a in actions if a.run_id not in changing])
        for standing in list(self._standing.values()):
            finding = standing.finding
            if finding["id"] not in current and finding["run_id"] not in changing:
                self._resolved(survey, standing, current)
        for finding in reversed(current.values()):
            passing = finding["run_id"] in changing and finding["kind"] == Kind.INTERRUPTED_RUN
            if not passing and finding["kind"] != Kind.MANUAL:
                self._found(survey.now, finding)

    def _recorded(self, write: Callable[[], bool]) -> bool:
        """Whether it is news to the ledger. With no ledger, telling twice beats not telling."""
        if not self._ledger.writable:
            return True
        try:
            return write()
        except LedgerError as error:
            self.ledger_error = str(error)
            return True

    def _found(self, now: float, finding: Json) -> None:
        standing = self._standing.setdefault(finding["id"], _Standing(now, finding, told=False))
        standing.finding = finding
        holds = self._new_holds(standing, finding["actions"])
        event = {"event": "found", "at": iso(now), "finding": finding}
        if standing.told:
            if holds:
                self._listener.event(event | {"event": "acted"}, holds, notify=False)
            return

        def write() -> bool:
            news, standing.found_at = self._ledger.found(event, now)
            return news

        standing.told = True
        news = self._recorded(write)
        problem = finding["level"] == Level.PROBLEM
        self._listener.event(event | {"known": not news}, holds, notify=news and problem)

    @staticmethod
    def _new_holds(standing: _Standing, holds: list[Json]) -> list[Json]:
        keyed = {
            (h["run_id"], h["name"], h["hold"]): h for h in holds if h["hold"] != HoldCode.BUSY
        }
        new = [hold for key, hold in keyed.items() if key not in standing.holds]
        standing.holds |= keyed.keys()
        return new

    def _acted(self, survey: Survey, findings: list[Json], actions: list[Action]) -> None:
        untold: dict[str, list[Action]] = {}
        for action in actions:
            if action.progress > max(action.told, self._progress.get(action.id, 0)):
                self._progress[action.id] = action.progress
                untold.setdefault(action.run_id, []).append(action)
        for run_id, fresh in untold.items():
            holds = [h for f in findings for h in f["actions"] if h["run_id"] == run_id]
            self._acted_on(survey, fresh, holds)

    def _acted_on(self, survey: Survey, fresh: list[Action], holds: list[Json]) -> None:
        try:
            finding = self._ledger.finding_behind(fresh[-1])
        except LedgerError as error:
            self.ledger_error = str(error)
            return
        finding["actions"] = _taken(survey, fresh[0].run_id) + holds
        event = {"event": "acted", "at": iso(survey.now), "finding": finding}
        if self._recorded(lambda: self._ledger.acted(event, fresh, survey.now)):
            # Whoever heard that a resend began need not hear that it went well.
            routine = all(a.told and a.new_run_status == Status.FINISHED for a in fresh)
            notify = finding["level"] == Level.PROBLEM and not routine
            new = [action_json(action) | {"known": bool(action.told)} for action in fresh]
            self._listener.event(event, new, notify=notify)

    def _resolved(self, survey: Survey, standing: _Standing, current: Mapping[str, Json]) -> None:
        finding = standing.finding
        if (resolution := _resolution(survey, finding, current)) is None:
            return
        del self._standing[finding["id"]]
        event = {
            "event": "resolved",
            "at": iso(survey.now),
            "resolution": resolution,
            "finding": finding | {"actions": _taken(survey, finding["run_id"])},
        }
        news = self._recorded(lambda: self._ledger.resolved(event, survey.now))
        if standing.told or (news and self._ledger.writable):
            self._listener.event(event, [], notify=news and finding["level"] == Level.PROBLEM)

    def _stores(self, survey: Survey) -> None:
        before, self._store_errors = self._store_errors, {}
        for store in survey.stores:
            if store.error:
                last, told = before.get(store.path, (None, False))
                told = told and last == store.error
                # A store that is being created looks broken for a moment.
                tell = not told and (last == store.error or not store.error_may_pass)
                self._store_errors[store.path] = (store.error, told or tell)
                if tell:
                    event = {"event": "store_error", "at": iso(survey.now), "store": store.path}
                    self._listener.event(event | {"error": store.error}, [], notify=False)
            elif before and before.get(store.path, ("", False))[1]:
                self._listener.warning(f"{store.path} can be read again.")
            if store.warnings and store.path not in self._warned:
                self._warned.add(store.path)
                self._listener.warning(f"{store.path}: {' '.join(store.warnings)}")


def _taken(survey: Survey, run_id: str) -> list[Json]:
    ended = [action for action in survey.log.on(run_id) if action.progress]
    return [action_json(action) for action in ended[-MAX_ACTIONS_LISTED:]]


def _resolution(survey: Survey, finding: Json, current: Mapping[str, Json]) -> str | None:
    """How a finding that no longer holds came to an end; None if we cannot tell that it has."""
    unread = [store.path for store in survey.stores if store.error]
    if finding["kind"] == Kind.OUTAGE:
        runs = [run for store in survey.stores for run in store.runs]
        if output_since(moment(finding["last_failure_at"]) or 0.0, runs):
            return "recovered"
        if unread and not set(finding["run_ids"]) <= {run.run_id for run in runs}:
            return None
        return "superseded" if any(case.recent for case in survey.cases) else "aged_out"

    if any(os.path.commonpath([path, finding["store"]]) == path for path in unread):
        return None
    run_id = finding["run_id"]
    run = next((found for store in survey.stores if (found := store.run(run_id))), None)
    if run is None:
        return "ended" if finding["status"] in ACTIVE else "aged_out"
    others = (f for f in current.values() if run_id in (f["run_id"], *f.get("run_ids", ())))
    if any(other["level"] == Level.PROBLEM for other in others) or not run.is_latest:
        return "superseded"
    if run.active:
        return "recovered"
    recent = any(case.run.run_id == run_id and case.recent for case in survey.cases)
    blocked = finding["kind"] == Kind.INTERRUPTED_RUN and finding["cause"] == "owner_blocked"
    return "ended" if recent or blocked or finding["status"] in ACTIVE else "aged_out"
