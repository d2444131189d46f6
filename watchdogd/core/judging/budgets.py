"""How long a run may be silent, and why."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from watchdogd.core import tools
from watchdogd.core.facts.attachment import InFlight, WorkKind
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.owners import Owner
from watchdogd.core.facts.shells import Shells
from watchdogd.core.facts.trace import Call
from watchdogd.core.settings import Budgets
from watchdogd.core.text import scrub, span


class Budget(NamedTuple):
    setting: float
    key: str
    """Where under `budgets` the setting is."""
    why: str
    added: float = 0.0
    """On top of the setting, such as a shell's own timeout."""
    tool: str = ""
    """The entry in `budgets.calls` that would raise it, if one would."""
    quoted: str = ""
    """Text from the store, which stands for the `{}` in `why` once it has been scrubbed."""

    def explained(self, secrets: Sequence[str]) -> str:
        return self.why.replace("{}", scrub(self.quoted, secrets, 60)) if self.quoted else self.why

    @property
    def seconds(self) -> float:
        return self.setting + self.added


def call_budget(call: Call, budgets: Budgets) -> Budget:
    name, own_name = call.name.lower(), call.mcp_tool.lower()
    # An entry for `read` means the SDK's tool, even if an MCP server has one of that name.
    entries = [own_name, name] if own_name and own_name not in tools.STORED else [name]
    why = f"a call of {call.mcp_tool or call.name} is open"
    if call.timeout:
        why += f", plus its own timeout of {span(call.timeout)}"
    added = call.timeout or 0.0
    for entry in entries:
        if entry in budgets.calls:
            return Budget(budgets.calls[entry], f"calls.{entry}", why, added, entries[0])
    if tools.is_instant(name):
        return Budget(budgets.idle, "idle", f"{why}, and that tool answers at once")
    return Budget(budgets.slow_call, "slow_call", why, added, entries[0])


def work_budget(work: InFlight, budgets: Budgets) -> Budget:
    if work.kind in (WorkKind.HOOK, WorkKind.CALLBACK):
        return Budget(budgets.slow_call, "slow_call", f"{work.label} is at work")
    name, own_name = ("mcp", work.name) if work.kind is WorkKind.TOOL else ("shell", "")
    return call_budget(Call("", name, work.since, 0, mcp_tool=own_name), budgets)


def run_budget(
    run: Run, owner: Owner, shells: Shells, budgets: Budgets, own_work: Sequence[InFlight]
) -> Budget | None:
    """None for a run that may be silent for ever: it has ended, or waits for its first prompt."""
    if not run.active:
        return None
    orphaned = Budget(budgets.orphaned, "orphaned", "the process that drove it is gone")
    if run.status is Status.QUEUED:
        return orphaned if owner is Owner.GONE else None
    if run.trace.last_output_at is None and not run.trace.last_is_unreadable:
        why = f"{run.call} has not returned" if run.call else "the model has not answered yet"
        waits = [Budget(budgets.first_output, "first_output", why)]
    else:
        waits = [*_waits(run, shells, budgets)]
    waits += [work_budget(work, budgets) for work in own_work]
    # Things overlap, and the run may be waiting for the slowest.
    budget = max(waits, key=lambda each: each.seconds)
    return orphaned if owner is Owner.GONE and orphaned.seconds < budget.seconds else budget


def _waits(run: Run, shells: Shells, budgets: Budgets) -> Iterator[Budget]:
    """A budget for each thing that the run may be waiting for."""
    trace = run.trace
    for call in trace.open_calls:
        budget = call_budget(call, budgets)
        if call.call_id in shells.lost:
            budget = min(budget, _lost_shell(call, run, budgets), key=lambda each: each.seconds)
        yield budget
    if all(map(trace.has_moved_past, trace.open_calls)):
        yield Budget(budgets.idle, "idle", "it is waiting for the model")
    awaited = (call for call in trace.unanswered if not trace.has_moved_past(call))
    # The model cannot be waiting for background work while it waits for an instant call.
    if not any(tools.is_instant(call.name) for call in awaited):
        yield from _background(run, shells, budgets)


def _lost_shell(call: Call, run: Run, budgets: Budgets) -> Budget:
    timeout_left = max(0.0, call.since + (call.timeout or 0.0) - run.last_activity)
    why = "a shell call is open, but its program runs no such process"
    if timeout_left:
        why += f"; {span(timeout_left)} of its own timeout is added"
    return Budget(budgets.idle, "idle", why, timeout_left)


def _background(run: Run, shells: Shells, budgets: Budgets) -> Iterator[Budget]:
    def slow(tool: str, why: str) -> Budget:
        if budgets.calls.get(tool, 0.0) > budgets.slow_call:
            return Budget(budgets.calls[tool], f"calls.{tool}", why, tool=tool)
        return Budget(budgets.slow_call, "slow_call", why, tool=tool)

    if task := run.trace.background_task:
        why = "a background subagent may be at work ({}): the store never shows one end"
        yield slow("task", why)._replace(quoted=task.summary or "unnamed")
    if shell := shells.at_work:
        why = f"a background shell may be at work ({{}}): {shell.why}"
        yield slow("shell", why)._replace(quoted=shell.command or "unnamed")
    if (worked_on := shells.last_ended_at - run.last_activity) > 0:
        worked_on = min(worked_on, slow("shell", "").seconds)
        why = f"it counts from the end of a shell, {span(worked_on)} into the silence"
        yield Budget(budgets.idle, "idle", why, worked_on)
