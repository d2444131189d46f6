"""The command behind scripts/simulate."""

import random
import signal
import sys
import tempfile
from pathlib import Path

import click

from simulator.exploring import explore, replay
from simulator.release import Release
from simulator.scenario import Scenario
from simulator.simulation import Simulation

_INTERRUPTED = 130


@click.command(context_settings={"show_default": True})
@click.argument(
    "file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--seed", type=click.IntRange(0), help="The first scenario's seed. Default: random.")
@click.option("--count", type=click.IntRange(1), default=50, help="How many scenarios to run.")
@click.option("--against", metavar="COMMIT", help="Run the watchdogd of an earlier commit.")
@click.option("--at-once", type=click.IntRange(1), default=8, help="How many run side by side.")
@click.option(
    "--shrink-for",
    type=click.FloatRange(0),
    default=300,
    metavar="SECONDS",
    help="How long to look for a simpler scenario, for each broken promise.",
)
def main(
    file: Path | None,
    seed: int | None,
    count: int,
    against: str | None,
    at_once: int,
    shrink_for: float,
) -> None:
    """Run generated programs and faults on the real SDK, and check what watchdogd promises.

    Each scenario has the next seed. With FILE, that saved scenario is run instead.
    The exit status is 1 if a promise was broken, and 130 after Ctrl-C.
    """
    # As after Ctrl-C, the processes of each scenario must be ended first.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scenario = _saved(file) if file else None
    first = random.randrange(10**9) if seed is None else seed
    try:
        with (
            tempfile.TemporaryDirectory(prefix="simulate-") as folder,
            Simulation(Path(folder), _release(against, Path(folder))) as simulation,
        ):
            if scenario:
                all_kept = replay(simulation, scenario)
            else:
                all_kept = explore(simulation, range(first, first + count), at_once, shrink_for)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    sys.exit(0 if all_kept else 1)


def _release(commit: str | None, folder: Path) -> Release:
    try:
        return Release.of_commit(commit, folder / "checkout") if commit else Release()
    except ValueError as error:
        raise click.UsageError(f"Cannot run {commit}: {error}. Name another commit.") from error


def _saved(file: Path) -> Scenario:
    try:
        return Scenario.from_json(file.read_text(encoding="utf-8-sig"))
    except (ValueError, KeyError, TypeError) as error:
        raise click.UsageError(
            f"{file} is no scenario ({error}). simulator/scenario.py lists the keys and values."
        ) from error


if __name__ == "__main__":
    main(prog_name="scripts/simulate")
