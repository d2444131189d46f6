"""What a worker is told to do. It travels on stdin, because it may hold the API key."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Order:
    step: str
    action_id: int
    claim: str
    state_dir: str
    store: str
    run_id: str
    bridge_timeout: float
    mark: str | None
    """The run as it was judged. If it has changed since, the action is called off."""
    owner_gone: bool
    owner: str | None
    """The identity of the process that a terminate is to end."""
    judged_at: float
    linger: float
    cwd: str | None
    """Where a relative workspace starts from."""
    jsonl_stores: list[str]
    program: dict[str, Any] | None
    """Under `watchdogd run`: the `Program`, with identities for its members."""
    resend: dict[str, Any] = field(default_factory=dict, repr=False)
    api_key: str = field(default="", repr=False)
    secrets: list[str] = field(default_factory=list, repr=False)
