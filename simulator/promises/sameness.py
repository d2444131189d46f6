"""An attached program and its jobs are the same as those of the oracle."""

import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from simulator.history import History, JobHistory
from simulator.model import STEER
from simulator.scenario import KILLS, OF_THE_SERVICE

_TIME_KEY = re.compile(r"duration|time|(^|_)at$|At$", re.IGNORECASE)
_OF_ONE_RUN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|/[\w/.-]*/app\d*\b")
"""Ids, and the workspace's path."""
_SEEN = (
    "message",
    "delta",
    "step",
    "steered",
    "gave_up",
    "ended",
    "raised",
    "listed",
    "late_lookup",
)


def unnoticed(history: History, bare: History) -> Iterator[str]:
    """That holds too for a job beside the faults of other agents, or those of watchdogd.

    A handle that was looked up while its run was live is left out, as the SDK cannot wait on one.
    """
    names, bare_names = ([job.name for job in each.jobs()] for each in (history, bare))
    if not history.mishaps and names != bare_names:
        yield f"The program sent {names}, and unattached {bare_names}."
    for job in history.jobs() if not history.of_kind(*KILLS) else ():
        twin = bare.job(job.name)
        if twin and not any(_was_hit(each, history) for each in (*history.before(job), job)):
            yield from _differences(job, twin)


def _was_hit(job: JobHistory, history: History) -> bool:
    has_fault = any(each.job == job.name for each in history.of_kind(*OF_THE_SERVICE))
    met_its_deadline = bool(job.first("giving_up")) and job.job.gives_up_at_deadline
    was_cut_short = any(each.fault for each in job.tries)
    return has_fault or met_its_deadline or was_cut_short or history.was_answered_twice(job)


def _differences(job: JobHistory, twin: JobHistory) -> Iterator[str]:
    own, unattached = _view(job), _view(twin)
    for name in own:
        pairs = zip_longest(own[name], unattached.get(name, []), fillvalue="nothing")
        if pair := next((pair for pair in pairs if pair[0] != pair[1]), None):
            yield f"Job {job.name} has the {name} {pair[0]}, and unattached {pair[1]}."
            return


def _view(job: JobHistory) -> dict[str, list[str]]:
    """How much of a run arrives before its cancel is chance, even without watchdogd."""
    turns = [(each.settings, each.prompt, each.images) for each in job.tries]
    view = {"turn": list(map(_comparable, turns))}
    if job.has_asked_to_cancel:
        return view | {"ending": [str(job.status)]}
    return view | {event: list(map(_comparable, job.all(event))) for event in _SEEN}


def _comparable(value: Any) -> str:
    def timeless(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: fields[key] for key in sorted(fields) if not _TIME_KEY.search(key)}

    return _OF_ONE_RUN.sub("…", json.dumps(json.loads(json.dumps(value), object_hook=timeless)))


def same_settings(history: History, bare: History) -> Iterator[str]:
    """After a hit an agent's later jobs may differ from the oracle's, as on a new agent."""
    for job in history.jobs():
        is_like_twin = not any(_was_hit(each, history) for each in history.before(job))
        twin = bare.job(job.name) if is_like_twin else None
        for number, each in enumerate(job.tries, 1):
            wanted = (twin.tries if twin and twin.tries else job.tries)[0].settings
            for name in (name for name in wanted if each.settings[name] != wanted[name]):
                had = each.settings[name]
                yield f"Try {number} of {job.name} has the {name} {had}, and not {wanted[name]}."
        if twin and (stray := _senders(job) - _senders(twin) - {job.name}):
            whose = " and ".join(sorted(each or "no job" for each in stray))
            yield f"Tools or callbacks of {job.name} ran in the async context of {whose}."


def _senders(job: JobHistory) -> set[str | None]:
    return {line.get("sender") for line in job.all("context")}


def same_request(history: History, _: History) -> Iterator[str]:
    for job in history.jobs():
        # When the SDK connects again by itself, it loses a steer that no checkpoint holds.
        steered = None if history.was_dropped(job.name) else job.first("steered")
        told_at = steered["at"] if steered and steered["answer"] == "complete_delivered" else None
        for number, each in enumerate(job.tries, 1):
            name = f"Try {number} of {job.name}"
            if not each.knows_its_job:
                yield f"{name} has the prompt {each.prompt[-60:]!r} and checkpoint {each.brought}."
            elif f"JOB {job.name}" in each.prompt and each.images != job.job.has_image:
                yield f"{name} repeats the request with {each.images} images."
            has_steer = STEER in each.prompt or f"{job.name} was told: {STEER}" in each.brought
            if told_at and told_at < min(each.began_at, history.killed_at) and not has_steer:
                yield f"{name} has lost the steer that the program sent."
