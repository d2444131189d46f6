"""The one gate that every action passes. Every hold arises here."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from watchdogd.core import tools
from watchdogd.core.action_log import Action, ActionLog, ActionName, Outcome
from watchdogd.core.backoff import backoff, capacity_backoff
from watchdogd.core.error_classes import ErrorClass, attempts_allowed, is_capacity
from watchdogd.core.findings import Finding, Kind
from watchdogd.core.holds import Hold, HoldCode
from watchdogd.core.model import Status
from watchdogd.core.plan import BATCHED, Request, wants_resend
from watchdogd.core.text import MINUTE, count, short, span

CAP_WINDOW = 10 * MINUTE
RECOVERY = 5 * MINUTE
MAX_WORKERS_STARTING = 4
MAX_BATCH = 100


class Facts(NamedTuple):
    """What the gate needs to know about one finding, beyond its case."""

    found_at: float
    request: Request | None
    store_is_ours: bool
    store_is_writable: bool
    store_is_index_db: bool
    store_has_copy: bool
    workspace_exists: bool
    workspace_is_writable: bool
    surviving_shell: str | None
    """Why a shell of the run may still be at work, although its program is gone."""


class Situation(NamedTuple):
    """What the gate needs to know about the sweep as a whole."""

    log: ActionLog
    """With the actions that this sweep has chosen so far."""
    own_actions: Container[int] = frozenset()
    """Those that this process began."""
    scan_began_with: frozenset[str] | None = None
    """In a scan's later sweeps: the runs that had a finding in its first."""
    resends_waiting: frozenset[str] = frozenset()
    """The runs that we have cancelled, and that wait only for their turn to be resent."""
    only_some_workspaces: bool = False
    clock_stepped_at: float = 0.0
    outage: bool = False
    stopping: bool = False
    overtaken: bool = False
    """Another watchdogd has recorded an action since this sweep read the ledger."""
    ledger_error: str | None = None
    dry_run: bool = False


class Decision(NamedTuple):
    finding: Finding
    intent: Action
    hold: Hold | None
    """None lets the action go ahead."""


def gate(
    finding: Finding, intents: Sequence[Action], facts: Facts, situation: Situation
) -> list[Decision]:
    """The step to take now, alone; or else every step that is left, each with its hold."""
    if any(action.under_way for action in situation.log.on(finding.case.run.run_id)):
        under_way = Hold(HoldCode.BUSY, "An action on this run is under way.")
        return [Decision(finding, intents[0], under_way)]
    held: list[Decision] = []
    for intent in intents:
        hold = next(_holds(intent, finding, facts, situation), None)
        # A resend needs the cancel before it, but not the terminate: the gate judges the owner.
        if hold is None and held and held[-1].intent.name is ActionName.CANCEL:
            hold = held[-1].hold
        if hold is None:
            return [Decision(finding, intent, None)]
        held.append(Decision(finding, intent, hold))
    return held


def _holds(intent: Action, finding: Finding, facts: Facts, situation: Situation) -> Iterator[Hold]:
    """Lasting reasons come before passing ones, so that the first is the one worth knowing.

    A person's request lifts the limits on unattended action, never those on safety.
    """
    step, unattended = intent.name, facts.request is None
    if finding.program is None:
        yield from _store(finding, facts)
    yield from _stopped(finding)
    if situation.only_some_workspaces and finding.case.run.folder_is_unknown:
        reason = "The run's workspace is relative, so it may not be one that --workspace names."
        yield Hold(HoldCode.NO_WORKSPACE, reason)
    if step is ActionName.TERMINATE:
        yield from _terminate(finding)
    if step is ActionName.RESEND:
        yield from _resumable(finding, facts)
        if unattended:
            yield from _worth_resending(finding)
        yield from _one_driver(finding, facts)
    if unattended:
        yield from _silence_in_doubt(finding, situation)
        yield from _stood_long_enough(step, finding, facts)
    yield from _once_per_scan(step, finding, situation)
    if unattended:
        yield from _waits_between_tries(step, finding, situation)
        yield from _cap(step, finding, facts, situation)
    yield from _other_actions(intent, finding, situation)
    yield from _able_to_act(step, situation)


