"""The settings and their defaults. `watchdogd.config` fills them in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR

PolicyKey = Literal["stuck", "orphaned", "failed"]


@dataclass(frozen=True, slots=True)
class Budgets:
    idle: float = 10 * MINUTE
    first_output: float = 8 * MINUTE
    orphaned: float = 30.0
    slow_call: float = HOUR
    no_progress: float = 30 * MINUTE
    linger: float = 2 * MINUTE
    calls: Mapping[str, float] = field(default_factory=dict)
    """By tool name, in lower case."""


@dataclass(frozen=True, slots=True)
class Policy:
    stuck: str = "report"
    orphaned: str | None = None
    failed: str = "report"
    blocked_owner: str = "report"
    """`report` or `terminate`; or `run`, where `watchdogd run` ends its own program."""
    act_after: float = 0.0
    max_actions: int = 20

    def choice(self, key: PolicyKey | None) -> str:
        if key is None:
            return "report"
        return getattr(self, key) or self.stuck

    @property
    def choices(self) -> set[str]:
        return {self.stuck, self.choice("orphaned"), self.failed}


@dataclass(frozen=True, slots=True)
class Resend:
    tools: Literal["all"] | tuple[str, ...] | None = None
    api_key_file: str | None = None
    prompt: str = (
        "Your last turn was interrupted. Check what is already done, then carry on from there."
    )
    sandbox: bool | None = None
    auto_review: bool | None = None
    dirs: tuple[str, ...] = ()
    setting_sources: tuple[str, ...] = ()
    disallowed_tools: tuple[str, ...] = ()
    mcp_servers: Mapping[str, Any] = field(default_factory=dict, repr=False)
    beside_owner: bool = False
    wait: float = 30.0
    attempts: int = 3
    backoff: float = 1.0
    max_backoff: float = 5 * MINUTE
    capacity_span: float = 30 * MINUTE
    cooldown: float = 10 * MINUTE
    max_duration: float = HOUR
    concurrency: int = 2


@dataclass(frozen=True, slots=True)
class Errors:
    """A user's own phrases, in lower case."""

    transient: tuple[str, ...] = ()
    permanent: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Notify:
    urls: tuple[str, ...] = field(default=(), repr=False)
    command: tuple[str, ...] = ()
    details: bool = False


@dataclass(frozen=True, slots=True)
class RunSettings:
    """The settings that a workspace may override."""

    budgets: Budgets = field(default_factory=Budgets)
    policy: Policy = field(default_factory=Policy)
    resend: Resend = field(default_factory=Resend)
    errors: Errors = field(default_factory=Errors)

    def changed(self, sections: Mapping[str, Mapping[str, Any]]) -> "RunSettings":
        budgets = dict(sections.get("budgets", {}))
        budgets["calls"] = {**self.budgets.calls, **budgets.get("calls", {})}
        return RunSettings(
            replace(self.budgets, **budgets),
            replace(self.policy, **sections.get("policy", {})),
            replace(self.resend, **sections.get("resend", {})),
            replace(self.errors, **sections.get("errors", {})),
        )


@dataclass(frozen=True, slots=True)
class Override:
    path: str
    sections: Mapping[str, Mapping[str, Any]]

    def matches(self, workspace: str) -> bool:
        workspace = workspace.rstrip("/") or "/"
        return workspace == self.path or fnmatchcase(workspace, self.path)


@dataclass(frozen=True, slots=True)
class Settings:
    stores: tuple[str, ...] = ()
    stores_are_default: bool = True
    state_dir: str = ""
    poll: float = 5.0
    lookback: float = HOUR
    keep_history: float = 30 * DAY
    bridge_timeout: float = MINUTE
    listen: tuple[str, int] | None = None
    general: RunSettings = field(default_factory=RunSettings)
    overrides: tuple[Override, ...] = ()
    notify: Notify = field(default_factory=Notify)
    workspaces: tuple[str, ...] = ()
    dry_run: bool = False
    file: str | None = None
    api_keys: Mapping[str | None, str] = field(default_factory=dict, repr=False)
    """By `resend.api_key_file`; None stands for the key of the environment."""

    def for_workspace(self, workspace: str) -> RunSettings:
        rules = self.general
        for override in self.overrides:
            if override.matches(workspace):
                rules = rules.changed(override.sections)
        return rules

    def every_variant(self) -> dict[str | None, RunSettings]:
        """The general rules under None, and those of each [[workspace]] under its path."""
        return {None: self.general} | {o.path: self.for_workspace(o.path) for o in self.overrides}

    @property
    def acts(self) -> bool:
        return any(rules.policy.choices != {"report"} for rules in self.every_variant().values())

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*self.api_keys.values(), *self.notify.urls)
