"""Runs and stores, as a sweep sees them."""

import posixpath
from enum import StrEnum
from typing import NamedTuple

from watchdogd.core.facts.trace import Trace


class Status(StrEnum):
    QUEUED = "QUEUED"
    CREATING = "CREATING"
    RUNNING = "RUNNING"
    FINISHED = "FINISHED"
    ERROR = "ERROR"
    CANCELLED = "CANCELLED"
    EXPIRED = "EXPIRED"
    UNKNOWN = "UNKNOWN"


ACTIVE = frozenset({Status.QUEUED, Status.CREATING, Status.RUNNING})
STOPPED = frozenset({Status.CANCELLED, Status.EXPIRED})
ENDED = STOPPED | {Status.FINISHED, Status.ERROR}


class RecordedOwner(NamedTuple):
    """The SDK's `localRunOwner`. The pid is as the owner's own namespace numbers it."""

    pid: int
    ticks: int | None


class Run(NamedTuple):
    run_id: str
    agent_id: str
    workspace: str
    """As its program typed it, which may be a relative path such as `.`."""
    status: Status
    started_at: float
    updated_at: float
    ended_at: float | None = None
    turn: int = 1
    is_latest: bool = True
    agent_has_checkpoint: bool = False
    """Its agent has one, which may be from an earlier turn."""
    saved_own_checkpoint: bool = False
    """This run has saved one, and so the agent knows what it was asked."""
    model: str | None = None
    model_params: str | None = None
    error: str | None = None
    result: str | None = None
    previous_turn_at: float | None = None
    """When the agent's turn before this one ended, if it had one."""
    recorded_owner: RecordedOwner | None = None
    own_file_system: bool = False
    agent_name: str | None = None
    """None if its program gave it none."""
    call: str | None = None
    """Set if this is no run of the SDK's, but a try at the call that would have led to one."""
    tokens: int = 0
    """The store has them only once the run has ended."""
    program_cwd: str | None = None
    """The working directory of its program, if we have needed it and learned it."""
    trace: Trace = Trace()
    stamp: str = ""
    """`updated_at` as the store spells it."""
    changed_after: float = 0.0
    """We saw the run change after this time, whatever its writer's clock says."""
    unstored_activity_at: float = 0.0
    """As its attached program tells it: a subagent's progress, or the SDK's reconnecting."""

    @property
    def active(self) -> bool:
        return self.status in ACTIVE

    @property
    def folder(self) -> str:
        """The workspace, as an absolute path where that is known."""
        if self.program_cwd is None:
            return self.workspace
        return posixpath.normpath(posixpath.join(self.program_cwd, self.workspace))

    @property
    def folder_is_unknown(self) -> bool:
        return not posixpath.isabs(self.folder)

    @property
    def may_yet_be_sent(self) -> bool:
        """A `send` that has not returned or failed may still reach the model."""
        return self.call == "send" and self.status is not Status.ERROR

    @property
    def work_is_done(self) -> bool:
        """The model finished, whatever became of the program before it could update the row."""
        end = self.trace.end
        return self.trace.turn_ended or (
            self.active and end is not None and end.name != Status.ERROR
        )

    @property
    def last_activity(self) -> float:
        stored = max(self.updated_at, self.trace.last_at or 0.0, self.changed_after)
        return max(stored, self.unstored_activity_at)

    @property
    def last_owner_activity(self) -> float:
        """Leaves out the time of a cancel, which may have come from any process."""
        if self.status in STOPPED:
            return max(self.started_at, self.trace.last_at or 0.0)
        return self.last_activity

    @property
    def fingerprint(self) -> str:
        """Changes whenever the run does anything."""
        return f"{self.status} {self.trace.seq} {self.stamp}"

    @property
    def failure(self) -> str | None:
        if self.status is not Status.ERROR:
            return None
        return self.error or (self.trace.end and self.trace.end.text) or None

    @property
    def seconds_of_text(self) -> float:
        """For how long it has streamed text or thinking with no call."""
        since = self.trace.last_call_at or self.started_at
        return (self.trace.last_output_at or since) - since

    @property
    def output_after_end(self) -> bool:
        return self.ended_at is not None and (self.trace.last_output_at or 0.0) > self.ended_at

    @property
    def let_go(self) -> bool:
        """Whether the owner has stopped driving this run."""
        if self.status not in STOPPED:
            return self.status in ENDED
        end = self.trace.end
        # Early SDKs answer a cancel with FINISHED, but so does an owner that ran on to the end.
        return end is not None and (end.name in STOPPED or not self.output_after_end)

    def ended_within(self, seconds: float, now: float) -> bool:
        return self.ended_at is not None and now - self.ended_at <= seconds


class Abilities(NamedTuple):
    """What a kind of store allows."""

    takes_outside_writes: bool = True
    """It has locks, so our bridge can write to it beside its program."""
    shows_holders: bool = True
    """A program keeps it open, so the processes that use it can be found."""
    is_the_sdks: bool = True
    """False for an attached program's record of a call that has no run."""


ERROR_PASSES_WITHIN = 3.0
"""A store that is being created looks broken for a moment. After this long, it is broken."""


class Store(NamedTuple):
    path: str
    abilities: Abilities = Abilities()
    runs: tuple[Run, ...] = ()
    """The active runs, the recent ones, the last few and any that the ledger follows."""
    error: str | None = None
    error_may_pass: bool = False
    warnings: tuple[str, ...] = ()

    def run(self, run_id: str) -> Run | None:
        return next((run for run in self.runs if run.run_id == run_id), None)

    def successor(self, run: Run) -> Run | None:
        """The next turn of the same agent."""
        later = (r for r in self.runs if r.agent_id == run.agent_id and r.turn > run.turn)
        return min(later, key=lambda r: r.turn, default=None)
