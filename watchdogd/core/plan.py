"""Which steps a finding calls for. Whether they may be taken is for the gate."""

from dataclasses import dataclass

from watchdogd.core.action_log import ActionName
from watchdogd.core.findings import Cause, Finding, Kind
from watchdogd.core.model import Status


@dataclass(frozen=True, slots=True)
class Request:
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
