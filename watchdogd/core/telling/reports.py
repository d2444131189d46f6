"""Findings and actions as they are told and remembered. Secrets are taken out here."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from watchdogd.core.deciding.gate import Decision
from watchdogd.core.deciding.holds import HoldCode
from watchdogd.core.facts.action_log import (
    LONGEST_RESULT,
    Action,
    ActionLog,
    ActionName,
    Outcome,
    Verdict,
    Via,
)
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.owners import Owner
from watchdogd.core.judging.error_classes import ErrorClass, classify
from watchdogd.core.judging.findings import Case, Cause, Finding, Kind, Level
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.judging.outage import Outage
from watchdogd.core.judging.rules import advise
from watchdogd.core.judging.rules.advice import advise_on_outage
from watchdogd.core.settings import Errors
from watchdogd.core.telling.advice import Speaker, advice_on
from watchdogd.core.text import count, scrub

MAX_CALLS_LISTED = 20
MAX_ACTIONS_LISTED = 20
MAX_CYCLE_LISTED = 4
CYCLE_FOLLOWS = " The cycle: "
"""In a reason, all after this is text from the store."""


class CallReport(NamedTuple):
    call_id: str
    name: str
    since: float
    summary: str


class RunReport(NamedTuple):
    store: str
    workspace: str
    agent_id: str
    run_id: str
    status: Status
    owner: Owner
    silent_seconds: float
    budget_seconds: float | None
    open_calls: tuple[CallReport, ...]
    error: str | None
    error_class: ErrorClass | None
    attached: bool = False
    agent_name: str | None = None

    @property
    def seconds_left(self) -> float | None:
        return self.budget_seconds and round(self.budget_seconds - self.silent_seconds, 1)


class OutageReport(NamedTuple):
    run_ids: tuple[str, ...]
    last_failure_at: float
    error: str
    error_class: ErrorClass


class ActionReport(NamedTuple):
    name: ActionName
    run_id: str
    outcome: Outcome
    reason: str
    id: int | None = None
    """None for a hold."""
    hold: HoldCode | None = None
    until: float | None = None
    owner_released: bool | None = None
    attempt: int = 0
    new_run_id: str | None = None
    new_run_status: str | None = None
    new_run_result: str | None = None
    via: Via = Via.BRIDGE
    verdict: Verdict | None = None

    @property
    def result_is_cut(self) -> bool:
        result = self.new_run_result or ""
        return len(result) == LONGEST_RESULT and result.endswith("…")


class FindingReport(NamedTuple):
    id: str
    kind: Kind
    cause: Cause | None
    level: Level
    subject: RunReport | OutageReport
    reason: str
    advice: str
    actions: tuple[ActionReport, ...] = ()
    since: float | None = None
    """When the run last got anywhere."""

    @property
    def run(self) -> RunReport | None:
        return self.subject if isinstance(self.subject, RunReport) else None

    @property
    def run_id(self) -> str | None:
        return self.run.run_id if self.run else None

    @property
    def run_ids(self) -> tuple[str, ...]:
        """Its run, or the runs of an outage."""
        subject = self.subject
        return (subject.run_id,) if isinstance(subject, RunReport) else subject.run_ids

    @property
    def open_calls(self) -> tuple[CallReport, ...]:
        return self.run.open_calls if self.run else ()

    @property
    def is_problem(self) -> bool:
        return self.level is Level.PROBLEM


class Change(StrEnum):
    FOUND = "found"
    ACTED = "acted"
    RESOLVED = "resolved"


class Resolution(StrEnum):
    RECOVERED = "recovered"
    ENDED = "ended"
    SUPERSEDED = "superseded"
    AGED_OUT = "aged_out"
    UNWATCHED = "unwatched"


class Sequel(StrEnum):
    """What has become of the work, when a finding about it is resolved."""

    FINISHED = "finished"
    GOES_ON = "goes_on"
    UNFINISHED = "unfinished"
    ANOTHER_PROBLEM = "another_problem"
    OUTAGE = "outage"


class Announcement(NamedTuple):
    """One change in a finding's life. The JSON calls it an event."""

    change: Change
    at: float
    finding: FindingReport
    new_actions: tuple[ActionReport, ...] = ()
    """The holds and outcomes that have not been told before."""
    ended_resends: tuple[ActionReport, ...] = ()
    """Resends that were told before, and whose run has ended since."""
    resolution: Resolution | None = None
    known: bool | None = None
    """Of a finding that is found: whether an earlier process had found it."""
    sequel: Sequel | None = None


class UnreadableStore(NamedTuple):
    at: float
    path: str
    error: str


def name_of(run: Run, secrets: Sequence[str]) -> str | None:
    return run.agent_name and scrub(run.agent_name, secrets, 80)


