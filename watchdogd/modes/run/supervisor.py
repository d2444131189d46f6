"""`watchdogd run`: start a program, and apply the policy to its runs alone."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from watchdogd.actions.ending import end
from watchdogd.config.settings import Override
from watchdogd.core.action_log import ActionName, Outcome
from watchdogd.core.errors import LedgerError
from watchdogd.core.findings import Case, Cause, Finding, Kind, Level
from watchdogd.core.gate import HoldCode
from watchdogd.core.model import STOPPED, Run, Status, Store
from watchdogd.core.owners import UNOBSERVED
from watchdogd.core.report import finding_json
from watchdogd.core.rules import LET_GO_WITHIN
from watchdogd.core.text import short, span
from watchdogd.modes.clock_watch import ClockWatch
from watchdogd.modes.run.family import Family
from watchdogd.modes.run.passthrough import STOPS, SignalRelay, release_inherited_files
from watchdogd.modes.scan import Scanner
from watchdogd.owners import bridges
from watchdogd.owners.processes import PROGRAM_MARK
from watchdogd.sweep.survey import Survey
from watchdogd.sweep.sweeper import Sweep, Sweeper

BLOCKED = 124
POLL = 0.2
"""Short, because a run is told to be the child's by the files that it has open at the time."""


class Supervisor:
    def __init__(self, sweeper: Sweeper, linger: float | None, say: Callable[[str], None]) -> None:
        self._sweeper, self._linger, self._say = sweeper, linger, say
        settings = sweeper.settings
        self._named = () if settings.stores_are_default else settings.stores
        self._clock = ClockWatch()
        self._status_if_ended = BLOCKED
        self._holds_told: set[tuple[str, HoldCode]] = set()
        budgets = {} if linger is None else {"linger": linger}
        self._override(policy={"blocked_owner": "run"}, budgets=budgets)
        sweeper.adopts = False

    def _override(self, **sections: dict[str, str] | dict[str, float]) -> None:
        settings = self._sweeper.settings
        overrides = (*settings.overrides, Override("*", sections))
        self._sweeper.reconfigure(replace(settings, overrides=overrides))

    def run(self, command: tuple[str, ...]) -> int:
        """Returns the exit status as a shell would give it, or minus a signal to die by."""
        mark, born_at, signals = os.urandom(12).hex(), time.time(), SignalRelay()
        try:
            # In our process group and with every descriptor, as if we were not there.
            environment = os.environ | {PROGRAM_MARK: mark}
            self._child = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            self._say(f"Cannot run {command[0]}: {error.strerror}. Check the command after --.")
            return 127 if isinstance(error, FileNotFoundError) else 126
        signals.relay_to(self._child)
        release_inherited_files()
        self._family = Family(self._child.pid, mark, born_at)
        self._family.look()
        threading.Thread(target=self._await_child, daemon=True).start()
        try:
            status = self._watch()
            if signals.stopping:
                # A Python program that dies of a signal does not end its bridge.
                end(lambda: [*filter(bridges.is_abandoned, self._family.members())])
            else:
                self._tidy_up(lambda: signals.stopping)
                status = next((-each for each in signals.received if each in STOPS), status)
        finally:
            self._sweeper.stop()
        return status if status >= 0 or -status in signals.received else 128 - status

    def _await_child(self) -> None:
        self._child.wait()
        self._sweeper.wake.set()

    def _watch(self) -> int:
        sweeper = self._sweeper
        while self._child.returncode is None:
            sweep = self._sweep()
            if verdict := self._blocked(sweep.survey) or self._outstaying(sweep.survey):
                self._end_program(*verdict, sweep)
            sweeper.wake.wait(min(POLL, sweeper.settings.poll))
            sweeper.wake.clear()
        return self._status_if_ended if self._was_ended_by_us() else self._child.returncode

    def _was_ended_by_us(self) -> bool:
        """The worker says so only once the program's descendants have ended too."""
        sweeper = self._sweeper
        with suppress(LedgerError):
            while sweeper.own:
                working, past = sweeper.working, sweeper.ledger.past()
                ours = [
                    a
                    for a in past.actions
                    if a.id in sweeper.own and a.name is ActionName.TERMINATE
                ]
                if not working or not any(action.open for action in ours):
                    return any(a.committed and a.outcome is not Outcome.CALLED_OFF for a in ours)
                sweeper.wake.wait(POLL)
        return False

    def _sweep(self) -> Sweep:
        sweeper, family, now = self._sweeper, self._family, time.time()
        family.look()
        if self._clock.has_jumped():
            sweeper.clock_stepped(now := time.time())
        sweeper.reconfigure(replace(sweeper.settings, stores=(*family.stores, *self._named)))
        sweeper.surveyor.only = self._is_ours
        sweeper.surveyor.pinned = {
            path: frozenset(
                r.run_id for (at, _), r in family.runs.items() if at == path and _unreleased(r)
            )
            for path in family.stores
        }
        return sweeper.sweep(now)

    def _is_ours(self, store: Store, run: Run) -> bool:
        return self._sweeper.resent(run.run_id) or self._family.owns(store, run)

    def _blocked(self, survey: Survey) -> tuple[Finding, int] | None:
        """Why the program is to be ended, and the exit status that it then gets."""
        if (case := next(filter(_stays_blocked, survey.cases), None)) is None:
            return None
        reason = f"{short(case.run.run_id)} was cancelled, but is still waited for."
        return Finding(Kind.INTERRUPTED_RUN, case, reason, cause=Cause.OWNER_BLOCKED), BLOCKED

    def _outstaying(self, survey: Survey) -> tuple[Finding, int] | None:
        """The same, for --linger."""
        runs, linger, settings = self._family.runs, self._linger, self._sweeper.settings
        if linger is None or not runs:
            return None
        if any(run.active or run.ended_within(linger, survey.now) for run in runs.values()):
            return None
        (path, _), run = max(runs.items(), key=lambda each: (each[1].ended_at, each[1].turn))
        last = {r.agent_id: r.status for r in sorted(runs.values(), key=lambda r: r.turn)}
        finished = set(last.values()) == {Status.FINISHED}
        how = "finished" if finished else "ended, not all of them well,"
        store = next((store for store in survey.stores if store.path == path), Store(path))
        rules = settings.for_workspace(run.folder)
        case = Case(run, store, UNOBSERVED, rules, survey.log, settings.lookback, survey.now)
        reason = f"Its runs {how} over {span(linger)} ago."
        return Finding(Kind.LINGERING_OWNER, case, reason, Level.NOTICE), 0 if finished else BLOCKED

    def _end_program(self, finding: Finding, status: int, sweep: Sweep) -> None:
        """As any action is taken: through the gate, recorded first, and after another look."""
        sweeper, survey = self._sweeper, sweep.survey
        under_way = any(a.under_way and a.id in sweeper.own for a in survey.log.open)
        if under_way or (program := self._family.program(survey.stores)) is None:
            return
        case = sweeper.surveyor.with_other_work(finding.case, survey, program)
        finding = replace(finding, case=case, program=program)
        held = sweeper.act(finding, finding_json(finding, sweeper.settings.secrets), sweep)
        hold, why = held[0].hold if held else None, finding.reason.rstrip(".")
        if hold is None:
            self._status_if_ended = status
            self._say(f"{why}; ending the program.")
        elif hold.code is HoldCode.DRY_RUN and not sweeper.settings.dry_run:
            sweeper.start_recording()
        elif (key := (case.run.run_id, hold.code)) not in self._holds_told:
            self._holds_told.add(key)
            self._say(f"{why}. Ending the program is held ({hold.code}): {hold.reason}")

    def _tidy_up(self, stopping: Callable[[], bool]) -> None:
        """We saw the program end, so what it left behind need not wait out `orphaned`."""
        self._override(budgets={"orphaned": 0.0})
        self._sweep()
        Scanner(self._sweeper, stopping).scan()


def _unreleased(run: Run) -> bool:
    return run.active or not run.let_go


def _stays_blocked(case: Case) -> bool:
    run = case.run
    if run.status not in STOPPED or not run.is_latest or case.log.resend_behind(run.run_id):
        return False
    # With no events there is no sign of letting go; with new ones the program is not blocked.
    if run.trace.seq is None or run.output_after_end:
        return False
    return case.owner_blocked and not run.ended_within(LET_GO_WITHIN, case.now)
