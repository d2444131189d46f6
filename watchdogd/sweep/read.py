"""The first stage: the ledger, then the attached programs, and then the stores."""

import math
from collections.abc import Callable, Collection, Container, Mapping
from types import MappingProxyType
from typing import NamedTuple

from watchdogd.core.deciding.gate.pacing import CAP_WINDOW
from watchdogd.core.deciding.gate.safety import RECOVERY
from watchdogd.core.facts.action_log import ActionLog, Via
from watchdogd.core.facts.attachment import State
from watchdogd.core.facts.gaps import EVERY_RUN, Gap
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.facts.pauses import Pause
from watchdogd.core.judging.findings import Case
from watchdogd.core.telling.lifecycle import Standing
from watchdogd.core.telling.reports import FindingReport
from watchdogd.ledger import Ledger
from watchdogd.ledger.trouble import LedgerTrouble
from watchdogd.owners.attached.programs import Attached, Programs
from watchdogd.owners.processes import ProcessTable
from watchdogd.stores.fleet import Fleet, is_start
from watchdogd.stores.source import Interest
from watchdogd.sweep.gaps import Gaps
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
    pauses: list[Pause]
    stores: list[Store]
    runs: list[tuple[Store, Run]]
    """Those in scope that are active, recent or followed, and any that the scope pins."""
    active_and_recent: list[tuple[Store, Run]]
    """Those that were read, whether or not they are in scope or are to be judged."""
    in_scope: Callable[[Store, Run], bool]
    watches: Callable[[str], bool]
    """Whether the store at that path is one that we read, or would if it were there."""
    attached: Attached
    fleet: Fleet
    processes: ProcessTable
    set_aside: Mapping[tuple[str, str], Case] = MappingProxyType({})
    """By store and id: the runs that the backlog has taken out of `runs`, as last judged."""


