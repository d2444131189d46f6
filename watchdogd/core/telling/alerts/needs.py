"""The problems that need a person, because watchdogd will do nothing more about them."""

from collections.abc import Container, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple, assert_never

from watchdogd.core.deciding.holds import HOLDS, HoldCode, Lifts
from watchdogd.core.deciding.plan import nudge_of
from watchdogd.core.facts.action_log import ActionName, Outcome
from watchdogd.core.facts.model import STOPPED
from watchdogd.core.judging import rules
from watchdogd.core.judging.findings import Case, Cause, Finding, Kind, Level
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.telling.lifecycle import Moment
from watchdogd.core.telling.reports import ActionReport

FAILURES_TO_TELL = 3
"""An action that fails is tried again for ever, so a person is told after this many failures."""
SENDS_WITHIN = 30.0
"""A program that has resumed an agent gets this long to send on it."""
RECORD_COMES_WITHIN = 10.0
"""Of a run's start. An attached program writes its record only once `send` has returned."""

_OBSTACLES = (HoldCode.PAUSED, HoldCode.LEDGER, HoldCode.OWNER_STOPPED)
_CANCELLED_BECAUSE = {
    "stuck": "watchdogd cancelled the run because it was stuck.",
    "orphaned": "watchdogd cancelled the run because its program had died.",
    "looping": "watchdogd cancelled the run because it was looping.",
    "runaway": "watchdogd cancelled the run because it was over its limit.",
}


class Why(Enum):
    """Why watchdogd does nothing more."""

    NO_STEP_LEFT = auto()
    HELD = auto()
    KEEPS_FAILING = auto()
    NUDGED_IN_VAIN = auto()
    CANCELLED = auto()
    """The run was cancelled with no resend in mind. That is no finding, but the job is undone."""
    EXITING = auto()


class Need(NamedTuple):
    finding: Finding
    why: Why
    action: ActionReport | None = None
    """The step that is held."""

    @property
    def is_final(self) -> bool:
        """Nothing in a store could show that a person has dealt with it."""
        run = self.finding.case.run
        return self.finding.kind is Kind.ZOMBIE_RUN or not (run.is_latest or run.active)

    @property
    def hold(self) -> HoldCode | None:
        return self.action.hold if self.action else None

    @property
    def has_obstacle(self) -> bool:
        """A person must first remove something. After that, the job may still need a resend."""
        return self.hold in _OBSTACLES or self.finding.cause is Cause.OWNER_BLOCKED

    @property
    def topic(self) -> str:
        return self.finding.case.run.agent_id

    @property
    def key(self) -> str:
        """A run is told of once, however its finding changes, and once for each obstacle."""
        finding, run_id = self.finding, self.finding.case.run.run_id
        if finding.kind is Kind.ZOMBIE_RUN or not finding.case.store.path:
            return finding.id
        if self.hold in _OBSTACLES:
            return f"{self.hold}:{run_id}"
        return f"{finding.cause}:{run_id}" if self.has_obstacle else run_id


def needs(moment: Moment, told: Container[str], *, is_exiting: bool = False) -> Iterator[Need]:
    """With `is_exiting`, what `watchdogd run` was still dealing with needs a person too.

    `told` has the keys of earlier alerts. Such a need is left out once the daemon sets it aside.
    """
    judgement = moment.judgement
    holds: dict[str, list[ActionReport]] = {}
    for held in (action for report in moment.reports for action in report.actions):
        holds.setdefault(held.run_id, []).append(held)
    busy = {action.run_id for action in moment.log.open if action.progress == 0} | judgement.moved

    problems = [f for f in judgement.findings if f.level is Level.PROBLEM and f.program is None]
    for finding in (*problems, *_set_aside_too_young(judgement, told)):
        run_id = finding.case.run.run_id
        is_last_chance = is_exiting and _is_under_run(finding.case)
        if _may_yet_get_record(finding) and not is_last_chance:
            continue
        if run_id not in busy and (need := _need(finding, holds.get(run_id, ()))):
            yield need
        elif is_last_chance:
            yield Need(finding, Why.EXITING)

    spoken_for = busy | {finding.case.run.run_id for finding in problems}
    for case in judgement.cases:
        if case.run.status in STOPPED and case.run.run_id not in spoken_for and _is_dropped(case):
            yield Need(Finding(Kind.INTERRUPTED_RUN, case, why_cancelled(case)), Why.CANCELLED)


def why_cancelled(case: Case) -> str:
    cancel = case.log.done(case.run.run_id, ActionName.CANCEL)
    reason = _CANCELLED_BECAUSE.get(cancel.policy_key) if cancel and not cancel.by_hand else None
    return reason or "The run was cancelled before it had finished."


