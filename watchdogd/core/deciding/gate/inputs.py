"""What the gate is told."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from watchdogd.core.deciding.plan import Request
from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.pauses import Pause
from watchdogd.core.judging.outage import Outage


class Facts(NamedTuple):
    """What the gate needs to know about one finding, beyond its case."""

    found_at: float
    request: Request | None
    store_is_ours: bool
    store_is_writable: bool
    store_is_index_db: bool
    store_has_copy: bool
    workspace_exists: bool
    workspace_is_writable: bool
    survivor: str | None
    """Why a shell or a hook of the run may still be at work, although its program is gone."""


class Situation(NamedTuple):
    """What the gate needs to know about the sweep as a whole."""

    log: ActionLog
    """With the actions that this sweep has chosen so far."""
    own_actions: Container[int] = frozenset()
    """Those that this process began."""
    scan_began_with: frozenset[str] | None = None
    """In a scan's later sweeps: the runs that had a finding in its first."""
    resends_waiting: frozenset[str] = frozenset()
    """The runs that we have cancelled, and that wait only for their turn to be resent."""
    only_some_workspaces: bool = False
    pauses: Sequence[Pause] = ()
    clock_stepped_at: float = 0.0
    outage: Outage | None = None
    failed_in_outages: frozenset[str] = frozenset()
    probe_deadline: float = 0.0
    api_key_files: Container[str | None] = frozenset()
    """The values of `resend.api_key_file` for which there is a key."""
    stopping: bool = False
    overtaken: bool = False
    """Another watchdogd has recorded an action since this sweep read the ledger."""
    ledger_error: str | None = None
    dry_run: bool = False