def report_run(case: Case, secrets: Sequence[str]) -> RunReport:
    run, budget = case.run, case.budget
    return RunReport(
        store=case.store.path,
        workspace=run.folder,
        agent_id=run.agent_id,
        run_id=run.run_id,
        status=run.status,
        owner=case.evidence.owner,
        silent_seconds=round(case.silence, 1) if case.store.path else 0.0,
        budget_seconds=round(budget.seconds, 3) if budget else None,
        open_calls=tuple(
            CallReport(
                scrub(call.call_id, secrets, 200),
                scrub(call.name, secrets, 80),
                call.since,
                scrub(call.summary, secrets, 120),
            )
            for call in run.trace.open_calls[-MAX_CALLS_LISTED:]
        ),
        error=run.failure and scrub(run.failure, secrets),
        error_class=case.error_class if run.status is Status.ERROR else None,
        agent_name=name_of(run, secrets),
        attached=case.own_attachment is not None,
    )


def quoted_cycle(finding: Finding, secrets: Sequence[str]) -> list[str]:
    return [scrub(call, secrets, 80).strip() for call in finding.cycle[:MAX_CYCLE_LISTED]]


def report_finding(finding: Finding, secrets: Sequence[str]) -> FindingReport:
    reason = finding.reason
    if finding.case.run.folder_is_unknown:
        reason += (
            " Its workspace is a relative path, and the folder that it starts from is unknown."
        )
    if finding.cycle:
        more = len(finding.cycle) - MAX_CYCLE_LISTED
        listed = [*quoted_cycle(finding, secrets), *[f"and {more} more"] * (more > 0)]
        reason += f"{CYCLE_FOLLOWS}{'; '.join(listed).removesuffix('.')}."
    run = report_run(finding.case, secrets)
    advice, since = advise(finding), finding.loop_since or finding.case.run.last_owner_activity
    return FindingReport(
        finding.id, finding.kind, finding.cause, finding.level, run, reason, advice, since=since
    )


def report_outage(outage: Outage, errors: Errors, secrets: Sequence[str]) -> FindingReport:
    subject = OutageReport(
        tuple(run.run_id for run in outage.runs),
        outage.last_failure_at,
        scrub(outage.error, secrets),
        classify(outage.error, errors),
    )
    reason = f"The last {len(outage.runs)} runs failed with no output and the same error."
    if outage.is_probed:
        reason = (
            f"{count(len(outage.runs), 'run')} failed with no output, and so did a test prompt."
        )
    advice = advise_on_outage(outage.error)
    return FindingReport(outage.id, Kind.OUTAGE, None, Level.PROBLEM, subject, reason, advice)


def report_action(action: Action) -> ActionReport:
    """Of one that has an outcome."""
    assert action.outcome
    return ActionReport(
        action.name,
        action.run_id,
        action.outcome,
        action.reason,
        action.id,
        owner_released=action.owner_released,
        attempt=action.attempts_used,
        new_run_id=action.new_run_id,
        new_run_status=action.new_run_status,
        new_run_result=action.new_run_result,
        via=action.via,
        verdict=action.verdict,
    )


def report_taken(log: ActionLog, run_id: str) -> tuple[ActionReport, ...]:
    """What has been done about a run so far."""
    over = [action for action in log.on(run_id) if action.progress and action.outcome]
    return tuple(map(report_action, over[-MAX_ACTIONS_LISTED:]))


def report_holds(decisions: Sequence[Decision]) -> tuple[ActionReport, ...]:
    return tuple(
        ActionReport(
            intent.name,
            intent.run_id,
            Outcome.HELD,
            hold.reason,
            hold=hold.code,
            until=hold.until,
            attempt=intent.attempts_used,
            via=intent.via,
        )
        for _, intent, hold in decisions
        if hold
    )


def report_all(
    judgement: Judgement,
    decisions: Sequence[Decision],
    errors: Errors,
    secrets: Sequence[str],
    speaker: Speaker,
) -> list[FindingReport]:
    """Every finding, with what is held. What was done is in the ledger."""
    about: dict[tuple[str, str], list[Decision]] = {}
    for decision in decisions:
        if decision.finding.program is None:
            about.setdefault((decision.intent.store, decision.intent.run_id), []).append(decision)
    reports, in_outage = [], []
    for finding in judgement.findings:
        own = about.get((finding.case.store.path, finding.case.run.run_id), [])
        if judgement.is_part_of_outage(finding):
            in_outage += own
        elif finding.program is None:
            report, advice = report_finding(finding, secrets), advice_on(finding, own, speaker)
            reports.append(report._replace(actions=report_holds(own), advice=advice))
    if judgement.outage:
        outage = report_outage(judgement.outage, errors, secrets)
        reports.insert(0, outage._replace(actions=report_holds(in_outage)))
    return reports
