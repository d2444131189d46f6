"""`watchdogd tune`."""

import glob
import json
import re
import sys
import time
from collections.abc import Callable
from functools import cache
from itertools import islice

from rich.console import Console
from rich.progress import Progress

from watchdogd import config
from watchdogd.cli import options, streams
from watchdogd.cli.page import Page, homely, plain
from watchdogd.core.errors import StoreError
from watchdogd.core.model import Status
from watchdogd.core.report import VERSION, Json
from watchdogd.core.text import MINUTE, count, printable, short, span
from watchdogd.core.trace import Trace
from watchdogd.stores.fleet import Fleet
from watchdogd.stores.source import Source, of_history
from watchdogd.stores.terminals import read_terminals
from watchdogd.sweep.survey import in_workspaces
from watchdogd.tools.replay import ENOUGH_RUNS, MARGIN, Replay, Tally

_RUNS_AT_ONCE = 200


def _replay(source: Source, tally: Tally, advance: Callable[[int], None]) -> None:
    reading, rows = of_history(time.time()), source.rows()
    terminals = cache(lambda workspace: read_terminals(source.path, workspace, 0.0))
    while batch := list(islice(rows, _RUNS_AT_ONCE)):
        runs = (reading.run(row, Trace()) for row in batch if row.known_status is Status.FINISHED)
        replays = {
            run.run_id: Replay(run, tally, terminals(run.workspace))
            for run in runs
            if in_workspaces(tally.settings, run.workspace)
        }
        for run_id, event in source.events(replays.keys(), reading):
            replays[run_id].feed(event)
        for replay in replays.values():
            replay.finish()
        advance(len(batch))


def _gather(tally: Tally) -> dict[str, str]:
    """Returns the stores that could not be read, each with its error."""
    fleet = Fleet(tally.settings.stores)
    fleet.discover(time.time())
    errors = dict(fleet.discovery.errors)
    if not tally.settings.stores_are_default:
        errors |= dict.fromkeys(
            fleet.discovery.empty_roots, "No store was found here; check the path."
        )
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task, total = bar.add_task("Replaying runs", total=None), 0
        for counting in (True, False):
            for path, source in fleet.sources.items():
                try:
                    if counting:
                        total += sum(1 for _ in source.rows())
                    else:
                        _replay(source, tally, lambda runs: bar.advance(task, runs))
                except StoreError as error:
                    errors[path] = str(error)
            bar.update(task, total=total)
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


def _suggestion(tally: Tally) -> str:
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


def _print(report: Json) -> None:
    page = Page()
    for store in report["unreadable_stores"]:
        page.paragraph(plain(f"Cannot read {homely(store['path'])}: {store['error']}", "red"))
    runs = count(report["finished_runs"], "finished run")
    if not report["enough_history"]:
        few = f"Too little history to go by: {runs} with events, and {ENOUGH_RUNS} are wanted."
        page.paragraph(plain(few, "yellow"))
    if not report["finished_runs"]:
        return
    rows = [
        [
            plain(s["key"]),
            plain(span(s["seconds"]), "red" if s["seconds"] > s["budget_seconds"] else ""),
            plain(span(s["budget_seconds"])),
            plain(short(s["run_id"])),
        ]
        for s in report["longest_silences"]
    ]
    for line in page.rows(("HEALTHY SILENCE", "LONGEST", "BUDGET", "IN RUN"), rows) if rows else ():
        page.line(line)
    cancelled = report["would_have_cancelled"]
    such_as = f", such as {short(report['examples'][0])}" if cancelled else ""
    verdict = f"The current budgets would have cancelled {cancelled or 'none'} of {runs}{such_as}."
    if rows:
        page.line()
    page.paragraph(plain(verdict, "red" if cancelled else "green"))
    page.paragraph(f"These would have cancelled none, with a margin of {MARGIN - 1:.0%}:")
    page.line()
    streams.write("\n".join(map(printable, report["config"].splitlines())))


def tune() -> int:
    settings = config.load(options.flags(), resends=False)
    tally = Tally(settings)
    errors = _gather(tally)
    report = {
        "version": VERSION,
        "finished_runs": tally.runs,
        "runs_without_events": tally.without_events,
        "enough_history": tally.runs >= ENOUGH_RUNS,
        "would_have_cancelled": tally.cancelled,
        "examples": tally.examples,
        "longest_silences": [
            {
                "key": key,
                "seconds": round(s.seconds, 1),
                "budget_seconds": s.budget,
                "run_id": s.run_id,
            }
            for key, s in sorted(tally.longest.items(), key=lambda each: -each[1].seconds)
        ],
        "config": _suggestion(tally),
        "unreadable_stores": [{"path": path, "error": error} for path, error in errors.items()],
    }
    if options.as_json():
        streams.write_json(report)
    else:
        _print(report)
    return 3 if errors else 0
