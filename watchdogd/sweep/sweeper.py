"""The sweep. The daemon, `--scan`, `run` and a person's commands all go through it.

It works out the next step from the stores and the ledger alone, so a restart loses nothing.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.gate.inputs import Situation
from watchdogd.core.deciding.holds import Hold
from watchdogd.core.errors import LedgerError
from watchdogd.core.facts.action_log import Action
from watchdogd.core.facts.model import Status
from watchdogd.core.facts.pauses import Pause
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.telling.advice import Speaker
from watchdogd.core.telling.lifecycle import Moment, Standing
from watchdogd.core.telling.reports import FindingReport, report_all
from watchdogd.ledger import Ledger
from watchdogd.ledger.trouble import LedgerTrouble
from watchdogd.owners.attached.records import mark_passed_on
from watchdogd.sweep.act import Actor
from watchdogd.sweep.answer import Answerer
from watchdogd.sweep.backlog import Backlog
from watchdogd.sweep.decide import decide
from watchdogd.sweep.gaps import Gaps
from watchdogd.sweep.judge import Judge
from watchdogd.sweep.read import Reader, Snapshot
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sightings import Sightings
from watchdogd.sweep.wake import Wake
from watchdogd.tell.announcer import Announcer
from watchdogd.tell.outlets import Outlets


class Sweep(NamedTuple):
    snapshot: Snapshot
    judgement: Judgement
    situation: Situation
    """Its log has the actions that this sweep began."""
    decisions: list[Decision]
    reports: list[FindingReport]
    """Their actions are only the holds: what was done is in the ledger."""
    ledger_error: str | None
    backlog_due_at: float = math.inf
    """When the first hold runs out, among the problems that are set aside."""

    @property
    def holds(self) -> list[Hold]:
        return [decision.hold for decision in self.decisions if decision.hold]

    @property
    def pauses(self) -> list[Pause]:
        """Those that still matter: the pause on a run ends with its work."""
        at_stake = {report.run_id for report in self.reports}
        at_stake |= {
            c.run.run_id for c in self.judgement.cases if c.run.active or c.driver.keeps_ending_back
        }
        chain = self.situation.log.chain
        return [
            p
            for p in self.snapshot.pauses
            if not p.run_id or at_stake.intersection(chain(p.run_id))
        ]

    def next_due(self) -> float | None:
        """The first moment at which time alone could give another result."""
        moments = [at for hold in self.holds for at in (hold.until, hold.deadline) if at]
        moments += [self.backlog_due_at] * (self.backlog_due_at < math.inf)
        for case in self.judgement.cases:
            if case.run.active:
                budgets, budget = case.settings.budgets, case.budget
                waits = (budgets.orphaned, budgets.idle, budgets.early, budget and budget.seconds)
                silent_since = case.silent_since
                moments += [silent_since + seconds for seconds in waits if seconds]
        return min((at for at in moments if at >= self.judgement.now), default=None)


class Sweeper:
    def __init__(self, state_dir: str, outlets: Outlets, wake: Wake | None = None) -> None:
        self.wake = wake or Wake()
        """Set when a worker has news, so that another sweep is worth making."""
        self.ledger = Ledger(state_dir, writable=False)
        self.sightings = Sightings(self.ledger)
        self._gaps = Gaps(self.ledger)
        self.reader = Reader(self.ledger, self.sightings, self._gaps)
        self._judge = Judge(self.sightings, self._gaps)
        self.actor = Actor(self.ledger, self.wake.set)
        self.answerer = Answerer(state_dir, self.wake.set)
        self._announcer = Announcer(self.ledger, outlets)
        self._backlog = Backlog()
        self._standing: Mapping[str, Standing] = {}

    def sweep(self, scope: Scope, now: float) -> Sweep:
        settings, trouble = scope.settings, LedgerTrouble()
        self.ledger.allow_writes(scope.writes)
        self.answerer.listen(scope)
        with trouble.noted():
            self.actor.settle(settings, now)

        snapshot, judgement = self._read_and_judge(scope, self._standing, trouble, now)
        if not self._backlog.fits(judgement.outage):
            self._backlog.take_back_all()
            snapshot, judgement = self._read_and_judge(scope, snapshot.standing, trouble, now)
        if scope.writes:
            _remember_lost_bridges(judgement)
        if not trouble.error:
            with trouble.noted():
                self.sightings.save()
                self._gaps.save()
                self.actor.catch_up(judgement, settings)

        situation = self._situation(scope, snapshot, judgement, trouble)
        decisions = decide(judgement, snapshot, situation, scope.request)
        if passed := [decision for decision in decisions if decision.hold is None]:
            begun = None
            with trouble.noted():
                begun = self.actor.begin(passed, judgement, snapshot, scope)
            if begun:
                situation = situation._replace(log=snapshot.log.plus(begun))
            else:
                situation = situation._replace(overtaken=True, ledger_error=trouble.error)
                decisions = decide(judgement, snapshot, situation, scope.request)
        self.answerer.answer(judgement, decisions, situation.log, settings.poll)

        speaker = Speaker(settings.dry_run, scope.answers_programs, scope.exits_soon)
        errors = settings.general.errors
        reports = report_all(judgement, decisions, errors, settings.secrets, speaker)
        reports = self._backlog.with_reports(reports)
        moment = Moment(judgement, reports, situation.log, snapshot.found_at, snapshot.watches)
        ours = self._to_tell_of(scope, snapshot)
        before = self._backlog.up_to_date(snapshot.standing, settings.secrets)
        self._standing = self._announcer.tell(before, moment, ours, trouble)
        if scope.keeps_backlog:
            # What could not be written about a run is tried again only while it is judged.
            settled = judgement._replace(findings=()) if trouble.error else judgement
            self._backlog.set_aside(snapshot, settled, decisions, self._standing)
        due_at = self._backlog.hold_ends_at
        return Sweep(snapshot, judgement, situation, decisions, reports, trouble.error, due_at)

    def _read_and_judge(
        self, scope: Scope, standing: Mapping[str, Standing], trouble: LedgerTrouble, now: float
    ) -> tuple[Snapshot, Judgement]:
        backlog, own = self._backlog, self.actor.own
        snapshot = self.reader.read(scope, standing, own, trouble, now, backlog.runs)
        snapshot = backlog.leave_out(snapshot, scope.settings)
        return snapshot, self._judge.judge(snapshot, scope)

    def look(self, scope: Scope, now: float) -> Judgement:
        """The first two stages alone, which change nothing."""
        snapshot = self.reader.read(scope._replace(adopts=False), {}, (), LedgerTrouble(), now)
        return self._judge.judge(snapshot, scope)

    def _situation(
        self, scope: Scope, snapshot: Snapshot, judgement: Judgement, trouble: LedgerTrouble
    ) -> Situation:
        # Finding the runs of past outages means sorting every run, so it is done only if of use.
        awaited = (case.run for case in judgement.cases if case.driver.works_from_inside)
        asks_of_outages = judgement.outage or any(run.status is Status.ERROR for run in awaited)
        return Situation(
            log=snapshot.log,
            own_actions=self.actor.own,
            scan_began_with=scope.scan_began_with,
            only_some_workspaces=bool(scope.settings.workspaces),
            pauses=snapshot.pauses,
            clock_stepped_at=snapshot.clock_stepped_at,
            outage=judgement.outage,
            failed_in_outages=judgement.failed_in_outages if asks_of_outages else frozenset(),
            probe_deadline=scope.settings.bridge_timeout,
            api_key_files=scope.settings.api_keys.keys(),
            stopping=self.actor.stopping,
            ledger_error=trouble.error,
            dry_run=not scope.writes,
        )

    def _to_tell_of(self, scope: Scope, snapshot: Snapshot) -> list[Action]:
        """The actions with news that is for this process to tell."""
        return [
            action
            for action in (snapshot.log.actions if scope.writes else ())
            if action.progress > action.told
            and (action.id in self.actor.own or (scope.adopts and snapshot.watches(action.store)))
        ]

    def prune(self, settings: Settings, now: float) -> None:
        """A chain's count of attempts must outlive its runs, however short `keep_history` is."""
        longest = max(each.resend.max_duration for each in settings.every_variant().values())
        from watchdogd.owners.attached.tidy import tidy

        keep_for = max(settings.keep_history, 2 * settings.lookback + longest)
        # A ledger that cannot be written is told of by the sweep.
        with suppress(LedgerError):
            self.ledger.prune(now - keep_for)
        tidy(self.ledger.state_dir, self.reader.stores, keep_for, now)


def _remember_lost_bridges(judgement: Judgement) -> None:
    """A later watchdogd must not resend either. For an active run, our cancel says so."""
    for case in judgement.cases:
        if case.has_lost_bridge and case.has_untold_ending and case.own_attachment:
            mark_passed_on(case.own_attachment)
