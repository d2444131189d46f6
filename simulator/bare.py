"""The oracle: the same program, unattached and with no fault.

Nothing happens to such a program, so one process can run many scenarios, each in its own workspace.
"""

import itertools
import os
import shutil
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from fixtures.turn import Turn
from simulator.history import History
from simulator.model import Model
from simulator.programs import new_lab, new_workspace, start_program
from simulator.scenario import Job, Scenario

_SCENARIOS_PER_PROGRAM = 40
"""The SDK keeps every workspace's store open."""


class _SharedProgram:
    def __init__(self, folder: Path, scenario: Scenario) -> None:
        self.lab = new_lab(Path(tempfile.mkdtemp(prefix="bare-", dir=folder)), scenario)
        self.lab.backend.director = self._play
        self.begun = self.ended = 0
        self._numbers = itertools.count()
        self._models: set[Model] = set()
        os.mkfifo(pipe := self.lab.root / "workspaces")
        self._pipe = os.open(pipe, os.O_RDWR)
        self._program = start_program(self.lab, scenario, pipe)

    def _play(self, turn: Turn, asked: dict[str, Any]) -> None:
        for model in list(self._models):
            if model.journal.lines("sending", agent=asked["agent"]):
                return model.play(turn, asked)

    def run(self, scenario: Scenario) -> History:
        workspace = new_workspace(self.lab, f"app{next(self._numbers)}", scenario)
        self._models.add(model := Model(self.lab, scenario, workspace, None))
        os.write(self._pipe, f"{workspace}\n".encode())
        try:
            self._program.until(lambda: model.journal.lines("done") or not self._program.alive)
        finally:
            model.is_over.set()
            self._models.remove(model)
        if not self._program.alive:
            raise RuntimeError(f"The unattached program ended, with {self._program}")
        return History(scenario, model.journal.lines(), model.tries)

    def close(self) -> None:
        self.lab.close()
        shutil.rmtree(self.lab.root)
        os.close(self._pipe)


def _cancellable(job: Job) -> Job:
    """Unattached, a cancel that goes through a lookup never ends the program's wait."""
    if job.gives_up and job.gives_up.step is not None and job.gives_up.how.startswith("cancel"):
        return replace(job, lookup=None, gives_up=replace(job.gives_up, how="cancel"))
    return job


class Oracle:
    """Many threads may use it at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._programs: dict[_SharedProgram, tuple[object, ...]] = {}

    def run(self, scenario: Scenario) -> History:
        agents = [replace(a, jobs=tuple(map(_cancellable, a.jobs))) for a in scenario.agents]
        scenario = replace(scenario, agents=tuple(agents))
        with self._lock:
            program = self._program_for(scenario)
            program.begun += 1
        try:
            return program.run(scenario)
        finally:
            with self._lock:
                program.ended += 1
                if program.ended == _SCENARIOS_PER_PROGRAM:
                    del self._programs[program]
                    program.close()

    def _program_for(self, scenario: Scenario) -> _SharedProgram:
        kind = (scenario.sdk, scenario.uses_asyncio, scenario.uses_http2)
        for program, its_kind in self._programs.items():
            if its_kind == kind and program.begun < _SCENARIOS_PER_PROGRAM:
                return program
        self._programs[program := _SharedProgram(self._folder, scenario)] = kind
        return program

    def close(self) -> None:
        for program in self._programs:
            program.close()
