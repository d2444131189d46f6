"""Sending again on the same agent, and seeing the new run to its end."""

import json
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from watchdogd.actions import bridge, home, results
from watchdogd.actions.job import Batch, CalledOff, Hung, Job, deadline
from watchdogd.actions.keep_open import kept_open
from watchdogd.actions.order import Order
from watchdogd.actions.results import Progress
from watchdogd.config.settings import Settings
from watchdogd.core.errors import LedgerError, StoreError
from watchdogd.core.facts.action_log import Action, Outcome, Result
from watchdogd.core.facts.model import STOPPED, Run, Store
from watchdogd.core.text import short, span
from watchdogd.ledger import Ledger
from watchdogd.owners import processes
from watchdogd.owners.attached.programs import Programs

if TYPE_CHECKING:
    from cursor_sdk import AgentOptions
    from cursor_sdk import Run as Handle

_POLL = 0.25
_WINDS_UP_IN = 5.0


def perform(batch: Batch) -> None:
    [job] = batch.jobs
    job.attempt(_resend)


def _resend(job: Job) -> Result:
    settings, assignment = job.order.settings.resend, job.batch.assignment
    run, prompt = job.unchanged(), _prompt(job)
    # A relative workspace is passed as it was typed, because the store is known by that spelling.
    os.chdir(job.order.cwd or run.workspace)
    with bridge.onto_stores([job], uses_real_home=True) as client:
        job.unchanged()
        job.check_owner()
        with kept_open(job.action.store), deadline(assignment.bridge_timeout):
            agent = client.resume_agent(run.agent_id, _options(run, job.order))
        if (
            run.agent_id in Programs(assignment.state_dir).look().resumers
            and not job.action.by_hand
        ):
            raise CalledOff("Its program has started again, so it was left alone.")
        job.commit()
        try:
            # Never with `force`: if the owner has just sent, this must fail.
            with deadline(assignment.bridge_timeout):
                handle = agent.send(prompt)
        except Exception as error:
            if "already has active run" in str(error):
                raise CalledOff("Its program sent again first, so it was left alone.") from error
            raise
        job.followed |= {handle.id}
        result = started(handle.id)
        with suppress(LedgerError):
            job.report_progress(result)
        note = _see_through(job, handle, settings.max_duration)

    if os.path.exists(view := home.place(assignment.state_dir, assignment.claim)):
        note += f" Files that it replaced in ~ are kept in {view}."
    result = result._replace(reason=job.batch.clean(f"{result.reason} {note}"))
    new_run = job.store().run(handle.id)
    return results.with_ending(result, new_run, assignment.secrets) if new_run else result


def started(new_run_id: str) -> Result:
    reason = f"The agent continues from its checkpoint as {short(new_run_id)}."
    return Result(Outcome.DONE, reason, new_run_id=new_run_id)


def _prompt(job: Job) -> str:
    prompt, recorded = job.resend_prompt(), job.order.recorded
    if recorded is None:
        return prompt
    prompt += "".join(f"\n\nWhile it ran, the user added:\n\n{text}" for text in recorded.steers)
    if job.action.checkpoint_at is not None:
        return prompt
    return f"{prompt}\n\nThe request was:\n\n{recorded.request}"


def _options(run: Run, order: Order) -> "AgentOptions":
    from cursor_sdk import AgentOptions, LocalAgentOptions, SandboxOptions

    settings = order.settings.resend
    sent = order.recorded if order.recorded and order.recorded.model else run
    sandbox = None if settings.sandbox is None else SandboxOptions(enabled=settings.sandbox)
    return AgentOptions(
        model={"id": sent.model, "params": json.loads(sent.model_params or "null") or []},
        api_key=order.api_key,
        mode=order.recorded.mode if order.recorded else None,
        tools=None if settings.tools == "all" else list(settings.tools or ()),
        disallowed_tools=settings.disallowed_tools,
        mcp_servers=settings.mcp_servers,
        local=LocalAgentOptions(
            cwd=run.workspace,
            dirs=settings.dirs,
            setting_sources=settings.setting_sources,
            sandbox_options=sandbox,
            auto_review=settings.auto_review,
        ),
    )


def _see_through(job: Job, handle: "Handle", max_duration: float) -> str:
    """Wait for the run to end, letting go of it if it is cancelled. Returns anything notable."""
    failures: list[Exception] = []

    def drain() -> None:
        try:
            handle.wait()
        except Exception as error:
            failures.append(error)

    reader = threading.Thread(target=drain, daemon=True)
    reader.start()
    until = time.monotonic() + max_duration
    while True:
        reader.join(_POLL)
        if not reader.is_alive():
            return f"Its bridge died: {job.batch.clean(failures[0])}" if failures else ""
        if job.batch.stopping or (time.monotonic() > until and not _is_paused(job)):
            break
        with suppress(StoreError):
            run = job.store().run(handle.id)
            if run and not run.active:
                if run.status in STOPPED:
                    _let_go(handle)
                reader.join(_WINDS_UP_IN)
                return ""

    with suppress(LedgerError):
        stopped_by = "shutdown" if job.batch.stopping else "max_duration"
        job.batch.ledger.actions.update(job.action.id, stopped_by=stopped_by)
    _let_go(handle)
    reader.join(_WINDS_UP_IN)
    why = "watchdogd was stopping" if job.batch.stopping else f"it reached {span(max_duration)}"
    return f"That run was cancelled because {why}."


def _is_paused(job: Job) -> bool:
    try:
        return job.batch.ledger.is_paused(job.action.run_id, time.time())
    except LedgerError:
        return False


def _let_go(handle: "Handle") -> None:
    with suppress(Exception, Hung), deadline(_WINDS_UP_IN):
        handle.cancel()


def catch_up(
    action: Action, store: Store, ledger: Ledger, settings: Settings, now: float
) -> Progress:
    """A bridge goes on with its run when its worker dies, and a healthy run is left to finish."""
    resent = _resent_run(action, store)
    if resent is None or not resent.active:
        return Progress.OVER
    in_time = now - action.started_at <= settings.for_workspace(resent.folder).resend.max_duration
    in_time = in_time or ledger.is_paused(action.run_id, now)
    if not in_time or not processes.marked(processes.WORKER_MARK, action.claim):
        return Progress.OVER
    if not action.new_run_id:
        ledger.actions.record(action.id, started(resent.run_id))
    return Progress.UNDER_WAY


def settle(action: Action, store: Store, secrets: Sequence[str]) -> Result | None:
    if resent := _resent_run(action, store):
        return results.with_ending(started(resent.run_id), resent, secrets)
    return started(action.new_run_id) if action.new_run_id else None


def _resent_run(action: Action, store: Store) -> Run | None:
    if action.new_run_id:
        return store.run(action.new_run_id)
    run = store.run(action.run_id)
    return run and store.successor(run)
