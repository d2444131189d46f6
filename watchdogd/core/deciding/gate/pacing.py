"""The holds that pass: waits, caps and other actions."""

from collections.abc import Iterator

from watchdogd.core.deciding.backoff import backoff, capacity_backoff
from watchdogd.core.deciding.gate import resending
from watchdogd.core.deciding.gate.inputs import Facts, Situation
from watchdogd.core.deciding.holds import Hold, HoldCode
from watchdogd.core.deciding.outages import is_outage_try, wait_after
from watchdogd.core.deciding.plan import BATCHED, wants_resend
from watchdogd.core.facts.action_log import Action, ActionName, Outcome, Via
from watchdogd.core.facts.model import Status
from watchdogd.core.facts.pauses import pause_on
from watchdogd.core.judging.error_classes import is_capacity
from watchdogd.core.judging.findings import Case, Finding, Kind
from watchdogd.core.judging.probes import can_probe, probing
from watchdogd.core.text import MINUTE, span

CAP_WINDOW = 10 * MINUTE
MAX_WORKERS_STARTING = 4
MAX_BATCH = 100


def none_allowed(case: Case) -> Iterator[Hold]:
    """Such a cap never has room, so no wait is worth sitting out."""
    if case.settings.policy.max_actions == 0:
        yield Hold(HoldCode.MAX_ACTIONS, "policy.max_actions allows none.")


def paused(finding: Finding, situation: Situation) -> Iterator[Hold]:
    case = finding.case
    if situation.pauses and (pause := pause_on(case.log.chain(case.run.run_id), situation.pauses)):
        reason = (
            f"{'The run' if pause.run_id else 'Everything'} was paused {pause.describe(case.now)}"
        )
        yield Hold(HoldCode.PAUSED, f"{reason.rstrip('.')}.", pause.until)


def stood_long_enough(step: ActionName, finding: Finding, facts: Facts) -> Iterator[Hold]:
    act_after = finding.case.settings.policy.act_after
    begun = finding.kind is Kind.INTERRUPTED_RUN or step is ActionName.TERMINATE
    if not begun and act_after and finding.case.now < facts.found_at + act_after:
        reason = f"A problem must last for policy.act_after, {span(act_after)}."
        yield Hold(HoldCode.ACT_AFTER, reason, facts.found_at + act_after)


def once_per_scan(step: ActionName, finding: Finding, situation: Situation) -> Iterator[Hold]:
    """A scan acts on what its first sweep found, and tries each step once."""
    if situation.scan_began_with is None:
        return
    log, run_id, own = finding.case.log, finding.case.run.run_id, situation.own_actions
    if any(action.id in own and not action.open for action in log.on(run_id, step)):
        yield Hold(HoldCode.NEXT_SCAN, "This scan has tried once.")
    resend = log.resend_behind(run_id)
    if resend and resend.id in own:
        # A run that this scan resent is cancelled if it sticks, but not resent in its turn.
        came_up_since = step is ActionName.RESEND
    else:
        came_up_since = run_id not in situation.scan_began_with
    if came_up_since:
        yield Hold(HoldCode.NEXT_SCAN, "The problem came up during this scan.")


def waits_between_tries(step: ActionName, finding: Finding, situation: Situation) -> Iterator[Hold]:
    case = finding.case
    # A probe that gave its verdict is no failed try, and the next one has a wait of its own.
    if tries := [each for each in case.log.on(case.run.run_id, step) if not each.verdict]:
        last = tries[-1]
        first_wait = 5.0 if last.outcome is Outcome.FAILED else 0.25
        wait = min(first_wait * 2.0 ** min(len(tries) - 1, 16), CAP_WINDOW)
        if last.closed_at is not None and case.now < last.closed_at + wait:
            reason = f"The next try comes {span(wait)} after the last. {last.reason}"
            yield Hold(HoldCode.BACKOFF, reason, last.closed_at + wait)
    if step is ActionName.RESEND:
        yield from _backoff(case)
        yield from during_outage(case, situation)


def _backoff(case: Case) -> Iterator[Hold]:
    run, resend, known = case.run, case.settings.resend, probing(case)
    attempt = case.log.attempts_used(run.run_id) + 1
    # A run that stuck for the first time has waited out its whole budget already.
    is_first_hang = attempt == 1 and run.status is not Status.ERROR
    if is_first_hang or case.log.was_cancelled_early(run.run_id) or (known and known.met_outage):
        return
    # Before a run exists, such an error is only a limit on requests, and soon passes.
    at_capacity = is_capacity(run.failure, case.settings.errors) and not run.call
    wait = (capacity_backoff if at_capacity else backoff)(resend, attempt, run.run_id)
    if case.now < (until := run.last_activity + wait):
        yield Hold(HoldCode.BACKOFF, f"Resend {attempt} waits {span(wait)} first.", until)


