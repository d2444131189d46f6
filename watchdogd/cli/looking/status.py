"""`watchdogd status`."""

from watchdogd.cli import options
from watchdogd.cli.acting.pause import pause_json
from watchdogd.cli.output import streams
from watchdogd.cli.output.board import heading, runs_table, summary
from watchdogd.cli.output.page import Page, plain
from watchdogd.config.describe import policy_of
from watchdogd.core.judging.awaited import awaited
from watchdogd.core.telling.report_json import VERSION, Json, finding_json, healthy_json
from watchdogd.core.telling.reports import report_run
from watchdogd.core.text import iso
from watchdogd.tools.line import Line
from watchdogd.tools.status import Board, Lookout

_IN_A_PIPE = 400


def _run_json(line: Line, board: Board) -> Json:
    case, coming = line.case, line.next
    return healthy_json(report_run(case, board.used.settings.secrets)) | {
        "age_seconds": round(case.now - case.run.started_at, 1),
        "watched_by": line.watched_by,
        "doing": line.doing,
        "waiting_for": awaited(case),
        "finding": line.finding and line.finding.kind,
        "next": {"action": coming.action, "at": coming.at and iso(coming.at), "hold": coming.hold},
    }


def _json(board: Board) -> Json:
    daemon, now = board.used.daemon, board.sweep.judgement.now
    return {
        "version": VERSION,
        "daemon": daemon
        and {
            "pid": daemon.pid,
            "uptime_seconds": daemon.started_at and round(now - daemon.started_at, 1),
            "healthy": daemon.beat.fresh,
        },
        "settings_from": board.used.source,
        "policy": policy_of(board.used.settings),
        "dry_run": board.used.settings.dry_run,
        "supervisors": [
            {
                "pid": each.pid,
                "command": each.command,
                "policy": policy_of(each.settings),
                "dry_run": each.settings.dry_run,
            }
            for each in board.used.supervisors
        ],
        "pauses": list(map(pause_json, board.pauses)),
        "runs": [_run_json(line, board) for line in board.lines],
        "processes": list(map(finding_json, board.processes)),
        "unreadable_stores": [{"path": s.path, "error": s.error} for s in board.unreadable],
    }


def _print(board: Board) -> None:
    page, now = Page(), board.sweep.judgement.now
    for label, text in heading(board, now):
        page.paragraph(text, plain(f"{label:<8}", "bold"))
    page.line()
    if board.lines:
        for line in page.lines(runs_table(board.lines, now, page.width or _IN_A_PIPE)):
            page.line(line)
        page.line()
    page.paragraph(summary(board))


def status() -> int:
    board = Lookout(options.flags(), streams.warn).look()
    if options.as_json():
        streams.write_json(_json(board))
    else:
        _print(board)
    if not (board.used.daemon and board.used.daemon.beat.fresh):
        return 1
    return 3 if board.unreadable else 0