def _store(finding: Finding, facts: Facts) -> Iterator[Hold]:
    evidence = finding.case.evidence
    if not finding.case.store.abilities.takes_outside_writes:
        yield Hold(HoldCode.UNSUPPORTED_STORE, "A JSONL store has no lock to make a write safe.")
    if not facts.store_is_index_db:
        yield Hold(HoldCode.UNSUPPORTED_STORE, "The SDK opens only a store that is named index.db.")
    if facts.store_has_copy:
        reason = (
            "The run is in two stores, and a copy has no owner to see. Watch only the real one."
        )
        yield Hold(HoldCode.COPIED_STORE, reason)
    if not facts.store_is_ours:
        yield Hold(HoldCode.OTHER_USER, "The store is another user's; run watchdogd as that user.")
    if not facts.store_is_writable:
        yield Hold(HoldCode.READ_ONLY, "The store is read-only here; give watchdogd write access.")
    if evidence.holders.unlocked:
        reason = "A process has the store open without its locks, so a write could lose its data."
        yield Hold(HoldCode.STORE_UNLOCKED, reason)


def _stopped(finding: Finding) -> Iterator[Hold]:
    for process in finding.program.members if finding.program else finding.case.evidence.suspects:
        if process.stopped:
            reason = f"Process {process.pid} is stopped, as in a debugger; continue it."
            yield Hold(HoldCode.OWNER_STOPPED, reason)


def _terminate(finding: Finding) -> Iterator[Hold]:
    case = finding.case
    process, cancel = case.evidence.certain, case.log.done(case.run.run_id, ActionName.CANCEL)
    # It must have been the only candidate at the cancel too: if there were two and the owner has
    # died since, the one that is left is innocent.
    if not finding.program and not (process and cancel and cancel.owner == process.identity):
        yield Hold(
            HoldCode.OWNER_UNCERTAIN, f"No process is certainly the owner: {case.evidence.why}."
        )
    work, linger = case.evidence.other_work, case.settings.budgets.linger
    if work and work.active:
        yield Hold(
            HoldCode.OWNER_BUSY, f"Process {work.pid} may also be at work on {short(work.name)}."
        )
    elif work and case.now < work.last_at + linger:
        reason = (
            f"Process {work.pid} may have had other work within budgets.linger, {span(linger)}."
        )
        yield Hold(HoldCode.OWNER_BUSY, reason, work.last_at + linger)


def _resumable(finding: Finding, facts: Facts) -> Iterator[Hold]:
    run = finding.case.run
    if not run.is_latest or finding.case.log.done(run.run_id, ActionName.RESEND):
        yield Hold(HoldCode.NOT_LATEST, "The agent has had a newer turn since this run.")
    if not run.has_checkpoint:
        yield Hold(HoldCode.NO_CHECKPOINT, "The agent has no checkpoint to continue from.")
    if not run.model:
        yield Hold(HoldCode.NO_MODEL, "The store does not say which model the run used.")
    if run.own_file_system:
        yield Hold(
            HoldCode.LOCAL_FS, "The agent was made with local.fs, which only its program has."
        )
    if run.folder_is_unknown:
        reason = (
            "The run's workspace is relative, and we did not see its program's folder. "
            f"Name that: `watchdogd resend {short(run.run_id)} --cwd DIR`."
        )
        yield Hold(HoldCode.NO_WORKSPACE, reason)
    if not facts.workspace_exists:
        yield Hold(HoldCode.NO_WORKSPACE, "The run's workspace does not exist here.")
    allowed = finding.case.settings.resend.tools or ()
    if not facts.workspace_is_writable and (allowed == "all" or any(map(tools.writes, allowed))):
        reason = "The workspace is read-only here; give watchdogd write access (ReadWritePaths)."
        yield Hold(HoldCode.READ_ONLY, reason)


def _worth_resending(finding: Finding) -> Iterator[Hold]:
    case = finding.case
    limit = case.settings.resend.attempts
    if case.run.work_is_done:
        reason = "The model had finished its turn, so a resend would do its work twice."
        yield Hold(HoldCode.TURN_ENDED, reason)
    if case.now - finding.due_at > case.lookback:
        reason = f"The run stopped longer ago than lookback, {span(case.lookback)}."
        yield Hold(HoldCode.TOO_OLD, reason)
    if case.run.status is Status.ERROR:
        error_class = case.error_class
        if error_class in (ErrorClass.PERMANENT, ErrorClass.UNKNOWN):
            yield Hold(HoldCode.ERROR_CLASS, f"Errors of class {error_class} are never resent.")
        limit = attempts_allowed(error_class, limit)
    if (used := case.log.attempts_used(case.run.run_id)) >= limit:
        reason = f"It has had {count(used, 'resend')}, and the limit for it is {limit}."
        yield Hold(HoldCode.ATTEMPTS, reason)


