"""A job is one request: a run, and the runs that our resends link to it.

The store does not say what a run was asked. So when a program sends again by itself, that is a
new job here, even if it is a retry.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from watchdogd.core.facts.action_log import ActionLog, ActionName, Outcome
from watchdogd.core.facts.attachment import Attachment, State
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.judging.undone import is_undone
from watchdogd.core.telling.words import TO_DO
from watchdogd.core.text import scrub
from watchdogd.stores.fleet import is_start
from watchdogd.tools.report.agents import Agent, agent_of
from watchdogd.tools.report.outcomes import Ending, JobOutcome, outcome_once_stopped, why_stopped
from watchdogd.tools.report.recorded import TroubledRun
from watchdogd.tools.report.setbacks import Moment, Setback, with_time_lost
from watchdogd.tools.report.undone import Look

_DID = {
    ActionName.CANCEL: "cancelled it",
    ActionName.RESEND: "resent it",
    ActionName.NUDGE: "nudged it",
    ActionName.TERMINATE: "ended its program",
    ActionName.PROBE: "checked the service",
}
_STILL_OPEN = (JobOutcome.RUNNING, JobOutcome.WAITING, JobOutcome.STUCK)


class Job(NamedTuple):
    run_ids: tuple[str, ...]
    """One for each try, oldest first."""
    agent: Agent
    outcome: JobOutcome
    ending: Ending
    why: str | None = None
    """Why it stopped. None if it has finished or is running."""
    started_at: float | None = None
    ended_at: float | None = None
    """None while it may go on."""
    may_have_waited_on: bool = False
    """Its last run failed, and no record says when its program got the error."""
    tokens: int = 0
    uncounted_runs: int = 0
    """How many of its runs have no token count in their store."""
    call: str | None = None
    """Set if it is only a `create`, `resume` or `send`, with no run of the SDK's."""
    is_request: bool = True
    """False for an agent that was never sent anything, and for a `call` that succeeded."""
    setbacks: tuple[Setback, ...] = ()
    steps: tuple[Moment, ...] = ()
    """What followed its setbacks."""

    def seconds(self, now: float) -> float | None:
        """From its first try to its end, with the waits between tries."""
        if self.started_at is None or self.outcome is JobOutcome.UNKNOWN:
            return None
        return max(0.0, (self.ended_at or now) - self.started_at)


class Tokens(NamedTuple):
    total: int | None
    """None if runs were made, and not one of them has a count."""
    uncounted_runs: int


def tokens_of(jobs: Iterable[Job]) -> Tokens:
    total = uncounted = 0
    for job in jobs:
        total, uncounted = total + job.tokens, uncounted + job.uncounted_runs
    return Tokens(None if uncounted and not total else total, uncounted)


class Facts(NamedTuple):
    """All that is known of one job."""

    run_ids: Sequence[str]
    runs: Sequence[Run]
    """Those that are still in their store. The last of `run_ids` is among them."""
    setbacks: Sequence[Setback]
    log: ActionLog
    record: Attachment | None
    look: Look | None
    next_run: Run | None
    """The agent's next one, if that is in view."""


def job_from(facts: Facts, secrets: Sequence[str], now: float) -> Job:
    runs, last, outcome = facts.runs, facts.runs[-1], _outcome(facts)
    ended_at = None if outcome in _STILL_OPEN else _ended_at(facts)
    job = Job(
        run_ids=tuple(facts.run_ids),
        agent=agent_of(last, secrets),
        outcome=outcome,
        ending=_ending(facts, outcome),
        why=_why(facts, outcome, secrets),
        started_at=runs[0].started_at,
        ended_at=ended_at,
        may_have_waited_on=outcome is JobOutcome.FAILED and not _passed_on_at(facts.record),
        tokens=sum(run.tokens for run in runs),
        call=last.call,
        is_request=outcome is not JobOutcome.FINISHED if last.call else _was_sent(facts),
    )
    if job.is_request and not job.call:
        job = job._replace(uncounted_runs=len(job.run_ids) - sum(run.tokens > 0 for run in runs))
    if not facts.setbacks:
        return job
    # Once an agent has a newer run, nobody waits for the older one.
    idle_until = ended_at or (facts.next_run.started_at if facts.next_run else now)
    return job._replace(
        setbacks=tuple(with_time_lost(facts.setbacks, runs, idle_until)),
        steps=(*_actions(job.run_ids, facts.log), *_last_steps(job, facts.next_run)),
    )


