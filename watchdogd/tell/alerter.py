"""Keeping track of what a person has been asked to do, for `notify.only_when_needed`.

The ledger has the last alert for each key. So a restart, the next scan or another watchdogd repeats
none of them, and can tell of their end.
"""

import os
from collections.abc import Callable, Iterator, Sequence

import psutil

from watchdogd.config.settings import Settings
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.facts.pauses import pause_on
from watchdogd.core.judging.findings import Kind
from watchdogd.core.judging.processes import PREFIX
from watchdogd.core.telling.alerts import endings, wording
from watchdogd.core.telling.alerts.alert import Alert, Stage
from watchdogd.core.telling.alerts.endings import Ending
from watchdogd.core.telling.alerts.needs import Need, needs
from watchdogd.core.telling.alerts.next_step import next_step
from watchdogd.core.telling.lifecycle import Moment
from watchdogd.core.telling.reports import UnreadableStore
from watchdogd.ledger import Ledger
from watchdogd.ledger.trouble import LedgerTrouble
from watchdogd.tell.commands import spelt_out


class Alerter:
    def __init__(
        self,
        settings: Settings,
        post: Callable[[Alert, Ledger], None],
        carry: Callable[[Alert], None],
    ) -> None:
        """`post` sends by way of the ledger, and `carry` without it."""
        self._settings, self._post, self._carry = settings, post, carry
        self._last: dict[str, Alert] = {}
        """By key."""
        self._open: dict[str, Alert] = {}
        """By topic: the latest alert that awaits its end."""
        self._unrecorded: list[Alert] = []
        """Sent while the ledger could not be written."""
        self._has_loaded = False
        self._processes_seen: set[str] = set()
        self._last_sweep: tuple[Moment, Ledger] | None = None

    def after_sweep(
        self,
        moment: Moment,
        unreadable: Sequence[UnreadableStore],
        ledger: Ledger,
        trouble: LedgerTrouble,
    ) -> bool:
        """Returns whether anything was sent. `unreadable` are the stores that just became so."""
        self._last_sweep = moment, ledger
        if not self._has_loaded and not trouble.error:
            with trouble.noted():
                self._remember([*ledger.outbox.last_alerts(), *self._last.values()])
                self._has_loaded = True
        needed = list(needs(moment, self._last))
        alerts = [
            *self._endings(needed, moment),
            *self._beginnings(needed, moment, ledger, trouble),
            *map(self._for_store, unreadable),
        ]
        return self._send(alerts, ledger, trouble)

    def before_exit(self) -> None:
        if self._last_sweep:
            (moment, ledger), trouble = self._last_sweep, LedgerTrouble()
            needed = list(needs(moment, self._last, is_exiting=True))
            self._send(list(self._beginnings(needed, moment, ledger, trouble)), ledger, trouble)

    def _beginnings(
        self, needed: list[Need], moment: Moment, ledger: Ledger, trouble: LedgerTrouble
    ) -> Iterator[Alert]:
        judgement, settings = moment.judgement, self._settings
        for need in needed:
            earlier = self._last.get(need.key)
            if earlier and (earlier.stage is not Stage.OVER or need.is_final):
                continue
            is_all_paused = False
            if need.hold is HoldCode.PAUSED:
                with trouble.noted():
                    is_all_paused = bool(pause_on([], ledger.pauses.in_force(judgement.now)))
            step = next_step(need, is_all_paused=is_all_paused)
            store = need.finding.case.store if step.names_run else None
            command = spelt_out(step.command, settings, store)
            alert = wording.for_need(need, step.purpose, command, moment, settings.secrets)
            if judgement.is_part_of_outage(need.finding) and not need.has_obstacle:
                command = spelt_out(("watchdogd", "report"), settings)
                yield wording.for_outage(need, command, moment)
                alert = alert._replace(is_silent=True)
            yield alert

    def _for_store(self, store: UnreadableStore) -> Alert:
        return wording.for_store(store, spelt_out(("watchdogd", "doctor"), self._settings))

    def _endings(self, needed: list[Need], moment: Moment) -> Iterator[Alert]:
        still_needed = {need.topic for need in needed if not need.is_final}
        self._processes_seen |= {topic for topic in still_needed if topic.startswith(PREFIX)}
        waiting = {topic: a for topic, a in self._open.items() if topic not in still_needed}
        if not waiting:
            return
        ended = dict(endings.of_jobs(waiting, moment))
        for topic, alert in waiting.items():
            if ending := self._other_ending(alert, moment, ended):
                ended[topic] = ending
        for alert in self._last.values() if ended else ():
            if alert.is_open and (ending := ended.get(alert.topic)):
                command = ending.command and spelt_out(ending.command, self._settings)
                over = wording.for_ending(alert, ending, command or None, moment)
                yield over._replace(is_silent=alert is not waiting[alert.topic] or alert.is_silent)

    def _other_ending(
        self, alert: Alert, moment: Moment, jobs_ended: dict[str, Ending]
    ) -> Ending | None:
        told = alert.told
        if isinstance(told, UnreadableStore):
            return endings.of_store(told, moment, exists=os.path.lexists(told.path))
        if told.finding.kind is Kind.OUTAGE:
            undone = [each for topic, each in self._open.items() if topic not in jobs_ended]
            return endings.of_outage(alert, undone, moment)
        if not alert.topic.startswith(PREFIX):
            return None
        if not psutil.pid_exists(int(alert.topic.removeprefix(PREFIX))):
            return Ending("The program has ended")
        # What is known of a process is not in the ledger, so only one who saw it can miss it.
        is_mended = alert.topic in self._processes_seen
        return Ending("The program no longer has this problem") if is_mended else None

    def _send(self, alerts: list[Alert], ledger: Ledger, trouble: LedgerTrouble) -> bool:
        """With no ledger to ask, telling twice beats not telling."""
        first_of_key = {alert.key: alert for alert in reversed(alerts)}
        news = [a for a in alerts if a is first_of_key[a.key] and a.is_news(self._last.get(a.key))]
        if not news and not self._unrecorded:
            return False
        self._remember([*self._last.values(), *news])
        if not trouble.error:
            with trouble.noted():
                with ledger.writing():
                    for alert in self._unrecorded:
                        ledger.outbox.note_alert(alert)
                    for alert in news:
                        if ledger.outbox.note_alert(alert) and not alert.is_silent:
                            self._post(alert, ledger)
                self._unrecorded = []
                return bool(news)
        self._unrecorded += news
        for alert in news:
            if not alert.is_silent:
                self._carry(alert)
        return bool(news)

    def _remember(self, alerts: list[Alert]) -> None:
        """As the ledger does, it forgets those that are older than `keep_history`."""
        alerts.sort(key=lambda alert: alert.told.at)
        keep_for = max(self._settings.keep_history, 2 * self._settings.lookback)
        oldest = alerts[-1].told.at - keep_for if alerts else 0.0
        self._last = {alert.key: alert for alert in alerts if alert.told.at >= oldest}
        # An agent's end is told under an alert that was sent, if it had one.
        awaiting = sorted(self._last.values(), key=lambda alert: not alert.is_silent)
        self._open = {alert.topic: alert for alert in awaiting if alert.is_open}
