"""A scenario: a program, what its model does, what goes wrong, and watchdogd's policy."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from fixtures import sdks

NEWEST_SDK = "ts-1.5.3"
SDKS = (NEWEST_SDK, sdks.CURRENT, "ts-1.0.35")

STEPS = ("say", "save", "think", "read", "tool", "shell", "write")
SLOW_STEPS = ("slow tool", "slow shell", "slow write")
"""Each is silent for longer than a hang is given. A write is slow only if its agent has a hook."""

HANGS = ("silence", "open call", "dead air", "endless turn")
"""Silence has heartbeats, and dead air has none. An endless turn answers, but never closes."""
ERRORS = ("transient", "once", "capacity", "unknown", "permanent", "broken agent")
"""`once` is an error that gets only one resend, and `unknown` one that watchdogd cannot class."""
OF_THE_SERVICE = (*HANGS, *ERRORS, "dropped connection", "outage")
KILLS = ("kill program", "kill python", "kill bridge")
STOPS = ("stop program", "stop bridge")
OF_THE_DAEMON = ("kill daemon", "stop daemon", "pause")
OF_A_WORKER = ("kill worker", "stop worker")
OF_WATCHDOGD = (*OF_THE_DAEMON, *OF_A_WORKER)
BEFORE_A_RUN = ("rate limit", "hung create")
ONLY_IN_PYTHON = ("kill python", "kill bridge", "stop bridge")


@dataclass(frozen=True)
class Fault:
    """It happens once, when the model first comes to that step of the job."""

    kind: str
    step: int = 0
    """The step after the last is the answer."""
    during: bool = False
    """While the step's tool, shell or hook is at work, and not before it."""
    after_action: float | None = None
    """For a fault of watchdogd: that many seconds after it next begins an action, not at once."""

    def __post_init__(self) -> None:
        _require(self.kind, (*OF_THE_SERVICE, *KILLS, *STOPS, *OF_WATCHDOGD))


@dataclass(frozen=True)
class GivingUp:
    how: str
    """`cancel`, `cancel by id`, `cancel a lookup`, `close`, or `leave`: close and wait no more."""
    step: int | None = None
    """When the model comes to that step."""
    deadline: float | None = None
    """Or else that many seconds after the job's first fault."""


@dataclass(frozen=True)
class Job:
    name: str
    steps: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()
    is_summary: bool = False
    options: str = "plain"
    """`plain`, an instance of a `class`, or `reused`: an object that is changed after the send."""
    mode: str | None = None
    model: str | None = None
    has_image: bool = False
    has_own_tools: bool = False
    """Its custom tools are given to `send`."""
    callbacks: str | None = None
    """`quick`, or `slow`: the first `onStep` takes longer than a hang is given."""
    reads: str = "all"
    """Of its stream: `all`, `part` or `none`."""
    lookup: str | None = None
    """`get` or `list`, just after the send and again at the end."""
    steers: bool = False
    gives_up: GivingUp | None = None
    retries: bool = False
    """If it does not finish, the program sends it once more, as the job `retry`."""

    def has_step(self, kind: str) -> bool:
        return any(step.endswith(kind) for step in self.steps)

    @property
    def has_slow_work(self) -> bool:
        return any(step in SLOW_STEPS for step in self.steps) or self.callbacks == "slow"

    @property
    def gives_up_at_deadline(self) -> bool:
        return self.gives_up is not None and self.gives_up.step is None

    @property
    def retry(self) -> "Job":
        return Job(f"{self.name}again", ("say",))


@dataclass(frozen=True)
class Agent:
    name: str
    jobs: tuple[Job, ...]
    mode: str | None = None
    has_tools: bool = False
    has_few_tools: bool = False
    """It allows only some of the SDK's own tools."""
    has_hook: bool = False
    is_resumed: bool = False
    """It is closed and resumed between its jobs."""


@dataclass(frozen=True)
class Scenario:
    """The agents work side by side, and each takes its jobs in turn."""

    agents: tuple[Agent, ...]
    sdk: str
    uses_asyncio: bool = False
    uses_http2: bool = False
    policy: str = "resend"
    has_max_wait: bool = False
    has_early: bool = False
    first_fault: str | None = None
    """One of BEFORE_A_RUN."""

    def __post_init__(self) -> None:
        _require(self.sdk, SDKS)
        _require(self.policy, ("resend", "cancel", "report"))
        _require(self.first_fault, (None, *BEFORE_A_RUN))
        for step in (step for _, job in self.jobs() for step in job.steps):
            _require(step, (*STEPS, *SLOW_STEPS))

    @property
    def is_python(self) -> bool:
        return self.sdk.startswith("py-")

    def jobs(self) -> Iterator[tuple[Agent, Job]]:
        """With those that the program may send as its own retry."""
        for agent in self.agents:
            for job in agent.jobs:
                yield agent, job
                if job.retries:
                    yield agent, job.retry

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    @staticmethod
    def from_json(text: str) -> "Scenario":
        """Raises ValueError, KeyError or TypeError if it is not one."""
        fields = json.loads(text)
        return Scenario(**{**fields, "agents": tuple(map(_agent, fields["agents"]))})


def _require(value: object, known: tuple[object, ...]) -> None:
    if value not in known:
        raise ValueError(f"{value!r} is none of {known}")


def _agent(fields: dict[str, Any]) -> Agent:
    return Agent(**{**fields, "jobs": tuple(map(_job, fields["jobs"]))})


def _job(fields: dict[str, Any]) -> Job:
    parts = {
        "steps": tuple(fields.get("steps", ())),
        "faults": tuple(Fault(**each) for each in fields.get("faults", ())),
        "gives_up": GivingUp(**fields["gives_up"]) if fields.get("gives_up") else None,
    }
    return Job(**{**fields, **parts})
