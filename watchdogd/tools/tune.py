"""Replaying the finished runs of every store, and writing the budgets that they call for."""

import glob
import json
import re
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import cache, partial
from itertools import islice

from watchdogd.config.settings import Settings
from watchdogd.core.errors import LedgerError, StoreError
from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.trace import Trace
from watchdogd.core.text import MINUTE
from watchdogd.ledger import Ledger
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.source import Source, of_history
from watchdogd.stores.terminals import read_terminals
from watchdogd.tools.impatience import GaveUp, given_up, may_have_given_up
from watchdogd.tools.replay import Replay, Tally

_RUNS_AT_ONCE = 200


def _given_up(source: Source, cancelled: Iterable[Run], settings: Settings) -> list[GaveUp]:
    runs = [run for run in cancelled if may_have_given_up(run) and settings.admits(run.workspace)]
    # Without the ledger, our own cancels would be taken for the program's.
    with suppress(LedgerError), closing(Ledger(settings.state_dir, writable=False)) as ledger:
        log = ledger.actions.about(run.run_id for run in runs) if runs else ActionLog()
        return given_up(((source, run) for run in runs), log, time.time())
    return []


def _replay(source: Source, tally: Tally, advance: Callable[[int], None]) -> None:
    reading, rows = of_history(time.time()), source.rows()
    terminals = cache(lambda workspace: read_terminals(source.path, workspace, 0.0))
    while batch := list(islice(rows, _RUNS_AT_ONCE)):
        runs = (reading.run(row, Trace()) for row in batch if row.known_status is Status.FINISHED)
        replays = {
            run.run_id: Replay(
                run,
                tally,
                terminals(run.workspace),
                partial(source.words, run.run_id, reading=reading),
            )
            for run in runs
            if tally.settings.admits(run.workspace)
        }
        cancelled = (reading.run(r, Trace()) for r in batch if r.known_status is Status.CANCELLED)
        tally.given_up += _given_up(source, cancelled, tally.settings)
        for run_id, event in source.events(replays.keys(), reading):
            replays[run_id].feed(event)
        for replay in replays.values():
            replay.finish()
        advance(len(batch))


def gather(
    tally: Tally, counted: Callable[[int], None], advance: Callable[[int], None]
) -> dict[str, str]:
    """Returns the stores that could not be read, each with its error."""
    fleet = fleet_of(tally.settings, with_starts=False)
    fleet.discover(time.time())
    errors = dict(fleet.discovery.errors)
    if not tally.settings.stores_are_default:
        errors |= dict.fromkeys(
            fleet.discovery.empty_roots, "No store was found here; check the path."
        )
    total = 0
    for source in fleet.sources.values():
        with suppress(StoreError):
            total += sum(1 for _ in source.rows())
    counted(total)
    for path, source in fleet.sources.items():
        try:
            _replay(source, tally, advance)
        except StoreError as error:
            errors[path] = str(error)
    return errors


def _quoted(text: str) -> str:
    return "".join(
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False)
    )


def _assignment(key: str, seconds: float) -> str:
    table, _, name = key.partition(".")
    key = key if re.fullmatch(r"[a-z0-9_-]*", name) else f"{table}.{_quoted(name)}"
    return (
        f'{key} = "{seconds / MINUTE:.0f}m"' if seconds % MINUTE == 0 else f'{key} = "{seconds}s"'
    )


def suggested_config(tally: Tally) -> str:
    """It only ever raises a budget: history cannot show that a shorter one is safe."""
    budgets, suggested = tally.settings.general.budgets, tally.suggestions()
    current = {key: getattr(budgets, key) for key in ("idle", "first_output", "slow_call")}
    current |= {f"calls.{name}": seconds for name, seconds in budgets.calls.items()}
    lines = [
        "[budgets]",
        *(_assignment(*each) for each in (current | suggested.get(None, {})).items()),
    ]
    for workspace, needed in suggested.items():
        if workspace is not None:
            lines += ["", "[[workspace]]", f"path = {_quoted(glob.escape(workspace))}"]
            lines += [f"budgets.{_assignment(*each)}" for each in needed.items()]
    return "\n".join(lines) + "\n"
