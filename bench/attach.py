"""An attached program, against the same program unattached."""

import os
import statistics
import time
from collections.abc import Iterator

from bench.contention import paired
from bench.measure import WATCHDOGD, Figure, cpu_seconds, median_seconds, started_daemon, stop
from fixtures import sdks
from fixtures.lab import Lab, until
from watchdogd.ledger import Ledger
from watchdogd.modes.attach import FILE, node_flag

SDKS = (sdks.CURRENT, "ts-1.5.3")
ROUNDS = 41
PROGRAM_PAIRS, BURSTS, BURST_SIZE = 20, 20, 1000
POLL = 5
RESENDING = ("--set", "policy.stuck=resend", "--set", "resend.tools=all")


def _set_attached(lab: Lab, attached: bool) -> None:
    lab.env["NODE_OPTIONS"] = node_flag(FILE) if attached else ""


def attached_program(lab: Lab) -> Iterator[Figure]:
    daemon = started_daemon(lab, *RESENDING, "--set", "policy.orphaned=report")
    for sdk in SDKS:
        yield from _start_up(lab, sdk)
        yield from _streaming(lab, sdk)
        yield from _waiting(lab, sdk)
    stop(daemon)


def _start_up(lab: Lab, sdk: str) -> Iterator[Figure]:
    """The whole life of a program that sends one short turn."""
    _set_attached(lab, False)
    # As for most users. The two ways would also keep replacing each other's entry in it.
    lab.env.pop("NODE_COMPILE_CACHE", None)
    command = lab.command("finish", sdk, f"start-{sdk}")
    ways = [("env",), ("env", f"NODE_OPTIONS={node_flag(FILE)}"), (WATCHDOGD, "attach", "--")]
    bare, by_variable, by_command = median_seconds(lab, [(*way, *command) for way in ways], ROUNDS)
    yield Figure(f"{sdk}: ms for a program of one short turn, unattached", bare * 1000)
    yield Figure(f"{sdk}: times that, attached by NODE_OPTIONS", by_variable / bare, at_most=1.1)
    yield Figure(f"{sdk}: times that, by `watchdogd attach`", by_command / bare, at_most=1.1)


class _StreamingProgram:
    """A program in one long run, which is sent a burst of text on demand."""

    def __init__(self, lab: Lab, sdk: str, name: str, attached: bool) -> None:
        _set_attached(lab, attached)
        os.mkfifo(pipe := lab.root / f"{name}.pipe")
        self._pipe = os.open(pipe, os.O_RDWR)
        self._program = lab.program(f"bursts {pipe}", sdk, name)
        self._sent = 0
        self.burst()  # This one waits for the program to start.

    def burst(self) -> float:
        """Seconds until the program has printed the last piece."""
        began = time.monotonic()
        os.write(self._pipe, f"{BURST_SIZE}\n".encode())
        self._sent += BURST_SIZE
        self._program.until(lambda: self._program.out.count('"assistant"') == self._sent)
        return self._program.last_line_at - began

    def finish(self) -> None:
        os.close(self._pipe)
        if self._program.status != 0:
            raise RuntimeError(str(self._program))


def _streaming(lab: Lab, sdk: str) -> Iterator[Figure]:
    """The machine's speed drifts by more than the target, so two programs take short turns."""

    def ratio(pair: int) -> float:
        programs = {
            attached: _StreamingProgram(lab, sdk, f"{sdk}-{pair}-{attached}", attached)
            for attached in (False, True)
        }
        _, times = paired(lambda attached: programs[attached].burst(), BURSTS)
        for program in programs.values():
            program.finish()
        return times

    ratios = [ratio(pair) for pair in range(PROGRAM_PAIRS)]
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    yield Figure(f"{sdk}: times as long to stream flat out", statistics.mean(ratios), at_most=1.05)
    yield Figure(f"{sdk}: the standard error of that, in %", error * 100)


def _waiting(lab: Lab, sdk: str) -> Iterator[Figure]:
    programs = []
    for attached in (False, True):
        _set_attached(lab, attached)
        programs.append(lab.hung("paused", sdk, f"{sdk}-{attached}", crowd=49))
    # A Python program's runs are in its bridge.
    nodes = [next(p for p in each.family() if p.exe().endswith("/node")) for each in programs]
    time.sleep(10)

    def percent_more() -> float:
        """Over one poll of the daemon."""
        before = [cpu_seconds(node.pid) for node in nodes]
        time.sleep(POLL)
        bare, ours = (cpu_seconds(node.pid) - was for node, was in zip(nodes, before, strict=True))
        return (ours - bare) / POLL * 100

    more = statistics.median(percent_more() for _ in range(5))
    yield Figure(f"{sdk}: % of a core more for 50 waiting runs", more, at_most=1)
    lab.backend.woken.set()
    for program in programs:
        program.hears("waited")
        program.crash()
    lab.backend.woken.clear()


def recovery(lab: Lab) -> Iterator[Figure]:
    """From the decision to cancel until the resent turn reaches the backend."""

    def seconds(attached: bool, name: str) -> float:
        _set_attached(lab, attached)
        program = lab.hung(name=name) if attached else lab.crashed(name=name)
        until(lambda: len(lab.turns(program.agent_id)) == 2)
        ledger = Ledger(str(lab.state), writable=False)
        until(lambda: not ledger.actions.open())
        decided_at = ledger.actions.about([program.run_id]).actions[0].started_at
        return float(lab.turns(program.agent_id)[1]["at"]) - decided_at

    quick = ("--idle", "3s", "--set", "budgets.orphaned=1s", "--set", "policy.max_actions=999")
    started_daemon(lab, *RESENDING, *quick)
    pairs = [(seconds(False, f"a{n}"), seconds(True, f"b{n}")) for n in range(7)]
    bridge, program = (statistics.median(times) for times in zip(*pairs, strict=True))
    yield Figure("ms from the decision to the resent turn, by our bridge", bridge * 1000)
    yield Figure("times that, by the attached program", program / bridge, at_most=0.33)
