"""Why an action waits. A hold is an ordinary result, with a code and a reason."""

from enum import Enum, StrEnum, auto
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
    CLOSED = "closed"
    IN_FLIGHT = "in_flight"
    IN_FLIGHT_TOO_LONG = "in_flight_too_long"
    CEILING = "ceiling"
    NOT_ATTACHED = "not_attached"
    NO_STEER = "no_steer"
    LOOP_UNPROVEN = "loop_unproven"
    TOO_OLD = "too_old"
    ERROR_CLASS = "error_class"
    ATTEMPTS = "attempts"
    BACKOFF = "backoff"
    OUTAGE = "outage"
    PROBING = "probing"
    MAX_WAIT = "max_wait"
    BUSY = "busy"
    NEXT_SCAN = "next_scan"
    LEDGER = "ledger"


class Lifts(Enum):
    """What ends a hold."""

    SHORTLY = auto()
    """The action only waits for its turn, and even a scan stays for that."""
    IN_TIME = auto()
    """A set time passes, with nothing for a person to do."""
    WITH_ROOM = auto()
    """Earlier actions stop counting towards `policy.max_actions`."""
    ONCE_CONTINUED = auto()
    """Whatever was paused, stopped or blocked goes on, or whatever is at work ends."""
    NOT_BY_ITSELF = auto()


class About(NamedTuple):
    lifts: Lifts
    words: str
    """Why the action is held, for someone who has not read the manual."""


HOLDS = {
    HoldCode.DRY_RUN: About(Lifts.NOT_BY_ITSELF, "this is a dry run"),
    HoldCode.PAUSED: About(Lifts.ONCE_CONTINUED, "watchdogd is paused"),
    HoldCode.ACT_AFTER: About(Lifts.IN_TIME, "the problem is too new to act on"),
    HoldCode.MAX_ACTIONS: About(Lifts.WITH_ROOM, "the limit on actions is reached"),
    HoldCode.COPIED_STORE: About(Lifts.NOT_BY_ITSELF, "the store may be a copy"),
    HoldCode.OTHER_USER: About(Lifts.NOT_BY_ITSELF, "the store belongs to another user"),
    HoldCode.READ_ONLY: About(Lifts.NOT_BY_ITSELF, "watchdogd has no write access"),
    HoldCode.UNSUPPORTED_STORE: About(
        Lifts.NOT_BY_ITSELF, "this kind of store cannot be changed safely"
    ),
    HoldCode.STORE_UNLOCKED: About(Lifts.NOT_BY_ITSELF, "a write to the store could lose data"),
    HoldCode.OWNER_STOPPED: About(Lifts.ONCE_CONTINUED, "the program is stopped"),
    HoldCode.OWNER_UNRESPONSIVE: About(Lifts.ONCE_CONTINUED, "the program does not answer"),
    HoldCode.CLOCK_STEP: About(Lifts.IN_TIME, "the machine has just slept or changed its clock"),
    HoldCode.UNREADABLE_EVENT: About(Lifts.NOT_BY_ITSELF, "the run's last event cannot be read"),
    HoldCode.OWNER_ALIVE: About(Lifts.NOT_BY_ITSELF, "the program may still be running the job"),
    HoldCode.SHELL_RUNNING: About(Lifts.NOT_BY_ITSELF, "a command of the old run is still running"),
    HoldCode.OWNER_UNCERTAIN: About(Lifts.NOT_BY_ITSELF, "it is not certain which process to end"),
    HoldCode.OWNER_BUSY: About(Lifts.NOT_BY_ITSELF, "the process has other work"),
    HoldCode.NOT_LATEST: About(Lifts.NOT_BY_ITSELF, "the agent has had a newer turn"),
    HoldCode.NO_CHECKPOINT: About(Lifts.NOT_BY_ITSELF, "the run's request was never saved"),
    HoldCode.NO_MODEL: About(Lifts.NOT_BY_ITSELF, "the run's model is unknown"),
    HoldCode.NO_WORKSPACE: About(Lifts.NOT_BY_ITSELF, "the run's folder cannot be found"),
    HoldCode.TURN_ENDED: About(Lifts.NOT_BY_ITSELF, "the model had already finished"),
    HoldCode.LOCAL_FS: About(Lifts.NOT_BY_ITSELF, "only the program has the agent's files"),
    HoldCode.NO_API_KEY: About(Lifts.NOT_BY_ITSELF, "watchdogd has no API key"),
    HoldCode.NO_TOOLS: About(Lifts.NOT_BY_ITSELF, "the agent's tools are unknown"),
    HoldCode.OWN_OPTIONS: About(Lifts.NOT_BY_ITSELF, "only the program has the agent's options"),
    HoldCode.PASSED_ON: About(Lifts.NOT_BY_ITSELF, "the program already got the error"),
    HoldCode.CLOSED: About(Lifts.NOT_BY_ITSELF, "the program closed the agent"),
    HoldCode.IN_FLIGHT: About(
        Lifts.ONCE_CONTINUED, "work that the old run began is still going on"
    ),
    HoldCode.IN_FLIGHT_TOO_LONG: About(
        Lifts.NOT_BY_ITSELF, "work that the old run began may still be going on"
    ),
    HoldCode.CEILING: About(Lifts.NOT_BY_ITSELF, "the job is over its limit"),
    HoldCode.NOT_ATTACHED: About(Lifts.NOT_BY_ITSELF, "the program is not attached"),
    HoldCode.NO_STEER: About(Lifts.NOT_BY_ITSELF, "the program's SDK is too old for a nudge"),
    HoldCode.LOOP_UNPROVEN: About(Lifts.NOT_BY_ITSELF, "the loop is not certain"),
    HoldCode.TOO_OLD: About(Lifts.NOT_BY_ITSELF, "the run stopped too long ago"),
    HoldCode.ERROR_CLASS: About(Lifts.NOT_BY_ITSELF, "a resend would not help with this error"),
    HoldCode.ATTEMPTS: About(Lifts.NOT_BY_ITSELF, "the job has had all its tries"),
    HoldCode.BACKOFF: About(Lifts.SHORTLY, "it waits a little between tries"),
    HoldCode.OUTAGE: About(Lifts.IN_TIME, "the service is down"),
    HoldCode.PROBING: About(Lifts.SHORTLY, "watchdogd is checking the service"),
    HoldCode.MAX_WAIT: About(Lifts.NOT_BY_ITSELF, "the caller would wait too long"),
    HoldCode.BUSY: About(Lifts.SHORTLY, "another action comes first"),
    HoldCode.NEXT_SCAN: About(Lifts.NOT_BY_ITSELF, "it is left to the next scan"),
    HoldCode.LEDGER: About(Lifts.NOT_BY_ITSELF, "watchdogd cannot write its records"),
}


class Hold(NamedTuple):
    code: HoldCode
    reason: str
    until: float | None = None
    """When it lifts by itself, if that is known."""
    deadline: float | None = None
    """When the action is given up, if the hold has not lifted by then."""

    @property
    def lifts(self) -> Lifts:
        return HOLDS[self.code].lifts

    @property
    def words(self) -> str:
        return HOLDS[self.code].words
