"""The sweep. The daemon, `--scan`, `run` and the manual commands all go through it.

It works out the next step from the stores and the ledger alone, so a restart loses nothing.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from watchdogd.actions.outcomes import afterwards
from watchdogd.config.settings import Settings
from watchdogd.core.action_log import Action, ActionLog, ActionName
from watchdogd.core.errors import LedgerError
from watchdogd.core.findings import Finding, Kind, Level
from watchdogd.core.gate import Facts, Hold, HoldCode
from watchdogd.core.plan import Request
from watchdogd.core.report import Json, action_json, finding_json, outage_json
from watchdogd.ledger import Ledger, claims
from watchdogd.stores.fleet import Fleet
from watchdogd.sweep.decide import Decision, Limit, decide
from watchdogd.sweep.sightings import Sightings
from watchdogd.sweep.survey import Survey, Surveyor, in_workspaces
from watchdogd.sweep.teller import Listener, Teller
from watchdogd.sweep.wake import Wake

if TYPE_CHECKING:
    from watchdogd.actions.launcher import Launcher

_PASSING = (HoldCode.BUSY, HoldCode.BACKOFF, HoldCode.MAX_ACTIONS)


@dataclass(slots=True)
class Sweep:
    survey: Survey
    findings: list[Json] = field(default_factory=list)
    """Their actions are only the holds: what was done is in the ledger."""
    holds: list[Hold] = field(default_factory=list)
    ledger_error: str | None = None
    resends_waiting: set[str] = field(default_factory=set)
    """The runs that we have cancelled, and that wait only for their turn to be resent."""

    def next_due(self) -> float:
        """The first moment at which time alone could give another result."""
        moments = [hold.until for hold in self.holds if hold.until]
        for case in self.survey.cases:
            if case.run.active:
                budgets, budget = case.settings.budgets, case.budget
                waits = (budgets.orphaned, budgets.idle, budget.seconds if budget else 0)
                moments += [case.run.last_activity + seconds for seconds in waits]
        return min((at for at in moments if at >= self.survey.now), default=float("inf"))


class Sweeper:
    def __init__(self, settings: Settings, listener: Listener, *, record: bool) -> None:
        """Without `record` the ledger is only read, and nothing can be done."""
        self.settings = settings
        self.ledger = Ledger(settings.state_dir, writable=record and not settings.dry_run)
        self.surveyor = Surveyor(settings, Sightings(self.ledger))
        self.teller = Teller(self.ledger, listener)
        self.wake = Wake()
        """Set when a worker has news, so that another sweep is worth making."""
        self.own: set[int] = set()
        """The actions that this process began."""
        self.request: Request | None = None
        self.limit: Limit | None = None
        self.adopts = True
        """Whether to take over what earlier processes left open in our stores."""
        self._listener = listener
        self._workers: Launcher | None = None
        self._adopted = self._stopping = False
        self._last_past = ActionLog()
        self._ledger_error: str | None = None

    @property
    def working(self) -> bool:
        return bool(self._workers and self._workers.running)

    def reconfigure(self, settings: Settings) -> None:
        if settings.stores != self.settings.stores or settings.lookback != self.settings.lookback:
            self.surveyor.fleet = Fleet(settings.stores)
        self.settings = self.surveyor.settings = settings

    def clock_stepped(self, now: float) -> None:
        """What was read by the old clock is read again by the new."""
        self.surveyor.owners.clock_stepped_at = now
        self.surveyor.fleet = Fleet(self.settings.stores)

    def resent(self, run_id: str) -> bool:
        """Whether this process started the run."""
        resend = self._last_past.resend_behind(run_id)
        return resend is not None and resend.id in self.own

    def prune(self, now: float) -> None:
        """A chain's count of attempts must outlive its runs, however short `keep_history` is."""
        settings = self.settings
        longest = max(rules.resend.max_duration for rules in settings.every_variant().values())
        # A ledger that cannot be written is told of by the sweep.
        with suppress(LedgerError):
            self.ledger.prune(now - max(settings.keep_history, 2 * settings.lookback + longest))

    def start_recording(self) -> None:
        """For a process that has only reported so far, and now has something to do."""
        self.ledger.close()
        self.ledger.writable = not self.settings.dry_run

    def stop(self) -> None:
        """Begin no more actions, and wind up those under way."""
        self._stopping = True
        if self._workers:
            self._workers.stop()

    def sweep(self, now: float) -> Sweep:
        # The ledger comes first: a store older than it would show a cancelled run as still stuck.
        past, ledger_error = self._past(now)
        sweep = Sweep(self.surveyor.survey(past, now), ledger_error=ledger_error)
        survey = sweep.survey
        if self.ledger.writable and not ledger_error:
            self._catch_up(sweep)
        if self.request:
            _add_requested(survey, self.request)

        secrets, errors = self.settings.secrets, self.settings.general.errors
        outage = survey.outage and outage_json(survey.outage, errors, secrets)
        sweep.findings += [outage] if outage else []
        described = []
        for finding in survey.findings:
            if outage and survey.covered(finding):
                described.append((finding, outage))
            else:
                sweep.findings.append(shown := finding_json(finding, secrets))
                described.append((finding, shown))
        # A run that we have cancelled is finished with before another is begun on.
        for finding, shown in sorted(
            described, key=lambda d: d[0].kind is not Kind.INTERRUPTED_RUN
        ):
            for decision in self.act(finding, shown, sweep):
                shown["actions"].append(action_json(decision.intent, decision.hold))
                sweep.holds += [decision.hold] if decision.hold else []
                if _waits_its_turn(finding, decision):
                    sweep.resends_waiting.add(finding.case.run.run_id)

        actions = survey.log.actions if self.ledger.writable else []
        untold = [a for a in actions if a.progress > a.told and self._is_ours(a)]
        self.teller.tell(survey, sweep.findings, untold)
        sweep.ledger_error = sweep.ledger_error or self.teller.ledger_error
        if sweep.ledger_error and sweep.ledger_error != self._ledger_error:
            self._listener.warning(f"{sweep.ledger_error} Reporting goes on.")
        self._ledger_error = sweep.ledger_error
        return sweep

    def _watches(self, store: str) -> bool:
        return any(os.path.commonpath([root, store]) == root for root in self.settings.stores)

    def _is_ours(self, action: Action) -> bool:
        return action.id in self.own or (self.adopts and self._watches(action.store))

    def _may_adopt(self, finding: Json) -> bool:
        if finding["store"] is None:
            return not self.settings.workspaces
        return self._watches(finding["store"]) and in_workspaces(
            self.settings, finding["workspace"]
        )

    def _past(self, now: float) -> tuple[ActionLog, str | None]:
        try:
            if self.adopts and not self._adopted:
                self.teller.adopt(self._may_adopt)
                self._adopted = True
            if self.ledger.writable:
                self._settle(now)
            self._last_past = self.ledger.past()
        except LedgerError as error:
            return self._last_past, str(error)
        return self._last_past, None

    def _settle(self, now: float) -> None:
        running = self._workers.running if self._workers else set()
        dead = {
            action.id
            for action in self.ledger.past().open
            if action.id not in running and not claims.is_held(self.ledger.claim_path(action.claim))
        }
        # Read again: a worker's last write comes before its claim ends.
        for action in self.ledger.past().open if dead else ():
            if action.id in dead:
                from watchdogd.actions.settle import settle

                crash = self._workers.crashes.pop(action.id, None) if self._workers else None
                settle(action, crash, self.ledger, self.settings, now)

    def _catch_up(self, sweep: Sweep) -> None:
        """Record what has happened in the stores since an action was over."""
        for case in sweep.survey.cases:
            for action, changes in afterwards(case, self.settings.secrets):
                try:
                    self.ledger.update(action.id, if_open=False, **changes)
                    self.wake.set()
                except LedgerError as error:
                    sweep.ledger_error = str(error)

    def act(self, finding: Finding, shown: Json, sweep: Sweep) -> list[Decision]:
        """Begin the finding's next step if the gate allows it. Returns the steps that are held."""
        survey = sweep.survey
        finding = replace(finding, case=replace(finding.case, log=survey.log))
        request = self.request
        request = request if request and request.run_id == finding.case.run.run_id else None
        cancelling = {a.run_id for a in survey.log.open if a.owes_resend and a.under_way}
        facts = Facts(
            only_some_workspaces=bool(self.settings.workspaces),
            resends_waiting=len(sweep.resends_waiting | cancelling),
            found_at=self.teller.found_at(shown["id"], survey.now),
            clock_stepped_at=self.surveyor.owners.clock_stepped_at,
            ledger_error=sweep.ledger_error,
            dry_run=not self.ledger.writable,
        )
        decisions = decide(finding, survey, facts, request, self.limit)
        if not decisions or decisions[0].hold:
            return decisions

        intent = decisions[0].intent
        if self._stopping:
            return [Decision(intent, Hold(HoldCode.BUSY, "watchdogd is stopping."))]

        from watchdogd.actions.launcher import Launcher

        self._workers = self._workers or Launcher(self.ledger, self.wake.set)
        # A person may cancel a run that is not silent, and then its activity is no news.
        force = bool(
            request and intent.name is ActionName.CANCEL and finding.kind is not Kind.STUCK_RUN
        )
        known_as: Json = self.teller.known_as(shown) | {"actions": []}
        jsonl_stores = [store.path for store in survey.stores if store.jsonl]
        try:
            action_id = self._workers.start(
                intent, finding, known_as, survey.log, jsonl_stores, self.settings, force=force
            )
        except LedgerError as error:
            sweep.ledger_error = str(error)
            return decide(finding, survey, replace(facts, ledger_error=str(error)), request, None)
        if action_id is None:
            self.wake.set()
            return [Decision(intent, Hold(HoldCode.BUSY, "Another watchdogd has just acted."))]
        self.own.add(action_id)
        survey.log = ActionLog([*survey.log.actions, replace(intent, id=action_id)])
        return []


def _waits_its_turn(finding: Finding, decision: Decision) -> bool:
    owed = finding.kind is Kind.INTERRUPTED_RUN and decision.intent.name is ActionName.RESEND
    return owed and decision.hold is not None and decision.hold.code in _PASSING


def _add_requested(survey: Survey, request: Request) -> None:
    """Stand in a finding for a run that a person wants acted on although it has none."""
    if not request.even_if_healthy:
        return
    others = [
        f for f in survey.findings if f.case.run.run_id != request.run_id or f.calls_for_action
    ]
    if all(finding.case.run.run_id != request.run_id for finding in others):
        reason = f"A person asked to {request.step} the run."
        cases = (case for case in survey.cases if case.run.run_id == request.run_id)
        survey.findings = others + [Finding(Kind.MANUAL, c, reason, Level.NOTICE) for c in cases]
