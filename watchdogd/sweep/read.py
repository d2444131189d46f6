"""The first stage: the ledger, and then the stores."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from watchdogd.core.action_log import ActionLog
from watchdogd.core.gate import CAP_WINDOW, RECOVERY
from watchdogd.core.lifecycle import Standing
from watchdogd.core.model import Run, Store
from watchdogd.core.reports import FindingReport
from watchdogd.ledger import Ledger
from watchdogd.ledger.trouble import LedgerTrouble
from watchdogd.owners.processes import ProcessTable
from watchdogd.stores.fleet import Fleet
from watchdogd.stores.source import Interest
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sightings import Sightings


class Snapshot(NamedTuple):
    now: float
    log: ActionLog
    standing: Mapping[str, Standing]
    """The findings that this process is responsible for."""
    found_at: Mapping[str, float]
    """For those, and for any that another watchdogd has recorded."""
    clock_stepped_at: float
    stores: list[Store]
    runs: list[tuple[Store, Run]]
    """Those in scope that are active, recent or followed, and any that the scope pins."""
    in_scope: Callable[[Store, Run], bool]
    fleet: Fleet
    processes: ProcessTable


class Reader:
    """While the ledger cannot be read, it goes by what that last said."""

    def __init__(self, ledger: Ledger, sightings: Sightings) -> None:
        self._ledger = ledger
        self._sightings = sightings
        self._fleet = Fleet(())
        self._current = self._log = ActionLog()
        self._found_at: dict[str, float] = {}
        self._has_adopted = False
        self._clock_stepped_at = 0.0
        self._step_is_saved = True

    def clock_stepped(self, now: float) -> None:
        """What was read by the old clock is read again by the new."""
        self._clock_stepped_at, self._step_is_saved = now, False
        self._fleet = Fleet(())

    def distrust_file_times(self, now: float) -> None:
        self._fleet.refresh(now)

    def read(
        self,
        scope: Scope,
        standing: Mapping[str, Standing],
        own_actions: Collection[int],
        trouble: LedgerTrouble,
        now: float,
    ) -> Snapshot:
        # The ledger comes first: a store older than it would show a cancelled run as still stuck.
        if not trouble.error:
            with trouble.noted():
                self._read_ledger(scope, now)
                standing = {**self._adopted(scope), **standing}
        stores, runs = self._read_stores(scope, now)
        if not trouble.error:
            with trouble.noted():
                self._read_about([run.run_id for _, run in runs])
        log = self._log

        def in_scope(store: Store, run: Run) -> bool:
            resend = log.resend_behind(run.run_id)
            if scope.includes is None or (resend and resend.id in own_actions):
                return scope.settings.admits(run.folder)
            return scope.settings.admits(run.folder) and scope.includes(store, run)

        placed = ((store, self._sightings.placed(run, log)) for store, run in runs)
        return Snapshot(
            now=now,
            log=log,
            standing=standing,
            found_at={name: each.found_at for name, each in standing.items()} | self._found_at,
            clock_stepped_at=self._clock_stepped_at,
            stores=stores,
            runs=[each for each in placed if in_scope(*each) or scope.pins(*each)],
            in_scope=in_scope,
            fleet=self._fleet,
            processes=ProcessTable(),
        )

    def _read_ledger(self, scope: Scope, now: float) -> None:
        ledger, settings = self._ledger, scope.settings
        if not self._step_is_saved and ledger.writable:
            ledger.observations.set_clock_stepped_at(self._clock_stepped_at)
            self._step_is_saved = True
        cooldowns = [each.resend.cooldown for each in settings.every_variant().values()]
        with ledger.reading():
            self._current = ledger.actions.current(
                now - max(CAP_WINDOW, *cooldowns), now - settings.lookback
            )
            self._found_at = ledger.findings.found_at()
            stepped_at = ledger.observations.clock_stepped_at()
        # A step far in the future was followed by one back, which no daemon saw.
        if self._step_is_saved and 0 < stepped_at < now + RECOVERY:
            self._clock_stepped_at = stepped_at

    def _adopted(self, scope: Scope) -> dict[str, Standing]:
        """Only at the start, or two watchdogds would keep resolving each other's findings."""
        if self._has_adopted or not scope.adopts:
            return {}
        left = self._ledger.findings.standing()
        self._has_adopted = True
        return {each.finding.id: each for each in left if _is_in(scope, each.finding)}

    def _read_stores(self, scope: Scope, now: float) -> tuple[list[Store], list[tuple[Store, Run]]]:
        lookback = scope.settings.lookback
        if self._fleet.discovery.roots != scope.settings.stores:
            self._fleet = Fleet(scope.settings.stores)
        followed = self._current.followed()
        for path, run_ids in scope.pinned.items():
            followed[path] = followed.get(path, frozenset()) | run_ids
        interest = Interest(lookback, in_full=scope.thorough, notices_after=scope.notices_after)
        stores, lively = self._fleet.read(now, interest, followed)
        return stores, [
            (store, run)
            for store in lively
            for run in store.runs
            if run.active
            or run.ended_within(lookback, now)
            or run.run_id in followed.get(store.path, ())
        ]

    def _read_about(self, run_ids: list[str]) -> None:
        # An outcome is told along with all that was done about its run before.
        untold = [
            action.run_id for action in self._current.actions if action.progress > action.told
        ]
        self._log = log = self._ledger.actions.with_chains(self._current, [*run_ids, *untold])
        self._sightings.recall(link for run_id in run_ids for link in log.chain(run_id))


def _is_in(scope: Scope, finding: FindingReport) -> bool:
    if finding.run is None:
        return not scope.settings.workspaces
    return scope.watches(finding.run.store) and scope.settings.admits(finding.run.workspace)