def _one_driver(finding: Finding, facts: Facts) -> Iterator[Hold]:
    case, request = finding.case, facts.request
    started_by = case.log.resend_behind(case.run.run_id)
    if started_by and started_by.open and not case.run.active:
        yield Hold(HoldCode.BUSY, "The bridge that ran it is still closing.")
    if request and request.beside_owner:
        return
    resend = case.settings.resend
    if case.owner_gone:
        if facts.surviving_shell:
            yield Hold(HoldCode.SHELL_RUNNING, f"Its shell {facts.surviving_shell}.")
    elif case.owner_blocked:
        reason = (
            f"Its program may still be running it ({case.evidence.why}), and could erase a "
            "resent turn."
        )
        yield Hold(HoldCode.OWNER_ALIVE, reason)
    elif not resend.beside_owner:
        reason = (
            f"Its program may be alive ({case.evidence.why}) and is best placed to send again. "
            "Use the guard's send, or set resend.beside_owner."
        )
        yield Hold(HoldCode.OWNER_ALIVE, reason)
    elif request is None and case.now < (until := case.run.last_activity + resend.wait):
        reason = f"Its program has {span(resend.wait)} to send again by itself."
        yield Hold(HoldCode.OWNER_ALIVE, reason, until)


def _silence_in_doubt(finding: Finding, situation: Situation) -> Iterator[Hold]:
    case = finding.case
    if case.run.active and case.run.trace.last_is_unreadable and not case.owner_gone:
        reason = "The run's last event cannot be read, and may have opened a slow call."
        yield Hold(HoldCode.UNREADABLE_EVENT, reason)
    if not case.owner_gone and case.now < situation.clock_stepped_at + RECOVERY:
        reason = f"After a suspend or a clock step, programs get {span(RECOVERY)} to recover."
        yield Hold(HoldCode.CLOCK_STEP, reason, situation.clock_stepped_at + RECOVERY)


def _stood_long_enough(step: ActionName, finding: Finding, facts: Facts) -> Iterator[Hold]:
    act_after = finding.case.settings.policy.act_after
    begun = finding.kind is Kind.INTERRUPTED_RUN or step is ActionName.TERMINATE
    if not begun and act_after and finding.case.now < facts.found_at + act_after:
        reason = f"A finding must stand for policy.act_after, {span(act_after)}."
        yield Hold(HoldCode.ACT_AFTER, reason, facts.found_at + act_after)


def _once_per_scan(step: ActionName, finding: Finding, situation: Situation) -> Iterator[Hold]:
    """A scan acts on what its first sweep found, and tries each step once."""
    if situation.scan_began_with is None:
        return
    log, run_id, own = finding.case.log, finding.case.run.run_id, situation.own_actions
    if any(action.id in own and not action.open for action in log.on(run_id, step)):
        yield Hold(HoldCode.NEXT_SCAN, "This scan has tried once; the next one tries again.")
    resend = log.resend_behind(run_id)
    if resend and resend.id in own:
        # A run that this scan resent is cancelled if it sticks, but not resent in its turn.
        came_up_since = step is ActionName.RESEND
    else:
        came_up_since = run_id not in situation.scan_began_with
    if came_up_since:
        yield Hold(HoldCode.NEXT_SCAN, "It came up during this scan, and is left to the next one.")


