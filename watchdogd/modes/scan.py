"""One sweep, and then seeing its actions through."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from watchdogd.core.action_log import Action, ActionName, Outcome
from watchdogd.core.findings import Finding, Kind, Level
from watchdogd.core.gate import Hold, HoldCode
from watchdogd.core.model import Status
from watchdogd.core.report import VERSION, Json, action_json, healthy_json, store_json
from watchdogd.sweep.sweeper import Sweep, Sweeper

WAITS_AT_MOST = 30.0
"""For a backoff, or for another watchdogd's action, before leaving it to the next scan."""
_CREATION_TAKES = 0.3
_TRIED = Hold(HoldCode.NEXT_SCAN, "This scan has tried once; the next one tries again.")
_LATER = Hold(HoldCode.NEXT_SCAN, "It came up during this scan, and is left to the next one.")


@dataclass(frozen=True, slots=True)
class Scan:
    report: Json
    exit_status: int


class Scanner:
    """Acts on what its first sweep finds, each step once, and watches the runs that it resends."""

    def __init__(self, sweeper: Sweeper, stopping: Callable[[], bool] = lambda: False) -> None:
        self._sweeper = sweeper
        self._stopping = stopping
        self._first: set[str] | None = None
        self._entries: dict[tuple[str | None, str], Json] = {}

    def scan(self, *, healthy_too: bool = False) -> Scan:
        sweeper = self._sweeper
        sweeper.limit = self._limit
        sweeper.surveyor.every_owner |= healthy_too
        first = self._sweep()
        if any(store.error_may_pass for store in first.survey.stores):
            time.sleep(_CREATION_TAKES)
            first = self._sweep()
        self._first = {finding.case.run.run_id for finding in first.survey.findings}

        last, worked_at = first, time.monotonic()
        while not self._stopping():
            if sweeper.working or any(action.open for action in self._own(last)):
                worked_at = time.monotonic() if sweeper.working else worked_at
            elif not any(_lifts_soon(hold, last) for hold in last.holds):
                break
            if time.monotonic() - worked_at > WAITS_AT_MOST:
                break
            sweeper.wake.wait(min(sweeper.settings.poll, 0.5))
            last = self._sweep()
        if sweeper.own:
            sweeper.stop()
            last = self._sweep()
        return self._result(first, last, healthy_too)

    def _sweep(self) -> Sweep:
        self._sweeper.wake.clear()
        sweep = self._sweeper.sweep(time.time())
        for finding in sweep.findings:
            self._entries.setdefault(_key(finding), finding)
        return sweep

    def _own(self, sweep: Sweep) -> list[Action]:
        return [action for action in sweep.survey.log.actions if action.id in self._sweeper.own]

    def _limit(self, step: ActionName, finding: Finding) -> Hold | None:
        past, run_id, own = finding.case.log, finding.case.run.run_id, self._sweeper.own
        if any(action.id in own and not action.open for action in past.on(run_id, step)):
            return _TRIED
        resend = past.resend_behind(run_id)
        if resend and resend.id in own:
            return _LATER if step is ActionName.RESEND else None
        return None if self._first is None or run_id in self._first else _LATER

    def _result(self, first: Sweep, last: Sweep, healthy_too: bool) -> Scan:
        settings, surveyor = self._sweeper.settings, self._sweeper.surveyor
        own = self._own(last)
        standing = {_key(finding): finding for finding in last.findings}
        findings = []
        for key, finding in self._entries.items():
            runs = finding.get("run_ids", [finding["run_id"]])
            now = standing.get(key)
            taken = [
                action_json(action)
                for action in own
                if action.run_id in runs and action.outcome and key[0] in (None, action.store)
            ]
            tried = {(action["run_id"], action["name"]) for action in taken}
            holds = [
                h for h in (now or {}).get("actions", ()) if (h["run_id"], h["name"]) not in tried
            ]
            left = now is not None and now["kind"] != Kind.MANUAL
            advice = (now or finding)["advice"]
            findings.append(
                finding | {"advice": advice, "actions": taken + holds, "standing": left}
            )

        active = [case for case in first.survey.cases if case.run.active]
        errors = {store.path: store.error for store in last.survey.stores}
        active_in = Counter(case.store.path for case in active)
        stores = [
            store_json(store)
            | {"active_runs": active_in[store.path]}
            | {"error": store.error or errors.get(store.path)}
            for store in first.survey.stores
        ]
        if not settings.stores_are_default:
            stores += map(_nothing_at, surveyor.fleet.discovery.empty_roots)
        report = {"version": VERSION, "stores": stores, "findings": findings}
        if healthy_too:
            fine = (c for c in active if (c.store.path, c.run.run_id) not in self._entries)
            report["healthy"] = [healthy_json(case, settings.secrets) for case in fine]
        return Scan(report, _exit_status(stores, last, own))


def _key(finding: Json) -> tuple[str | None, str]:
    return finding["store"], finding["run_id"] or finding["id"]


def _lifts_soon(hold: Hold, sweep: Sweep) -> bool:
    if hold.code is HoldCode.BACKOFF and hold.until:
        return hold.until - sweep.survey.now <= WAITS_AT_MOST
    return hold.code is HoldCode.BUSY


def _nothing_at(root: str) -> Json:
    error = (
        "No store was found here. Name an index.db, a JSONL store or a folder above one; "
        "the SDK makes its store when an agent is first created."
    )
    return {"path": root, "active_runs": 0, "error": error, "warnings": []}


def _exit_status(stores: list[Json], last: Sweep, own: list[Action]) -> int:
    if (
        any(store["error"] for store in stores)
        or any(action.outcome in (Outcome.FAILED, None) for action in own)
        or any(hold.code in (HoldCode.READ_ONLY, HoldCode.LEDGER) for hold in last.holds)
    ):
        return 3
    unfinished = any(a.new_run_id and a.new_run_status != Status.FINISHED for a in own)
    return int(unfinished or any(finding["level"] == Level.PROBLEM for finding in last.findings))
