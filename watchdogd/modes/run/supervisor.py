"""`watchdogd run`: start a program, and apply the policy to its runs alone."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace

from watchdogd.actions.ending import end
from watchdogd.config.settings import Override
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.errors import LedgerError
from watchdogd.core.facts.action_log import ActionName, Outcome
from watchdogd.core.judging.findings import Finding
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.text import short
from watchdogd.ledger import Ledger
from watchdogd.ledger.exits import Exit
from watchdogd.modes.clock_watch import ClockWatch
from watchdogd.modes.run import aftermath, verdicts
from watchdogd.modes.run.family import Family
from watchdogd.modes.run.passthrough import STOPS, SignalRelay, release_inherited_files
from watchdogd.modes.run.presence import Presence
from watchdogd.modes.scan import Scanner
from watchdogd.owners.processes import PROGRAM_MARK
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweep, Sweeper

POLL = 0.2
"""Short, because a run is told to be the child's by the files that it has open at the time."""
_DIES_WITHIN = 1.0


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
        self._presence = Presence(self._base, command)
        threading.Thread(target=self._await_child, daemon=True).start()
        try:
            status = self._watch()
            ended_at, was_stopping = time.time(), signals.stopping
            if not was_stopping:
                self._see_runs_through(lambda: signals.stopping)
            if signals.stopping:
                # It may have begun a job since the last sweep, which its record must list.
                self._sweeper.look(self._scope(), time.time())
                # A Python program that dies of a signal does not end its bridge.
                end(self._family.abandoned_bridges)
            else:
                self._tidy_up(lambda: signals.stopping)
            self._record_exit(command, born_at, ended_at)
            if not was_stopping:
                status = next((-each for each in signals.received if each in STOPS), status)
        finally:
            self._presence.close()
            self._sweeper.actor.stop()
        return status if status >= 0 or -status in signals.received else 128 - status

    def _await_child(self) -> None:
        self._child.wait()
        self._sweeper.wake.set()

    def _watch(self) -> int:
        while self._child.returncode is None:
            self._sweep(self._scope()._replace(program_rule=self._reason_to_end))
            self._rest()
        return self._status_if_ended if self._was_ended_by_us() else self._child.returncode

    def _sweep(self, scope: Scope) -> Sweep:
        if before := self._clock.jumped_from():
            self._sweeper.reader.clock_stepped(time.time(), before)
        sweep = self._sweeper.sweep(scope, time.time())
        self._presence.show(scope.settings.stores, sweep.judgement)
        for decision in sweep.decisions:
            if decision.finding.program:
                self._tell_of(decision)
        return sweep

    def _rest(self) -> None:
        self._sweeper.wake.wait(min(POLL, self._base.settings.poll))
        self._sweeper.wake.clear()

    def _see_runs_through(self, stopping: Callable[[], bool]) -> None:
        """A bridge goes on with its runs for nobody, unless it is dying along with its program."""
        began, has_said = time.monotonic(), False
        while not stopping() and self._family.abandoned_bridges():
            sweep = self._sweep(self._scope())
            going = [
                c for c in aftermath.unfinished(sweep, self._family) if aftermath.will_end(c, sweep)
            ]
            is_settled = time.monotonic() > began + _DIES_WITHIN
            # A program that says that all went well may have left a run going on purpose.
            if not (going or self._sweeper.actor.working) or (
                is_settled and self._child.returncode == 0
            ):
                return
            if going and is_settled and not has_said:
                has_said = True
                self._say(
                    f"The program has ended, but the SDK's process is still at work on "
                    f"{short(going[0].run.run_id)}. Watching that to its end; Ctrl-C stops it."
                )
            self._rest()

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
            bridges=family.bridges(),
            # A shell gives 128 and more for a command that was killed.
            has_exited_by_itself=self._child.returncode in range(128),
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
        is_leftover = not (decision.finding.program and decision.finding.program.mark)
        if hold is None:
            if not is_leftover:
                self._say(f"{why}; ending the program.")
        elif hold.code is HoldCode.DRY_RUN and not self._base.settings.dry_run:
            # So far it has only reported, and kept no ledger. Now there is something to record.
            self._base = self._base._replace(records=True)
        elif hold.code is not HoldCode.BUSY and (run_id, hold.code) not in self._holds_told:
            self._holds_told.add((run_id, hold.code))
            what = "it" if is_leftover else "the program"
            self._say(f"{why}. Not ending {what}: {hold.words}. {hold.reason}")

    def _was_ended_by_us(self) -> bool:
        """The worker says so only once the program's descendants have ended too."""
        sweeper = self._sweeper
        with suppress(LedgerError):
            while True:
                working, own = (
                    sweeper.actor.working,
                    sweeper.ledger.actions.with_ids(sweeper.actor.own),
                )
                ended = (action for action in own if action.name is ActionName.TERMINATE)
                ours = [a for a in ended if (a.owner or "").startswith(f"{self._child.pid}:")]
                if not working or not any(action.open for action in ours):
                    return any(a.committed and a.outcome is not Outcome.CALLED_OFF for a in ours)
                sweeper.wake.wait(POLL)
        return False

    def _tidy_up(self, stopping: Callable[[], bool]) -> None:
        """We saw the program end, so what it left behind need not wait out `orphaned`."""
        self._override(budgets={"orphaned": 0.0})
        give_up_at = time.monotonic() + _DIES_WITHIN
        while self._family.has_dying_member() and time.monotonic() < give_up_at:
            time.sleep(0.01)
        # Its bridge and its MCP servers get a moment to end by themselves.
        while not stopping() and self._look_at_leftovers():
            self._rest()
        Scanner(self._sweeper, self._scope_after_exit(), stopping).scan()

    def _look_at_leftovers(self) -> bool:
        """Returns whether it is too soon to tell. It takes no action."""
        judgement = self._sweeper.look(self._scope_after_exit(), time.time())
        if any(finding.program for finding in judgement.findings):
            self._base = self._base._replace(records=True)
            self._override(budgets={"linger": 0.0})
        return judgement.is_unsettled

    def _scope_after_exit(self) -> Scope:
        return self._scope()._replace(abandoned_bridges=self._family.abandoned_bridges())

    def _record_exit(self, command: tuple[str, ...], born_at: float, ended_at: float) -> None:
        """A `run` that only reports leaves nothing behind, unless its program was killed."""
        settings, status = self._base.settings, self._child.returncode
        runs = self._family.own_runs()
        if settings.dry_run or not (self._base.records or (status < 0 and runs)):
            return
        name = aftermath.name_of(command, settings.secrets)
        with suppress(LedgerError), closing(Ledger(settings.state_dir, writable=True)) as ledger:
            jobs = aftermath.jobs_of(runs, ledger.actions.about(run.run_id for _, run in runs))
            ledger.exits.add(Exit(name, born_at, ended_at, status, jobs))
