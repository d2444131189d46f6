"""The commands that set watchdogd up, and check it."""

import sys

import click

from watchdogd.cli import options
from watchdogd.cli.commands.parts import examples
from watchdogd.cli.options import BASIC, READING, shared
from watchdogd.cli.output import streams


@click.command(
    epilog=examples(
        "watchdogd setup --for chat",
        "watchdogd setup --for batch --dry-run",
        "watchdogd setup --undo",
    )
)
@options.preset(
    "chat: someone is waiting for each answer, so waits are short. "
    "batch: jobs can wait out an outage. Without this, setup asks."
)
@click.option(
    "--undo", is_flag=True, help="Stop the service and remove what setup wrote. History is kept."
)
@shared("dry_run", "config", "state_dir")
def setup(undo: bool) -> None:
    """Install a service that recovers your programs' runs.

    It writes a short config, starts a service for your user under systemd or launchd, and checks
    it. Then it prints the line with which to start your program. You can run it again at any
    time. It asks before it replaces or removes a file that you wrote or edited.

    Exit status: 0 if it worked, 1 if a check failed, 2 for bad usage or a file that is in the way,
    3 if a file could not be written or the service could not be started.
    """
    from watchdogd.cli.setting_up.setup import set_up
    from watchdogd.cli.setting_up.undo import undo_setup

    flags = options.flags()
    if flags.sets or flags.stores or flags.workspaces or flags.listen or flags.action or flags.idle:
        raise click.UsageError("setup takes no other settings. Add them to the config afterwards.")
    if undo:
        undo_setup(flags)
    else:
        sys.exit(set_up(flags))


@click.command(
    epilog=examples("watchdogd doctor", "until watchdogd doctor --probe; do sleep 300; done")
)
@click.option(
    "--probe", is_flag=True, help="Also send one tiny prompt, to see if the model answers."
)
@click.option("--model", default="default", show_default=True, help="The model for --probe.")
@click.option("--notify", is_flag=True, help="Also send a test notification.")
@shared(*READING)
def doctor(probe: bool, model: str, notify: bool) -> None:
    """Check the set-up, and say how to mend what is wrong.

    Exit status: 0 if no check failed, 1 if one did, 2 for a bad config.
    """
    from watchdogd.cli.setting_up.doctor import doctor

    sys.exit(doctor(model if probe else None, notify))


@click.command(
    epilog=examples(
        "watchdogd init attach",
        "watchdogd init config",
        "watchdogd init systemd --timer",
        "watchdogd init guard src/guard.mjs",
    )
)
@click.argument("what", type=click.Choice(["attach", "config", "systemd", "guard"], False))
@click.argument("path", required=False, type=click.Path(readable=False, allow_dash=True))
@click.option("--system", is_flag=True, help="With systemd: a system service, not a user's.")
@click.option("--timer", is_flag=True, help="With systemd: a timer for --scan, not the daemon.")
@click.option(
    "--lang",
    type=click.Choice(["python", "javascript", "typescript"], False),
    help="With guard: its language. [by PATH's ending, else python]",
)
@shared("config", "state_dir")
def init(what: str, path: str | None, system: bool, timer: bool, lang: str | None) -> None:
    """Write one file, for a set-up that you make by hand.

    \b
    attach   the file that a program loads to be attached
    config   a config with every setting, commented out
    systemd  a systemd unit
    guard    a small library that recovers a run without watchdogd

    PATH is where to write it, or - to print it. No file is ever overwritten. For the usual set-up,
    use `watchdogd setup` instead.
    """
    from watchdogd.cli.setting_up.init import init

    init(what, path, system=system, timer=timer, lang=lang)


@click.command(epilog=examples("watchdogd health --state-dir /var/lib/watchdogd"))
@shared(*BASIC)
def health() -> None:
    """Exit 0 if the daemon is working, and 1 if not."""
    from watchdogd.cli.looking.health import health

    sys.exit(health())


@click.command(
    epilog=examples("watchdogd completion fish > ~/.config/fish/completions/watchdogd.fish")
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], False))
def completion(shell: str) -> None:
    """Print the script that sets up tab completion."""
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    streams.write(
        script(
            click.get_current_context().find_root().command, {}, "watchdogd", "_WATCHDOGD_COMPLETE"
        ).source()
    )


COMMANDS = (setup, doctor, init, health, completion)
