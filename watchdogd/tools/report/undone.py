"""The work that is still undone, however long ago it stopped."""

import math
import shlex
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.facts.action_log import ActionLog, ActionName
from watchdogd.core.facts.attachment import GivenUp
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.facts.owners import Evidence, Owner
from watchdogd.core.judging.drivers import from_outside
from watchdogd.core.judging.findings import Case, Finding, Kind
from watchdogd.core.judging.rules.advice import owner_name, resend_command, we_can_resume
from watchdogd.core.judging.undone import is_undone
from watchdogd.core.text import scrub
from watchdogd.owners.attached.programs import Attached
from watchdogd.owners.attached.records import Records
from watchdogd.stores.source import Source
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweeper
from watchdogd.tell.outlets import Outlets

LOOKED_AT = 50
"""The latest are read in full, with a look at their owners. Older ones go by their rows."""
_LONG_GONE = Evidence(Owner.GONE, "it ended long ago")


class Undone(NamedTuple):
    run: Run
    why: str
    command: str | None
    """None where only its program can send again."""


def undone_work(
    unfinished: Iterable[tuple[Source, Run]], log: ActionLog, settings: Settings, now: float
) -> list[Undone]:
    """Latest first. `unfinished` are agents' latest runs."""
    records = Attached(Records(settings.state_dir).read())
    suspects = [
        (source, run)
        for source, run in unfinished
        if run.active or is_undone(run, log, records.by_run.get(run.run_id))
    ]
    suspects.sort(key=lambda each: each[1].updated_at, reverse=True)
    ended = [each for each in suspects if not each[1].active]
    pinned: dict[str, frozenset[str]] = {}
    active = [each for each in suspects if each[1].status is Status.RUNNING]
    for source, run in (*ended[:LOOKED_AT], *active[:LOOKED_AT]):
        pinned[source.path] = pinned.get(source.path, frozenset()) | {run.run_id}
    paths = tuple(sorted({source.path for source, run in suspects if not run.call}))
    narrowed = replace(settings, stores=paths, finds_attached_stores=False)
    scope = Scope(narrowed, records=False, pinned=pinned, notices_after=math.inf)
    judgement = Sweeper(settings.state_dir, Outlets(lambda _: None, lambda _: None)).look(
        scope, now
    )
    cases = {case.run.run_id: case for case in judgement.cases}
    findings = {each.case.run.run_id: each for each in judgement.findings if each.calls_for_action}

    found = []
    for source, run in suspects:
        store, own = Store(source.path, source.abilities), settings.for_workspace(run.folder)
        case = cases.get(run.run_id) or Case(
            *(run, store, _LONG_GONE, from_outside(store), own, log, 0.0, now),
            attachment=records.of_chain(log.chain(run.run_id)),
        )
        finding = findings.get(run.run_id)
        if _has_stopped(case, finding) and settings.admits(case.run.folder):
            why = scrub(_why(case), settings.secrets, 300)
            if case.owner_blocked and not case.driver.works_from_inside:
                why += f"; end {owner_name(case)} first"
            found.append(Undone(case.run, why, _command(case, finding, settings)))
    return found


def _has_stopped(case: Case, finding: Finding | None) -> bool:
    if not case.run.active:
        is_at_work = case.run.output_after_end and case.owner_blocked
        return is_undone(case.run, case.log, case.own_attachment) and not is_at_work
    is_stuck = finding is not None and finding.kind is Kind.STUCK_RUN
    is_stuck |= case.owner_gone and case.evidence is not _LONG_GONE
    if case.given_up is GivenUp.CANCELLED:
        return False
    return is_stuck and case.run.trace.seq is not None and not case.run.work_is_done


def _why(case: Case) -> str:
    run, cancel = case.run, case.log.done(case.run.run_id, ActionName.CANCEL)
    if case.given_up is GivenUp.CLOSED:
        return "its program closed the agent first, and may have done the job another way"
    if run.active:
        return "the process that drove it died" if case.owner_gone else "it is stuck"
    if run.status is Status.ERROR:
        waits = "; its program waits for a resend" * case.driver.keeps_ending_back
        return f"{run.call or 'it'} failed: {run.failure or 'no message'}{waits}"
    causes = {
        "stuck": f"{run.call} hung" if run.call else "it stuck",
        "orphaned": "the process that drove it died",
        "looping": "it looped",
        "runaway": "it passed a ceiling",
    }
    cause = causes.get(cancel.policy_key) if cancel else None
    return f"{cause}, and watchdogd cancelled it" if cause else "it was cancelled before its end"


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
