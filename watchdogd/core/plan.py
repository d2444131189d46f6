"""Which steps a finding calls for. Whether they may be taken is for the gate."""

from typing import NamedTuple

from watchdogd.core.action_log import Action, ActionName
from watchdogd.core.findings import Cause, Finding, Kind
from watchdogd.core.model import Status

BATCHED = frozenset({ActionName.CANCEL})
"""All those of one sweep share a worker."""


class Request(NamedTuple):
    """A person's `cancel RUN` or `resend RUN`."""

    step: ActionName
    run_id: str
    even_if_healthy: bool = False
    beside_owner: bool = False
    cwd: str | None = None
    """The folder that the run's program ran in."""


def wants_resend(finding: Finding, request: Request | None) -> bool:
    if request:
        return request.step is ActionName.RESEND
    if finding.choice != "resend" or finding.cause is Cause.NEVER_STARTED:
        return False
    case = finding.case
    if case.run.work_is_done and case.run.status is not Status.ERROR:
        return False
    # A run that we cancelled with no resend in mind, or that a person cancelled, stays so.
    return finding.kind is not Kind.INTERRUPTED_RUN or case.log.owes_resend(case.run.run_id)


def steps(finding: Finding, request: Request | None = None) -> list[ActionName]:
    """What is left to do, in order."""
    if finding.program:
        return [ActionName.TERMINATE]
    if finding.choice == "report" and request is None:
        return []
    case = finding.case
    wanted = []
    if case.run.active:
        wanted.append(ActionName.CANCEL)
    elif (
        case.run.status is Status.CANCELLED
        and finding.cause is Cause.OWNER_BLOCKED
        and case.settings.policy.blocked_owner == "terminate"
    ):
        wanted.append(ActionName.TERMINATE)
    if wants_resend(finding, request):
        wanted.append(ActionName.RESEND)
    return wanted


def intent(step: ActionName, finding: Finding, request: Request | None, claim: str) -> Action:
    """The step, as the ledger would record it."""
    case = finding.case
    run, log = case.run, case.log
    # Our own bridge drove a resent run, so whoever else holds the store is not its owner.
    owner = None if log.resend_behind(run.run_id) else case.evidence.certain
    if finding.program:
        owner = finding.program.members[0]
    is_resend = step is ActionName.RESEND
    return Action(
        run_id=run.run_id,
        agent_id=run.agent_id,
        store=case.store.path,
        name=step,
        attempt=max((action.attempt for action in log.on(run.run_id, step)), default=0) + 1,
        started_at=case.now,
        policy_key=finding.policy_key or "stuck",
        due_at=finding.due_at or case.now,
        by_hand=request is not None,
        owes_resend=wants_resend(finding, request) and not (request and is_resend),
        depth=log.attempts_used(run.run_id) + 1 if is_resend else 0,
        beside_owner=not case.owner_gone,
        owner=owner.identity if owner else None,
        claim=claim,
    )
