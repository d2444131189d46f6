"""Whether the process that drives a run is still there."""

import math
from enum import StrEnum
from typing import NamedTuple

from watchdogd.core.facts.action_log import ActionLog, ActionName
from watchdogd.core.facts.model import RecordedOwner, Run

# Start times come in clock ticks, and a tie must count as "could be the owner".
_START_SLACK = 0.05


class Owner(StrEnum):
    ALIVE = "alive"
    GONE = "gone"
    UNKNOWN = "unknown"


class Process(NamedTuple):
    pid: int
    ticks: int
    """When it started, in the kernel's own units. With the pid this names one process ever."""
    started_at: float
    stopped: bool = False
    parent: int = 0
    session: int = 0

    @property
    def identity(self) -> str:
        return f"{self.pid}:{self.ticks}"

    def __eq__(self, other: object) -> bool:
        """Two looks at one process are equal, although it may have stopped or been adopted."""
        return isinstance(other, Process) and self[:2] == other[:2]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[:2])

    def predates(self, moment: float) -> bool:
        return self.started_at <= moment + _START_SLACK


class Holders(NamedTuple):
    """One observation of who has a store open for writing."""

    processes: tuple[Process, ...] = ()
    doubt: str | None = None
    """Why there may be an older holder than those listed."""
    complete: bool = False
    """Whether every process of the machine was in view."""
    unlocked: bool = False
    """Some process has the store open without SQLite's locks."""
    recorded: tuple[tuple[RecordedOwner, Process], ...] = ()
    """The owners that the store records and that are alive."""


class Work(NamedTuple):
    """The latest other run of a process that we might end."""

    pid: int
    name: str
    """The run's id, or the path of a store that cannot be read."""
    last_at: float
    """Infinite while it is active."""

    @property
    def active(self) -> bool:
        return self.last_at == math.inf


class Sighting(NamedTuple):
    """What we learned of a run while its owner lived, which its store does not keep."""

    at: float
    owner: str | None
    """The identity of the only process that had the agent's checkpoints open."""
    cwd: str | None


class Program(NamedTuple):
    """The program that `watchdogd run` started, or a process that some program has left."""

    members: tuple[Process, ...]
    """The command's own process first, and then its descendants."""
    mark: str | None = None
    """They all inherit it, in the environment. None for a process that a program has left."""
    strangers_runs: frozenset[str] = frozenset()
    """The runs in its stores that are known to be other programs'."""


class Evidence(NamedTuple):
    owner: Owner
    why: str
    suspects: tuple[Process, ...] = ()
    """The processes that may be the owner."""
    certain: Process | None = None
    """The owner, where it can be no other process."""
    holders: Holders = Holders()
    probable: Process | None = None
    """The recorded owner, or else the only suspect that has the agent's checkpoints open."""
    abandoned_bridge: Process | None = None
    """For a run that has ended: its Python program's bridge, which has outlived that program."""
    megabytes: int = 0
    """What that bridge and its descendants take."""
    is_python: bool = False
    other_work: Work | None = None
    """This and `is_python` are looked up only where ending the owner is in question."""
    is_proven: bool = False
    """The owner is gone by our own action or its record, whoever else holds the store."""

    @property
    def in_view(self) -> bool:
        """Whether the owner is sure to be one of the suspects."""
        return self.owner is Owner.ALIVE and bool(self.holders.recorded or not self.holders.doubt)


UNOBSERVED = Evidence(Owner.UNKNOWN, "its store's holders were not looked at")


def weigh(run: Run, holders: Holders, clock_stepped_at: float = 0.0) -> Evidence:
    """What one observation says. It takes two to believe `gone`.

    A step of the clock shifts the start times of processes, so any from before it may be the owner.
    """
    recorded = run.recorded_owner
    if recorded and (process := dict(holders.recorded).get(recorded)):
        why = f"the store names process {process.pid}, which is running"
        return Evidence(Owner.ALIVE, why, (process,), process, holders)

    latest = max(run.last_owner_activity, clock_stepped_at)
    suspects = tuple(process for process in holders.processes if process.predates(latest))
    if holders.doubt:
        owner = Owner.ALIVE if suspects else Owner.UNKNOWN
        return Evidence(owner, holders.doubt, suspects, None, holders)
    # An owner in a container records a pid that means nothing here, but the same start time.
    alike = recorded and any(p.ticks == recorded.ticks or p.pid == recorded.pid for p in suspects)
    if recorded and recorded.ticks is not None and holders.complete and not alike:
        why = f"the store names process {recorded.pid}, which has ended"
        return Evidence(Owner.GONE, why, holders=holders)
    if not holders.processes:
        return Evidence(Owner.GONE, "no process has the store open", holders=holders)
    if not suspects:
        why = "every process that has the store open started after the run's last activity"
        return Evidence(Owner.GONE, why, holders=holders)

    sole = len(suspects) == 1 and suspects[0].predates(run.started_at) and not recorded
    pids = ", ".join(str(process.pid) for process in suspects)
    why = f"process {pids} has" if len(suspects) == 1 else f"processes {pids} have"
    return Evidence(
        Owner.ALIVE, f"{why} the store open", suspects, suspects[0] if sole else None, holders
    )


def corroborated(evidence: Evidence, run: Run, with_checkpoints: list[Process]) -> Evidence:
    """The only old holder of a store is not the owner if that has crashed beside it.

    `with_checkpoints` are the suspects that have the agent's checkpoints open. A process opens them
    for its first checkpoint, and keeps them open after the turn.
    """
    if evidence.holders.recorded:
        return evidence._replace(probable=evidence.certain)
    probable = with_checkpoints[0] if len(with_checkpoints) == 1 and evidence.in_view else None
    evidence = evidence._replace(probable=probable)
    if evidence.certain is None:
        return evidence
    if probable is None:
        doubt = "not the checkpoints of this agent"
    elif run.previous_turn_at is not None and probable.predates(run.previous_turn_at):
        doubt = "it may have driven only an earlier turn of this agent"
    else:
        return evidence
    return evidence._replace(why=f"{evidence.why}, but {doubt}", certain=None)


def with_sighting(evidence: Evidence, run: Run, sighting: Sighting | None) -> Evidence:
    """A run that moved after a sighting had a living owner then, and we saw only the one."""
    probable = evidence.probable
    if evidence.certain or not probable or not sighting or sighting.owner != probable.identity:
        return evidence
    if run.last_owner_activity <= sighting.at:
        return evidence
    return evidence._replace(
        why=f"process {probable.pid} was seen driving the run", certain=probable
    )


def with_own_actions(evidence: Evidence, run: Run, log: ActionLog) -> Evidence:
    """An owner is also gone if we ended it, or if it was a bridge of ours that has closed.

    Other holders of the store do not count then. We resend only once the run's program is gone,
    so none of them can be that program, unless the resend was made beside it on purpose.
    """
    resend = log.resend_behind(run.run_id)
    if log.done(run.run_id, ActionName.TERMINATE):
        why = "watchdogd ended its process"
    elif resend and not (resend.open or resend.beside_owner or run.active):
        why = "watchdogd resent the run, from a bridge that has closed"
    else:
        return evidence
    return evidence._replace(owner=Owner.GONE, why=why, certain=None, is_proven=True)


def may_have_driven(process: Process, run: Run) -> bool:
    """Whether `run` could belong to `process`, which holds its store."""
    if run.recorded_owner and run.recorded_owner.ticks is not None:
        return run.recorded_owner.ticks == process.ticks
    return process.predates(run.last_owner_activity)
