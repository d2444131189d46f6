"""The commands that only look."""

import sys

import click

from watchdogd.cli import options
from watchdogd.cli.commands.parts import RUN, examples, run_ids
from watchdogd.cli.options import BASIC, READING, shared

_SINCE = "From this long ago (2h) or this time (2026-03-02T12:00)."
_UNTIL = "Up to this long ago, or this time."


@click.command(epilog=examples("watchdogd status", "watchdogd status --json --workspace ."))
@shared(*READING)
def status() -> None:
    """Show the daemon, any pauses, and what will happen to each run. It never acts.

    It speaks for the running daemon's settings, unless it is given its own. Exit status: 0, or 1
    if no daemon is sweeping, or 3 if a store cannot be read.
    """
    from watchdogd.cli.looking.status import status

    sys.exit(status())


@click.command(epilog=examples("watchdogd top", "ssh -t server watchdogd top"))
@shared(*READING)
def top() -> None:
    """Show `status` live, with keys to pause, nudge, cancel and resend.

    Each key asks first. Without a terminal it prints `status`.
    """
    if options.as_json() or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        from watchdogd.cli.looking.status import status

        sys.exit(status())
    from watchdogd.cli.top.app import Top
    from watchdogd.tools.in_force import in_force

    in_force(options.flags())
    Top(options.flags()).run(mouse=False)


@click.command(epilog=examples("watchdogd report", "watchdogd report --jobs --since 7d --markdown"))
@click.option("--since", metavar="WHEN", default="12h", show_default=True, help=_SINCE)
@click.option("--until", metavar="WHEN", help=_UNTIL)
@click.option("--jobs", is_flag=True, help="List every job, with its outcome, time and tokens.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@shared("stores", "workspaces", *BASIC)
def report(since: str, until: str | None, jobs: bool, markdown: bool) -> None:
    """Show how the night went: what is left to do, what went wrong, and totals.

    Exit status: 0, or 3 if a store cannot be read.
    """
    from watchdogd.cli.looking.report import report

    sys.exit(report(since, until, jobs=jobs, markdown=markdown))


@click.command(epilog=examples("watchdogd explain 3f2a", "watchdogd explain run-3f2a91c0 --json"))
@RUN
@shared(*READING)
def explain(run: str) -> None:
    """Show a run's timeline, and why it is or is not a finding.

    Here and everywhere, RUN is an id or the start of one, with or without `run-`; or an agent's
    name or id, for its latest run.
    """
    from watchdogd.cli.looking.explain import explain

    explain(run)


@click.command(epilog=examples("watchdogd history --since 2d", "watchdogd history 3f2a --json"))
@click.argument("run", required=False, shell_complete=run_ids)
@click.option("--since", metavar="WHEN", help=_SINCE)
@click.option("--until", metavar="WHEN", help=_UNTIL)
@shared("workspaces", *BASIC)
def history(run: str | None, since: str | None, until: str | None) -> None:
    """Show what was found and done, and how resends ended.

    With RUN, only that run and those that resends link to it.
    """
    from watchdogd.cli.looking.history import history

    history(run, since, until)


@click.command(epilog=examples("watchdogd tune", "watchdogd tune --idle 5m --workspace ."))
@shared(*READING)
def tune() -> None:
    """Suggest budgets, from the silences in your finished runs."""
    from watchdogd.cli.looking.tune import tune

    sys.exit(tune())


COMMANDS = (status, top, report, explain, history, tune)
