"""The settings that apply to one run. Each field is a config key, with its parser and its help."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar

from watchdogd.core import values
from watchdogd.core.text import HOUR, MINUTE
from watchdogd.core.values import Parser, choice, duration, list_of, positive_duration

T = TypeVar("T")
PolicyKey = Literal["stuck", "orphaned", "failed", "looping", "runaway"]


class AnyName(NamedTuple):
    """A table whose keys the user chooses."""

    parser: Parser
    fold_case: bool = False


class Key(NamedTuple):
    parser: Parser | AnyName
    help: str
    example: str | None
    """As TOML, for a key whose default cannot be written down or would show nothing."""
    secret: bool


def key(
    default: T,
    parser: Parser | AnyName,
    help: str = "",
    example: str | None = None,
    *,
    secret: bool = False,
) -> T:
    """A field that the config file, the environment and `--set` can fill in."""
    metadata = {"key": Key(parser, help, example, secret)}
    if isinstance(default, dict):
        return field(default_factory=lambda: default, repr=not secret, metadata=metadata)
    return field(default=default, repr=not secret, metadata=metadata)


def keys_of(section: type[Any]) -> dict[str, Key]:
    return {each.name: each.metadata["key"] for each in fields(section) if "key" in each.metadata}


@dataclass(frozen=True)
class Budgets:
    """How long a run may be silent. `watchdogd tune` suggests some."""

    idle: float = key(10 * MINUTE, positive_duration, "with no slow call open")
    first_output: float = key(8 * MINUTE, positive_duration, "before the model's first output")
    orphaned: float = key(30.0, duration, "once its program is gone")
    slow_call: float = key(
        HOUR, positive_duration, "in a shell, subagent or MCP tool, in the background too"
    )
    early: float | None = key(
        None,
        positive_duration,
        "before an attached job's one early resend, which may repeat a step; off by default",
        '"90s"',
    )
    no_progress: float = key(
        30 * MINUTE, positive_duration, "of calls opening and none closing, before a retry_loop"
    )
    loop: float = key(5 * MINUTE, positive_duration, "of doing nothing new, before a looping_run")
    max_duration: float | None = key(
        None, positive_duration, "of work along a chain of resends; no ceiling by default", '"4h"'
    )
    max_calls: int | None = key(None, values.whole_number(1), "the same, in tool calls", "2000")
    linger: float = key(
        2 * MINUTE, duration, "since a process last worked, before it lingers or is ended"
    )
    calls: Mapping[str, float] = key(
        {},
        AnyName(positive_duration, fold_case=True),
        "by tool, MCP and custom ones too; none by default",
        '{ shell = "2h" }',
    )


_ACTION = choice("report", "cancel", "resend")


@dataclass(frozen=True)
class Policy:
    """What is done about a finding."""

    stuck: str = key("report", _ACTION, "report | cancel | resend")
    orphaned: str | None = key(
        None, _ACTION, "the same, once the program is gone; follows `stuck` by default", '"cancel"'
    )
    failed: str = key("report", choice("report", "resend"), "report | resend")
    looping: str = key("report", choice("report", "nudge", "cancel"), "report | nudge | cancel")
    runaway: str = key("report", choice("report", "cancel"), "report | cancel: past a ceiling")
    blocked_owner: str = key(
        "report",
        choice("report", "terminate"),
        "report | terminate: a program still blocked after a cancel, or a process that it left",
    )
    """`watchdogd run` sets it to `run`, since it ends its own program."""
    act_after: float = key(0.0, duration, "how long a finding must stand first")
    max_actions: int = key(20, values.whole_number(0), "in any ten minutes")

    def choice(self, policy_key: PolicyKey | None) -> str:
        if policy_key is None:
            return "report"
        return getattr(self, policy_key) or self.stuck

    @property
    def choices(self) -> set[str]:
        return {self.stuck, self.choice("orphaned"), self.failed, self.looping, self.runaway}


@dataclass(frozen=True)
class Resend:
    """The SDK forgets an agent's restrictions, so repeat them here, or attach its program."""

    tools: Literal["all"] | tuple[str, ...] | None = key(
        None,
        values.tools,
        'or "all"; needed for programs that are not attached',
        '["read", "edit", "shell"]',
    )
    disallowed_tools: tuple[str, ...] = key((), values.tool_names)
    sandbox: bool | None = key(None, values.boolean, "the SDK's own choice by default", "true")
    auto_review: bool | None = key(None, values.boolean, "the same", "true")
    dirs: tuple[str, ...] = key(
        (), list_of(values.path), "more workspace folders; none by default", '["/srv/shared"]'
    )
    setting_sources: tuple[str, ...] = key(
        (), values.setting_sources, "none by default", '["project"]'
    )
    mcp_servers: Mapping[str, Any] = key(
        {},
        AnyName(values.mcp_server),
        "none by default",
        '{ docs = { command = "docs-mcp" } }',
        secret=True,
    )
    api_key_file: str | None = key(
        None,
        values.path,
        "by default CURSOR_API_KEY, else the systemd credential",
        '"cursor-api-key"',
        secret=True,
    )
    prompt: str = key(
        "Your last turn was interrupted. Check what is already done, then carry on from there.",
        values.text,
    )
    beside_owner: bool = key(
        False, values.boolean, "resend although the program is alive, once it has let go"
    )
    safe_to_repeat: tuple[str, ...] = key(
        (),
        values.names_in_any_case,
        "tools that a resend need not wait for; none by default",
        '["lookup", "search"]',
    )
    wait: float = key(30.0, duration, "for such a program to send again by itself")
    attempts: int = key(3, values.whole_number(0), "along one chain of resends")
    backoff: float = key(1.0, duration, "doubles, with jitter")
    max_backoff: float = key(5 * MINUTE, duration)
    capacity_span: float = key(
        30 * MINUTE, duration, "the waits after capacity errors add up to this"
    )
    max_wait: float | None = key(
        None,
        positive_duration,
        "that an attached job's ending is kept from its program, in all; no limit by default",
        '"30s"',
    )
    probe: bool = key(True, values.boolean, "send one tiny prompt to see if the service is down")
    cooldown: float = key(10 * MINUTE, duration, "the longest wait between tries in an outage")
    outage_wait: float = key(HOUR, duration, "an attached run waits this long for an outage to end")
    max_duration: float = key(HOUR, positive_duration, "a resent run is cancelled at this age")
    concurrency: int = key(2, values.whole_number(1), "resent runs at once")


