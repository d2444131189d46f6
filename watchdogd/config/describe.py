"""The policy that some settings give, as data and in words."""

from typing import get_args

from watchdogd.config.settings import Settings
from watchdogd.core.settings import PolicyKey

_RUNS = {
    "stuck": "stuck",
    "orphaned": "crashed",
    "failed": "failed",
    "looping": "looping",
    "runaway": "over-limit",
}


def policy_of(settings: Settings) -> dict[str, str]:
    policy = settings.general.policy
    choices = {key: policy.choice(key) for key in get_args(PolicyKey)}
    return choices | {"blocked_owner": policy.blocked_owner}


def policy_words(settings: Settings) -> str:
    """Such as "resends stuck and failed runs; nudges looping runs"."""
    policy, parts = policy_of(settings), []
    for action in ("resend", "cancel", "nudge"):
        if kinds := [kind for key, kind in _RUNS.items() if policy[key] == action]:
            listed = " and ".join(filter(None, (", ".join(kinds[:-1]), kinds[-1])))
            parts.append(f"{action}s {listed} runs")
    if policy["blocked_owner"] == "terminate":
        parts.append("ends programs that stay blocked")
    parts = parts or ["only reports"]
    # A flag adds an override for every workspace.
    if any(override.path != "*" for override in settings.overrides):
        parts.append("some workspaces differ")
    if settings.dry_run:
        parts.append("but this is a dry run")
    return "; ".join(parts)
