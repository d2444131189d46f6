"""Running many scenarios, or a saved one, and telling a person what came of it."""

import re
import shlex
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from rich.console import Console
from rich.progress import track

from simulator import generate
from simulator.coverage import Coverage
from simulator.promises import Breach
from simulator.release import ROOT
from simulator.scenario import Scenario
from simulator.simulation import Simulation, Verdict

SAVED_IN = ROOT / "build/scenarios"
_LINE_EVERY = 100
"""Scenarios. A log has a line that often, since it cannot show the progress bar."""
_STARTS_APART = 1.0
"""Seconds. Programs that all start together take longer over a send than their budgets allow."""

console = Console(highlight=False, width=None if sys.stdout.isatty() else 100)


def say(text: str) -> None:
    console.print(text, markup=False, soft_wrap=True)


def replay(simulation: Simulation, scenario: Scenario) -> bool:
    """Returns whether every promise was kept."""
    verdict = simulation.run(scenario)
    _tell(verdict, "The scenario")
    if not verdict.breaches:
        say("No promise was broken.")
    return not verdict.breaches


def explore(simulation: Simulation, seeds: range, at_once: int, shrink_for: float) -> bool:
    """Returns whether every promise was kept."""
    say(f"Running the scenarios of seeds {seeds[0]} to {seeds[-1]}.")
    began, coverage = time.monotonic(), Coverage()
    first_to_break: dict[str, tuple[int, Breach]] = {}
    broken = over_http2 = 0
    pool, generating = ThreadPoolExecutor(at_once), threading.Lock()

    def run(seed: int) -> Verdict:
        with generating:
            scenario = generate.scenario_of(seed)
            time.sleep(_STARTS_APART)
        return simulation.run(scenario)

    try:
        running = {pool.submit(run, seed): seed for seed in seeds}
        each_done = track(as_completed(running), "Simulating", len(seeds), console=console)
        for number, done in enumerate(each_done, 1):
            verdict, seed = done.result(), running.pop(done)
            _tell(verdict, f"Seed {seed}")
            coverage.add(verdict.history)
            broken += bool(verdict.breaches)
            over_http2 += any(each.is_http2 for each in verdict.history.tries)
            for breach in verdict.breaches:
                first_to_break.setdefault(breach.promise, (seed, breach))
            if not console.is_terminal and number % _LINE_EVERY == 0:
                say(f"{number} of {len(seeds)} are done, after {time.monotonic() - began:.0f} s.")
    finally:
        pool.shutdown(cancel_futures=True)

    console.print(coverage.report())
    say(
        f"{broken} of {len(seeds)} scenarios broke a promise, in {time.monotonic() - began:.0f} s. "
        f"{over_http2} used HTTP/2."
    )
    for number, (seed, breach) in enumerate(first_to_break.values(), 1):
        say(f"\nBroken promise {number} of {len(first_to_break)}: {breach.promise}")
        _save_and_shrink(simulation, breach, seed, shrink_for)
    return not broken


def _tell(verdict: Verdict, name: str) -> None:
    """Its folder is moved to where it outlasts the simulation."""
    for promise, detail in dict(reversed(verdict.breaches)).items():
        say(f"{name} breaks a promise: {promise}\n    {detail}")
    if verdict.breaches:
        kept = verdict.folder.replace(tempfile.mkdtemp(prefix="broken-promise-"))
        say(f"    Its history, log and stores are in {kept}")


def _save_and_shrink(simulation: Simulation, breach: Breach, seed: int, seconds: float) -> None:
    """Each simpler scenario is saved as it is found, so that Ctrl-C loses none."""
    words = re.findall("[a-z]+", breach.promise.lower().replace("'", ""))
    file = SAVED_IN / f"{seed}-{'-'.join(words[:6])}.json"
    SAVED_IN.mkdir(parents=True, exist_ok=True)
    file.write_text(generate.scenario_of(seed).to_json())
    against = ["--against", commit] if (commit := simulation.release.commit) else []
    command = shlex.join(["scripts/simulate", str(file.relative_to(ROOT)), *against])
    say(f"    {breach.detail}\n    To see it again: {command}")

    def still_fails(scenario: Scenario) -> bool:
        verdict = simulation.run(scenario)
        shutil.rmtree(verdict.folder, ignore_errors=True)
        detail = dict(reversed(verdict.breaches)).get(breach.promise)
        if detail:
            file.write_text(scenario.to_json())
            say(f"    Saved a simpler one, with {_size(scenario)}. {detail}")
        return detail is not None

    if seconds:
        say(f"    Shrinking it from {_size(generate.scenario_of(seed))}, for {seconds:.0f} s.")
        with console.status("Shrinking"):
            generate.shrunk(seed, still_fails, seconds)


def _size(scenario: Scenario) -> str:
    jobs = [job for agent in scenario.agents for job in agent.jobs]
    steps, faults = sum(len(job.steps) for job in jobs), sum(len(job.faults) for job in jobs)
    return f"{len(jobs)} job(s), {steps} step(s) and {faults} fault(s)"
