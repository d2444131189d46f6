"""Running one scenario twice, attached and bare, and checking the promises."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from simulator.attached import run_attached
from simulator.bare import Oracle
from simulator.history import History
from simulator.promises import Breach, breaches
from simulator.release import Release
from simulator.scenario import Scenario


class Verdict(NamedTuple):
    history: History
    breaches: list[Breach]
    folder: Path
    """The scenario's HOME, journal and log. It is kept only if a promise was broken."""


class Simulation:
    """Many threads may use it at once."""

    def __init__(self, folder: Path, release: Release) -> None:
        self._folder, self.release = folder, release
        self._oracle = Oracle(folder)

    def __enter__(self) -> "Simulation":
        return self

    def __exit__(self, *raised: object) -> None:
        self._oracle.close()

    def run(self, scenario: Scenario) -> Verdict:
        scenario = self.release.fitted(scenario)
        folder = Path(tempfile.mkdtemp(prefix="lab-", dir=self._folder))
        with ThreadPoolExecutor(1) as beside:
            bare = beside.submit(self._oracle.run, scenario)
            history = run_attached(scenario, self.release, folder)
        if found := breaches(history, bare.result()):
            (folder / "history.txt").write_text(history.as_text())
            (folder / "history-unattached.txt").write_text(bare.result().as_text())
        else:
            shutil.rmtree(folder)
        return Verdict(history, found, folder)
