"""Killing, stopping and pausing the processes of a scenario."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

from fixtures.lab import Child, Lab, kill
from simulator import times
from simulator.history import Mishap
from simulator.scenario import KILLS, OF_A_WORKER, OF_WATCHDOGD, Fault


class Processes:
    """A scenario's program and daemon."""

    program: Child

    def __init__(self, lab: Lab, start_daemon: Callable[[], Child]) -> None:
        self._lab, self._start_daemon = lab, start_daemon
        self.daemons = [start_daemon()]
        self.mishaps: list[Mishap] = []
        self._threads: list[threading.Thread] = []
        self._is_over = threading.Event()
        self._one_at_a_time = {"program": threading.Lock(), "watchdogd": threading.Lock()}

    @property
    def daemon(self) -> Child:
        return self.daemons[-1]

    def strike(self, fault: Fault, job: str) -> None:
        """The model waits while its program is stopped, and goes on beside watchdogd's faults."""
        if fault.kind in OF_WATCHDOGD:
            thread = threading.Thread(target=self._strike_watchdogd, args=(fault, job), daemon=True)
            thread.start()
            self._threads.append(thread)
            return
        with self._one_at_a_time["program"], suppress(psutil.NoSuchProcess):
            self._strike_program(fault.kind, job)

    def finish(self) -> None:
        """Calls off the faults that have yet to begin, and waits for the others."""
        self._is_over.set()
        for thread in self._threads:
            thread.join()

    @contextmanager
    def _noted(self, kind: str, job: str) -> Iterator[None]:
        self.mishaps.append(mishap := Mishap(kind, job, time.time()))
        try:
            yield
        finally:
            mishap.ended_at = time.time()

    def _strike_program(self, kind: str, job: str) -> None:
        if not self.program.alive or any(each.kind in KILLS for each in self.mishaps):
            return
        main, *bridge = self.program.own_processes()
        target = kind.split()[1]
        victims = {"program": [main, *bridge], "python": [main], "bridge": bridge}[target]
        with self._noted(kind, job):
            if kind in KILLS:
                kill(victims)
            else:
                _stop(victims, times.PROGRAM_STOPS_FOR)
                # The run is silent for a moment more, in which it must not be taken for hung.
                time.sleep(1)

    def _strike_watchdogd(self, fault: Fault, job: str) -> None:
        """A worker may have ended before its fault came. Then the next worker gets that."""
        while not self._has_struck_watchdogd(fault, job) and not self._is_over.wait(0.03):
            pass

    def _has_struck_watchdogd(self, fault: Fault, job: str) -> bool:
        if fault.after_action is not None:
            if not any(self._lab.state.glob("claims/*")):
                return False
            time.sleep(fault.after_action)
        with self._one_at_a_time["watchdogd"], suppress(psutil.NoSuchProcess):
            is_of_worker = fault.kind in OF_A_WORKER
            victims = self.daemon.process.children() if is_of_worker else [self.daemon.process]
            if victims and not self._is_over.is_set():
                with self._noted(fault.kind, job):
                    self._befall(fault.kind, victims)
                return True
        return False

    def _befall(self, kind: str, victims: Sequence[psutil.Process]) -> None:
        if kind == "pause":
            self._command("pause")
            time.sleep(times.WATCHDOGD_STOPS_FOR)
            self._command("unpause")
        elif kind.startswith("stop"):
            _stop(victims, times.WATCHDOGD_STOPS_FOR)
        else:
            kill(victims)
        if kind == "kill daemon":
            self.daemons.append(self._start_daemon())

    def _command(self, name: str) -> None:
        if (command := self._lab.watchdogd(name)).status != 0:
            raise RuntimeError(f"`watchdogd {name}` failed, with {command}")


def _stop(processes: Sequence[psutil.Process], seconds: float) -> None:
    def send(signum: int) -> None:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signum)

    send(signal.SIGSTOP)
    time.sleep(seconds)
    send(signal.SIGCONT)