def _waits_between_tries(
    step: ActionName, finding: Finding, situation: Situation
) -> Iterator[Hold]:
    case = finding.case
    now, run_id, resend = case.now, case.run.run_id, case.settings.resend
    if tries := case.log.on(run_id, step):
        last = tries[-1]
        first_wait = 5.0 if last.outcome is Outcome.FAILED else 0.25
        wait = min(first_wait * 2.0 ** min(len(tries) - 1, 16), CAP_WINDOW)
        if last.closed_at is not None and now < last.closed_at + wait:
            reason = f"The next try comes {span(wait)} after the last. {last.reason}"
            yield Hold(HoldCode.BACKOFF, reason, last.closed_at + wait)
    if step is not ActionName.RESEND:
        return

    attempt = case.log.attempts_used(run_id) + 1
    at_capacity = is_capacity(case.run.failure, case.settings.errors)
    wait = (capacity_backoff if at_capacity else backoff)(resend, attempt, run_id)
    # A run that stuck for the first time has waited out its whole budget already.
    waited = attempt == 1 and case.run.status is not Status.ERROR
    if not waited and now < (until := case.run.last_activity + wait):
        yield Hold(HoldCode.BACKOFF, f"Resend {attempt} waits {span(wait)} first.", until)
    if situation.outage:
        resends = (a for a in situation.log.actions if a.name is ActionName.RESEND)
        tried = [action.started_at for action in resends if action.committed or action.open]
        if tried and now < max(tried) + resend.cooldown:
            reason = f"During an outage one resend is tried every {span(resend.cooldown)}."
            yield Hold(HoldCode.OUTAGE, reason, max(tried) + resend.cooldown)


def _cap(step: ActionName, finding: Finding, facts: Facts, situation: Situation) -> Iterator[Hold]:
    """A run is begun on only if the cap has room to finish it, and those begun on before."""
    case, log, limit = finding.case, situation.log, finding.case.settings.policy.max_actions
    taken = (a for a in log.actions if a.open or a.outcome is Outcome.DONE)
    recent = [a.started_at for a in taken if a.started_at > case.now - CAP_WINDOW]
    needed = 1
    if finding.kind is not Kind.INTERRUPTED_RUN:
        being_cancelled = {a.run_id for a in log.open if a.owes_resend and a.under_way}
        # Under a cap too small for one whole run, each step must still get its turn.
        whole_run = max(1, min(_steps_to_finish(step, finding, facts), limit))
        needed = len(situation.resends_waiting | being_cancelled) + whole_run
    if len(recent) + needed > limit:
        reason = f"policy.max_actions allows {limit} in {span(CAP_WINDOW)}"
        if len(recent) < limit:
            reason += ", and a run that is cancelled must have room for its resend"
        yield Hold(HoldCode.MAX_ACTIONS, f"{reason}.", min(recent, default=case.now) + CAP_WINDOW)


def _steps_to_finish(step: ActionName, finding: Finding, facts: Facts) -> int:
    if step is not ActionName.CANCEL or not wants_resend(finding, None):
        return 1
    if any(_resumable(finding, facts)) or any(_worth_resending(finding)):
        return 1
    if finding.case.owner_gone:
        return 2
    return 3 if finding.case.settings.policy.blocked_owner == "terminate" else 1


def _other_actions(intent: Action, finding: Finding, situation: Situation) -> Iterator[Hold]:
    under_way = [action for action in situation.log.open if action.under_way]
    others = [action for action in under_way if action.claim != intent.claim]
    # Two bridges that open one store at once can fail each other with "database is locked".
    if any(a.agent_id == intent.agent_id or a.store == intent.store for a in others):
        yield Hold(HoldCode.BUSY, "Another action on this store is under way.")
    batch_is_full = len(under_way) - len(others) >= MAX_BATCH
    if intent.name in BATCHED and (batch_is_full or any(a.name is intent.name for a in others)):
        yield Hold(HoldCode.BUSY, f"It waits for the next batch of {intent.name}s.")
    if (workers := len({action.claim for action in others})) >= MAX_WORKERS_STARTING:
        yield Hold(HoldCode.BUSY, f"{workers} other workers are at work.")
    limit = finding.case.settings.resend.concurrency
    resends = sum(action.name is ActionName.RESEND for action in situation.log.open)
    if intent.name is ActionName.RESEND and not intent.by_hand and resends >= limit:
        yield Hold(HoldCode.BUSY, f"resend.concurrency allows {limit} at once.")


def _able_to_act(step: ActionName, situation: Situation) -> Iterator[Hold]:
    if situation.ledger_error:
        yield Hold(HoldCode.LEDGER, f"No action is taken unrecorded. {situation.ledger_error}")
    if situation.dry_run:
        yield Hold(HoldCode.DRY_RUN, f"Would {step}, but this is a dry run.")
    if situation.stopping:
        yield Hold(HoldCode.BUSY, "watchdogd is stopping.")
    if situation.overtaken:
        yield Hold(HoldCode.BUSY, "Another watchdogd has just acted.")
