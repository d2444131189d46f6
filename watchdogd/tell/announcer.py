"""Recording each change, and then passing it on. One that the ledger has already is no news."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from watchdogd.core.facts.action_log import Action
from watchdogd.core.facts.model import ERROR_PASSES_WITHIN, Status
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.telling import lifecycle
from watchdogd.core.telling.lifecycle import Moment, Standing
from watchdogd.core.telling.reports import Announcement, Change, UnreadableStore
from watchdogd.ledger import Ledger
from watchdogd.ledger.trouble import LedgerTrouble
from watchdogd.tell.outlets import Outlets

MAX_UNRECORDED = 10_000


class _StoreFault(NamedTuple):
    error: str
    tell_at: float
    is_told: bool = False


class Announcer:
    def __init__(self, ledger: Ledger, outlets: Outlets) -> None:
        self._ledger = ledger
        self._outlets = outlets
        self._unrecorded: deque[Announcement] = deque(maxlen=MAX_UNRECORDED)
        """Told while the ledger could not be written. They are recorded as soon as it can."""
        self._faults_by_store: dict[str, _StoreFault] = {}
        self._warned_of: set[str] = set()
        self._ledger_error: str | None = None

    def tell(
        self,
        before: Mapping[str, Standing],
        moment: Moment,
        untold: Sequence[Action],
        trouble: LedgerTrouble,
    ) -> dict[str, Standing]:
        """Returns the findings that stand now."""
        unreadable = self._tell_of_stores(moment.judgement)
        standing, changes = lifecycle.advance(before, moment)
        changes = [*self._outcomes(untold, moment, trouble), *changes]
        for told, is_news in zip(changes, self._record(changes, moment, trouble), strict=True):
            if told.change is Change.FOUND:
                self._outlets.show(told._replace(known=not is_news))
            elif told.change is Change.ACTED:
                if is_news or _only_holds(told):
                    self._outlets.show(told)
            # The end of one that an earlier process found is told only by whoever records it.
            elif before[told.finding.id].announced or (is_news and self._ledger.writable):
                self._outlets.show(told)
        self._outlets.alert(moment, unreadable, self._ledger, trouble)
        if trouble.error and trouble.error != self._ledger_error:
            self._outlets.warning(f"{trouble.error} Reporting goes on.")
        self._ledger_error = trouble.error
        return standing

    def _outcomes(
        self, untold: Sequence[Action], moment: Moment, trouble: LedgerTrouble
    ) -> list[Announcement]:
        """With a ledger in trouble they wait, since they are safe in it."""
        changing = moment.changing
        already = {name: n for told in self._unrecorded for name, n in _progress(told).items()}
        due = [a for a in untold if a.run_id not in changing and a.progress > already.get(a.id, 0)]
        if due and not trouble.error:
            with trouble.noted():
                behind = self._ledger.actions.findings_behind([action.id for action in due])
                return list(lifecycle.outcomes([a for a in due if a.id in behind], behind, moment))
        return []

    def _record(
        self, changes: list[Announcement], moment: Moment, trouble: LedgerTrouble
    ) -> list[bool]:
        """Whether each is news. With no ledger to ask, telling twice beats not telling."""
        to_write = [told for told in changes if not _only_holds(told)]
        if not self._ledger.writable or not (to_write or self._unrecorded):
            return [True] * len(changes)
        courier = self._outlets.courier_of_changes
        with trouble.noted():
            with self._ledger.writing():
                for told in self._unrecorded:
                    self._write(told)
                news = [not _only_holds(told) and self._write(told) for told in changes]
                for told, is_news in zip(changes, news, strict=True):
                    if courier and is_news and _is_worth_notifying(told):
                        courier.post(told, self._ledger)
            self._unrecorded.clear()
            if courier:
                courier.wake()
            return news

        self._unrecorded += to_write
        news = [
            t.change is not Change.FOUND or t.finding.id not in moment.found_at for t in changes
        ]
        for told, is_news in zip(changes, news, strict=True):
            if courier and is_news and _is_worth_notifying(told):
                courier.carry(told)
        return news

    def _write(self, told: Announcement) -> bool:
        findings = self._ledger.findings
        match told.change:
            case Change.FOUND:
                is_news = findings.add(told)
            case Change.ACTED:
                is_news = self._ledger.actions.mark_told(_progress(told))
            case Change.RESOLVED:
                # A ledger that has replaced a damaged one has never heard of the finding.
                is_news = findings.remove(told.finding.id) or not findings.has_history(told.finding)
        if is_news:
            findings.add_to_history(told)
        return is_news

    def _tell_of_stores(self, judgement: Judgement) -> list[UnreadableStore]:
        """Returns those that it has told are unreadable."""
        before, now, unreadable = self._faults_by_store, judgement.now, []
        self._faults_by_store = {}
        for store in judgement.stores:
            fault = before.get(store.path)
            if store.error:
                if fault is None or fault.error != store.error:
                    wait = ERROR_PASSES_WITHIN if store.error_may_pass else 0.0
                    fault = _StoreFault(store.error, now + wait)
                if not fault.is_told and now >= fault.tell_at:
                    fault = fault._replace(is_told=True)
                    unreadable.append(UnreadableStore(now, store.path, store.error))
                    self._outlets.show(unreadable[-1])
                self._faults_by_store[store.path] = fault
            elif fault and fault.is_told:
                self._outlets.warning(f"{store.path} can be read again.")
            if store.warnings and store.path not in self._warned_of:
                self._warned_of.add(store.path)
                self._outlets.warning(f"{store.path}: {' '.join(store.warnings)}")
        return unreadable


def _progress(told: Announcement) -> dict[int, int]:
    """How far it tells of each action, as `Action.progress` counts."""
    actions = (*told.new_actions, *told.ended_resends)
    return {each.id: 2 if each.new_run_status else 1 for each in actions if each.id is not None}


def _only_holds(told: Announcement) -> bool:
    """Such news goes to the log alone."""
    return told.change is Change.ACTED and not _progress(told)


def _is_worth_notifying(told: Announcement) -> bool:
    if told.change is Change.ACTED:
        # Whoever heard that a resend began need not hear that it went well.
        went_badly = any(each.new_run_status != Status.FINISHED for each in told.ended_resends)
        if not went_badly and all(each.hold or each.verdict for each in told.new_actions):
            return False
    return told.finding.is_problem
