"""A finding's life: found, acted on and resolved, with each change said once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.facts.action_log import Action, ActionLog, Verdict
from watchdogd.core.facts.model import ACTIVE, Run, Status, Store
from watchdogd.core.judging.findings import Case, Cause, Kind
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.judging.outage import output_since
from watchdogd.core.telling.reports import (
    ActionReport,
    Announcement,
    Change,
    FindingReport,
    OutageReport,
    Resolution,
    RunReport,
    Sequel,
    report_action,
    report_taken,
)
from watchdogd.core.text import is_under


class Standing(NamedTuple):
    """A finding that has been found, and not yet resolved."""

    found_at: float
    finding: FindingReport
    announced: bool = False
    """False for one that an earlier process found, until this one has seen it too."""
    holds_told: frozenset[tuple[str, str, str | None]] = frozenset()


class Moment(NamedTuple):
    """How things are at the end of a sweep."""

    judgement: Judgement
    reports: Sequence[FindingReport]
    log: ActionLog
    found_at: Mapping[str, float]
    """By finding, for those that some watchdogd has found before."""
    watches: Callable[[str], bool]
    """Whether the store at that path is one that we would still read."""

    @property
    def changing(self) -> set[str]:
        """The runs with an action under way. They are between states, and none of those is news."""
        return {action.run_id for action in self.log.open if action.under_way}


class _Index:
    """So that a thousand findings that end together do not each search every store."""

    def __init__(self, moment: Moment) -> None:
        self._judgement, self._reports = moment.judgement, moment.reports

    @cached_property
    def stores(self) -> dict[str, Store]:
        return {store.path: store for store in self._judgement.stores}

    @cached_property
    def unreadable(self) -> list[str]:
        return [store.path for store in self._judgement.stores if store.error]

    @cached_property
    def runs(self) -> dict[str, Run]:
        stores = reversed(self._judgement.stores)
        return {run.run_id: run for store in stores for run in store.runs}

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.run.run_id: case for case in reversed(self._judgement.cases)}

    @cached_property
    def problems(self) -> dict[str, FindingReport]:
        """By run."""
        reports = (each for each in reversed(self._reports) if each.is_problem)
        return {run_id: report for report in reports for run_id in report.run_ids}


def advance(
    before: Mapping[str, Standing], moment: Moment
) -> tuple[dict[str, Standing], list[Announcement]]:
    """The findings that stand now, and what has changed."""
    now, changing = moment.judgement.now, moment.changing
    current: dict[str, FindingReport] = {}
    for report in moment.reports:
        current.setdefault(report.id, report)

    standing, changes, index = dict(before), [], _Index(moment)
    for old in (each.finding for name, each in before.items() if name not in current):
        if old.run_id not in changing and (resolution := _resolution(old, moment, index)):
            del standing[old.id]
            taken = report_taken(moment.log, old.run_id or "")
            ended = old._replace(actions=taken)
            resolved = Announcement(Change.RESOLVED, now, ended, resolution=resolution)
            changes.append(resolved._replace(sequel=_sequel(old, index)))

    for report in current.values():
        if (known := standing.get(report.id)) and known.finding is report and known.announced:
            continue
        passing = report.run_id in changing and report.kind is Kind.INTERRUPTED_RUN
        if passing or report.kind is Kind.MANUAL:
            continue
        known = known or Standing(moment.found_at.get(report.id, now), report)
        holds = _new_holds(known, report)
        standing[report.id] = Standing(known.found_at, report, True, known.holds_told.union(holds))
        if holds or not known.announced:
            change = Change.ACTED if known.announced else Change.FOUND
            changes.append(Announcement(change, now, report, tuple(holds.values())))
    return standing, changes


def _new_holds(
    known: Standing, report: FindingReport
) -> dict[tuple[str, str, str | None], ActionReport]:
    return {
        key: held
        for held in report.actions
        if held.hold not in (HoldCode.BUSY, HoldCode.PROBING)
        and (key := (held.run_id, held.name, held.hold)) not in known.holds_told
    }


def outcomes(
    untold: Sequence[Action], behind: Mapping[int, FindingReport], moment: Moment
) -> Iterator[Announcement]:
    """One for each run with news. `behind` has the finding that led to each action."""
    by_run: dict[str, list[Action]] = {}
    for action in untold:
        by_run.setdefault(action.run_id, []).append(action)
    holds = [held for report in moment.reports for held in report.actions] if by_run else []
    for run_id, actions in by_run.items():
        so_far = report_taken(moment.log, run_id) + tuple(h for h in holds if h.run_id == run_id)
        yield Announcement(
            Change.ACTED,
            moment.judgement.now,
            behind[actions[-1].id]._replace(actions=so_far),
            new_actions=tuple(report_action(action) for action in actions if not action.told),
            ended_resends=tuple(report_action(action) for action in actions if action.told),
        )


def _resolution(finding: FindingReport, moment: Moment, index: _Index) -> Resolution | None:
    """How a finding that no longer holds came to an end; None if we cannot tell that it has."""
    if isinstance(finding.subject, OutageReport):
        return _of_outage(finding.subject, moment.judgement, moment.log)
    return _of_run(finding, finding.subject, moment, index)


def _of_outage(outage: OutageReport, judgement: Judgement, log: ActionLog) -> Resolution | None:
    runs = [run for store in judgement.stores for run in store.runs]
    worked = (probe for probe in log.probes if probe.verdict is Verdict.WORKS)
    if output_since(outage.last_failure_at, runs) or any(
        p.run_id in outage.run_ids for p in worked
    ):
        return Resolution.RECOVERED
    in_view = set(outage.run_ids) & {run.run_id for run in runs}
    if len(in_view) < len(outage.run_ids) and any(store.error for store in judgement.stores):
        return None
    if not in_view:
        return Resolution.UNWATCHED
    recent = any(case.recent for case in (*judgement.cases, *judgement.set_aside))
    return Resolution.SUPERSEDED if recent else Resolution.AGED_OUT


def _of_run(
    finding: FindingReport, was: RunReport, moment: Moment, index: _Index
) -> Resolution | None:
    if not was.store:
        return Resolution.ENDED
    if was.run_id in moment.judgement.moved:
        return None
    if any(is_under(was.store, path) for path in index.unreadable):
        return None
    run = index.runs.get(was.run_id)
    if run is None and not moment.watches(was.store):
        return Resolution.UNWATCHED
    if run is None:
        return Resolution.ENDED if was.status in ACTIVE else Resolution.AGED_OUT
    if not run.is_latest or run.run_id in index.problems:
        return Resolution.SUPERSEDED
    case = index.cases.get(run.run_id)
    if (case.run if case else run).active:
        # A run also stops counting as quiet when its program exits, though it is no better.
        is_as_quiet = finding.kind is Kind.QUIET_RUN and run.last_owner_activity == finding.since
        # Its last event is written a moment before its row.
        return None if run.trace.end or is_as_quiet else Resolution.RECOVERED
    if (case and case.recent) or finding.cause is Cause.OWNER_BLOCKED or was.status in ACTIVE:
        return Resolution.ENDED
    return Resolution.AGED_OUT


def _sequel(finding: FindingReport, index: _Index) -> Sequel | None:
    """Of the agent's latest turn. None for an outage, and where the run is out of view."""
    if finding.run is None or (store := index.stores.get(finding.run.store)) is None:
        return None
    agent_id = finding.run.agent_id
    latest = next((run for run in store.runs if run.agent_id == agent_id and run.is_latest), None)
    if latest is None:
        return None
    if report := index.problems.get(latest.run_id):
        return Sequel.OUTAGE if report.kind is Kind.OUTAGE else Sequel.ANOTHER_PROBLEM
    if latest.active:
        return Sequel.GOES_ON
    return Sequel.FINISHED if latest.status is Status.FINISHED else Sequel.UNFINISHED
