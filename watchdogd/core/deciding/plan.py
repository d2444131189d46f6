"""Which steps a finding calls for. Whether they may be taken is for the gate."""

from typing import NamedTuple

from watchdogd.core.deciding.outages import awaits_probe, is_outage_try
from watchdogd.core.facts.action_log import Action, ActionName, Via
from watchdogd.core.facts.attachment import GivenUp, State
from watchdogd.core.facts.model import Status
from watchdogd.core.judging.findings import Case, Cause, Finding, Kind
from watchdogd.core.judging.outage import Outage
from watchdogd.core.judging.probes import probing

BATCHED = frozenset({ActionName.CANCEL})
"""All those of one sweep that go the same way share a worker."""


class Request(NamedTuple):
    """A person's `cancel`, `resend` or `nudge`."""

    step: ActionName
    run_id: str
    even_if_healthy: bool = False
    beside_owner: bool = False
    cwd: str | None = None
    """The folder that the run's program ran in."""
    text: str | None = None
    """What a nudge says."""
    only_if_unfinished: bool = False


def wants_resend(finding: Finding, request: Request | None) -> bool:
    if request:
        return request.step is ActionName.RESEND
    if finding.choice != "resend" or finding.cause is Cause.NEVER_STARTED:
        return False
    case = finding.case
    if case.resumer or case.given_up is GivenUp.CANCELLED:
        return False
    if case.run.may_yet_be_sent:
        return False
    if case.has_lost_bridge:
        # Its program has had an error in place of the run's ending, and may do the job again.
        return False
    if _crashed_while_waiting(case) and case.settings.policy.orphaned == "cancel":
        return False
    if case.run.work_is_done and case.run.status is not Status.ERROR:
        return False
    # A run that we cancelled with no resend in mind, or that a person cancelled, stays so.
    return finding.kind is not Kind.INTERRUPTED_RUN or case.log.owes_resend(case.run.run_id)


def _crashed_while_waiting(case: Case) -> bool:
    """Whether its attached program died before it had the run's ending."""
    record = case.own_attachment
    if record is None or record.state is State.PASSED_ON:
        return False
    return (case.is_orphan or record.is_abandoned) and not case.given_up


def steps(finding: Finding, request: Request | None = None) -> list[ActionName]:
    """What is left to do, in order."""
    if finding.program:
        return [ActionName.TERMINATE]
    if finding.choice == "report" and request is None:
        return []
    case = finding.case
    if request and request.step is ActionName.NUDGE:
        return [ActionName.NUDGE] if case.run.active else []
    wanted = []
    if request is None and finding.loop_since is not None:
        wanted += [ActionName.NUDGE] if nudge_of(finding) is None else []
        if finding.choice == "nudge":
            return wanted
    if case.run.active or _must_be_released(case, request):
        wanted.append(ActionName.CANCEL)
    elif (
        case.run.status is Status.CANCELLED
        and finding.cause is Cause.OWNER_BLOCKED
        and case.settings.policy.blocked_owner == "terminate"
    ):
        wanted.append(ActionName.TERMINATE)
    if wants_resend(finding, request):
        wanted += [ActionName.PROBE] if request is None and awaits_probe(case) else []
        wanted.append(ActionName.RESEND)
    return wanted


def nudge_of(finding: Finding) -> Action | None:
    """The one that this episode of a loop has had."""
    nudges = finding.case.log.nudges(finding.case.run.run_id)
    return next((each for each in nudges if each.started_at >= (finding.loop_since or 0.0)), None)


def _must_be_released(case: Case, request: Request | None) -> bool:
    """Whether an attached program still waits for a run that has ended, and should stop."""
    if case.driver.keeps_ending_back:
        return request is not None and request.step is ActionName.CANCEL
    is_blocked = case.run.status is Status.CANCELLED and case.owner_blocked
    return is_blocked and case.driver.works_from_inside


def intent(
    step: ActionName, finding: Finding, request: Request | None, outage: Outage | None
) -> Action:
    """The step, as the ledger would record it, but for its claim."""
    case = finding.case
    run, log, program = case.run, case.log, case.driver.program_for(step)
    # Our own bridge drove a resent run, so whoever else holds the store is not its owner.
    is_ours = log.resend_behind(run.run_id) and not case.own_attachment
    owner = None if is_ours else case.evidence.certain
    if finding.program:
        owner = finding.program.members[0]
    is_early = request is None and finding.is_early
    uses_attempt = not is_early and not is_outage_try(case, outage)
    known = probing(case) if step is ActionName.PROBE else None
    seconds, calls = case.used
    is_resend = step is ActionName.RESEND
    owes_nothing = is_resend if request else bool(known) or case.given_up is GivenUp.CLOSED
    return Action(
        run_id=run.run_id,
        agent_id=run.agent_id,
        store=case.store.path,
        name=step,
        try_number=max((each.try_number for each in log.on(run.run_id, step)), default=0) + 1,
        started_at=case.now,
        policy_key=finding.policy_key or "stuck",
        due_at=finding.due_at or case.now,
        by_hand=request is not None,
        owes_resend=wants_resend(finding, request) and not owes_nothing,
        attempts_used=log.attempts_used(run.run_id) + uses_attempt if is_resend else 0,
        is_early=is_early,
        trouble=known.trouble if known else None,
        seconds_so_far=seconds,
        calls_so_far=calls,
        checkpoint_at=case.checkpoint_at,
        beside_owner=not case.owner_gone,
        owner=program.program if program else owner.identity if owner else None,
        via=case.driver.way_to(step) or _usual_way(step),
    )


def _usual_way(step: ActionName) -> Via:
    """What is shown for a step that the run's driver cannot take, and that the gate will hold."""
    return Via.PROGRAM if step is ActionName.NUDGE else Via.BRIDGE
