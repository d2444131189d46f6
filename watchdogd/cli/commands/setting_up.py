"""The commands that set watchdogd up, and check it."""

import sys

import click

from watchdogd.cli.commands.parts import examples
from watchdogd.cli.options import BASIC, READING, shared
from watchdogd.cli.output import streams


@click.command(
    epilog=examples("watchdogd doctor", "until watchdogd doctor --probe; do sleep 300; done")
)
@click.option(
    "--probe", is_flag=True, help="Also send one prompt, with no tools, from a scratch workspace."
)
@click.option("--model", default="default", show_default=True, help="The model for --probe.")
@click.option("--notify", is_flag=True, help="Also send a test to each receiver.")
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
    from watchdogd.cli.setting_up.init import init

    init(what, path, system=system, timer=timer, lang=lang)


@click.command(epilog=examples("watchdogd health --state-dir /var/lib/watchdogd"))
@shared(*BASIC)
def health() -> None:
    """Exit 0 if the daemon swept recently, and 1 if not."""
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


COMMANDS = (doctor, init, health, completion)
