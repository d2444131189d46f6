"""What several commands share."""

import click


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def run_ids(context: click.Context, argument: click.Parameter, typed: str) -> list[str]:
    from watchdogd.cli.acting.sweeping import complete_run

    with context.scope(cleanup=False):
        return complete_run(typed)


RUN = click.argument("run", shell_complete=run_ids)
EVEN_IF_HEALTHY = click.option(
    "--even-if-healthy", is_flag=True, help="Act on a run that has no finding."
)
