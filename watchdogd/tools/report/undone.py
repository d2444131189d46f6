"""A close look at each agent's latest run that did not finish, however long ago it stopped."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.attachment import GivenUp
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.facts.owners import Evidence, Owner
from watchdogd.core.judging.drivers import from_outside
from watchdogd.core.judging.findings import Case, Finding, Kind
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.judging.rules.advice import owner_name, resend_command, we_can_resume
from watchdogd.core.judging.undone import is_undone
from watchdogd.core.text import scrub
from watchdogd.owners.attached.programs import Attached
from watchdogd.stores.source import Source
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweeper
from watchdogd.tell.outlets import Outlets
from watchdogd.tools.report.agents import Agent, agent_of
from watchdogd.tools.report.outcomes import why_stopped

LOOKED_AT = 50
"""A batch's latest are read in full, with a look at their owners. Older ones go by their rows."""
_LONG_GONE = Evidence(Owner.GONE, "it ended long ago")


class Undone(NamedTuple):
    run_id: str
    agent: Agent
    updated_at: float
    stopped_at: float
    why: str
    command: str | None
    """None where only its program can send again."""


class Look(NamedTuple):
    run: Run
    is_at_work: bool
    has_died: bool
    awaits_resend: bool
    undone: Undone | None


def looks_at(
    unfinished: Sequence[tuple[Source, Run]],
    log: ActionLog,
    records: Attached,
    settings: Settings,
    now: float,
) -> Iterator[Look]:
    """At those that are active or may be undone. `unfinished` are agents' latest runs."""
    suspects = [
        (source, run)
        for source, run in unfinished
        if run.active or is_undone(run, log, records.by_run.get(run.run_id))
    ]
    if not suspects:
        return
    judgement = _judged(suspects, settings, now)
    cases = {case.run.run_id: case for case in judgement.cases}
    findings = {each.case.run.run_id: each for each in judgement.findings if each.calls_for_action}
    for source, run in suspects:
        store, own = Store(source.path, source.abilities), settings.for_workspace(run.folder)
        case = cases.get(run.run_id) or Case(
            *(run, store, _LONG_GONE, from_outside(store), own, log, 0.0, now),
            attachment=records.of_chain(log.chain(run.run_id)),
        )
        finding = findings.get(run.run_id)
        is_at_work = _is_at_work(case, finding)
        is_listed = not is_at_work and _is_undone(case) and settings.admits(case.run.folder)
        undone = _undone(case, finding, settings) if is_listed else None
        yield Look(case.run, is_at_work, case.owner_gone, case.driver.keeps_ending_back, undone)


def _judged(suspects: Sequence[tuple[Source, Run]], settings: Settings, now: float) -> Judgement:
    latest_first = sorted(suspects, key=lambda each: each[1].updated_at, reverse=True)
    ended = [each for each in latest_first if not each[1].active]
    active = [each for each in latest_first if each[1].status is Status.RUNNING]
    pinned: dict[str, frozenset[str]] = {}
    for source, run in (*ended[:LOOKED_AT], *active[:LOOKED_AT]):
        pinned[source.path] = pinned.get(source.path, frozenset()) | {run.run_id}
    paths = tuple(sorted({source.path for source, run in suspects if not run.call}))
    narrowed = replace(settings, stores=paths, finds_attached_stores=False)
    scope = Scope(narrowed, records=False, pinned=pinned, notices_after=math.inf)
    return Sweeper(settings.state_dir, Outlets(lambda _: None, lambda _: None)).look(scope, now)


def _is_at_work(case: Case, finding: Finding | None) -> bool:
    if not case.run.active:
        return case.run.output_after_end and case.owner_blocked
    is_stuck = finding is not None and finding.kind is Kind.STUCK_RUN
    return not is_stuck and not (case.owner_gone and case.evidence is not _LONG_GONE)


def _is_undone(case: Case) -> bool:
    """Of a run that is not at work."""
    if not case.run.active:
        return case.is_undone
    is_wanted = case.given_up is not GivenUp.CANCELLED
    return is_wanted and case.run.trace.seq is not None and not case.run.work_is_done


def _undone(case: Case, finding: Finding | None, settings: Settings) -> Undone:
    run = case.run
    why = why_stopped(run, case.log, case.own_attachment, has_died=case.owner_gone)
    why = scrub(why, settings.secrets, 300)
    if case.driver.keeps_ending_back:
        why += "; its program waits for a resend"
    if case.owner_blocked and not case.driver.works_from_inside:
        why += f"; end {owner_name(case)} first"
    agent, command = agent_of(run, settings.secrets), _command(case, finding, settings)
    return Undone(
        run.run_id, agent, run.updated_at, run.ended_at or run.last_activity, why, command
    )


def _command(case: Case, finding: Finding | None, settings: Settings) -> str | None:
    """It never lifts a check that keeps work from being done twice."""
    if not case.driver.works_from_inside and not we_can_resume(case):
        return None
    words = resend_command(case).split()
    if case.owner_blocked:
        words = [word for word in words if word != "--beside-owner"]
    words += ["--if-unfinished"] * (finding is None)
    if not settings.finds_attached_stores:
        words += ["--store", case.store.path]
    if not case.driver.works_from_inside and case.resend_settings.tools is None:
        words += ["--set", "resend.tools=TOOLS"]
    return shlex.join(words)
