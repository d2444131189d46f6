"""The one gate that every action passes. A hold is an ordinary result, with a code and a reason."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from watchdogd.core import tools
from watchdogd.core.action_log import ActionName, Outcome
from watchdogd.core.error_classes import ErrorClass, attempts_allowed, is_capacity
from watchdogd.core.findings import Finding, Kind
from watchdogd.core.model import Status
from watchdogd.core.plan import Request, wants_resend
from watchdogd.core.settings import Resend
from watchdogd.core.text import MINUTE, count, short, span

CAP_WINDOW = 10 * MINUTE
RECOVERY = 5 * MINUTE
MAX_BRIDGES_STARTING = 4


class HoldCode(StrEnum):
    DRY_RUN = "dry_run"
    ACT_AFTER = "act_after"
    MAX_ACTIONS = "max_actions"
    COPIED_STORE = "copied_store"
    OTHER_USER = "other_user"
    READ_ONLY = "read_only"
    UNSUPPORTED_STORE = "unsupported_store"
    STORE_UNLOCKED = "store_unlocked"
    OWNER_STOPPED = "owner_stopped"
    CLOCK_STEP = "clock_step"
    UNREADABLE_EVENT = "unreadable_event"
    OWNER_ALIVE = "owner_alive"
    SHELL_RUNNING = "shell_running"
    OWNER_UNCERTAIN = "owner_uncertain"
    OWNER_BUSY = "owner_busy"
    NOT_LATEST = "not_latest"
    NO_CHECKPOINT = "no_checkpoint"
    NO_MODEL = "no_model"
    NO_WORKSPACE = "no_workspace"
    TURN_ENDED = "turn_ended"
    LOCAL_FS = "local_fs"
    TOO_OLD = "too_old"
    ERROR_CLASS = "error_class"
    ATTEMPTS = "attempts"
    BACKOFF = "backoff"
    OUTAGE = "outage"
    BUSY = "busy"
    NEXT_SCAN = "next_scan"
    LEDGER = "ledger"


@dataclass(frozen=True, slots=True)
class Hold:
    code: HoldCode
    reason: str
    until: float | None = None
    """When it lifts by itself, if that is known."""


@dataclass(frozen=True, slots=True)
class Facts:
    """What the gate needs from the machine, beyond the finding."""

    found_at: float
    store_is_ours: bool = True
    store_is_writable: bool = True
    store_is_index_db: bool = True
    store_has_copy: bool = False
    workspace_exists: bool = True
    workspace_is_writable: bool = True
    only_some_workspaces: bool = False
    surviving_shell: str | None = None
    """Why a shell of the run may still be at work, although its program is gone."""
    resends_waiting: int = 0
    """How many runs that we have cancelled wait only for their turn to be resent."""
    clock_stepped_at: float = 0.0
    outage: bool = False
    ledger_error: str | None = None
    dry_run: bool = False


def gate(
    step: ActionName, finding: Finding, facts: Facts, request: Request | None = None
) -> Hold | None:
    """None lets the step go ahead.

    Lasting reasons come before passing ones, and a dry run last, so that the hold shown is the one
    worth knowing. A person's request lifts the limits on unattended action, never those on safety.
    """
    return next(_holds(step, finding, facts, request), None)


def _holds(
    step: ActionName, finding: Finding, facts: Facts, request: Request | None
) -> Iterator[Hold]:
    if finding.program is None:
        yield from _store(finding, facts)
    yield from _stopped(finding)
    if facts.only_some_workspaces and finding.case.run.folder_is_unknown:
        reason = "The run's workspace is relative, so it may not be one that --workspace names."
        yield Hold(HoldCode.NO_WORKSPACE, reason)
    if step is ActionName.TERMINATE:
        yield from _terminate(finding)
    if step is ActionName.RESEND:
        yield from _resumable(finding, facts)
        if request is None:
            yield from _worth_resending(finding)
        yield from _one_driver(finding, facts, request)
    if request is None:
        yield from _doubt(finding, facts)
        yield from _pace(step, finding, facts)
        yield from _cap(step, finding, facts)
    yield from _turn(step, finding, request)
    if facts.ledger_error:
        yield Hold(HoldCode.LEDGER, f"No action is taken unrecorded. {facts.ledger_error}")
    if facts.dry_run:
        yield Hold(HoldCode.DRY_RUN, f"Would {step}, but this is a dry run.")


def _store(finding: Finding, facts: Facts) -> Iterator[Hold]:
    evidence = finding.case.evidence
    if finding.case.store.jsonl:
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


def _one_driver(finding: Finding, facts: Facts, request: Request | None) -> Iterator[Hold]:
    case = finding.case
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


def _doubt(finding: Finding, facts: Facts) -> Iterator[Hold]:
    case = finding.case
    if case.run.active and case.run.trace.last_is_unreadable and not case.owner_gone:
        reason = "The run's last event cannot be read, and may have opened a slow call."
        yield Hold(HoldCode.UNREADABLE_EVENT, reason)
    if not case.owner_gone and case.now < facts.clock_stepped_at + RECOVERY:
        reason = f"After a suspend or a clock step, programs get {span(RECOVERY)} to recover."
        yield Hold(HoldCode.CLOCK_STEP, reason, facts.clock_stepped_at + RECOVERY)


def backoff(resend: Resend, attempt: int, run_id: str) -> float:
    """The wait before the resend numbered `attempt`. Every sweep draws the same jitter."""
    jitter = 1 - zlib.crc32(run_id.encode()) % 256 / 1024
    return min(resend.backoff * 2.0 ** min(attempt - 1, 64), resend.max_backoff) * jitter


def capacity_backoff(resend: Resend, attempt: int, run_id: str) -> float:
    """A spell at capacity lasts, so the doubling waits add up to `resend.capacity_span`."""
    first = resend.capacity_span / (2 ** min(max(resend.attempts, 1), 10) - 1)
    return backoff(
        replace(resend, backoff=first, max_backoff=resend.capacity_span), attempt, run_id
    )


def _pace(step: ActionName, finding: Finding, facts: Facts) -> Iterator[Hold]:
    case = finding.case
    now, past, run_id = case.now, case.log, case.run.run_id
    policy, resend = case.settings.policy, case.settings.resend

    until = facts.found_at + policy.act_after
    begun = finding.kind is Kind.INTERRUPTED_RUN or step is ActionName.TERMINATE
    if not begun and policy.act_after and now < until:
        reason = f"A finding must stand for policy.act_after, {span(policy.act_after)}."
        yield Hold(HoldCode.ACT_AFTER, reason, until)

    if tries := past.on(run_id, step):
        last = tries[-1]
        first_wait = 5.0 if last.outcome is Outcome.FAILED else 0.25
        wait = min(first_wait * 2.0 ** min(len(tries) - 1, 16), CAP_WINDOW)
        if last.closed_at is not None and now < last.closed_at + wait:
            reason = f"The next try comes {span(wait)} after the last. {last.reason}"
            yield Hold(HoldCode.BACKOFF, reason, last.closed_at + wait)

    if step is ActionName.RESEND:
        attempt = past.attempts_used(run_id) + 1
        at_capacity = is_capacity(case.run.failure, case.settings.errors)
        wait = (capacity_backoff if at_capacity else backoff)(resend, attempt, run_id)
        # A run that stuck for the first time has waited out its whole budget already.
        waited = attempt == 1 and case.run.status is not Status.ERROR
        if not waited and now < (until := case.run.last_activity + wait):
            yield Hold(HoldCode.BACKOFF, f"Resend {attempt} waits {span(wait)} first.", until)
        tried = [a.started_at for a in past.actions if a.name is ActionName.RESEND and a.committed]
        tried += [a.started_at for a in past.open if a.name is ActionName.RESEND]
        if facts.outage and tried and now < max(tried) + resend.cooldown:
            reason = f"During an outage one resend is tried every {span(resend.cooldown)}."
            yield Hold(HoldCode.OUTAGE, reason, max(tried) + resend.cooldown)


def _cap(step: ActionName, finding: Finding, facts: Facts) -> Iterator[Hold]:
    """A run is begun on only if the cap has room to finish it, and those begun on before."""
    case, limit = finding.case, finding.case.settings.policy.max_actions
    taken = (a for a in case.log.actions if a.open or a.outcome is Outcome.DONE)
    recent = [a.started_at for a in taken if a.started_at > case.now - CAP_WINDOW]
    needed = 1
    if finding.kind is not Kind.INTERRUPTED_RUN:
        # Under a cap too small for one whole run, each step must still get its turn.
        whole_run = max(1, min(_steps_to_finish(step, finding, facts), limit))
        needed = facts.resends_waiting + whole_run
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


def _turn(step: ActionName, finding: Finding, request: Request | None) -> Iterator[Hold]:
    case = finding.case
    under_way = [action for action in case.log.open if action.under_way]
    # Two bridges that open one store at once can fail each other with "database is locked".
    if any(a.agent_id == case.run.agent_id or a.store == case.store.path for a in under_way):
        yield Hold(HoldCode.BUSY, "Another action on this store is under way.")
    if len(under_way) >= MAX_BRIDGES_STARTING:
        yield Hold(HoldCode.BUSY, f"{len(under_way)} other actions are under way.")
    resends = sum(action.name is ActionName.RESEND for action in case.log.open)
    if (
        step is ActionName.RESEND
        and request is None
        and resends >= case.settings.resend.concurrency
    ):
        yield Hold(
            HoldCode.BUSY, f"resend.concurrency allows {case.settings.resend.concurrency} at once."
        )
