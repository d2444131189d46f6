"""An attached run that is silent past `budgets.early`. It may be well, so this is only a notice."""

from watchdogd.core import tools
from watchdogd.core.facts.model import Status
from watchdogd.core.facts.shells import unseen
from watchdogd.core.judging.findings import Case, Finding, Kind, Level, Rule
from watchdogd.core.text import span


def waiting_for_model_since(case: Case) -> float | None:
    """None unless the store shows that it waits only for the model or an instant tool."""
    run, budget = case.run, case.budget
    if run.status is not Status.RUNNING or run.work_is_done or run.trace.seq is None:
        return None
    if run.trace.background_task or (case.shells or unseen(run)).at_work:
        return None
    if not all(tools.is_instant(call.name) for call in run.trace.open_calls):
        return None
    if budget is None or budget.key not in ("idle", "first_output"):
        return None
    return case.silent_since + budget.added


def early_resend_at(case: Case) -> float | None:
    """If it stays silent. None where `budgets.early` does not apply."""
    early, record = case.settings.budgets.early, case.driver.record
    if early is None or case.settings.policy.stuck != "resend" or case.is_orphan or case.given_up:
        return None
    if not (case.driver.works_from_inside and record and record.is_connected) or record.in_flight:
        return None
    # The record knows of a resent run before the ledger does.
    if any(map(case.log.was_cancelled_early, record.run_ids)):
        return None
    since = waiting_for_model_since(case)
    return since and since + early


def quiet(case: Case) -> Finding | None:
    due_at = early_resend_at(case)
    if due_at is None or case.now <= due_at:
        return None
    reason = (
        f"Silent for {span(case.silence)} with nothing else at work, past budgets.early, "
        f"{span(case.settings.budgets.early or 0.0)}."
    )
    return Finding(Kind.QUIET_RUN, case, reason, Level.NOTICE, policy_key="stuck", due_at=due_at)


def _advise(finding: Finding) -> str:
    return "The model may only be slow. Unless it can be resent at once, it keeps its usual budget."


QUIET = Rule(Kind.QUIET_RUN, (Level.NOTICE,), quiet, _advise)