def _need(finding: Finding, held: Sequence[ActionReport]) -> Need | None:
    case = finding.case
    if _is_about_to_send(case) or _will_be_ended_by_run(finding):
        return None
    if not held:
        return _with_no_step_left(finding)
    if _may_wait_for_another(case, held):
        return None
    if held[0].name is ActionName.PROBE:
        # The resend after it has the same hold, and that is the step which matters to a person.
        held = held[1:] or held
    # No step waits for a nudge or a terminate, so the step after one may still come.
    optional = held[0].name in (ActionName.NUDGE, ActionName.TERMINATE)
    next_steps = held[:2] if optional else held[:1]
    whys = [_why_it_stays_held(step, case) for step in next_steps]
    return Need(finding, whys[-1], next_steps[-1]) if whys[-1] and all(whys) else None


def _may_wait_for_another(case: Case, held: Sequence[ActionReport]) -> bool:
    """A more patient watchdogd may yet resend it. If not, its program soon has the error."""
    is_past_our_limit = any(step.hold is HoldCode.MAX_WAIT for step in held)
    return is_past_our_limit and case.driver.keeps_ending_back and not case.driver.in_flight


def _with_no_step_left(finding: Finding) -> Need | None:
    case = finding.case
    if case.driver.keeps_ending_back:
        # Either another watchdogd has told the program to wait, or it is about to go on.
        return None
    if finding.loop_since is not None and (nudge := nudge_of(finding)):
        has_had_time = case.now > (nudge.closed_at or case.now) + case.settings.budgets.loop
        return Need(finding, Why.NUDGED_IN_VAIN) if has_had_time else None
    return Need(finding, Why.NO_STEP_LEFT)


def _why_it_stays_held(step: ActionReport, case: Case) -> Why | None:
    tries = case.log.on(case.run.run_id, step.name)
    if not _lifts_unaided(step, case):
        return Why.HELD
    failures = sum(each.outcome is Outcome.FAILED for each in tries)
    return Why.KEEPS_FAILING if failures >= FAILURES_TO_TELL else None


def _lifts_unaided(step: ActionReport, case: Case) -> bool:
    assert step.hold
    match lifts := HOLDS[step.hold].lifts:
        case Lifts.SHORTLY | Lifts.IN_TIME:
            return True
        case Lifts.WITH_ROOM:
            return case.settings.policy.max_actions > 0
        case Lifts.ONCE_CONTINUED:
            # Work in flight ends or passes its budget. A pause or a stop may last for ever.
            return step.hold is HoldCode.IN_FLIGHT or step.until is not None
        case Lifts.NOT_BY_ITSELF:
            # No program should wait for these, but a later sweep does take the step.
            is_giving_time = step.hold is HoldCode.OWNER_ALIVE and step.until is not None
            return is_giving_time or step.hold in (HoldCode.LOOP_UNPROVEN, HoldCode.NEXT_SCAN)
        case _:
            assert_never(lifts)


def _is_under_run(case: Case) -> bool:
    return case.settings.policy.blocked_owner == "run"


def _will_be_ended_by_run(finding: Finding) -> bool:
    case, other_work = finding.case, finding.case.evidence.other_work
    is_busy = other_work is not None and other_work.active
    return finding.cause is Cause.OWNER_BLOCKED and _is_under_run(case) and not is_busy


def _may_yet_get_record(finding: Finding) -> bool:
    """A run can fail before we know that its program is attached, and so that it will be resent."""
    case = finding.case
    return finding.kind is Kind.FAILED_RUN and _is_young(case) and case.attachment is None


def _set_aside_too_young(judgement: Judgement, told: Container[str]) -> Iterator[Finding]:
    """The daemon does not judge these again, and they could not be told when it last did."""
    for case in judgement.set_aside:
        is_untold = case.run.run_id not in told and _is_young(case)
        if is_untold and (finding := rules.judge(case._replace(now=judgement.now))):
            yield finding


def _is_young(case: Case) -> bool:
    return case.now < case.run.started_at + RECORD_COMES_WITHIN


def _is_about_to_send(case: Case) -> bool:
    return case.resumer is not None and case.run.ended_within(SENDS_WITHIN, case.now)


def _is_dropped(case: Case) -> bool:
    """Of a run that was cancelled, and has no finding."""
    run, log = case.run, case.log
    never_began = run.trace.seq is None and not run.saved_own_checkpoint
    if never_began or log.done(run.run_id, ActionName.RESEND) or _is_about_to_send(case):
        return False
    if not run.is_latest:
        # After a crash, a newer turn means that the program is back and has taken over.
        cancel = log.done(run.run_id, ActionName.CANCEL)
        if cancel is None or cancel.policy_key == "orphaned":
            return False
    return case.is_undone
