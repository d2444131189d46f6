"""What a rule is given, and what it concludes."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from watchdogd.core.action_log import ActionLog, ActionName
from watchdogd.core.budgets import Budget, run_budget
from watchdogd.core.error_classes import ErrorClass, classify
from watchdogd.core.model import Run, Store
from watchdogd.core.owners import Evidence, Owner, Program, Sighting
from watchdogd.core.settings import PolicyKey, RunSettings
from watchdogd.core.shells import Shells, unseen


class Kind(StrEnum):
    ZOMBIE_RUN = "zombie_run"
    INTERRUPTED_RUN = "interrupted_run"
    STUCK_RUN = "stuck_run"
    RETRY_LOOP = "retry_loop"
    FAILED_RUN = "failed_run"
    LOST_CALL = "lost_call"
    LINGERING_OWNER = "lingering_owner"
    OUTAGE = "outage"
    MANUAL = "manual"
    """No rule's conclusion: a person asked for an action on a run that has no finding."""


class Cause(StrEnum):
    OPEN_CALL = "open_call"
    SILENCE = "silence"
    NO_OUTPUT = "no_output"
    NEVER_STARTED = "never_started"
    OWNER_BLOCKED = "owner_blocked"
    RESEND_OWED = "resend_owed"


class Level(StrEnum):
    PROBLEM = "problem"
    NOTICE = "notice"


class Case(NamedTuple):
    """One run, with all that is known of it at one moment."""

    run: Run
    store: Store
    evidence: Evidence
    settings: RunSettings
    log: ActionLog
    lookback: float
    now: float
    shells: Shells | None = None
    """None if they were not looked at."""
    sighting: Sighting | None = None

    @property
    def silence(self) -> float:
        return max(0.0, self.now - self.run.last_activity)

    @property
    def budget(self) -> Budget | None:
        shells = self.shells or unseen(self.run)
        return run_budget(self.run, self.evidence.owner, shells, self.settings.budgets)

    @property
    def error_class(self) -> ErrorClass:
        return classify(self.run.failure, self.settings.errors)

    @property
    def recent(self) -> bool:
        return self.run.ended_within(self.lookback, self.now)

    @property
    def owner_gone(self) -> bool:
        return self.evidence.owner is Owner.GONE

    @property
    def owner_blocked(self) -> bool:
        """Whether some process may still be driving the run, or waiting for it."""
        cancel = self.log.done(self.run.run_id, ActionName.CANCEL)
        released = cancel is not None and cancel.owner_released and not self.run.output_after_end
        ran_to_its_end = self.run.let_go or self.run.trace.end is not None
        return not (self.owner_gone or ran_to_its_end or released)


class Finding(NamedTuple):
    kind: Kind
    case: Case
    reason: str
    level: Level = Level.PROBLEM
    cause: Cause | None = None
    policy_key: PolicyKey | None = None
    due_at: float = 0.0
    """When the run's budget ran out, or it failed."""
    program: Program | None = None
    """For a finding of `watchdogd run`'s own: the program that it calls for ending."""

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.case.run.run_id}"

    @property
    def choice(self) -> str:
        """What the policy says to do: report, cancel or resend."""
        return self.case.settings.policy.choice(self.policy_key)

    @property
    def calls_for_action(self) -> bool:
        """False for the notices about runs that are well."""
        return self.level is Level.PROBLEM or self.policy_key is not None


class Rule(NamedTuple):
    kind: Kind
    levels: tuple[Level, ...]
    """Those that its findings can have."""
    check: Callable[[Case], Finding | None]
    advise: Callable[[Finding], str]
