"""To its program, a job is one run."""

from collections.abc import Iterator

from simulator.history import History, JobHistory
from simulator.model import TOKENS

_OUTCOME = ("status", "result", "tokens", "raised")


def _was_touched(job: JobHistory) -> bool:
    """By watchdogd. The SDK alone leaves calls open when a run fails or its program cancels it."""
    error = (job.ending or {}).get("error") or ""
    is_stopped_by_us = error.startswith("watchdogd") or job.status == "cancelled"
    return not job.has_asked_to_cancel and (len(job.tries) > 1 or is_stopped_by_us)


def calls_are_closed(history: History, _: History) -> Iterator[str]:
    for job in history.jobs():
        if not job.first("ended") or not _was_touched(job):
            continue
        messages = (line["seen"] for line in job.all("message") if job.job.reads == "all")
        last = {each["call_id"]: each["status"] for each in messages if each["type"] == "tool_call"}
        if "running" in last.values():
            yield f"The stream of {job.name} leaves a call running."
        updates = (line["seen"] for line in job.all("delta"))
        of_calls = (each for each in updates if "tool-call" in each["type"])
        last = {each.get("callId") or each["call_id"]: each["type"] for each in of_calls}
        if set(last.values()) - {"tool-call-completed"}:
            yield f"The onDelta of {job.name} is never told that a call is over."


def tokens_add_up(history: History, _: History) -> Iterator[str]:
    used_by_agent: dict[str, int] = {}
    for job in history.jobs():
        if not (ended := job.first("ended")):
            continue
        used = TOKENS * sum(each.answers > 0 for each in job.tries)
        is_comparable = job.status == "finished" and not history.was_answered_twice(job)
        if is_comparable and ended["tokens"] != used:
            yield f"Job {job.name} used {used} tokens, and its result says {ended['tokens']}."
        total = used_by_agent[job.agent_id] = used_by_agent.get(job.agent_id, 0) + ended["tokens"]
        if (listed := job.first("listed")) and sum(listed["tokens"]) != total:
            yield f"After {job.name} its agent has used {total}, and lists {listed['tokens']}."


def lookups_agree(history: History, _: History) -> Iterator[str]:
    for job in history.jobs():
        for line in (*job.all("early_lookup"), *job.all("late_lookup")):
            assert job.ending
            found, own = (
                {key: each[key] for key in _OUTCOME if each.get(key)} for each in (line, job.ending)
            )
            if found != own and line["at"] < history.killed_at:
                when = "while it ran" if line["event"] == "early_lookup" else "after its end"
                yield f"Job {job.name} gives {own}, but a lookup made {when} gives {found}."
