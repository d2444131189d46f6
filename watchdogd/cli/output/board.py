"""The heading and the table of runs, which `status` and `top` share."""

from collections.abc import Sequence

from rich.table import Column, Table
from rich.text import Text

from watchdogd.cli.acting.pause import subject
from watchdogd.cli.output.page import agent_cell, homely, plain, unwrapped
from watchdogd.config.describe import policy_words
from watchdogd.core.text import count, short, span
from watchdogd.ledger.causes import why_unwritable
from watchdogd.tools.in_force import InForce, Supervisor
from watchdogd.tools.line import Line
from watchdogd.tools.status import Board

_WIDE = 120
_GAUGE = 6
_SHARES = {"NEXT": 3, "DOING": 3, "WORKSPACE": 2}
"""Of the width that the other columns leave."""


def _watchers(used: InForce) -> list[tuple[str, Text]]:
    daemon = plain("not running, so nothing below will be done", "red")
    if used.daemon:
        daemon = plain(used.daemon.describe(), "green" if used.daemon.beat.fresh else "red")
    elif why := why_unwritable(used.settings.state_dir):
        daemon = plain(f"unknown, as its state folder cannot be written: {why}", "red")
    elif used.supervisors:
        daemon = plain("not running, so only the programs of `watchdogd run` are watched")
    lines = [("Daemon", daemon)]
    if used.daemon or not used.spoken_for:
        whose = "the daemon's" if used.are_the_daemons else "this command's own"
        lines.append(("Policy", plain(f"{policy_words(used.settings)} ({whose} settings)")))
    alike: dict[str, list[Supervisor]] = {}
    for each in used.supervisors:
        alike.setdefault(policy_words(each.settings), []).append(each)
    for policy, (first, *others) in alike.items():
        more = f" and {len(others)} more" if others else ""
        lines.append(("Run", plain(f"{first.command} (pid {first.pid}){more}: {policy}", "green")))
    return lines


def heading(board: Board, now: float) -> list[tuple[str, Text]]:
    """Each line's label, and its text."""
    lines = _watchers(board.used)
    lines += [
        ("Paused", plain(f"{subject(pause)}, {pause.describe(now)}", "yellow"))
        for pause in board.pauses
    ]
    if board.outage:
        lines.append(("Outage", plain(board.outage.subject.error, "red")))
    for finding in board.processes:
        where = f"{finding.run_id} in {homely(finding.run.workspace)}" if finding.run else ""
        words = f"{where}: {finding.reason} {finding.advice}"
        lines.append(("Process", plain(words, "red" if finding.is_problem else "yellow")))
    if board.sweep.ledger_error:
        lines.append(("Ledger", plain(board.sweep.ledger_error, "red")))
    return lines + [
        ("Error", plain(f"Cannot read {homely(s.path)}: {s.error}", "red"))
        for s in board.unreadable
    ]


def summary(board: Board) -> str:
    active = sum(line.case.run.active for line in board.lines)
    problems = sum(line.has_problem for line in board.lines) or int(bool(board.outage))
    problems += sum(finding.is_problem for finding in board.processes)
    stores = count(board.stores_read, "store")
    found = count(problems, "problem") if problems else "no problem"
    return f"{count(active, 'active run')} in {stores}; {found}."


def _gauge(line: Line, now: float) -> Text:
    """How much of its budget is left."""
    if line.budget is None:
        return Text("")
    left = 1 - (now - line.case.silent_since) / max(line.budget.seconds, 0.001)
    cells = min(max(round(left * _GAUGE), 0), _GAUGE)
    colour = "red" if line.has_problem else "green" if left > 0.25 else "yellow"
    return Text.assemble(("█" * cells, colour), ("░" * (_GAUGE - cells), "dim"))


def runs_table(
    lines: Sequence[Line],
    now: float,
    width: int,
    *,
    live: bool = False,
    selected: Line | None = None,
) -> Table:
    """A `live` one has a gauge and fills the width, and in a narrow screen leaves the id out."""
    is_wide = width >= _WIDE
    cells = [_cells(line, now, is_wide, live) for line in lines]
    names = ["AGENT", "RUN", "AGE", "ATTACHED", "LEFT", "NEXT", "DOING", "WORKSPACE"]
    left_out = {"WORKSPACE"} if not is_wide else set()
    left_out |= {"LEFT"} if not live else {"RUN"} if not is_wide else set()
    kept = [index for index, name in enumerate(names) if name not in left_out]
    columns = [Column(names[index], no_wrap=names[index] not in _SHARES) for index in kept]
    for column in columns if live else ():
        column.ratio = _SHARES.get(str(column.header))
    table = Table(*columns, box=None, pad_edge=False, header_style="bold", expand=live)
    for line, row in zip(lines, cells, strict=True):
        # `top` counts on one line for each run, and has the whole of NEXT below the table.
        shown = (row[i] if names[i] == "NEXT" and not live else unwrapped(row[i]) for i in kept)
        table.add_row(*shown, style="bold on grey30" if line is selected else "")
    return table


def _cells(line: Line, now: float, is_wide: bool, live: bool) -> list[Text]:
    run = line.case.run
    name = line.name or (short(run.run_id) if live and not is_wide else None)
    return [
        agent_cell(name, 28 if is_wide else 14),
        plain(short(run.run_id) if is_wide else short(run.run_id).removeprefix("run-"), "bold"),
        plain(span(round(now - run.started_at))),
        plain("no" if not line.case.own_attachment else "was" if line.case.owner_gone else "yes"),
        _gauge(line, now),
        plain(line.next_words(now), "yellow" if line.next.hold else ""),
        plain(line.doing, "red" if line.has_problem else ""),
        plain(homely(run.folder)),
    ]
