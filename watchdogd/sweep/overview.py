"""What a daemon saw in its last sweep, so that `explain` need not read every store itself."""

import json
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from watchdogd.config.settings import Settings
from watchdogd.core.text import is_under
from watchdogd.ledger.heartbeat import last_beat, note_of
from watchdogd.sweep.sweeper import Sweep


class Overview(NamedTuple):
    terms: str
    """The settings on which the rest depends."""
    stores: dict[str, str]
    """By run, for those that the sweep judged. The ledger has the stores of the other problems."""
    copied: list[str]
    """The active and recent runs that are in more than one store."""
    has_outage: bool


def with_overview(note: str, sweep: Sweep, settings: Settings) -> str:
    """The daemon's note about itself, and the overview of this sweep."""
    copies = Counter(run.run_id for _, run in sweep.snapshot.active_and_recent)
    overview = Overview(
        _terms(settings),
        {case.run.run_id: case.store.path for case in sweep.judgement.cases},
        [run_id for run_id, stores in copies.items() if stores > 1],
        sweep.judgement.outage is not None,
    )
    return json.dumps(json.loads(note) | {"overview": overview._asdict()})


def daemons_overview(settings: Settings) -> Overview | None:
    """None unless a daemon is sweeping, and sees just what a sweep with these settings would."""
    beat = last_beat(settings.state_dir)
    if beat and beat.fresh:
        # A daemon of another version may have no overview, or another kind.
        with suppress(ValueError, TypeError, KeyError):
            overview = Overview(**json.loads(note_of(beat))["overview"])
            return overview if overview.terms == _terms(settings) else None
    return None


def _terms(settings: Settings) -> str:
    roots = set(settings.stores)
    outermost = [root for root in roots if not any(is_under(root, up) for up in roots - {root})]
    seen = (sorted(outermost), settings.finds_attached_stores, settings.workspaces)
    return repr((*seen, settings.lookback, settings.general.errors))
