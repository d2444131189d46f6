"""The service of a scenario. Like the real one, it goes on from the checkpoint that it is given."""

import math
import queue
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fixtures.backend import PROBE
from fixtures.lab import Lab
from fixtures.protobuf import dig, pack
from fixtures.turn import Dropped, Refusal, Turn
from simulator import times
from simulator.history import Mishap, Try
from simulator.journal import Journal
from simulator.scenario import HANGS, OF_THE_SERVICE, Fault, Job, Scenario

KEY = "key_" + "5f3a9c1e7b2d8046" * 4
"""The API key. Prompts, calls and results have it too, so that a leak has many chances."""
STEER = "Also mind the tests."
TOKENS = 1200
"""The input tokens of a finished turn."""

_ERRORS = {
    "transient": "A temporary fault",
    "outage": "Try again later",
    "once": "Authentication error",
    "capacity": "High Load",
    "unknown": "Attachment could not be decoded",
    "permanent": "You have an unpaid invoice",
    "broken agent": "Conversation Too Long",
}
_SETTINGS = ("model", "model_params", "mode", "tool_headers", "custom_tools")


def _refusal(kind: str) -> Refusal:
    """With the service's details, which tell the SDK not to retry by itself."""
    details = {1: 29, 2: {1: _ERRORS[kind], 2: "Sorry.", 4: 0}, 3: 1}
    return Refusal("resource_exhausted", "Error", pack(details))


class Model:
    def __init__(
        self,
        lab: Lab,
        scenario: Scenario,
        workspace: Path,
        strike: Callable[[Fault, str], None] | None,
    ) -> None:
        """`strike` makes a fault happen to a process. Without it there is no fault at all."""
        self.lab, self.scenario, self.workspace, self.strike = lab, scenario, workspace, strike
        self.journal = Journal(workspace)
        self.jobs = {job.name: job for _, job in scenario.jobs()}
        self.mishaps: list[Mishap] = []
        self.is_over = threading.Event()
        self.python_is_killed = False
        """Its bridge then goes on with the jobs, and nobody will steer or give up."""
        self._tries: dict[str, Try] = {}
        self._spent: set[tuple[str, int]] = set()

    @property
    def tries(self) -> list[Try]:
        return list(self._tries.values())

    @property
    def is_down(self) -> bool:
        return any(each.kind == "outage" and time.time() < each.ended_at for each in self.mishaps)

    def play(self, turn: Turn, asked: dict[str, Any]) -> None:
        """`asked` is the turn as `Backend.turns` has it."""
        if asked["prompt"] == PROBE:
            if self.is_down:
                raise _refusal("outage")
            return turn.finish()
        job, step, knows_its_job = self._place(asked)
        settings = {name: asked[name] for name in _SETTINGS}
        new = Try(
            job=job.name,
            began_at=asked["at"],
            settings=settings,
            prompt=asked["prompt"],
            images=asked["images"],
            brought=asked["checkpoint_notes"],
            knows_its_job=knows_its_job,
            is_http2=asked["http"] == "2.0",
        )
        if STEER in asked["prompt"]:
            turn.notes.append(f"{job.name} was told: {STEER}")
        own = self._tries.setdefault(asked["request"], new)
        Performance(self, turn, job, own).go_on_from(step if knows_its_job else len(job.steps))

    def _place(self, asked: dict[str, Any]) -> tuple[Job, int, bool]:
        """The job, the step to go on from, and whether the turn itself says so."""
        sent_last = self.jobs[self.journal.lines("sending", agent=asked["agent"])[-1]["job"]]
        if requested := re.search(r"JOB (\w+)", asked["prompt"]):
            return self.jobs.get(requested[1], sent_last), 0, requested[1] in self.jobs
        if sent_last.is_summary:
            return sent_last, 0, not asked["prompt"]
        saved = [note.split() for note in asked["checkpoint_notes"] if " step " in note]
        if saved and saved[-1][0] == sent_last.name:
            return sent_last, int(saved[-1][-1]), True
        return sent_last, 0, False

    def take_fault(self, job: Job, step: int, during: bool) -> Fault | None:
        """The next that is due there."""
        for number, fault in enumerate(job.faults):
            is_due = (fault.step, fault.during) == (step, during)
            if is_due and (job.name, number) not in self._spent:
                self._spent.add((job.name, number))
                self.cue(job, "fault")
                return fault
        return None

    def cue(self, job: Job, what: str) -> None:
        """The program waits for this file."""
        (self.workspace / f"{job.name}.{what}").touch()


