"""For how long a caller is kept waiting: in an outage, by bad jobs, and under the two limits."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

from bench.measure import Figure, started_daemon
from fixtures import sdks
from fixtures.backend import PROBE
from fixtures.lab import Lab, Program, until
from watchdogd.core.deciding.backoff import backoff
from watchdogd.core.facts.action_log import Action
from watchdogd.core.settings import Resend
from watchdogd.ledger import Ledger

SDKS = (sdks.CURRENT, "ts-1.0.35", "ts-1.5.3")
POLL, OUTAGE_LASTS, MAX_WAIT, EARLY = 1, 130, 5, 3
ONCE = "error unauthenticated Authentication error"
BAD_JOBS = {
    "an unknown": "error invalid_argument Attachment could not be decoded",
    "a transient": "error internal Something broke",
}

Measure = Callable[[Lab, str], Iterator[Figure]]


def waiting_callers(lab: Lab) -> Iterator[Figure]:
    """The SDKs go side by side, each in a lab of its own, since they mostly wait."""

    def apart(measure: Measure, sdk: str) -> list[Figure]:
        with Lab(Path(tempfile.mkdtemp(dir=lab.root))) as own:
            own.attach()
            return [*measure(own, sdk)]

    causes = ("capacity", "a pause", "max_actions", "an outage")
    measures: list[Measure] = [
        _outage,
        *(partial(_bad_jobs, kind=kind) for kind in BAD_JOBS),
        *(partial(_max_wait, cause=cause) for cause in causes),
        _early,
    ]
    with ThreadPoolExecutor(len(SDKS)) as pool:
        for measure in measures:
            for figures in pool.map(partial(apart, measure), SDKS):
                yield from figures


def _watch(lab: Lab, *settings: str) -> None:
    sets = (word for each in (f"poll={POLL}", *settings) for word in ("--set", each))
    started_daemon(lab, "--action", "resend", *sets)


def _queue(lab: Lab, sdk: str, play: str, jobs: int) -> Program:
    """That many jobs one at a time, and then one that finishes."""
    return lab.program("finish", sdk, serve={"plays": [play], "runs": jobs, "size": 2, "unused": 0})


def _served_at(program: Program, jobs: int) -> float:
    deadline = time.monotonic() + 600
    while program.out.count('"served"') < jobs:
        if time.monotonic() > deadline:
            raise TimeoutError(str(program))
        time.sleep(0.02)
    return time.time()


def _actions(lab: Lab) -> list[Action]:
    with closing(Ledger(str(lab.state), writable=False)) as ledger:
        return ledger.actions.all()


def _time(lab: Lab, run_id: str, column: str) -> float:
    return datetime.fromisoformat(lab.row(run_id)[column]).timestamp()


def _outage(lab: Lab, sdk: str) -> Iterator[Figure]:
    _watch(lab)
    lab.backend.outage = "protocol-error"
    program = _queue(lab, sdk, "finish", 9)
    until(lambda: lab.backend.turns)
    time.sleep(OUTAGE_LASTS)
    lab.backend.outage, back_at = None, time.time()
    seconds = _served_at(program, 1) - back_at
    finished = program.hears("waited") == "finished" and program.out.count('"finished"') == 10
    done = [t for t in lab.backend.turns if t["play"] == "finish" and t["prompt"] != PROBE]
    once = len(done) if finished and len({turn["agent"] for turn in done}) == len(done) else 0
    yield Figure(f"{sdk}: of ten jobs in an outage, those finished once", once, at_least=10)
    yield Figure(f"{sdk}: s from its end until the queue goes on", seconds, at_most=OUTAGE_LASTS)


def _bad_jobs(lab: Lab, sdk: str, kind: str) -> Iterator[Figure]:
    """What is left of a job's time after its tries and its last probe."""
    lab.backend.default_play = BAD_JOBS[kind]
    _watch(lab)
    program, left = _queue(lab, sdk, lab.backend.default_play, 3), []
    for job in (1, 2, 3):
        released_at = _served_at(program, job)
        until(lambda: not any(action.open for action in _actions(lab)))
        agents = list(dict.fromkeys(action.agent_id for action in _actions(lab)))
        own = [action for action in _actions(lab) if action.agent_id == agents[job - 1]]
        seconds = released_at - _time(lab, own[0].run_id, "updated_at")
        # An earlier probe is sent during a backoff, so its time is not taken off again.
        timed = [action for action in own if action.new_run_id or action is own[-1]]
        left.append(seconds - sum(_seconds_of(lab, action) for action in timed))
    program.hears("waited")
    yield Figure(f"{sdk}: s beyond its tries and probe, with {kind} error", max(left), at_most=POLL)


def _seconds_of(lab: Lab, action: Action) -> float:
    """Of a probe; or of a resend, with its backoff and its run."""
    if action.new_run_id is None:
        return (action.closed_at or 0) - action.started_at
    waited = backoff(Resend(), action.attempts_used, action.run_id)
    return waited + _time(lab, action.new_run_id, "updated_at") - action.started_at


def _max_wait(lab: Lab, sdk: str, cause: str) -> Iterator[Figure]:
    _watch(lab, f"resend.max_wait={MAX_WAIT}", "policy.max_actions=1")
    if cause == "a pause" and lab.watchdogd("pause").status != 0:
        raise RuntimeError("It could not be paused.")
    if cause == "max_actions":
        lab.program(ONCE, sdk, "earlier").hears("waited")
    lab.backend.outage = "protocol-error" if cause == "an outage" else None
    program = lab.program("detailed-error load" if cause == "capacity" else ONCE, sdk)
    if program.hears("waited") != "error":
        raise RuntimeError(str(program))
    seconds = time.time() - _time(lab, program.run_id, "updated_at")
    yield Figure(f"{sdk}: s until max_wait releases, in {cause}", seconds, at_most=MAX_WAIT + POLL)


def _early(lab: Lab, sdk: str) -> Iterator[Figure]:
    _watch(lab, f"budgets.early={EARLY}", "budgets.idle=20s")
    program = lab.program("stuck-edit", sdk).reaches("tool_call", 4)
    silent_from = time.time()
    program.hears("waited")
    seconds = lab.turns(program.agent_id)[1]["at"] - silent_from
    yield Figure(f"{sdk}: s from a hang to its early resend", seconds, at_most=EARLY + 2 * POLL)
