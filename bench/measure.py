"""Figures, and ways to take them."""

import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from fixtures.lab import Child, Lab, until

WATCHDOGD = Path(sys.executable).with_name("watchdogd")
DAY = 86_400
_PEAK = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        over = self.at_most is not None and self.value > self.at_most
        return over or (self.at_least is not None and self.value < self.at_least)

    def __str__(self) -> str:
        target = "" if self.at_most is None else f"at most {self.at_most:g}"
        target += "" if self.at_least is None else f"at least {self.at_least:g}"
        return f"{self.what:<62}{self.value:>10,.2f}  {target}{'  MISSED' * self.missed}".rstrip()


def cpu_seconds(pid: int) -> float:
    """Of all its threads, from Linux's clock for the process; /proc counts only in hundredths."""
    return time.clock_gettime(~pid << 3 | 2)


def megabytes(child: Child) -> float:
    return child.process.memory_info().rss / 1e6


def started_daemon(lab: Lab, *arguments: object) -> Child:
    """One that has completed its first sweep."""
    daemon = lab.watchdogd("--json", *arguments)
    until(lambda: any(file.read_text() for file in lab.state.glob("daemon-*.beat")), daemon.__str__)
    return daemon


def stop(daemon: Child) -> None:
    daemon.popen.terminate()
    if daemon.status != 0 or "warning" in daemon.err:
        raise RuntimeError(f"The daemon did not do its work: {daemon}")


def median_seconds(lab: Lab, commands: Sequence[Sequence[object]], rounds: int) -> list[float]:
    """Of each command, run in turn so that a busy spell of the machine falls on all alike."""

    def once(command: Sequence[object]) -> float:
        began = time.perf_counter()
        done = subprocess.run([str(word) for word in command], capture_output=True, env=lab.env)
        if done.returncode not in (0, 1) or b"Traceback" in done.stderr:
            raise RuntimeError(f"{command} failed: {done.stdout[-500:]!r} {done.stderr!r}")
        return time.perf_counter() - began

    times = [[once(command) for command in commands] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def seconds_and_peak(child: Child) -> tuple[float, float]:
    """Until it exits: the time, and the most MB that it and its descendants had resident."""
    began, peak = time.perf_counter(), 0
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in child.family()))
        with suppress(subprocess.TimeoutExpired):
            child.popen.wait(0.1)
            break
    took = time.perf_counter() - began
    if child.status != 0:
        raise RuntimeError(str(child))
    return took, peak / 1e6


def peak_megabytes(lab: Lab, *command: object) -> float:
    """The most that it had resident, as the kernel counts it.

    A small process starts it, because the count begins at the size of the parent.
    """
    words = [sys.executable, "-c", _PEAK, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, env=lab.env)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return int(done.stdout) * 1024 / 1e6
