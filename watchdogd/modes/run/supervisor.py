"""`watchdogd run`: start a program, and apply the policy to its runs alone."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from watchdogd.actions.ending import end
from watchdogd.config.settings import Override
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.errors import LedgerError
from watchdogd.core.facts.action_log import ActionName, Outcome
from watchdogd.core.judging.findings import Finding
from watchdogd.core.judging.judgement import Judgement
from watchdogd.modes.clock_watch import ClockWatch
from watchdogd.modes.run import verdicts
from watchdogd.modes.run.family import Family
from watchdogd.modes.run.passthrough import STOPS, SignalRelay, release_inherited_files
from watchdogd.modes.scan import Scanner
from watchdogd.owners import bridges
from watchdogd.owners.processes import PROGRAM_MARK
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweeper

POLL = 0.2
"""Short, because a run is told to be the child's by the files that it has open at the time."""


class Supervisor:
    def __init__(
        self, sweeper: Sweeper, scope: Scope, linger: float | None, say: Callable[[str], None]
    ) -> None:
        self._sweeper, self._linger, self._say = sweeper, linger, say
        self._base = scope._replace(adopts=False, notices_after=time.time())
        self._clock = ClockWatch(sweeper.wake.set)
        self._status_if_ended = verdicts.BLOCKED
        self._holds_told: set[tuple[str, HoldCode]] = set()
        budgets = {} if linger is None else {"linger": linger}
        self._override(policy={"blocked_owner": "run"}, budgets=budgets)

    def _override(self, **sections: dict[str, str] | dict[str, float]) -> None:
        settings = self._base.settings
        overrides = (*settings.overrides, Override("*", sections))
        self._base = self._base._replace(settings=replace(settings, overrides=overrides))

    def run(self, command: tuple[str, ...], environment: Mapping[str, str]) -> int:
        """Returns the exit status as a shell would give it, or minus a signal to die by."""
        mark, born_at, signals = os.urandom(12).hex(), time.time(), SignalRelay()
        self._base = self._base._replace(mark=mark)
        self._sweeper.answerer.listen(self._base)
        try:
            # In our process group and with every descriptor, as if we were not there.
            environment = {**environment, PROGRAM_MARK: mark}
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
            self._sweeper.actor.stop()
        return status if status >= 0 or -status in signals.received else 128 - status

    def _await_child(self) -> None:
        self._child.wait()
        self._sweeper.wake.set()

    def _watch(self) -> int:
        sweeper = self._sweeper
        while self._child.returncode is None:
            if before := self._clock.jumped_from():
                sweeper.reader.clock_stepped(time.time(), before)
            scope = self._scope()._replace(program_rule=self._reason_to_end)
            for decision in sweeper.sweep(scope, time.time()).decisions:
                if decision.finding.program:
                    self._tell_of(decision)
            sweeper.wake.wait(min(POLL, scope.settings.poll))
            sweeper.wake.clear()
        return self._status_if_ended if self._was_ended_by_us() else self._child.returncode

    def _scope(self) -> Scope:
        """The stores that the program has had open, and its own runs in them."""
        family, settings = self._family, self._base.settings
        family.look()
        watched = {key for key, run in family.runs.items() if run.active or not run.let_go}
        if self._linger is not None and (last := verdicts.last_to_end(family.runs)):
            watched.add(last)
        named = () if settings.stores_are_default else settings.stores
        return self._base._replace(
            settings=replace(settings, stores=(*family.stores, *named)),
            includes=family.owns,
            pinned={
                path: frozenset(run_id for store, run_id in watched if store == path)
                for path, _ in watched
            },
        )

    def _reason_to_end(self, judgement: Judgement) -> Finding | None:
        verdict = verdicts.blocked(c for c in judgement.cases if self._family.owns(c.store, c.run))
        if verdict is None and self._linger is not None:
            verdict = verdicts.outstaying(judgement, self._family.runs, self._linger)
        if verdict is None:
            return None
        own = self._sweeper.actor.own
        if any(action.under_way and action.id in own for action in verdict.finding.case.log.open):
            return None
        self._status_if_ended = verdict.exit_status
        program = self._family.program(judgement.stores)
        return verdict.finding._replace(program=program) if program else None

    def _tell_of(self, decision: Decision) -> None:
        hold, why = decision.hold, decision.finding.reason.rstrip(".")
        run_id = decision.intent.run_id
        if hold is None:
            self._say(f"{why}; ending the program.")
        elif hold.code is HoldCode.DRY_RUN and not self._base.settings.dry_run:
            # So far it has only reported, and kept no ledger. Now there is something to record.
            self._base = self._base._replace(records=True)
        elif hold.code is not HoldCode.BUSY and (run_id, hold.code) not in self._holds_told:
            self._holds_told.add((run_id, hold.code))
            self._say(f"{why}. Ending the program is held ({hold.code}): {hold.reason}")

    def _was_ended_by_us(self) -> bool:
        """The worker says so only once the program's descendants have ended too."""
        sweeper = self._sweeper
        with suppress(LedgerError):
            while True:
                working, own = (
                    sweeper.actor.working,
                    sweeper.ledger.actions.with_ids(sweeper.actor.own),
                )
                ours = [action for action in own if action.name is ActionName.TERMINATE]
                if not working or not any(action.open for action in ours):
                    return any(a.committed and a.outcome is not Outcome.CALLED_OFF for a in ours)
                sweeper.wake.wait(POLL)
        return False

    def _tidy_up(self, stopping: Callable[[], bool]) -> None:
        """We saw the program end, so what it left behind need not wait out `orphaned`."""
        self._override(budgets={"orphaned": 0.0})
        Scanner(self._sweeper, self._scope(), stopping).scan()
