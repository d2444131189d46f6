"""The `watchdogd` command itself: the daemon, and `--scan`."""

import sys
from typing import Any

import click

from watchdogd import __version__
from watchdogd.cli import options
from watchdogd.cli.commands import acting, looking, setting_up
from watchdogd.cli.commands.parts import examples
from watchdogd.cli.options import shared
from watchdogd.cli.output import streams
from watchdogd.core.errors import WatchdogError


class _Program(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        streams.prepare()
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WatchdogError as error:
            streams.complain(str(error))
            sys.exit(error.exit_status)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(
    "watchdogd",
    cls=_Program,
    commands=[*looking.COMMANDS, *acting.COMMANDS, *setting_up.COMMANDS],
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples(
        "watchdogd run --attach --action resend -- python agent.py",
        "                                     run a program, which recovers if it hangs",
        "watchdogd status                     the safe look: what is going on, and what is next?",
        "watchdogd --scan                     one sweep, which applies the configured policy",
        "watchdogd report                     how did the night go?",
        "watchdogd --action cancel --dry-run  watch, and say what would be cancelled",
        "watchdogd explain 3f2a               why is this run a finding, or not?",
        'eval "$(watchdogd completion bash)"  complete commands and run ids',
    )
    + "\n\nExit status of --scan: 0 no problem is left, 1 one is, 2 bad usage or config, "
    "3 a store could not be read or an action could not be carried out.",
)
@click.option(
    "--scan",
    is_flag=True,
    help="Sweep once, applying the configured policy, and exit. Only to look, use `status`.",
)
@click.option(
    "--all",
    "healthy_too",
    is_flag=True,
    help="With --scan: list healthy runs too, and every notice.",
)
@click.option(
    "--record",
    is_flag=True,
    help="With --scan: keep the ledger and notify, even when only reporting.",
)
@click.option(
    "--report-on-bad-config",
    is_flag=True,
    help="Start the daemon even with a bad config, and only report until that is mended.",
)
@shared(*options.ALL)
@click.version_option(__version__, prog_name="watchdogd")
@click.pass_context
def main(
    context: click.Context, scan: bool, healthy_too: bool, record: bool, report_on_bad_config: bool
) -> None:
    """Find stuck runs of Cursor's agent SDK, and report, cancel or resend them.

    With no command it runs as a daemon, in the foreground. With no config it only reports.
    """
    if context.invoked_subcommand and scan:
        raise click.UsageError(
            f"--scan is a command of its own; drop it, or {context.invoked_subcommand}."
        )
    if (healthy_too or record) and not scan:
        raise click.UsageError("--all and --record go with --scan.")
    if report_on_bad_config and (scan or context.invoked_subcommand):
        raise click.UsageError("--report-on-bad-config is for the daemon alone.")
    if not context.invoked_subcommand:
        from watchdogd.cli.acting import sweeping

        sys.exit(
            sweeping.scan(healthy_too, record) if scan else sweeping.daemon(report_on_bad_config)
        )
