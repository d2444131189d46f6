"""What is going on now, and what will happen next. It never acts."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from watchdogd import config
from watchdogd.config.settings import Settings
from watchdogd.config.shared import settings_json
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.errors import LedgerError
from watchdogd.core.facts.attachment import Attachment
from watchdogd.core.facts.model import Run, Store
from watchdogd.core.judging.findings import Kind
from watchdogd.core.judging.processes import LEVELS, PREFIX
from watchdogd.core.telling.reports import FindingReport
from watchdogd.ledger.heartbeat import Mode
from watchdogd.owners import processes
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweeper
from watchdogd.tell.outlets import Outlets
from watchdogd.tools.in_force import InForce, Supervisor, in_force
from watchdogd.tools.line import Line, Look


class Board:
    """All that one screen shows."""

    def __init__(
        self,
        used: InForce,
        look: Look,
        supervised: Sequence[Look],
        only_in: tuple[str, ...],
        recorded: list[FindingReport],
    ) -> None:
        self.used, self.sweep = used, (sweep := look.sweep)
        admits = replace(used.settings, workspaces=only_in).admits
        lines = {_key(line): line for line in _lines(look)}
        for each in supervised:
            comes_first = used.comes_before_daemon(each.settings)
            lines |= {_key(e): e for e in _lines(each) if comes_first or _key(e) not in lines}
        shown = (line for line in lines.values() if admits(line.case.run.folder))
        self.lines = sorted(shown, key=lambda line: line.urgency)
        sweeps = [each.sweep for each in (look, *supervised)]
        self.stores_read = len(
            {s.path for e in sweeps for s in e.judgement.sdk_stores if not s.error}
        )
        self.pauses = list(dict.fromkeys(pause for each in sweeps for pause in each.pauses))
        about_processes = {
            each.id: each for each in (*recorded, *sweep.reports) if _is_of_process(each)
        }
        self.processes = [e for e in about_processes.values() if e.run and admits(e.run.workspace)]
        """The findings about them."""
        self.unreadable = [store for store in sweep.judgement.stores if store.error]
        reports = (report for each in sweeps for report in each.reports)
        self.outage = next((each for each in reports if each.kind is Kind.OUTAGE), None)


def _key(line: Line) -> tuple[str, str]:
    return line.case.store.path, line.case.run.run_id


def _lines(look: Look) -> Iterator[Line]:
    """Of the active runs, and the ended ones that have a problem or whose program still waits."""
    findings = {run_id: report for report in look.sweep.reports for run_id in report.run_ids}
    decisions: defaultdict[str, list[Decision]] = defaultdict(list)
    for decision in look.sweep.decisions:
        decisions[decision.intent.run_id].append(decision)
    for case in look.sweep.judgement.cases:
        run = case.run
        if run.active or run.is_latest:
            line = Line(case, findings.get(run.run_id), decisions.get(run.run_id, []), look)
            if run.active or case.driver.keeps_ending_back or line.has_problem:
                yield line


class Lookout:
    """It keeps what it has read, so a second look costs only what has changed."""

    def __init__(self, flags: config.Flags, warn: Callable[[str], None]) -> None:
        self._flags = flags
        own = config.load_what_is_right(flags)
        self._only_in = own.workspaces
        self._state_dir, self._outlets = own.state_dir, Outlets(lambda told: None, warn)
        self._sweeper = Sweeper(own.state_dir, self._outlets)
        self._for_supervisors: dict[str, Sweeper] = {}

    def look(self, used: InForce | None = None) -> Board:
        used = used or in_force(self._flags)
        sweep = self._sweeper.sweep(_scope(used.settings)._replace(sees_programs=True), time.time())
        watched_by: Mode | None = "daemon" if used.are_the_daemons else None
        look = Look(sweep, used.settings, watched_by, bool(used.spoken_for and not used.daemon))
        return Board(used, look, self._supervised(used), self._only_in, self._recorded())

    def _supervised(self, used: InForce) -> list[Look]:
        """Any number of `watchdogd run`s with the same settings share one look."""
        alike: defaultdict[str, list[Supervisor]] = defaultdict(list)
        for each in used.spoken_for:
            alike[json.dumps(settings_json(each.settings))].append(each)
        self._for_supervisors = {
            key: self._for_supervisors.get(key) or Sweeper(self._state_dir, self._outlets)
            for key in alike
        }
        return [_look_for(group, self._for_supervisors[key]) for key, group in alike.items()]

    def _recorded(self) -> list[FindingReport]:
        """What a daemon has learned by following a process, which one look cannot show."""
        with suppress(LedgerError):
            return [*filter(_is_still_so, self._sweeper.ledger.findings.about_processes())]
        return []


def _scope(settings: Settings) -> Scope:
    return Scope(settings, records=False, adopts=False, shows_waits=True, notices_after=math.inf)


def _look_for(supervisors: Sequence[Supervisor], sweeper: Sweeper) -> Look:
    def includes(store: Store, run: Run, record: Attachment | None) -> bool:
        return any(each.watches(run.run_id, record) for each in supervisors)

    stores = tuple(sorted({store for each in supervisors for store in each.stores}))
    settings = replace(supervisors[0].settings, stores=stores)
    sweep = sweeper.sweep(_scope(settings)._replace(includes=includes), time.time())
    return Look(sweep, settings, "run")


def _is_of_process(finding: FindingReport) -> bool:
    return finding.kind in LEVELS


def _is_still_so(finding: FindingReport) -> bool:
    """Going by whether its process still runs. `since` is when that started."""
    process = processes.process(int((finding.run_id or "").removeprefix(PREFIX)))
    return process is not None and process.predates((finding.since or 0.0) + 1)