class Reader:
    """While the ledger cannot be read, it goes by what that last said."""

    def __init__(self, ledger: Ledger, sightings: Sightings, gaps: Gaps) -> None:
        self._ledger = ledger
        self._sightings = sightings
        self._gaps = gaps
        self._programs = Programs(ledger.state_dir)
        self._attached_stores: dict[str, float] = {}
        """Each with when a record last named it."""
        self._fleet = Fleet(())
        self.stores: list[Store] = []
        """As they were last read."""
        self._current = self._log = ActionLog()
        self._found_at: dict[str, float] = {}
        self._pauses: list[Pause] = []
        self._has_adopted = False
        self._clock_stepped_at = 0.0
        self._step_is_saved = True

    def clock_stepped(self, now: float, before: float = math.inf) -> None:
        """What was read by the old clock is read again by the new."""
        if before < now:
            self._gaps.add(Gap(EVERY_RUN, before, now))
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
        set_aside: Container[tuple[str, str]] = (),
    ) -> Snapshot:
        # The ledger comes first: a store older than it would show a cancelled run as still stuck.
        if not trouble.error:
            with trouble.noted():
                self._read_ledger(scope, standing, now)
        attached = self._programs.look()
        also = self._stores_of(attached, scope, now)

        def watches(store: str) -> bool:
            return store in also or is_start(store) or scope.watches(store)

        if not trouble.error:
            with trouble.noted():
                standing = {**self._adopted(scope, watches), **standing}
        followed = self._followed(scope, attached)
        if scope.reads_only_pinned:
            self._look_in((), frozenset({*scope.pinned, *filter(watches, followed)}))
        else:
            self._look_in(scope.settings.stores, also)
        stores, runs = self._read_stores(scope, followed, set_aside, now)
        if not trouble.error:
            with trouble.noted():
                self._read_about(runs, set_aside)
        log = self._log

        def in_scope(store: Store, run: Run) -> bool:
            if not scope.settings.admits(run.folder):
                return False
            if scope.includes is None or scope.includes(
                store, run, attached.by_run.get(run.run_id)
            ):
                return True
            resend = log.resend_behind(run.run_id)
            return resend is not None and resend.id in own_actions

        def is_wanted(store: Store, run: Run) -> bool:
            if attached.is_of_hung_send(run):
                return False
            if scope.judges_only_pinned and run.run_id not in followed.get(store.path, ()):
                record = attached.by_run.get(run.run_id)
                return not run.active and record is not None and record.awaited_run == run.run_id
            blocks_us = run.active and scope.is_ours(attached.resumers.get(run.agent_id))
            return in_scope(store, run) or scope.pins(store, run) or blocks_us

        placed = ((store, self._completed(run, attached, now)) for store, run in runs)
        return Snapshot(
            now=now,
            log=log,
            standing=standing,
            found_at={name: each.found_at for name, each in standing.items()} | self._found_at,
            clock_stepped_at=self._clock_stepped_at,
            pauses=self._pauses,
            stores=stores,
            runs=[(store, run) for store, run in placed if is_wanted(store, run)],
            active_and_recent=runs,
            in_scope=in_scope,
            watches=watches,
            attached=attached,
            fleet=self._fleet,
            processes=ProcessTable(),
        )

    def _completed(self, run: Run, attached: Attached, now: float) -> Run:
        """With what its store does not say of it."""
        record = attached.of_chain(self._log.chain(run.run_id)) if attached.all else None
        if run.call and run.active and not (record and record.is_alive):
            # Its program was killed, and has left nothing that could block an agent.
            run = run._replace(status=Status.CANCELLED, ended_at=run.updated_at)
        if record and (sent := record.recorded).model:
            run = run._replace(model=sent.model, model_params=sent.model_params)
        if record and run.folder_is_unknown:
            run = run._replace(program_cwd=record.cwd)
        if record and run.active and record.awaited_run == run.run_id:
            run = run._replace(unstored_activity_at=min(record.active_at, now))
        return self._sightings.placed(run, self._log)

    def _stores_of(self, attached: Attached, scope: Scope, now: float) -> frozenset[str]:
        """A record goes when its run finishes, and its store stays of interest for `lookback`."""
        taken = [record for record in attached.all if scope.takes_store_of(record)]
        named = {record.store for record in taken}
        if scope.settings.finds_attached_stores and scope.adopts:
            named |= {action.store for action in self._current.actions if action.via is Via.PROGRAM}
        since = now - scope.settings.lookback
        kept = {path: at for path, at in self._attached_stores.items() if at >= since}
        self._attached_stores = kept | dict.fromkeys(named, now)
        starts = {record.store for record in taken if record.is_start}
        return frozenset(
            path for path in self._attached_stores if path in starts or not is_start(path)
        )

    def _read_ledger(self, scope: Scope, standing: Mapping[str, Standing], now: float) -> None:
        ledger, settings = self._ledger, scope.settings
        if not self._step_is_saved and ledger.writable:
            ledger.observations.set_clock_stepped_at(self._clock_stepped_at)
            self._step_is_saved = True
        resends = [each.resend for each in settings.every_variant().values()]
        longest_outage = max(each.outage_wait + each.cooldown for each in resends)
        with ledger.reading():
            self._current = ledger.actions.current(
                closed_since=now - max(CAP_WINDOW, *(each.cooldown for each in resends)),
                owing_since=now - settings.lookback,
                probed_since=now - longest_outage - settings.lookback,
            )
            self._found_at = ledger.findings.found_at(apart_from=standing)
            self._pauses = ledger.pauses.in_force(now)
            stepped_at = ledger.observations.clock_stepped_at()
        # A step far in the future was followed by one back, which no daemon saw.
        if self._step_is_saved and 0 < stepped_at < now + RECOVERY:
            self._clock_stepped_at = stepped_at

    def _adopted(self, scope: Scope, watches: Callable[[str], bool]) -> dict[str, Standing]:
        """Only at the start, or two watchdogds would keep resolving each other's findings."""
        if self._has_adopted or not scope.adopts:
            return {}
        left = self._ledger.findings.standing()
        self._has_adopted = True
        return {each.finding.id: each for each in left if _is_in(scope, watches, each.finding)}

    def _look_in(self, roots: tuple[str, ...], also: frozenset[str]) -> None:
        if self._fleet.discovery.roots != roots:
            self._fleet = Fleet(roots)
        self._fleet.also = also

    def _followed(self, scope: Scope, attached: Attached) -> dict[str, frozenset[str]]:
        """By store, the runs that are read however long ago they ended."""
        followed = self._current.followed()
        if kept_back := {
            each.awaited_run for each in attached.all if each.state is State.KEPT_BACK
        }:
            for store in self.stores:
                if own := {run.run_id for run in store.runs} & kept_back:
                    followed[store.path] = followed.get(store.path, frozenset()) | own
        for path, run_ids in scope.pinned.items():
            followed[path] = followed.get(path, frozenset()) | run_ids
        return followed

    def _read_stores(
        self,
        scope: Scope,
        followed: Mapping[str, frozenset[str]],
        set_aside: Container[tuple[str, str]],
        now: float,
    ) -> tuple[list[Store], list[tuple[Store, Run]]]:
        lookback = scope.settings.lookback
        interest = Interest(
            lookback,
            in_full=scope.thorough,
            notices_after=scope.notices_after,
            text_after=min(each.budgets.loop for each in scope.settings.every_variant().values()),
        )
        self.stores, lively = self._fleet.read(now, interest, followed, set_aside)
        # Such a record goes when its call returns, which may be just as we read it.
        self.stores = [s for s in self.stores if s.abilities.is_the_sdks or not s.error_may_pass]
        return self.stores, [
            (store, run)
            for store in lively
            for run in store.runs
            if (run.active if run.ended_at is None else now - run.ended_at <= lookback)
            or run.run_id in followed.get(store.path, ())
        ]

    def _read_about(
        self, runs: list[tuple[Store, Run]], set_aside: Container[tuple[str, str]]
    ) -> None:
        run_ids = [run.run_id for _, run in runs]
        # An outcome is told along with all that was done about its run before.
        untold = [
            action.run_id for action in self._current.actions if action.progress > action.told
        ]
        self._log = log = self._ledger.actions.with_chains(self._current, [*run_ids, *untold])
        # Nothing more is seen of a run that is set aside, but a person may still name its folder.
        may_have_news = [
            run.run_id
            for store, run in runs
            if (store.path, run.run_id) not in set_aside or not run.workspace.startswith("/")
        ]
        links, in_view = (link for each in may_have_news for link in log.chain(each)), set(run_ids)
        self._sightings.recall(links, keep=in_view)
        self._gaps.recall(may_have_news, keep=in_view)


def _is_in(scope: Scope, watches: Callable[[str], bool], finding: FindingReport) -> bool:
    if finding.run is None:
        return not scope.settings.workspaces
    is_of_program = not finding.run.store
    return (is_of_program or watches(finding.run.store)) and scope.settings.admits(
        finding.run.workspace
    )