class Performance:
    """One connection of one try."""

    def __init__(self, model: Model, turn: Turn, job: Job, own: Try) -> None:
        self._model, self._turn, self._job, self._try = model, turn, job, own
        self._never_closes = self._has_saved = False

    def go_on_from(self, first: int) -> None:
        job, turn = self._job, self._turn
        if self._try.fault in _ERRORS:
            self._fail(self._try.fault)
        for step in range(first, len(job.steps) + 1):
            if self._model.is_down:
                self._fail("outage")
            self._meet_program(step)
            self._meet_faults(step, during=False)
            if step < len(job.steps):
                self._take(step)
        turn.notes.append(f"{job.name} step {len(job.steps)}")
        turn.finish(f"Job {job.name} is done.")
        self._try.has_output = True
        self._try.answers += 1
        self._try.stopped_at = time.time()
        if self._never_closes:
            self._hang("endless turn")

    def _meet_program(self, step: int) -> None:
        """The model waits while the program steers or gives up, so that every run is alike."""
        job, model = self._job, self._model
        if job.steers and step == 0 and not model.journal.lines("steered", job=job.name):
            model.cue(job, "steer")
            self._wait_for("steered")
        if job.gives_up and job.gives_up.step == step:
            self._let_checkpoint_arrive()
            model.cue(job, "give_up")
            if self._wait_for("gave_up") and job.gives_up.how.startswith("cancel"):
                self._wait(lambda _: False)

    def _let_checkpoint_arrive(self) -> None:
        """The SDK may or may not store one that races a cancel, and a summary shows which."""
        model = self._model
        if self._has_saved and any(job.is_summary for job in model.jobs.values()):
            agent_id = model.journal.lines("sending", job=self._job.name)[-1]["agent"]
            self._wait(lambda _: model.lab.can_be_summarized(agent_id))

    def _meet_faults(self, step: int, during: bool) -> None:
        model = self._model
        while model.strike and (fault := model.take_fault(self._job, step, during)):
            if fault.kind not in OF_THE_SERVICE:
                model.strike(fault, self._job.name)
                model.python_is_killed |= fault.kind == "kill python"
                continue
            lasts = times.LONG_OUTAGE if model.scenario.has_max_wait else times.OUTAGE
            ends_at = time.time() + lasts * (fault.kind == "outage")
            model.mishaps.append(Mishap(fault.kind, self._job.name, time.time(), ends_at))
            if fault.kind == "dropped connection":
                raise Dropped
            if fault.kind == "endless turn":
                self._never_closes = True
            elif fault.kind in HANGS:
                self._hang(fault.kind)
            else:
                self._fail(fault.kind)

    def _fail(self, kind: str) -> None:
        self._try.fault, self._try.stopped_at = kind, time.time()
        raise _refusal(kind)

    def _hang(self, kind: str) -> None:
        """Under the policy `report` nobody would end it, so there it passes after its budget."""
        tool = {12: {1: {1: " ".join([KEY] * 6)}}}
        call = self._turn.start(tool) if kind == "open call" else None
        self._try.has_output |= call is not None
        self._try.fault, self._try.stopped_at = kind, time.time()
        passes = self._model.scenario.policy == "report"
        passes_at = time.time() + (times.IDLE + 1 if passes else math.inf)
        self._wait(lambda _: time.time() > passes_at, has_heartbeats=kind != "dead air")
        self._try.fault, self._try.stopped_at = None, time.time()
        if call:
            self._turn.complete(call, tool)

    def _take(self, step: int) -> None:
        turn, kind = self._turn, self._job.steps[step]
        self._try.has_output |= kind != "save"
        if kind == "save":
            turn.checkpoint(f"{self._job.name} step {step + 1}")
            self._try.saves.append((step + 1, time.time()))
            self._has_saved = True
        elif kind == "say":
            turn.say(f"Step {step}. ")
        elif kind == "think":
            turn.think(f"Step {step}?")
        elif kind == "read":
            turn.read(f"step-{step}.txt")
        else:
            self._work(step)

    def _work(self, step: int) -> None:
        """The SDK really does it. Its name says for how many ticks it is at work."""
        turn, kind = self._turn, self._job.steps[step]
        ticks = round(times.SLOW_WORK / times.TICK) if kind.startswith("slow") else 2
        effect = f"effect-{self._job.name}-{step}-{ticks}"
        self._try.work.append((step, time.time()))
        if kind.endswith("tool"):
            call, args = turn.begin_tool("work", effect=effect)
            result = self._result(step, effect, 11)
            turn.complete(call, {15: {1: args, 2: result}})
        elif kind.endswith("shell"):
            call, args = turn.begin_shell(f"sh {self._model.workspace}/work.sh {effect}", 60_000)
            self._result(step, effect, 14, 3)
            turn.complete(call, {1: {1: args, 2: {1: {1: args[1]}}}})
        else:
            call = turn.begin_write(f"{effect}.txt")
            self._result(step, effect, 3)
            turn.complete(call, {12: {1: {1: f"{effect}.txt"}}})

    def _result(self, step: int, effect: str, *field: int) -> bytes:
        """Waits for that, and for the SDK's last word on the work. Either may come first.

        If the turn ended before that word, the SDK would take its connection for broken.
        """
        self._meet_faults_at_work(step, effect)
        got = {"result": b"", "last word": b""}

        def has_both(message: bytes) -> bool:
            got["result"] = dig(message, 2, *field) or got["result"]
            got["last word"] = dig(message, 5, 1) or got["last word"]
            return all(got.values())

        self._wait(has_both)
        return got["result"]

    def _meet_faults_at_work(self, step: int, effect: str) -> None:
        """A write with no hook leaves no tick, and is not waited for."""
        if self._model.strike and any(f.during and f.step == step for f in self._job.faults):
            journal, give_up_at = self._model.journal, time.time() + 2
            ticks = len(journal.lines("tick", effect=effect))
            while len(journal.lines("tick", effect=effect)) == ticks and time.time() < give_up_at:
                time.sleep(0.05)
            self._meet_faults(step, during=True)

    def _wait_for(self, event: str) -> bool:
        """False if the program did not live to do it."""
        model, job = self._model, self._job.name
        self._wait(lambda _: model.journal.lines(event, job=job) or model.python_is_killed)
        return bool(model.journal.lines(event, job=job))

    def _wait(self, wanted: Callable[[bytes], Any], has_heartbeats: bool = True) -> Any:
        """Asks `wanted` of each message from the SDK, and between them. It takes any steer."""
        turn, beat_at = self._turn, time.time()
        while not self._model.is_over.is_set():
            message = b""
            with suppress(queue.Empty):
                message = turn.inbox.get(timeout=0.1)
            if steer := dig(message, 4, 19):
                turn.notes.append(f"{self._job.name} was told: {dig(steer, 3, 1, 1).decode()}")
                turn.update({23: {1: dig(steer, 1), 2: {2: {}}}})
            if found := wanted(message):
                return found
            if has_heartbeats and time.time() > beat_at + 1:
                beat_at = time.time()
                turn.update({13: {}})
        raise Dropped
