"""Which of the SDK's errors a resend helps."""

import re
from enum import StrEnum

from watchdogd.core.settings import Errors


class ErrorClass(StrEnum):
    TRANSIENT = "transient"
    ONCE = "once"
    PERMANENT = "permanent"
    BROKEN_AGENT = "broken_agent"
    """It ends every later turn of that agent too."""
    UNKNOWN = "unknown"

    @property
    def may_pass(self) -> bool:
        return self not in (ErrorClass.PERMANENT, ErrorClass.BROKEN_AGENT)


# The first match wins, and the order matters: "[unauthenticated] Invalid API key" is permanent.
# Capacity errors are transient, but pass slowly. Both guards hold a copy of this table.
MARKERS = {
    "permanent": (
        "invalid api key", "invalid user api key", "bad_api_key", "bad_user_api_key",
        "[permission_denied]", "account closed", "account_closed", "account has been",
        "account is suspended", "account suspended", "account is disabled", "suspicious",
        "too many computers", "free trial", "free plan", "current plan", "upgrade_required",
        "pro_user_only", "out of usage", "usage limit", "usage_limit", "spend limit",
        "spending limit", "hard limit", "usage-based pricing", "usage_pricing", "invoice",
        "payment", "billing", "subscription", "your region", "your country", "unsupported region",
        "unsupported_region", "invalid model", "invalid_model", "bad_model_name",
        "model name is not valid", "model not available", "model not found", "model blocked",
        "model_blocked", "included model", "cannot use this model", "no longer supported",
        "no_longer_supported", "max mode required", "max_mode_required", "nghttp2_frame_size_error",
        "repeated resume attempts made no progress",
    ),
    "once": (
        "protocol error", "database is locked", "authentication error", "error_not_logged_in",
        "[unauthenticated]",
    ),
    "capacity": (
        "resource_exhausted", "high load", "high demand", "overloaded", "at capacity", "rate limit",
        "rate_limit", "too many requests", "enhance_your_calm",
    ),
    "transient": (
        "deadline", "timed out", "[unavailable]", "[internal]", "connection stalled",
        "connection_stalled", "connection failed", "connection aborted", "connection closed",
        "connection reset", "network error", "network_error", "network request failed",
        "fetch failed", "socket hang up", "socket disconnected", "premature close", "nghttp2",
        "http/2", "http2_", "err_stream", "und_err_", "econn", "etimedout", "epipe", "ecanceled",
        "enotfound", "eai_again", "ehostunreach", "enetunreach", "enetdown", "bad gateway",
        "service unavailable", "gateway timeout", "unable to reach", "trouble connecting",
        "temporar", "try again in", "try again later", "try again shortly",
    ),
}  # fmt: skip
# The guards are frozen, and lack these. They are matched before the table above.
_LATER_MARKERS = {
    "broken_agent": ("blob not found", "conversation too long", "conversation_too_long"),
    "transient": ("writableiterable is closed",),
}


def _group(error: str | None, own: Errors) -> str:
    """The user's own phrases come first, so that they can overrule ours."""
    text = (error or "").lower()
    users = {"permanent": own.permanent, "transient": own.transient}
    groups = (*users.items(), *_LATER_MARKERS.items(), *MARKERS.items())
    return next((group for group, markers in groups if any(m in text for m in markers)), "unknown")


def classify(error: str | None, own: Errors) -> ErrorClass:
    group = _group(error, own)
    return ErrorClass.TRANSIENT if group == "capacity" else ErrorClass(group)


def is_capacity(error: str | None, own: Errors) -> bool:
    return _group(error, own) == "capacity"


def gist(error: str) -> str:
    """Without the code prefix that comes and goes, and the sizes and ids that differ."""
    return re.sub(r"[\da-f-]*\d[\da-f-]*", "#", re.sub(r"^\[\w+\] +(?=\S)", "", error.lower()))


def likeness(error: str, own: Errors) -> str:
    """Equal for two errors that may have one cause.

    A broken network has many messages, and has others for a probe, which the SDK does not retry.
    """
    group = _group(error, own)
    return group if group in ("transient", "capacity") else gist(error)


def attempts_allowed(error_class: ErrorClass, attempts: int) -> int:
    return {ErrorClass.TRANSIENT: attempts, ErrorClass.ONCE: min(attempts, 1)}.get(error_class, 0)
