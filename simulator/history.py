"""All that was seen of one scenario, from outside watchdogd."""

import math
from dataclasses import dataclass, field
from typing import Any

from simulator.journal import Line, matching
from simulator.scenario import HANGS, KILLS, STOPS, Agent, Job, Scenario


@dataclass
class Try:
    """One run as the service saw it, with the SDK's own retries."""

    job: str
    began_at: float
    settings: dict[str, Any]
    """Its model, mode and tools."""
    prompt: str
    images: int
    brought: list[str]
    """The notes in its checkpoint."""
    knows_its_job: bool
    is_http2: bool
    has_output: bool = False
    work: list[tuple[int, float]] = field(default_factory=list)
    """Each step with a side effect that it began, and when."""
    saves: list[tuple[int, float]] = field(default_factory=list)
    """For each checkpoint that it sent: the steps that this covers, and when."""
    fault: str | None = None
    """The hang or error that stopped it."""
    stopped_at: float | None = None
    """By that fault, or at its answer."""
    answers: int = 0
    """How often the service finished it."""

    @property
    def has_hung(self) -> bool:
        return self.fault in HANGS


@dataclass
class Mishap:
    """A fault that has happened."""

    kind: str
    job: str | None
    began_at: float
    ended_at: float = math.inf


@dataclass
class JobHistory:
    agent: Agent
    job: Job
    lines: list[Line]
    tries: list[Try]

    @property
    def name(self) -> str:
        return self.job.name

    def all(self, event: str) -> list[Line]:
        return matching(self.lines, event)

    def first(self, event: str) -> Line | None:
        return next(iter(self.all(event)), None)

    @property
    def agent_id(self) -> str:
        return str(self.all("sending")[0]["agent"])

    @property
    def how_given_up(self) -> str | None:
        return line["how"] if (line := self.first("giving_up")) else None

    @property
    def has_asked_to_cancel(self) -> bool:
        return (self.how_given_up or "").startswith("cancel")

    @property
    def ending(self) -> Line | None:
        """The result of `wait()`, or the error that the program got in its place."""
        return self.first("ended") or self.first("raised")

    @property
    def status(self) -> str | None:
        return self.ending.get("status", "raised") if self.ending else None


@dataclass
class History:
    scenario: Scenario
    lines: list[Line]
    tries: list[Try]
    mishaps: list[Mishap] = field(default_factory=list)
    has_ended: bool = True
    """Whether the program ended in time."""
    complaints: list[str] = field(default_factory=list)
    """Crashes and stray output, of the program and of watchdogd."""
    undone: list[dict[str, Any]] = field(default_factory=list)
    """As `report` lists it."""
    last_statuses: dict[str, str] = field(default_factory=dict)
    """By agent: that of its latest run, in the SDK's store."""
    failures: list[tuple[str, float]] = field(default_factory=list)
    """Of each run that failed: its agent, and when the SDK stored that ending."""
    processes_left: list[str] = field(default_factory=list)
    files_with_key: list[str] = field(default_factory=list)

    def all(self, event: str) -> list[Line]:
        return matching(self.lines, event)

    def jobs(self) -> list[JobHistory]:
        """Those that the program began to send."""
        every = (
            JobHistory(
                agent,
                job,
                matching(self.lines, job=job.name),
                [each for each in self.tries if each.job == job.name],
            )
            for agent, job in self.scenario.jobs()
        )
        return [each for each in every if each.first("sending")]

    def job(self, name: str) -> JobHistory | None:
        return next((each for each in self.jobs() if each.name == name), None)

    def before(self, job: JobHistory) -> list[JobHistory]:
        """The earlier jobs of its agent."""
        own = [each for each in self.jobs() if each.agent == job.agent]
        return own[: own.index(job)]

    def was_dropped(self, job: str) -> bool:
        """Whether that job's connection was, so that the SDK made another by itself."""
        return any(drop.job == job for drop in self.of_kind("dropped connection"))

    def was_answered_twice(self, job: JobHistory) -> bool:
        """An SDK that wakes from a stop just as its turn ends can ask for that end again."""
        return bool(self.of_kind(*STOPS)) and any(each.answers > 1 for each in job.tries)

    def of_kind(self, *kinds: str) -> list[Mishap]:
        return [each for each in self.mishaps if each.kind in kinds]

    def seconds_of(self, kinds: tuple[str, ...], start: float, end: float) -> float:
        """For how long, between those two moments, such faults lasted."""
        overlaps = (min(end, m.ended_at) - max(start, m.began_at) for m in self.of_kind(*kinds))
        return sum(seconds for seconds in overlaps if seconds > 0)

    @property
    def killed_at(self) -> float:
        """When the program or its bridge was first killed, if ever."""
        return min((each.began_at for each in self.of_kind(*KILLS)), default=math.inf)

    def as_text(self) -> str:
        """All that happened, in order, for a person who looks into a broken promise."""
        moments = [(line["at"], str(line)) for line in self.lines if line["event"] != "tick"]
        moments += [(each.began_at, str(each)) for each in self.tries]
        moments += [(each.began_at, str(each)) for each in self.mishaps]
        first = min((at for at, _ in moments), default=0.0)
        return "".join(f"{at - first:6.2f} {what}\n" for at, what in sorted(moments))