def during_outage(case: Case, situation: Situation) -> Iterator[Hold]:
    """Where there can be no probe. Only a try that uses no attempt can be made soon."""
    if not situation.outage or can_probe(case) or case.run.call:
        return
    resends = (a for a in situation.log.actions if a.name is ActionName.RESEND)
    tried = [action for action in resends if action.committed or action.open]
    wait = case.settings.resend.cooldown
    if is_outage_try(case, situation.outage):
        tests = [each for each in tried if each.run_id in situation.failed_in_outages]
        wait = wait_after(max(1, sum(map(situation.log.is_outage_try, tests))), case)
    if tried and case.now < (until := max(each.started_at for each in tried) + wait):
        reason = f"During an outage the next resend comes {span(wait)} after the last."
        yield Hold(HoldCode.OUTAGE, reason, until)


def cap(step: ActionName, finding: Finding, facts: Facts, situation: Situation) -> Iterator[Hold]:
    """A run is begun on only if the cap has room to finish it, and those begun on before."""
    case, log, limit = finding.case, situation.log, finding.case.settings.policy.max_actions
    taken = (a for a in log.actions if a.open or a.outcome is Outcome.DONE)
    counted = (action.started_at for action in taken if action.name is not ActionName.PROBE)
    recent = [at for at in counted if at > case.now - CAP_WINDOW]
    needed = 1
    if finding.kind is not Kind.INTERRUPTED_RUN:
        being_cancelled = {a.run_id for a in log.open if a.owes_resend and a.under_way}
        whole_run = _steps_to_finish(step, finding, facts, situation)
        if finding.kind is not Kind.QUIET_RUN:
            # Under a cap too small for one whole run, each step must still get its turn.
            whole_run = max(1, min(whole_run, limit))
        needed = len(situation.resends_waiting | being_cancelled) + whole_run
    if limit and len(recent) + needed > limit:
        reason = f"policy.max_actions allows {limit} in {span(CAP_WINDOW)}"
        if len(recent) < limit:
            reason += ", and a run that is cancelled must have room for its resend"
        yield Hold(HoldCode.MAX_ACTIONS, f"{reason}.", min(recent, default=case.now) + CAP_WINDOW)


def _steps_to_finish(step: ActionName, finding: Finding, facts: Facts, situation: Situation) -> int:
    if step is not ActionName.CANCEL or not wants_resend(finding, None):
        return 1
    if any(resending.lasting(finding, facts, situation)):
        return 1
    if finding.case.owner_gone or finding.case.driver.works_from_inside:
        return 2
    return 3 if finding.case.settings.policy.blocked_owner == "terminate" else 1


def other_actions(intent: Action, finding: Finding, situation: Situation) -> Iterator[Hold]:
    under_way = [action for action in situation.log.open if action.under_way]
    others = [action for action in under_way if action.claim != intent.claim]
    alike = [action for action in others if action.via is intent.via]
    # Two bridges that open one store at once can fail each other with "database is locked".
    on_its_store = intent.via is Via.BRIDGE and any(a.store == intent.store for a in alike)
    if on_its_store or any(action.agent_id == intent.agent_id for action in others):
        yield Hold(HoldCode.BUSY, "Another action on this store is under way.")
    batch_is_full = len(under_way) - len(others) >= MAX_BATCH
    if intent.name in BATCHED and (batch_is_full or any(a.name is intent.name for a in alike)):
        yield Hold(HoldCode.BUSY, f"It waits for the next batch of {intent.name}s.")
    if (workers := len({action.claim for action in alike})) >= MAX_WORKERS_STARTING:
        yield Hold(HoldCode.BUSY, f"{workers} other workers are at work.")
    limit = finding.case.settings.resend.concurrency
    resends = sum(map(_runs_in_our_bridge, situation.log.open))
    if _runs_in_our_bridge(intent) and not intent.by_hand and resends >= limit:
        yield Hold(HoldCode.BUSY, f"resend.concurrency allows {limit} at once.")


def _runs_in_our_bridge(action: Action) -> bool:
    return action.name is ActionName.RESEND and action.via is Via.BRIDGE


def able_to_act(step: ActionName, situation: Situation) -> Iterator[Hold]:
    if situation.ledger_error:
        yield Hold(HoldCode.LEDGER, f"Every action is recorded first. {situation.ledger_error}")
    if situation.dry_run:
        yield Hold(HoldCode.DRY_RUN, f"Otherwise watchdogd would {step}.")
    if situation.stopping:
        yield Hold(HoldCode.BUSY, "watchdogd is stopping.")
    if situation.overtaken:
        yield Hold(HoldCode.BUSY, "Another watchdogd has just acted.")