@dataclass(frozen=True)
class Nudge:
    """What a looping run's model is told. What it repeats is quoted after this."""

    prompt: str = key(
        "You are repeating the same steps and getting the same results. Change your approach, or "
        "stop and say what is in the way.",
        values.text,
    )


@dataclass(frozen=True)
class Errors:
    """Your own phrases, in any letter case. They come before ours."""

    transient: tuple[str, ...] = key((), list_of(values.phrase), "worth a resend")
    permanent: tuple[str, ...] = key(
        (), list_of(values.phrase), "never resent, and never an outage"
    )


class RunSettings(NamedTuple):
    """The sections that are looked up for each run, since its workspace may override them."""

    budgets: Budgets = Budgets()
    policy: Policy = Policy()
    resend: Resend = Resend()
    errors: Errors = Errors()
    nudge: Nudge = Nudge()

    def changed(self, sections: Mapping[str, Mapping[str, Any]]) -> "RunSettings":
        budgets = dict(sections.get("budgets", {}))
        budgets["calls"] = {**self.budgets.calls, **budgets.get("calls", {})}
        return RunSettings(
            replace(self.budgets, **budgets),
            replace(self.policy, **sections.get("policy", {})),
            replace(self.resend, **sections.get("resend", {})),
            replace(self.errors, **sections.get("errors", {})),
            replace(self.nudge, **sections.get("nudge", {})),
        )
