"""When `watchdogd run` should end its program."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from watchdogd.core.facts.model import STOPPED, Run, Status
from watchdogd.core.judging.findings import Case, Cause, Finding, Kind, Level
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.judging.rules.cancelled import LET_GO_WITHIN
from watchdogd.core.text import short, span

BLOCKED = 124

Runs = Mapping[tuple[str, str], Run]
"""The program's, by store and id."""


class Verdict(NamedTuple):
    finding: Finding
    exit_status: int


def blocked(own: Iterable[Case]) -> Verdict | None:
    if (case := next(filter(_stays_blocked, own), None)) is None:
        return None
    reason = f"{short(case.run.run_id)} was cancelled, but is still waited for."
    return Verdict(Finding(Kind.INTERRUPTED_RUN, case, reason, cause=Cause.OWNER_BLOCKED), BLOCKED)


def _stays_blocked(case: Case) -> bool:
    run = case.run
    if run.status not in STOPPED or not run.is_latest or case.log.resend_behind(run.run_id):
        return False
    # With no events there is no sign of letting go; with new ones the program is not blocked.
    if run.trace.seq is None or (run.output_after_end and not case.was_cancelled_at_work):
        return False
    return case.owner_blocked and not run.ended_within(LET_GO_WITHIN, case.now)


def last_to_end(runs: Runs) -> tuple[str, str] | None:
    return max(runs, key=lambda key: (runs[key].ended_at or 0.0, runs[key].turn), default=None)


def outstaying(judgement: Judgement, runs: Runs, linger: float) -> Verdict | None:
    if any(run.active or run.ended_within(linger, judgement.now) for run in runs.values()):
        return None
    last = last_to_end(runs)
    if last is None or (case := judgement.case(last[1])) is None:
        return None
    endings = {run.agent_id: run.status for run in sorted(runs.values(), key=lambda run: run.turn)}
    finished = set(endings.values()) == {Status.FINISHED}
    how = "finished" if finished else "ended, not all of them well,"
    reason = f"Its runs {how} over {span(linger)} ago."
    finding = Finding(Kind.LINGERING_OWNER, case, reason, Level.NOTICE)
    return Verdict(finding, 0 if finished else BLOCKED)
