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
        "watchdogd setup --for chat                   install a service that recovers runs",
        "watchdogd run --for batch -- python jobs.py  recover one program's runs, with no service",
        "watchdogd status                             what is going on? It changes nothing.",
        "watchdogd explain 3f2a                       what is wrong with this run?",
        "watchdogd report                             how did the night go?",
        "watchdogd --action cancel --dry-run          watch, and say what would be cancelled",
        'eval "$(watchdogd completion bash)"          complete commands and run ids with Tab',
    )
    + "\n\nExit status of --scan: 0 if no problem is left, 1 if one is, 2 for bad usage or a bad "
    "config, 3 if a store could not be read or an action failed.",
)
@click.option(
    "--scan",
    is_flag=True,
    help="Check every run once, act as the config says, and exit. To only look, use `status`.",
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
    help="With --scan: record problems and send notifications, even if it takes no action.",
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

    Start with `watchdogd setup`, which installs a service. For one program and no service, use
    `watchdogd run --for chat` or `--for batch`.

    With no command, watchdogd runs as a daemon in the foreground. With no config, it only reports.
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
