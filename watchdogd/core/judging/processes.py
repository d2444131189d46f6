"""The findings that are about a process, and not about one of its runs."""

from typing import NamedTuple

from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.facts.owners import Evidence, Owner, Process, Program
from watchdogd.core.judging.drivers import Nobody
from watchdogd.core.judging.findings import Case, Finding, Kind, Level
from watchdogd.core.settings import RunSettings

LEVELS = {
    Kind.UNPROTECTED: Level.NOTICE,
    Kind.LEFTOVER: Level.NOTICE,
    Kind.OUT_OF_REACH: Level.PROBLEM,
    Kind.LOST_BRIDGE: Level.PROBLEM,
}
PREFIX = "process-"
"""With its pid, a process has this in place of a run's id. Its store is the empty string."""


class Why(NamedTuple):
    """Why a program is not attached."""

    cause: str
    remedy: str


def case_of(
    process: Process, folder: str, settings: RunSettings, log: ActionLog, now: float
) -> Case:
    """A stand-in for a run, so that findings about a process go the way of all others."""
    name = f"{PREFIX}{process.pid}"
    run = Run(name, name, folder, Status.UNKNOWN, process.started_at, process.started_at)
    evidence = Evidence(Owner.ALIVE, f"it is process {process.pid}", (process,), process)
    return Case(run, Store(""), evidence, Nobody(), settings, log, 0.0, now)


def _finding(kind: Kind, case: Case, reason: str, advice: str) -> Finding:
    return Finding(kind, case, reason, LEVELS[kind], advice=advice)


def unprotected(case: Case, why: Why) -> Finding:
    reason = f"This program has work that is not attached: {why.cause}."
    return _finding(Kind.UNPROTECTED, case, reason, why.remedy)


def lost_store(case: Case) -> Finding:
    reason = "The store of this program was deleted or replaced while it had a run going."
    advice = "Its runs may hang unseen, and their history is lost. Restart the program."
    return _finding(Kind.OUT_OF_REACH, case, reason, advice)


def lost_socket(case: Case) -> Finding:
    reason = "This attached program has a run going, but its files in the state folder are gone."
    advice = (
        "A current attach file puts them back within seconds. If this lasts, check that the "
        "program can write to the state folder, and restart it."
    )
    return _finding(Kind.OUT_OF_REACH, case, reason, advice)


def lost_bridge(case: Case) -> Finding:
    reason = "This Python program has lost its bridge, so all its later calls of the SDK fail."
    advice = (
        "Restart it. It may have dropped jobs that never got a run, which `report` cannot list."
    )
    return _finding(Kind.LOST_BRIDGE, case, reason, advice)


def leftover(case: Case, what: str, megabytes: int) -> Finding:
    pid = case.evidence.suspects[0].pid
    reason = (
        f"{what} lives on as process {pid}, with {megabytes} MB, "
        "although its program is gone or done with it."
    )
    return _finding(Kind.LEFTOVER, case, reason, f"Nothing can use it any more: `kill {pid}`.")


def with_ending(finding: Finding, process: Process) -> list[Finding]:
    """The finding about a process that nothing can use, and its twin that calls for ending it."""
    if finding.case.settings.policy.blocked_owner == "report":
        return [finding]
    return [finding, finding._replace(program=Program((process,)))]
