"""What a rule is given, and what it concludes."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from watchdogd.core.facts.action_log import ActionLog, ActionName, Via
from watchdogd.core.facts.attachment import Attachment, GivenUp, InFlight, Presence, State, WorkKind
from watchdogd.core.facts.gaps import Gap, seconds_lost
from watchdogd.core.facts.model import Run, Status, Store
from watchdogd.core.facts.owners import Evidence, Owner, Program, Sighting
from watchdogd.core.facts.shells import Shells, unseen
from watchdogd.core.judging.budgets import Budget, run_budget
from watchdogd.core.judging.drivers import Driver, OwnProgram, ResumingProgram
from watchdogd.core.judging.error_classes import ErrorClass, classify
from watchdogd.core.judging.undone import is_undone
from watchdogd.core.settings import PolicyKey, Resend, RunSettings


class Kind(StrEnum):
    ZOMBIE_RUN = "zombie_run"
    INTERRUPTED_RUN = "interrupted_run"
    STUCK_RUN = "stuck_run"
    RETRY_LOOP = "retry_loop"
    LOOPING_RUN = "looping_run"
    RUNAWAY_RUN = "runaway_run"
    FAILED_RUN = "failed_run"
    QUIET_RUN = "quiet_run"
    SLOW_HOOK = "slow_hook"
    LOST_CALL = "lost_call"
    LINGERING_OWNER = "lingering_owner"
    UNPROTECTED = "unprotected"
    OUT_OF_REACH = "out_of_reach"
    LOST_BRIDGE = "lost_bridge"
    LEFTOVER = "leftover"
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
    driver: Driver
    settings: RunSettings
    log: ActionLog
    lookback: float
    now: float
    shells: Shells | None = None
    """None if they were not looked at."""
    sighting: Sighting | None = None
    attachment: Attachment | None = None
    """The record of the run, or of an earlier one that our own resends link to it."""
    resumer: Attachment | None = None
    """An attached program that has resumed the agent, and is about to send on it."""
    gaps: tuple[Gap, ...] = ()
    failed_to_attach: bool = False
    """Its program was started in order to be attached, and is not."""
    has_lost_bridge: bool = False
    """Its owner was a bridge that has died, while its Python program lived on."""
    seen_hook: InFlight | None = None
    """One that is at work for the run, going by its owner's processes."""

    @property
    def own_attachment(self) -> Attachment | None:
        """The record, if its program is this run's owner."""
        attachment, resend = self.attachment, self.log.resend_behind(self.run.run_id)
        is_listed = attachment is not None and self.run.run_id in attachment.run_ids
        return attachment if is_listed or (resend and resend.via is Via.PROGRAM) else None

    def with_records(self, attachment: Attachment | None, resumer: Attachment | None) -> "Case":
        """With what attached programs say of the run and its agent, which chooses its driver."""
        case = self._replace(attachment=attachment)
        if attachment and self._is_awaited_by(attachment):
            case = case._replace(driver=OwnProgram(attachment))
            if not attachment.is_abandoned:
                return case
        return case._replace(resumer=resumer) if self.run.is_latest else case

    def _is_awaited_by(self, record: Attachment) -> bool:
        """A program that has not answered for `slow_call` is treated as any other."""
        is_silent = record.presence is Presence.SILENT
        is_lost = is_silent and self.now > record.silent_since + self.settings.budgets.slow_call
        return record.awaited_run == self.run.run_id and not is_lost

    def with_owner(self, evidence: Evidence) -> "Case":
        """Once the owner is known to be gone, a program that has resumed the agent takes over."""
        if self.resumer and evidence.owner is Owner.GONE:
            return self._replace(evidence=evidence, driver=ResumingProgram(self.resumer))
        return self._replace(evidence=evidence)

    @property
    def is_orphan(self) -> bool:
        """Its program is gone, although a bridge that it left may still drive the run."""
        return self.owner_gone or bool(self.resumer and self.driver.works_from_inside)

    @property
    def can_be_changed(self) -> bool:
        return self.driver.can(ActionName.CANCEL)

    @property
    def given_up(self) -> GivenUp | None:
        return self.own_attachment.given_up if self.own_attachment else None

    @property
    def has_untold_ending(self) -> bool:
        """The run failed or was cancelled, and by its record its program has not been told."""
        record, run = self.own_attachment, self.run
        has_stopped = run.is_latest and run.status in (Status.ERROR, Status.CANCELLED)
        return has_stopped and record is not None and record.state is not State.PASSED_ON

    @property
    def is_undone(self) -> bool:
        return is_undone(self.run, self.log, self.own_attachment)

    @property
    def checkpoint_at(self) -> float | None:
        """When its chain last saved a checkpoint, at the earliest. None if it has saved none."""
        run, record = self.run, self.attachment
        if not run.saved_own_checkpoint:
            resend = self.log.resend_behind(run.run_id)
            return resend.checkpoint_at if resend else None
        # A checkpoint moves this time, but so does the run's end.
        if run.active:
            return run.updated_at
        cancel = self.log.done(run.run_id, ActionName.CANCEL)
        known = (each.checkpoint_at for each in (record, cancel) if each and each.checkpoint_at)
        return max([run.started_at, *known])

    @property
    def checkpoint_has_request(self) -> bool:
        """A run that has only summarized may have had no request at all."""
        may_be_summary = self.run.trace.has_summary and self.run.trace.last_output_at is None
        return self.checkpoint_at is not None and not may_be_summary

    @property
    def resend_settings(self) -> Resend:
        """For a resend by our own bridge."""
        configured = self.settings.resend
        return self.attachment.recorded.narrowed_by(configured) if self.attachment else configured

    @property
    def stop(self) -> Gap | None:
        """The gap that has not ended: its owner is stopped."""
        return next((gap for gap in self.gaps if gap.ended_at is None), None)

    def lost_since(self, moment: float) -> float:
        """A stop counts once it is over, so that a program that is left stopped is still found."""
        if not self.gaps:
            return 0.0
        return seconds_lost(
            (gap for gap in self.gaps if gap.ended_at is not None), moment, self.now
        )

    @property
    def silent_since(self) -> float:
        """Its last activity, moved on by the time in which it could do nothing."""
        last_activity = self.run.last_activity
        return last_activity + self.lost_since(last_activity)

    @property
    def silence(self) -> float:
        return max(0.0, self.now - self.silent_since)

    @property
    def own_work(self) -> list[InFlight]:
        """The hooks and the callbacks of its program that are at work for this run."""
        if not self.driver.in_flight and not self.seen_hook:
            return []
        resend = self.log.resend_behind(self.run.run_id)
        return [
            work
            for work in (*self.driver.in_flight, *filter(None, [self.seen_hook]))
            if work.kind in (WorkKind.HOOK, WorkKind.CALLBACK)
            and not (resend and work.since < resend.started_at)
        ]

    @property
    def hook(self) -> InFlight | None:
        return next((work for work in self.own_work if work.kind is WorkKind.HOOK), None)

    @property
    def budget(self) -> Budget | None:
        shells, budgets = self.shells or unseen(self.run), self.settings.budgets
        if isinstance(self.driver, ResumingProgram) and self.run.active:
            return Budget(0.0, "orphaned", "its program is gone, and another waits for the agent")
        return run_budget(self.run, self.evidence.owner, shells, budgets, self.own_work)

    @property
    def used(self) -> tuple[float, int]:
        """The seconds of work and the calls of its chain, up to and including this run."""
        run, resend = self.run, self.log.resend_behind(self.run.run_id)
        seconds, calls = (resend.seconds_so_far, resend.calls_so_far) if resend else (0.0, 0)
        until = self.now if run.active and not self.owner_gone else run.last_owner_activity
        worked = until - run.started_at - seconds_lost(self.gaps, run.started_at, until)
        return seconds + max(0.0, worked), calls + run.trace.calls

    def reaches(self, seconds: float) -> float:
        """When its chain will have worked for that long. The run may have begun after `now`."""
        return max(self.now, self.run.started_at) + seconds - self.used[0]

    @property
    def was_cancelled_at_work(self) -> bool:
        """We cancelled it for what it was doing, so its going on does not show that we erred."""
        cancel = self.log.done(self.run.run_id, ActionName.CANCEL)
        return cancel is not None and cancel.policy_key in ("looping", "runaway")

    @property
    def error_class(self) -> ErrorClass:
        return classify(self.run.failure, self.settings.errors)

    @property
    def recent(self) -> bool:
        return self.run.ended_within(self.lookback, self.now) or self.driver.keeps_ending_back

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
    """What it calls for ending. Such a finding is acted on, and not reported."""
    loop_since: float | None = None
    """Of a loop: when it began, which tells one episode from the next."""
    cycle: tuple[str, ...] = ()
    """Of a loop: the calls that it repeats. They may hold secrets."""
    is_suspected: bool = False
    """Of a loop whose steps differ a little."""
    advice: str = ""
    """Of a finding about a process, which has no rule to give it."""

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.case.run.run_id}"

    @property
    def is_early(self) -> bool:
        """Whether the run is, or has been, cut short by `budgets.early`."""
        return self.kind is Kind.QUIET_RUN or self.case.log.was_cancelled_early(
            self.case.run.run_id
        )

    @property
    def is_for_silence(self) -> bool:
        """Then any activity ends it."""
        return self.kind in (Kind.STUCK_RUN, Kind.QUIET_RUN)

    @property
    def choice(self) -> str:
        """What the policy says to do: report, nudge, cancel or resend."""
        choice = self.case.settings.policy.choice(self.policy_key)
        return "nudge" if self.is_suspected and choice == "cancel" else choice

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
    checks_finished_runs: bool = False
