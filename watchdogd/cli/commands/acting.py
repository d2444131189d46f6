"""The commands that act on a run, or start a program."""

import sys

import click

from watchdogd.cli import options
from watchdogd.cli.commands.parts import EVEN_IF_HEALTHY, RUN, examples, run_ids
from watchdogd.cli.options import ACTING, BASIC, shared
from watchdogd.cli.output import streams


@click.command(epilog=examples("watchdogd cancel 3f2a", "watchdogd cancel 3f2a --even-if-healthy"))
@RUN
@EVEN_IF_HEALTHY
@shared("stores", "idle", "dry_run", *BASIC)
def cancel(run: str, even_if_healthy: bool) -> None:
    """Cancel one run, which frees its agent. The daemon never resends it."""
    from watchdogd.cli.acting.sweeping import act_by_hand

    sys.exit(act_by_hand("cancel", run, even_if_healthy))


@click.command(epilog=examples("watchdogd resend 3f2a --set resend.tools=read,edit,shell"))
@RUN
@EVEN_IF_HEALTHY
@click.option(
    "--if-unfinished",
    is_flag=True,
    help="Act on a run that has no finding, but never on one whose turn was finished.",
)
@click.option(
    "--beside-owner",
    is_flag=True,
    help="Resend although the old run may still be at work: in its program, which can then erase "
    "the new turn, or in a tool, which can then run twice at once.",
)
@click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    metavar="DIR",
    help='The folder that its program ran in, if its workspace is relative, such as ".".',
)
@shared("stores", "idle", "dry_run", *BASIC)
def resend(
    run: str, even_if_healthy: bool, if_unfinished: bool, beside_owner: bool, cwd: str | None
) -> None:
    """Resume one run from its checkpoint. It is cancelled first if need be.

    An attached program sends again itself. Otherwise we do, and wait for the run to end; that
    needs an API key, and resend.tools unless the program was attached.
    """
    from watchdogd.cli.acting.sweeping import act_by_hand

    sys.exit(
        act_by_hand(
            "resend",
            run,
            even_if_healthy,
            beside_owner=beside_owner,
            cwd=cwd,
            if_unfinished=if_unfinished,
        )
    )


@click.command(
    epilog=examples("watchdogd nudge 3f2a", 'watchdogd nudge 3f2a "Skip the flaky test."')
)
@RUN
@click.argument("text", required=False)
@shared("stores", "dry_run", *BASIC)
def nudge(run: str, text: str | None) -> None:
    """Tell a run's model something, through its attached program.

    Without TEXT, a looping run is told what it is repeating, and asked to change course.
    """
    from watchdogd.cli.acting.sweeping import act_by_hand

    sys.exit(act_by_hand("nudge", run, even_if_healthy=True, text=text and text.strip()))


@click.command(
    epilog=examples('watchdogd pause --for 30m --reason "deploy"', "watchdogd pause billing-export")
)
@click.argument("run", required=False, shell_complete=run_ids)
@click.option(
    "--for",
    "seconds",
    metavar="DURATION",
    callback=options.positive_duration,
    help="By default, until `unpause`.",
)
@click.option("--reason", metavar="TEXT", default="", help="For whoever finds the pause.")
@shared("stores", *BASIC)
def pause(run: str | None, seconds: float | None, reason: str) -> None:
    """Take no action on one run and its resends, or on any.

    The runs go on, findings are still reported, and your own commands still act. It binds every
    watchdogd with this state folder, and needs no daemon.
    """
    from watchdogd.cli.acting.pause import pause

    pause(run, seconds, reason)


@click.command(epilog=examples("watchdogd unpause", "watchdogd unpause billing-export"))
@click.argument("run", required=False, shell_complete=run_ids)
@shared("stores", *BASIC)
def unpause(run: str | None) -> None:
    """Lift the pause on one run, or the one on everything."""
    from watchdogd.cli.acting.pause import unpause

    unpause(run)


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog=examples(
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
    from watchdogd.cli.acting.sweeping import supervise

    sys.exit(supervise(command, linger, attached))


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog=examples("watchdogd attach -- python server.py", "watchdogd attach -- npm start"),
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@shared("config", "sets", "state_dir")
def attach(command: tuple[str, ...]) -> None:
    """Become COMMAND, attached, so that a daemon or a scan can act through it.

    The program then recovers from a hang by itself, with no change to its code. With no watchdogd
    on the same state folder, it runs as it would have.
    """
    from watchdogd.cli.acting.attach import become

    try:
        become(command, options.flags())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it has no name"
        streams.say(f"Cannot run {command[0]}: {cause}. Check the command after --.")
        sys.exit(126 if isinstance(error, PermissionError) else 127)


COMMANDS = (cancel, resend, nudge, pause, unpause, run, attach)
