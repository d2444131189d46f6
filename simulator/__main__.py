"""The command behind scripts/simulate."""

import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path

import click
from rich.console import Console
from rich.progress import track

from simulator import generate
from simulator.coverage import ENOUGH, Coverage
from simulator.release import ROOT, Release
from simulator.scenario import Scenario
from simulator.simulation import Simulation, Verdict

SAVED_IN = ROOT / "build/scenarios"

console = Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def say(text: str) -> None:
    console.print(text, markup=False, soft_wrap=True)


@click.command()
@click.argument(
    "file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--seed", type=click.IntRange(0), help="That of the first scenario. Default: any.")
@click.option("--count", type=click.IntRange(1), default=50, show_default=True)
@click.option("--against", metavar="COMMIT", help="Run the watchdogd of an earlier commit.")
@click.option("--at-once", type=click.IntRange(1), default=8, show_default=True)
@click.option(
    "--shrink-for",
    type=click.FloatRange(0),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="For each broken promise.",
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
    The exit status is 1 if a promise was broken.
    """
    scenario = _saved(file) if file else None
    folder = Path(tempfile.mkdtemp(prefix="simulate-"))
    with tempfile.TemporaryDirectory() as checkout:
        try:
            release = Release.of_commit(against, Path(checkout)) if against else Release()
        except ValueError as error:
            folder.rmdir()
            raise click.UsageError(f"Name another commit than {against}: {error}") from error
        with Simulation(folder, release) as simulation:
            if scenario:
                all_kept = _replay(simulation, scenario)
            else:
                first = random.randrange(10**9) if seed is None else seed
                all_kept = _explore(simulation, range(first, first + count), at_once, shrink_for)
    with suppress(OSError):
        folder.rmdir()
    sys.exit(0 if all_kept else 1)


def _saved(file: Path) -> Scenario:
    try:
        return Scenario.from_json(file.read_text(encoding="utf-8-sig"))
    except (ValueError, KeyError, TypeError) as error:
        raise click.UsageError(
            f"{file} is no scenario ({error}). Give a file that scripts/simulate has saved."
        ) from error


def _replay(simulation: Simulation, scenario: Scenario) -> bool:
    verdict = simulation.run(scenario)
    _tell(verdict, "The scenario")
    if not verdict.breaches:
        say("No promise was broken.")
    return not verdict.breaches


def _tell(verdict: Verdict, name: str) -> None:
    for promise, detail in dict(reversed(verdict.breaches)).items():
        say(f"{name} breaks a promise: {promise}\n    {detail}")
    if verdict.breaches:
        say(f"    Its journal, log and stores are in {verdict.folder}")


def _explore(simulation: Simulation, seeds: range, at_once: int, shrink_for: float) -> bool:
    say(f"Running the scenarios of seeds {seeds[0]} to {seeds[-1]}.")
    began, coverage = time.monotonic(), Coverage()
    first_to_break: dict[str, int] = {}
    broken = over_http2 = 0
    pool = ThreadPoolExecutor(at_once)
    try:
        running = {pool.submit(simulation.run, generate.scenario_of(seed)): seed for seed in seeds}
        for done in track(as_completed(running), "Simulating", len(seeds), console=console):
            verdict, seed = done.result(), running.pop(done)
            _tell(verdict, f"Seed {seed}")
            coverage.add(verdict.history)
            broken += bool(verdict.breaches)
            over_http2 += any(each.is_http2 for each in verdict.history.tries)
            for breach in verdict.breaches:
                first_to_break.setdefault(breach.promise, seed)
    finally:
        pool.shutdown(cancel_futures=True)

    console.print(coverage.table())
    say(f"Pairs of a feature and a fault that met under {ENOUGH} times: {len(coverage.holes())}.")
    say(
        f"{broken} of {len(seeds)} scenarios broke a promise, in {time.monotonic() - began:.0f} s. "
        f"{over_http2} used HTTP/2."
    )
    for promise, seed in first_to_break.items():
        _shrink_and_save(simulation, promise, seed, shrink_for)
    return not broken


def _shrink_and_save(simulation: Simulation, promise: str, seed: int, seconds: float) -> None:
    def still_fails(scenario: Scenario) -> bool:
        return any(breach.promise == promise for breach in simulation.run(scenario).breaches)

    with console.status(f"Shrinking seed {seed}"):
        scenario = generate.shrunk(seed, still_fails, seconds)
    SAVED_IN.mkdir(parents=True, exist_ok=True)
    words = "".join(filter(lambda letter: letter.isalpha() or letter == " ", promise)).split()
    (file := SAVED_IN / f"{seed}-{'-'.join(words[:6]).lower()}.json").write_text(scenario.to_json())
    say(f"Broken: {promise}\n    To see it again: scripts/simulate {file.relative_to(ROOT)}")


if __name__ == "__main__":
    main(prog_name="scripts/simulate")
