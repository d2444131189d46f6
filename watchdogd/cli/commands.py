"""The commands, their options and their help."""

import sys
from typing import Any

import click

from watchdogd import __version__
from watchdogd.cli import options, streams
from watchdogd.cli.options import ACTING, BASIC, READING, shared
from watchdogd.core.errors import WatchdogError


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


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
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=_examples(
        "watchdogd run --attach --action resend -- python agent.py",
        "                                     run a program, which recovers if it hangs",
        "watchdogd --scan                     what is stuck right now?",
        "watchdogd --scan --action cancel     cancel it, which frees its agent",
        "watchdogd --action cancel --dry-run  watch, and say what would be cancelled",
        "watchdogd explain 3f2a               why is this run a finding, or not?",
        'eval "$(watchdogd completion bash)"  complete commands and run ids',
    )
    + "\n\nExit status of --scan: 0 no problem is left, 1 one is, 2 bad usage or config, "
    "3 a store could not be read or an action could not be carried out.",
)
@click.option("--scan", is_flag=True, help="Sweep once and exit, instead of running as a daemon.")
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
        from watchdogd.cli import sweeping

        sys.exit(
            sweeping.scan(healthy_too, record) if scan else sweeping.daemon(report_on_bad_config)
        )


def _run_ids(context: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    from watchdogd.cli.sweeping import complete_run

    with context.scope(cleanup=False):
        return complete_run(typed)


_RUN = click.argument("run", shell_complete=_run_ids)
_EVEN_IF_HEALTHY = click.option(
    "--even-if-healthy", is_flag=True, help="Act on a run that has no finding."
)


@main.command(epilog=_examples("watchdogd explain 3f2a", "watchdogd explain run-3f2a91c0 --json"))
@_RUN
@shared(*READING)
def explain(run: str) -> None:
    """Show a run's timeline, and why it is or is not a finding.

    RUN is an id or the start of one, with or without `run-`.
    """
    from watchdogd.cli.explain import explain

    explain(run)


@main.command(epilog=_examples("watchdogd cancel 3f2a", "watchdogd cancel 3f2a --even-if-healthy"))
@_RUN
@_EVEN_IF_HEALTHY
@shared("stores", "idle", "dry_run", *BASIC)
def cancel(run: str, even_if_healthy: bool) -> None:
    """Cancel one run, which frees its agent. The daemon never resends it."""
    from watchdogd.cli.sweeping import act_by_hand

    sys.exit(act_by_hand("cancel", run, even_if_healthy))


@main.command(epilog=_examples("watchdogd resend 3f2a --set resend.tools=read,edit,shell"))
@_RUN
@_EVEN_IF_HEALTHY
@click.option(
    "--beside-owner",
    is_flag=True,
    help="Resend although its program may be alive. If that wakes, it can erase the new turn.",
)
@click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    metavar="DIR",
    help='The folder that its program ran in, if its workspace is relative, such as ".".',
)
@shared("stores", "idle", "dry_run", *BASIC)
def resend(run: str, even_if_healthy: bool, beside_owner: bool, cwd: str | None) -> None:
    """Resume one run from its checkpoint. It is cancelled first if need be.

    An attached program sends again itself. Otherwise we do, and wait for the run to end; that
    needs an API key, and resend.tools unless the program was attached.
    """
    from watchdogd.cli.sweeping import act_by_hand

    sys.exit(act_by_hand("resend", run, even_if_healthy, beside_owner=beside_owner, cwd=cwd))


@main.command(
    epilog=_examples("watchdogd nudge 3f2a", 'watchdogd nudge 3f2a "Skip the flaky test."')
)
@_RUN
@click.argument("text", required=False)
@shared("stores", "dry_run", *BASIC)
def nudge(run: str, text: str | None) -> None:
    """Tell a run's model something, through its attached program.

    Without TEXT, a looping run is told what it is repeating, and asked to change course.
    """
    from watchdogd.cli.sweeping import act_by_hand

    sys.exit(act_by_hand("nudge", run, even_if_healthy=True, text=text and text.strip()))


