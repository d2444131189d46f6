"""What is allowed in a config, but is probably not what was meant."""

import os
from collections.abc import Iterator

from watchdogd.config.settings import Settings
from watchdogd.core.settings import Resend
from watchdogd.core.text import MINUTE, span

SDK_RETRIES_TAKE = 7 * MINUTE


def own_resends(settings: Settings) -> list[Resend]:
    """The settings under which watchdogd is meant to resend by itself, and so needs an API key.

    A policy that only frees the agent after a crash leaves resends to attached programs, unless
    `resend.tools` is set for the others.
    """
    return [
        each.resend
        for each in settings.every_variant().values()
        if "resend" in each.policy.choices
        and (each.policy.orphaned != "cancel" or each.resend.tools is not None)
    ]


def _resend_warning(settings: Settings, all_attached: bool) -> Iterator[str]:
    resends = own_resends(settings)
    if any(resend.api_key_file not in settings.api_keys for resend in resends):
        yield (
            "There is no API key, so only attached programs that are still running get resends. "
            "For the rest, set CURSOR_API_KEY or resend.api_key_file"
            + (
                "."
                if all_attached or all(r.tools is not None for r in resends)
                else ", and resend.tools."
            )
        )
    elif not all_attached and any(resend.tools is None for resend in resends):
        yield (
            "resend.tools is not set, so only attached programs get resends. For the rest, set it "
            'to a list of tool names, or "all".'
        )


def warnings_about(settings: Settings, *, all_attached: bool = False) -> list[str]:
    warnings = [
        f"--workspace {path} is not a folder here, so it may match no run. Check its spelling."
        for path in settings.workspaces
        if not os.path.isdir(path)
    ]
    idles = [
        r.budgets.idle for r in settings.every_variant().values() if r.policy.stuck != "report"
    ]
    if min(idles, default=SDK_RETRIES_TAKE) < SDK_RETRIES_TAKE:
        warnings.append(
            f"budgets.idle is {span(min(idles))}, but the SDK's own retries can take "
            f"{span(SDK_RETRIES_TAKE)}, so a healthy run may be cancelled. See `watchdogd tune`."
        )
    return [*warnings, *_resend_warning(settings, all_attached)]
