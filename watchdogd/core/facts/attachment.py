"""What an attached program says of a run: in its record on disk, and over its socket."""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple, TypeVar

from watchdogd.core.facts.owners import Evidence, Owner, Process
from watchdogd.core.settings import Resend

T = TypeVar("T")


class State(StrEnum):
    RESUMED = "resumed"
    """The program has resumed the agent, and has not sent yet."""
    RUNNING = "running"
    KEPT_BACK = "held"
    """The run failed or we cancelled it, and the program has not been told."""
    PASSED_ON = "passed_on"
    """The program has been told, and what happens next is its own business."""


class Presence(StrEnum):
    ANSWERS = "answers"
    SILENT = "silent"
    """Its socket is open, but its event loop is blocked."""
    GONE = "gone"
    UNKNOWN = "unknown"


class GivenUp(StrEnum):
    """How a program has ruled a resend out."""

    CLOSED = "closed"
    """It closed the agent or the client, or exited with status 0, before the job had ended."""
    CANCELLED = "cancelled"


class WorkKind(StrEnum):
    TOOL = "tool"
    """A custom tool, or an MCP server's."""
    SHELL = "shell"
    HOOK = "hook"
    CALLBACK = "callback"


class InFlight(NamedTuple):
    """Something that a job has at work, and that goes on when its run fails or is cancelled."""

    id: int
    kind: WorkKind
    name: str
    since: float
    is_out_of_sight: bool = False
    """The SDK has stopped listening to this MCP call, so nobody will see it end."""

    @property
    def label(self) -> str:
        named = {
            WorkKind.TOOL: f"the tool {self.name}",
            WorkKind.CALLBACK: f"the program's {self.name} callback",
        }
        return named.get(self.kind, f"a {self.kind}")


class LateResult(NamedTuple):
    """What a call returned, although the model never got that."""

    name: str
    result: str


class Recorded(NamedTuple):
    """What the program sent, and with which options. The store keeps none of it."""

    request: str = ""
    has_images: bool = False
    steers: tuple[str, ...] = ()
    """What the program has told the model since the last checkpoint."""
    model: str | None = None
    model_params: str | None = None
    tools: tuple[str, ...] | None = None
    """None allows them all."""
    disallowed_tools: tuple[str, ...] = ()
    mode: Literal["agent", "plan"] | None = None
    sandbox: bool | None = None
    auto_review: bool | None = None
    dirs: tuple[str, ...] = ()
    setting_sources: tuple[str, ...] = ()
    mcp_servers: Mapping[str, Any] = {}
    """A server that has secrets is None."""
    unrecorded: tuple[str, ...] = ()
    """The options that only the program has, such as `local.customTools`."""

    def narrowed_by(self, configured: Resend) -> Resend:
        """The settings for our own resend. The config can only take away from the program's."""
        tools = self.tools
        if isinstance(configured.tools, tuple):
            tools = configured.tools if tools is None else _common(tools, configured.tools)
        servers = configured.mcp_servers or self.mcp_servers
        return replace(
            configured,
            tools="all" if tools is None else tools,
            disallowed_tools=(*self.disallowed_tools, *configured.disallowed_tools),
            sandbox=configured.sandbox or self.sandbox,
            auto_review=configured.auto_review or self.auto_review,
            dirs=_common(self.dirs, configured.dirs or self.dirs),
            setting_sources=_narrower_sources(self.setting_sources, configured.setting_sources),
            mcp_servers={name: servers[name] for name in self.mcp_servers if name in servers},
        )

    def beyond_us(self, configured: Resend) -> list[str]:
        """The options that our own resend could not give the agent."""
        servers = self.narrowed_by(configured).mcp_servers
        secret = (name for name, server in servers.items() if server is None)
        return [*self.unrecorded, *(f"the secrets of the MCP server {name}" for name in secret)]


def _common(own: tuple[T, ...], allowed: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(each for each in own if each in allowed)


def _narrower_sources(own: tuple[str, ...], allowed: tuple[str, ...]) -> tuple[str, ...]:
    if not allowed or "all" in allowed:
        return own
    return allowed if "all" in own else _common(own, allowed)


class Attachment(NamedTuple):
    """One record: a chain of runs, or an agent that has been resumed."""

    file: str
    program: str
    """Names its socket."""
    agent_id: str
    store: str
    cwd: str
    state: State
    run_ids: tuple[str, ...]
    """Oldest first."""
    saved_at: float
    recorded: Recorded
    pid: int
    ticks: int | None
    mark: str | None
    """Of the `watchdogd run` that started the program."""
    given_up: GivenUp | None = None
    checkpoint_at: float | None = None
    """When its latest run last saved one. The first attach file does not say."""
    probe_group: str | None = None
    """The same for all jobs of one model and key. None if its program cannot send a probe."""
    is_start: bool = False
    """It is of a call that has no run yet, and is its own store."""
    for_agent: str | None = None
    """Of such a `send`: the real agent."""
    presence: Presence = Presence.UNKNOWN
    process: Process | None = None
    """None where it cannot be seen from here."""
    orders: frozenset[str] = frozenset()
    """Those that its copy of the attach file can carry out on this run."""
    pulses: int = 0
    """Grows with all that the run does, including what the store does not show."""
    active_at: float = 0.0
    in_flight: tuple[InFlight, ...] = ()
    reports_work: bool = False
    """False for the first attach file, which cannot tell what is in flight."""
    has_lost_store: bool = False
    """Its store has been deleted or replaced since the program opened it."""
    is_connected: bool = False
    """The run's stream to the service is known to be open, so the SDK is not reconnecting."""
    late_results: tuple[LateResult, ...] = ()
    silent_since: float = 0.0
    """When this process first had no answer from it."""
    is_abandoned: bool = False
    """It is a Python program's bridge, and has outlived that program."""

    @property
    def is_alive(self) -> bool:
        return self.presence in (Presence.ANSWERS, Presence.SILENT)

    @property
    def awaited_run(self) -> str | None:
        """The run that the program is still waiting for."""
        is_open = self.is_alive and self.state in (State.RUNNING, State.KEPT_BACK)
        return self.run_ids[-1] if is_open and self.run_ids else None


def with_attachment(evidence: Evidence, attachment: Attachment) -> Evidence:
    """The record says which process owns the run, whoever else has its store open."""
    if attachment.is_alive:
        why = "its program is attached"
        if attachment.presence is Presence.SILENT:
            why += ", but does not answer"
        if (process := attachment.process) is None:
            return evidence._replace(owner=Owner.ALIVE, why=why, certain=None)
        return evidence._replace(
            owner=Owner.ALIVE,
            why=f"{why} (process {process.pid})",
            suspects=(process,),
            certain=process,
            probable=process,
        )
    if attachment.presence is Presence.GONE and not evidence.holders.recorded:
        why = "its program was attached, and has ended"
        return Evidence(Owner.GONE, why, holders=evidence.holders, is_proven=True)
    return evidence
