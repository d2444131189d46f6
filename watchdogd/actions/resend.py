"""Sending again on the same agent, and seeing the new run to its end."""

import json
import os
import threading
import time
from contextlib import suppress

from cursor_sdk import AgentOptions, LocalAgentOptions, SandboxOptions
from cursor_sdk import Run as Handle

from watchdogd.actions import bridge, home, outcomes
from watchdogd.actions.job import CalledOff, Changes, Hung, Job, deadline
from watchdogd.core.errors import LedgerError, StoreError
from watchdogd.core.model import STOPPED, Run
from watchdogd.core.settings import Resend
from watchdogd.core.text import span

_POLL = 0.25
_WINDS_UP_IN = 5.0


def resend(job: Job) -> Changes:
    settings = Resend(**job.order.resend)
    run = job.unchanged()
    # A relative workspace is passed as it was typed, because the store is known by that spelling.
    os.chdir(job.order.cwd or run.workspace)
    with bridge.onto_store(job, run.workspace, users_files=True) as client:
        job.evidence()
        with deadline(job.order.bridge_timeout):
            agent = client.resume_agent(run.agent_id, _options(run, settings, job.order.api_key))
        job.commit()
        try:
            # Never with `force`: if the owner has just sent, this must fail.
            with deadline(job.order.bridge_timeout):
                handle = agent.send(settings.prompt)
        except Exception as error:
            if "already has active run" in str(error):
                raise CalledOff("Its program sent again first, so it was left alone.") from error
            raise
        new_run_id = handle.id
        job.followed |= {new_run_id}
        with suppress(LedgerError):
            job.record(**outcomes.of_resend(new_run_id))
        note = _see_through(job, handle, settings.max_duration)

    changes = outcomes.of_resend(new_run_id)
    if os.path.exists(view := home.place(job.order.state_dir, job.order.claim)):
        note += f" Files that it replaced in ~ are kept in {view}."
    changes["reason"] = job.clean(f"{changes['reason']} {note.strip()}".strip())
    if new_run := job.store().run(new_run_id):
        changes |= outcomes.of_resent_run(new_run, job.order.secrets)
    return changes


def _options(run: Run, settings: Resend, api_key: str) -> AgentOptions:
    sandbox = None if settings.sandbox is None else SandboxOptions(enabled=settings.sandbox)
    return AgentOptions(
        model={"id": run.model, "params": json.loads(run.model_params or "null") or []},
        api_key=api_key,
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


def _see_through(job: Job, handle: Handle, max_duration: float) -> str:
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
            return f"Its bridge died: {job.clean(failures[0])}" if failures else ""
        if job.stopping or time.monotonic() > until:
            break
        with suppress(StoreError):
            run = job.store().run(handle.id)
            if run and not run.active:
                if run.status in STOPPED:
                    _let_go(handle)
                reader.join(_WINDS_UP_IN)
                return ""

    with suppress(LedgerError):
        job.record(stopped_by="shutdown" if job.stopping else "max_duration")
    _let_go(handle)
    reader.join(_WINDS_UP_IN)
    why = "watchdogd was stopping" if job.stopping else f"it reached {span(max_duration)}"
    return f"That run was cancelled because {why}."


def _let_go(handle: Handle) -> None:
    with suppress(Exception, Hung), deadline(_WINDS_UP_IN):
        handle.cancel()
