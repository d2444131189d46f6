"""The problems that nothing will be done about for now. The daemon does not judge them again.

A problem is set aside after a sweep has judged it and told of it. Each later sweep only checks that
what it was judged by is still the same. If anything differs, that very sweep judges it afresh.
Nothing is ever done about a problem while it is set aside.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.facts.action_log import Action
from watchdogd.core.facts.model import Run
from watchdogd.core.facts.owners import Holders, Process
from watchdogd.core.judging import rules
from watchdogd.core.judging.findings import Case, Finding, Kind
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.judging.outage import Outage
from watchdogd.core.telling.lifecycle import Standing
from watchdogd.core.telling.reports import ActionReport, FindingReport, report_finding, report_holds
from watchdogd.core.text import HOUR
from watchdogd.owners import bridges, processes
from watchdogd.owners.holders import Owners, RunKey
from watchdogd.sweep.decide import waits_for_its_turn
from watchdogd.sweep.read import Snapshot

JUDGED_EVERY = HOUR
"""Even if nothing seems to have changed."""

_LASTING = frozenset({
    HoldCode.ATTEMPTS, HoldCode.CEILING, HoldCode.CLOSED, HoldCode.ERROR_CLASS, HoldCode.LOCAL_FS,
    HoldCode.NO_API_KEY, HoldCode.NO_CHECKPOINT, HoldCode.NO_MODEL, HoldCode.NO_TOOLS,
    HoldCode.NO_WORKSPACE, HoldCode.OWN_OPTIONS, HoldCode.OWNER_ALIVE, HoldCode.PASSED_ON,
    HoldCode.PAUSED, HoldCode.TOO_OLD, HoldCode.TURN_ENDED,
})  # fmt: skip
"""The holds that cannot lift before their `until`, unless something that we check has changed."""
_BY_OTHER_ACTIONS = frozenset({HoldCode.MAX_ACTIONS, HoldCode.DRY_RUN})
"""The same, but what is done about any other run can change them too."""


class _Problem(NamedTuple):
    finding: Finding
    report: FindingReport | None
    """None if an outage is reported in its place."""
    holds: tuple[ActionReport, ...]
    facts: tuple[object, ...]
    """See `_facts_of`."""
    hold_ends_at: float
    until: float
    """When time alone may change it."""
    depends_on_other_actions: bool
    has_owner: bool
    """Its owner is not known to be gone."""
    missing_folder: str | None
    """Its workspace, if a resend is held for the lack of that."""


class Backlog:
    def __init__(self) -> None:
        self._problems: dict[RunKey, _Problem] = {}
        self._taken_back: list[_Problem] = []
        """By this sweep."""
        self._owners = Owners()
        self._conditions: tuple[object, ...] = ()
        self._actions: Sequence[Action] = ()
        self._outage_id: str | None = None
        self._swept_at = 0.0

    @property
    def runs(self) -> Mapping[RunKey, object]:
        return self._problems

    def take_back_all(self) -> None:
        self._taken_back += self._problems.values()
        self._problems = {}

    def leave_out(self, snapshot: Snapshot, settings: Settings) -> Snapshot:
        """The snapshot, with each unchanged problem moved from `runs` to `set_aside`."""
        conditions = (settings, snapshot.pauses, snapshot.clock_stepped_at)
        if conditions != self._conditions:
            self.take_back_all()
        self._conditions = conditions
        is_unchanged = self._check_against(snapshot)
        before, self._problems, to_judge = self._problems, {}, []
        for store, run in snapshot.runs:
            key = (store.path, run.run_id)
            if (problem := before.get(key)) and is_unchanged(problem, run):
                self._problems[key] = before.pop(key)
            else:
                to_judge.append((store, run))
        self._taken_back += before.values()
        set_aside = {key: problem.finding.case for key, problem in self._problems.items()}
        return snapshot._replace(runs=to_judge, set_aside=set_aside)

    def _check_against(self, snapshot: Snapshot) -> Callable[[_Problem, Run], bool]:
        has_other_actions = snapshot.log.actions != self._actions
        owned = [each.finding.case.store for each in self._problems.values() if each.has_owner]
        holders = self._owners.holders_of(owned)
        carries_on = cache(_carries_on)

        def is_unchanged(problem: _Problem, run: Run) -> bool:
            return (
                snapshot.now < problem.until
                and problem.facts == _facts_of(run, snapshot)
                and not (problem.depends_on_other_actions and has_other_actions)
                and not (problem.missing_folder and os.path.isdir(problem.missing_folder))
                and not (
                    problem.has_owner and _owner_changed(problem.finding.case, holders, carries_on)
                )
            )

        return is_unchanged

    def fits(self, outage: Outage | None) -> bool:
        """Whether the problems were set aside under this outage, or likewise under none."""
        if not self._problems:
            return True
        if outage is None or outage.id != self._outage_id:
            return outage is None and self._outage_id is None
        return all(
            outage.covers(each.finding.case.run) == (each.report is None)
            for each in self._problems.values()
        )

    def with_reports(self, fresh: list[FindingReport]) -> list[FindingReport]:
        """`fresh`, and the reports of the problems that are set aside."""
        problems = self._problems.values()
        if self._outage_id and problems:
            outage, *others = fresh
            holds = (held for each in problems if each.report is None for held in each.holds)
            fresh = [outage._replace(actions=(*holds, *outage.actions)), *others]
        return [*fresh, *(each.report for each in problems if each.report)]

    def up_to_date(
        self, standing: Mapping[str, Standing], secrets: Sequence[str]
    ) -> Mapping[str, Standing]:
        """A problem that ends is told as it stood at the last sweep, with the times of then."""
        updated = dict(standing)
        for problem in self._taken_back:
            finding = rules.judge(problem.finding.case._replace(now=self._swept_at))
            if finding and (known := standing.get(finding.id)):
                updated[finding.id] = known._replace(finding=report_finding(finding, secrets))
        return updated

    def set_aside(
        self,
        snapshot: Snapshot,
        judgement: Judgement,
        decisions: Sequence[Decision],
        standing: Mapping[str, Standing],
    ) -> None:
        """Add those that this sweep has judged and told of, and that can now be left alone."""
        self._taken_back, self._swept_at = [], snapshot.now
        self._actions = snapshot.log.actions
        self._outage_id = judgement.outage.id if judgement.outage else None
        steps: defaultdict[RunKey, list[Decision]] = defaultdict(list)
        for decision in decisions:
            steps[decision.intent.store, decision.intent.run_id].append(decision)
        # The cap keeps room for such a resend, and may free it without any new action.
        keeps_room = any(map(waits_for_its_turn, decisions))
        for finding in judgement.findings:
            key = (finding.case.store.path, finding.case.run.run_id)
            known = standing.get(judgement.reported_id(finding))
            if known and _can_be_left(finding, steps[key]):
                report = None if judgement.is_part_of_outage(finding) else known.finding
                problem = _problem(finding, report, steps[key], snapshot)
                if not (problem.depends_on_other_actions and keeps_room):
                    self._problems[key] = problem

    @property
    def hold_ends_at(self) -> float:
        """The first moment at which one of their holds runs out."""
        return min((each.hold_ends_at for each in self._problems.values()), default=math.inf)


def _facts_of(run: Run, snapshot: Snapshot) -> tuple[object, ...]:
    """What the store, the ledger and the attached programs say of the run."""
    log, attached = snapshot.log, snapshot.attached
    record = attached.of_chain(log.chain(run.run_id)) if attached.all else None
    resumer = attached.resumers.get(run.agent_id)
    return run, log.on(run.run_id), log.resend_behind(run.run_id), record, resumer


def _can_be_left(finding: Finding, steps: Sequence[Decision]) -> bool:
    case = finding.case
    has_crashed = finding.kind is Kind.STUCK_RUN and case.owner_gone
    if not (has_crashed or finding.kind is Kind.FAILED_RUN) or not case.run.is_latest:
        return False
    has_program_in_play = case.driver.record or case.resumer or case.has_lost_bridge or case.stop
    if has_program_in_play or case.evidence.abandoned_bridge or case.evidence.holders.unlocked:
        return False
    return all(step.hold and step.hold.code in _LASTING | _BY_OTHER_ACTIONS for step in steps)


def _problem(
    finding: Finding, report: FindingReport | None, steps: Sequence[Decision], snapshot: Snapshot
) -> _Problem:
    case, run = finding.case, finding.case.run
    holds = [step.hold for step in steps if step.hold]
    codes = {hold.code for hold in holds}
    # A failure then ages out, and any run is then too old for a resend.
    too_old_at = finding.due_at + case.lookback
    hold_ends_at = min((hold.until for hold in holds if hold.until), default=math.inf)
    lacks_folder = HoldCode.NO_WORKSPACE in codes and not run.folder_is_unknown
    return _Problem(
        finding,
        report,
        report_holds(steps),
        _facts_of(run, snapshot),
        hold_ends_at,
        until=min(
            hold_ends_at,
            too_old_at if too_old_at >= case.now else math.inf,
            case.now + JUDGED_EVERY,
        ),
        depends_on_other_actions=bool(codes & _BY_OTHER_ACTIONS),
        has_owner=not case.owner_gone,
        missing_folder=run.folder if lacks_folder else None,
    )


def _carries_on(known: Process) -> bool:
    process = processes.still(known)
    return process is not None and not process.stopped and not bridges.is_abandoned(process)


def _owner_changed(
    case: Case, holders: Mapping[str, Holders], carries_on: Callable[[Process], bool]
) -> bool:
    """Whether a process that may be the owner has ended, or has closed the store."""
    before, now = case.evidence.holders, holders[case.store.path]
    return (now.doubt, now.unlocked) != (before.doubt, before.unlocked) or any(
        not carries_on(each) or (each in before.processes and each not in now.processes)
        for each in case.evidence.suspects
    )