def job_without_store(
    run_ids: Sequence[str], troubled: TroubledRun, setbacks: Sequence[Setback], log: ActionLog
) -> Job:
    is_call = is_start(troubled.store)
    return Job(
        *(tuple(run_ids), troubled.agent, JobOutcome.UNKNOWN, Ending.UNKNOWN),
        why="its record is gone" if is_call else "its store is gone, or was not read",
        uncounted_runs=0 if is_call else len(run_ids),
        is_request=not is_call,
        setbacks=tuple(with_time_lost(setbacks, (), 0.0)),
        steps=tuple(_actions(run_ids, log)),
    )


def _passed_on_at(record: Attachment | None) -> float | None:
    return record.saved_at if record and record.state is State.PASSED_ON else None


def _ended_at(facts: Facts) -> float:
    """An attached program may wait for long after its run has failed, and then get the error."""
    last = facts.runs[-1]
    ended_at = last.ended_at or last.last_activity
    if last.status is Status.FINISHED:
        return ended_at
    # The record goes at the agent's next send. A probe is sent only for a job that is waiting.
    probes = (probe.started_at for probe in facts.log.on(last.run_id, ActionName.PROBE))
    return max(ended_at, _passed_on_at(facts.record) or 0.0, *probes)


def may_be_unsent(run: Run) -> bool:
    """`Agent.create` makes an agent's first run, before any request."""
    is_untouched = run.turn == 1 and not run.saved_own_checkpoint and not run.tokens
    return is_untouched and run.status not in (Status.RUNNING, Status.FINISHED, Status.ERROR)


def _was_sent(facts: Facts) -> bool:
    last = facts.runs[-1]
    is_undone_work = facts.look is not None and facts.look.undone is not None
    return not may_be_unsent(last) or last.trace.seq is not None or is_undone_work


def _outcome(facts: Facts) -> JobOutcome:
    last, look = facts.runs[-1], facts.look
    if look.is_at_work if look else last.active and last.is_latest:
        return JobOutcome.RUNNING
    if look and look.undone and look.awaits_resend:
        return JobOutcome.WAITING
    return outcome_once_stopped(last, facts.log, facts.record)


def _ending(facts: Facts, outcome: JobOutcome) -> Ending:
    last = facts.runs[-1]
    if outcome is JobOutcome.FINISHED:
        return Ending.FINISHED
    if outcome is JobOutcome.UNKNOWN:
        return Ending.UNKNOWN
    if facts.look and facts.look.undone:
        return Ending.UNDONE
    was_not_meant = outcome is JobOutcome.STUCK or is_undone(last, facts.log, facts.record)
    if was_not_meant and not last.is_latest:
        return Ending.MOVED_ON
    return Ending.RUNNING if outcome in _STILL_OPEN else Ending.STOPPED


def _why(facts: Facts, outcome: JobOutcome, secrets: Sequence[str]) -> str | None:
    if outcome in (JobOutcome.FINISHED, JobOutcome.RUNNING):
        return None
    if outcome is JobOutcome.UNKNOWN:
        return "its status is one that this watchdogd does not know"
    has_died = facts.look is not None and facts.look.has_died
    return scrub(
        why_stopped(facts.runs[-1], facts.log, facts.record, has_died=has_died), secrets, 300
    )


def _actions(run_ids: Sequence[str], log: ActionLog) -> Iterator[Moment]:
    for action in (action for run_id in run_ids for action in log.on(run_id)):
        who = "A person" if action.by_hand else "watchdogd"
        if action.outcome is Outcome.DONE:
            detail = action.reason if action.verdict else ""
            yield Moment(action.started_at, sys.intern(f"{who} {_DID[action.name]}."), detail)
        elif action.outcome is Outcome.FAILED:
            yield Moment(action.started_at, f"{who} could not {TO_DO[action.name]}.", action.reason)


def _last_steps(job: Job, next_run: Run | None) -> Iterator[Moment]:
    if job.outcome is JobOutcome.FINISHED and job.ended_at:
        yield Moment(job.ended_at, f"{job.call} succeeded." if job.call else "It finished.")
    elif next_run:
        finished = ", and that run finished" if next_run.status is Status.FINISHED else ""
        yield Moment(
            next_run.started_at,
            f"Its program sent the agent another prompt{finished}. "
            "It may have been a retry, or a new job.",
        )
