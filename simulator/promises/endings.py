"""A job ends once, in time, and well if it can."""

import math
from collections.abc import Iterator

from simulator import times
from simulator.history import History, JobHistory, Try
from simulator.scenario import OF_A_WORKER, STOPS

_LAST_STATUSES = ("FINISHED", "ERROR", "CANCELLED", "EXPIRED")
_DAEMON_AWAY = ("kill daemon", "stop daemon")


def _awaited(history: History) -> Iterator[JobHistory]:
    """The jobs whose program lived, and waited, to their end."""
    for job in history.jobs():
        ended_at = job.ending["at"] if job.ending else math.inf
        is_cut_off = history.killed_at < math.inf and ended_at >= history.killed_at
        if not is_cut_off and job.how_given_up != "leave":
            yield job


def _is_healthy(each: Try, history: History) -> bool:
    """The simulator's budgets are shorter than the SDK's wait before it connects again."""
    return not each.fault and not history.was_dropped(each.job)


def left_alone(history: History, _: History) -> Iterator[str]:
    for job in _awaited(history):
        for number, each in enumerate(job.tries[:-1], 1):
            if _is_healthy(each, history):
                yield f"Try {number} of {job.name} met no fault, and yet was resent."
        is_cancelled = job.status == "cancelled" and not job.has_asked_to_cancel
        # A resend that is starting is cancelled when its agent is closed.
        is_cancelled &= not (job.how_given_up and len(job.tries) > 1)
        if is_cancelled and (not job.tries or _is_healthy(job.tries[-1], history)):
            yield f"The last try of {job.name} met no fault, and yet was cancelled."


def one_ending(history: History, _: History) -> Iterator[str]:
    for job in _awaited(history):
        if job.ending is None:
            yield f"The wait for {job.name} never ended."
        elif (raised := job.first("raised")) and raised["at"] < history.killed_at:
            if not _has_nothing_to_sum_up(job, raised["error"], history):
                yield f"A call for {job.name} raised: {raised['error']}"
        elif job.job.reads == "all":
            messages = (line["seen"] for line in job.all("message"))
            statuses = [each["status"] for each in messages if each["type"] == "status"]
            told = [status for status in statuses if status in _LAST_STATUSES]
            if [each.lower() for each in told] != [job.status] or statuses[-1] != told[0]:
                yield f"Job {job.name} is {job.status}, and its stream says {statuses}."
    if not history.has_ended and all(job.ending for job in _awaited(history)):
        yield "Its jobs have ended, but the program has not."


def _has_nothing_to_sum_up(job: JobHistory, error: str, history: History) -> bool:
    """The SDK itself refuses a summary to an agent whose jobs have saved nothing."""
    earlier = (each for each in history.before(job) if each.agent_id == job.agent_id)
    return "no saved conversation" in error and all(each.status != "finished" for each in earlier)


def _gaps(job: JobHistory) -> Iterator[tuple[Try, float, float]]:
    """From each try's stop until the next try, or the job's ending."""
    ends = [each.began_at for each in job.tries[1:]] + [job.ending["at"]] if job.ending else []
    for each, end in zip(job.tries, ends, strict=False):
        if each.stopped_at:
            yield each, each.stopped_at, end


def in_time(history: History, _: History) -> Iterator[str]:
    for job in _awaited(history):
        waited = unlimited = limited = 0.0
        for each, start, end in _gaps(job):
            waited += end - start
            unlimited += 1 + history.seconds_of((*STOPS, *_DAEMON_AWAY, *OF_A_WORKER), start, end)
            if each.has_hung:
                # A hang is not cancelled during a pause.
                unlimited += times.FIRST_OUTPUT + history.seconds_of(("pause",), start, end)
            limited += times.LONGEST_BACKOFF + history.seconds_of(("outage", "pause"), start, end)
            limited += times.SLOW_WORK * job.job.has_slow_work
        unlimited += times.SLOW_WORK * (job.job.callbacks == "slow")
        unlimited += times.FAILED_ACTION_WAITS * len(history.of_kind(*OF_A_WORKER))
        if history.scenario.has_max_wait:
            limited = min(limited, times.MAX_WAIT)
        if waited > (allowed := unlimited + limited + times.SLACK):
            yield f"Job {job.name} was kept waiting for {waited:.0f} s, of {allowed:.0f} allowed."


def finished(history: History, _: History) -> Iterator[str]:
    for job in _awaited(history):
        if job.status in ("error", "cancelled") and job.tries and _had_a_way(job, history):
            faults = [each.fault for each in job.tries]
            yield f"Job {job.name} is {job.status} after {faults}, and could have been resent."
    if history.scenario.policy == "resend" and history.killed_at == math.inf:
        for line in history.all("no_agent"):
            if not _daemon_was_away(history, line["at"] - times.COMES_BACK_WITHIN, line["at"]):
                yield f"The program got no agent {line['name']}: {line['error']}"


def _had_a_way(job: JobHistory, history: History) -> bool:
    last, resends = job.tries[-1], len(job.tries) - 1
    if history.scenario.policy != "resend" or job.how_given_up:
        return False
    if last.fault in ("unknown", "permanent", "broken agent", "endless turn"):
        return False
    assert job.ending
    start, end = last.stopped_at or last.began_at, job.ending["at"]
    if _failed_unheard(job, history, start, end) or _daemon_was_away(history, start, end):
        return False
    if history.scenario.has_max_wait and _would_pass_max_wait(job, history):
        return False
    if resends < (1 if last.fault == "once" else times.ATTEMPTS):
        return True
    is_still_down = any(each.began_at < end < each.ended_at for each in history.of_kind("outage"))
    can_probe = not last.has_output and not history.seconds_of(("pause", *OF_A_WORKER), start, end)
    return last.fault == "outage" and is_still_down and can_probe


def _failed_unheard(job: JobHistory, history: History, start: float, end: float) -> bool:
    """An error goes straight to the program if no watchdogd is listening just then.

    The SDK may end a run seconds after the service's error, as when a shell is at work.
    """
    own = (at for agent, at in history.failures if agent == job.agent_id and start - 1 < at <= end)
    failed_at = max(own, default=-math.inf)
    return end < failed_at + 2 and history.seconds_of(("kill daemon",), failed_at - 1, end) > 0


def _daemon_was_away(history: History, start: float, end: float) -> bool:
    """For about as long as a program waits for it."""
    return history.seconds_of(_DAEMON_AWAY, start, end) > times.COMES_BACK_WITHIN - 1


def _would_pass_max_wait(job: JobHistory, history: History) -> bool:
    """The program gets its ending at once if the next wait is known to be too long."""
    budget = times.EARLY if history.scenario.has_early else times.IDLE
    gaps = list(_gaps(job))
    kept = sum(end - start - budget * each.has_hung for each, start, end in gaps)
    is_open_ended = any(history.seconds_of(("pause", *OF_A_WORKER), s, e) for _, s, e in gaps)
    return is_open_ended or kept + times.LONGEST_BACKOFF >= times.MAX_WAIT
