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
    """Cancel one run, so that its agent is free. It is not resent."""
    from watchdogd.cli.acting.sweeping import act_by_hand

    sys.exit(act_by_hand("cancel", run, even_if_healthy))


@click.command(epilog=examples("watchdogd resend 3f2a --set resend.tools=read,edit,shell"))
@RUN
@EVEN_IF_HEALTHY
@click.option(
    "--if-unfinished",
    is_flag=True,
    help="Resend even if the run looks healthy, but not if the model had finished its turn.",
)
@click.option(
    "--beside-owner",
    is_flag=True,
    help="Resend even if the old run may still be working. Its program could then erase the new "
    "turn, or one of its tools could run twice at once.",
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
    """Have one run's agent carry on from where it last saved.

    A run that is still active is cancelled first. If its program is attached and running, the
    program resends it. Otherwise watchdogd resends it and waits for it to end. That needs an API
    key, and also resend.tools if the program was not attached.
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
    """Send a message to a run's model while it works.

    The run's program must be attached.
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
    help="How long to pause. By default, until `unpause`.",
)
@click.option("--reason", metavar="TEXT", default="", help="A note that `status` shows.")
@shared("stores", *BASIC)
def pause(run: str | None, seconds: float | None, reason: str) -> None:
    """Stop watchdogd from acting on one run, or on all runs.

    The runs go on, problems are still reported, and commands that you type still work. A pause on
    a run covers its resends too. Every watchdogd with this state folder obeys it, even one that
    starts later.
    """
    from watchdogd.cli.acting.pause import pause

    pause(run, seconds, reason)


@click.command(epilog=examples("watchdogd unpause", "watchdogd unpause billing-export"))
@click.argument("run", required=False, shell_complete=run_ids)
@shared("stores", *BASIC)
def unpause(run: str | None) -> None:
    """End the pause on one run, or the pause on all runs."""
    from watchdogd.cli.acting.pause import unpause

    unpause(run)


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog=examples(
        "watchdogd run --for batch -- python jobs.py",
        "watchdogd run --for chat --set resend.max_wait=1m -- node server.mjs",
        "watchdogd run --for batch --linger 1m -- python ci_job.py",
    ),
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@options.preset(
    "Attach the program, and resend its runs when they hang or fail. With chat, waits are short. "
    "With batch, jobs wait out an outage."
)
@click.option(
    "--linger",
    metavar="DURATION",
    callback=options.duration,
    help="End the program if it has not exited this long after its last run ended.",
)
@click.option(
    "--attach",
    "attached",
    is_flag=True,
    help="Cancel and resend from inside the program, so that it goes on after a hang. "
    "--for does this too.",
)
@shared(*ACTING)
def run(command: tuple[str, ...], linger: float | None, attached: bool) -> None:
    """Run one program and watch its runs, with no service.

    The program keeps its input, output, signals and exit status. watchdogd writes to stderr. With
    no --for, --action or config, it only reports.

    If the program keeps waiting for a cancelled run and has no other work, watchdogd ends it and
    exits 124. If --linger ends it, the status is 0 if each agent's last run finished, else 124.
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
    """Start a program so that the service can recover its runs.

    The program needs no change to its code. Use this after `watchdogd setup`, or beside any daemon
    or scan with the same state folder. If none is running, the program runs as usual.
    """
    from watchdogd.cli.acting.attach import become

    try:
        become(command, options.flags())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it has no name"
        streams.say(f"Cannot run {command[0]}: {cause}. Check the command after --.")
        sys.exit(126 if isinstance(error, PermissionError) else 127)


COMMANDS = (cancel, resend, nudge, pause, unpause, run, attach)
