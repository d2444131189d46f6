"""Why an action waits. A hold is an ordinary result, with a code and a reason."""

from enum import StrEnum
from typing import NamedTuple


class HoldCode(StrEnum):
    DRY_RUN = "dry_run"
    PAUSED = "paused"
    ACT_AFTER = "act_after"
    MAX_ACTIONS = "max_actions"
    COPIED_STORE = "copied_store"
    OTHER_USER = "other_user"
    READ_ONLY = "read_only"
    UNSUPPORTED_STORE = "unsupported_store"
    STORE_UNLOCKED = "store_unlocked"
    OWNER_STOPPED = "owner_stopped"
    OWNER_UNRESPONSIVE = "owner_unresponsive"
    CLOCK_STEP = "clock_step"
    UNREADABLE_EVENT = "unreadable_event"
    OWNER_ALIVE = "owner_alive"
    SHELL_RUNNING = "shell_running"
    OWNER_UNCERTAIN = "owner_uncertain"
    OWNER_BUSY = "owner_busy"
    NOT_LATEST = "not_latest"
    NO_CHECKPOINT = "no_checkpoint"
    NO_MODEL = "no_model"
    NO_WORKSPACE = "no_workspace"
    TURN_ENDED = "turn_ended"
    LOCAL_FS = "local_fs"
    NO_API_KEY = "no_api_key"
    NO_TOOLS = "no_tools"
    OWN_OPTIONS = "own_options"
    PASSED_ON = "passed_on"
    CEILING = "ceiling"
    NOT_ATTACHED = "not_attached"
    NO_STEER = "no_steer"
    LOOP_UNPROVEN = "loop_unproven"
    TOO_OLD = "too_old"
    ERROR_CLASS = "error_class"
    ATTEMPTS = "attempts"
    BACKOFF = "backoff"
    OUTAGE = "outage"
    BUSY = "busy"
    NEXT_SCAN = "next_scan"
    LEDGER = "ledger"


LIFT_BY_THEMSELVES = frozenset(
    {HoldCode.ACT_AFTER, HoldCode.BACKOFF, HoldCode.BUSY, HoldCode.CLOCK_STEP, HoldCode.OUTAGE}
)
"""The action follows once they have, with nothing for a person to do."""


class Hold(NamedTuple):
    code: HoldCode
    reason: str
    until: float | None = None
    """When it lifts by itself, if that is known."""
