"""What is left when the program has ended and the daemon has nothing more to do."""

import math
from collections.abc import Iterator

from simulator.history import History, JobHistory


def report_is_true(history: History, _: History) -> Iterator[str]:
    """It speaks of each agent's latest job, since a program that sends again has moved on."""
    if not history.has_ended:
        return
    listed = {each["agent_id"]: each["why"] for each in history.undone}
    for agent_id, job in {job.agent_id: job for job in history.jobs()}.items():
        why, is_undone = listed.pop(agent_id, None), _is_undone(job, history)
        if is_undone and why is None:
            yield f"Job {job.name} was not done, and `report` does not list it."
        if is_undone is False and why is not None:
            yield f"Job {job.name} was done or cancelled, and `report` lists it: {why}."
    if history.killed_at == math.inf and len(listed) != len(failed := history.all("no_agent")):
        yield f"{len(failed)} agents could not be made, and `report` lists {[*listed.values()]}."


def _is_undone(job: JobHistory, history: History) -> bool | None:
    """None where a cancel or a death met the job's start or end, so that either is true."""
    if not job.tries:
        return None
    if job.status == "finished" or history.last_statuses[job.agent_id] == "FINISHED":
        return False
    if job.has_asked_to_cancel:
        is_by_program = job.ending and job.status == "cancelled" and not job.ending.get("error")
        return False if is_by_program else None
    if any(each.answers for each in job.tries):
        return False if job.first("ended") else None
    return True


def no_process_is_left(history: History, _: History) -> Iterator[str]:
    yield from (f"This is left behind: {each}." for each in history.processes_left)


def no_key_on_disk(history: History, _: History) -> Iterator[str]:
    yield from (f"{file} has the key, or its start." for file in history.files_with_key)


def nothing_crashes(history: History, _: History) -> Iterator[str]:
    yield from history.complaints