@main.command(
    context_settings={"allow_interspersed_args": False},
    epilog=_examples(
        "watchdogd run --attach --action resend -- python agent.py",
        "watchdogd run --action cancel -- python agent.py",
        "watchdogd run --linger 30s -- node agent.mjs",
    ),
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--linger",
    metavar="DURATION",
    callback=options.duration,
    help="End a program that is still there this long after all its runs ended.",
)
@click.option(
    "--attach",
    "attached",
    is_flag=True,
    help="Act through the program, so that it goes on after a hang and is never blocked.",
)
@shared(*ACTING)
def run(command: tuple[str, ...], linger: float | None, attached: bool) -> None:
    """Run a program, and apply the policy to its runs alone.

    Its streams, signals and exit status pass through, and our own output goes to stderr. If it
    stays blocked on a cancelled run and has no other work, it is ended, with status 124. After
    --linger the status is 0 if each agent's last run finished, and 124 if not.
    """
    from watchdogd.cli.sweeping import supervise

    sys.exit(supervise(command, linger, attached))


@main.command(
    context_settings={"allow_interspersed_args": False},
    epilog=_examples("watchdogd attach -- python server.py", "watchdogd attach -- npm start"),
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@shared("config", "sets", "state_dir")
def attach(command: tuple[str, ...]) -> None:
    """Become COMMAND, attached, so that a daemon or a scan can act through it.

    The program then recovers from a hang by itself, with no change to its code. With no watchdogd
    on the same state folder, it runs as it would have.
    """
    from watchdogd.cli.attach import attach

    sys.exit(attach(command))


@main.command(epilog=_examples("watchdogd history --since 2d", "watchdogd history 3f2a --json"))
@click.argument("run", required=False, shell_complete=_run_ids)
@click.option(
    "--since", metavar="WHEN", help="From this long ago (2h) or this time (2026-03-02T12:00)."
)
@click.option("--until", metavar="WHEN", help="Up to this long ago, or this time.")
@shared("workspaces", *BASIC)
def history(run: str | None, since: str | None, until: str | None) -> None:
    """Show what was found and done, and how resends ended.

    With RUN, only that run and those that resends link to it.
    """
    from watchdogd.cli.history import history

    history(run, since, until)


@main.command(epilog=_examples("watchdogd tune", "watchdogd tune --idle 5m --workspace ."))
@shared(*READING)
def tune() -> None:
    """Suggest budgets, from the silences in your finished runs."""
    from watchdogd.cli.tune import tune

    sys.exit(tune())


@main.command(
    epilog=_examples("watchdogd doctor", "until watchdogd doctor --probe; do sleep 300; done")
)
@click.option(
    "--probe", is_flag=True, help="Also send one prompt, with no tools, from a scratch workspace."
)
@click.option("--model", default="default", show_default=True, help="The model for --probe.")
@shared(*READING)
def doctor(probe: bool, model: str) -> None:
    """Check the set-up, and say how to mend what is wrong.

    Exit status: 0 if no check failed, 1 if one did, 2 for a bad config.
    """
    from watchdogd.cli.doctor import doctor

    sys.exit(doctor(model if probe else None))


@main.command(
    epilog=_examples(
        "watchdogd init attach",
        "watchdogd init config",
        "watchdogd init systemd --timer",
        "watchdogd init guard src/guard.mjs",
    )
)
@click.argument("what", type=click.Choice(["attach", "config", "systemd", "guard"], False))
@click.argument("path", required=False, type=click.Path(readable=False, allow_dash=True))
@click.option("--system", is_flag=True, help="systemd: a system template, instead of a user unit.")
@click.option("--timer", is_flag=True, help="systemd: a timer for --scan, instead of the daemon.")
@click.option(
    "--lang",
    type=click.Choice(["python", "javascript", "typescript"], False),
    help="guard: which twin. [by PATH's ending, else python]",
)
@shared("config", "state_dir")
def init(what: str, path: str | None, system: bool, timer: bool, lang: str | None) -> None:
    """Write the attach file, a commented config, systemd units or the guard.

    PATH is where to write it, or - to print it. No file is ever overwritten.
    """
    from watchdogd.cli.init import init

    init(what, path, system=system, timer=timer, lang=lang)


@main.command(epilog=_examples("watchdogd health --state-dir /var/lib/watchdogd"))
@shared(*BASIC)
def health() -> None:
    """Exit 0 if the daemon swept recently, and 1 if not."""
    from watchdogd.cli.health import health

    sys.exit(health())


@main.command(
    epilog=_examples("watchdogd completion fish > ~/.config/fish/completions/watchdogd.fish")
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], False))
def completion(shell: str) -> None:
    """Print the script that sets up tab completion."""
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    streams.write(script(main, {}, "watchdogd", "_WATCHDOGD_COMPLETE").source())
