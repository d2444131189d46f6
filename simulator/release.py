"""The watchdogd that is put to the test: this checkout's, or that of an earlier commit."""

import io
import subprocess
import tarfile
import tomllib
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from simulator import times
from simulator.scenario import Scenario

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Release:
    folder: Path = ROOT
    """It has the package `watchdogd`."""
    commit: str | None = None

    @staticmethod
    def of_commit(commit: str, folder: Path) -> "Release":
        """Raises ValueError if git cannot give it, it cannot attach, or it lacks a library."""
        command = ["git", "-C", str(ROOT), "archive", "--end-of-options", commit]
        archive = subprocess.run([*command, "watchdogd", "pyproject.toml"], capture_output=True)
        if archive.returncode:
            raise ValueError(f"git says {archive.stderr.decode().strip()!r}")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        if not Release(folder).attach_file.exists():
            raise ValueError("it has no attach file")
        if missing := missing_libraries(folder / "pyproject.toml"):
            raise ValueError(f"it needs {', '.join(missing)}, which is not installed")
        return Release(folder, commit)

    @property
    def attach_file(self) -> Path:
        return self.folder / "watchdogd/attach.cjs"

    def _has_key(self, key: str) -> bool:
        return f"\n    {key}: " in (self.folder / "watchdogd/core/settings.py").read_text()

    def fitted(self, scenario: Scenario) -> Scenario:
        """Without the settings that it does not have."""
        return replace(
            scenario,
            has_max_wait=scenario.has_max_wait and self._has_key("max_wait"),
            has_early=scenario.has_early and self._has_key("early"),
        )


def missing_libraries(pyproject: Path) -> list[str]:
    """An earlier commit runs on the libraries that are installed for this one."""
    needed = tomllib.loads(pyproject.read_text())["project"]["dependencies"]
    names = (Requirement(each).name for each in needed)
    return [name for name in names if not any(metadata.distributions(name=name))]


def daemon_flags(scenario: Scenario) -> list[str]:
    settings: dict[str, object] = {
        "poll": 0.5,
        "budgets.idle": times.IDLE,
        "budgets.first_output": times.FIRST_OUTPUT,
        "budgets.slow_call": times.SLOW_CALL,
        "budgets.orphaned": 0.5,
        "budgets.linger": 1,
        "policy.stuck": scenario.policy,
        "policy.failed": "resend" if scenario.policy == "resend" else "report",
        "policy.blocked_owner": "terminate",
        "policy.max_actions": 1000,
        "resend.attempts": times.ATTEMPTS,
        "resend.backoff": 0.2,
        "resend.capacity_span": times.LONGEST_BACKOFF * 7 / 4,
        "resend.cooldown": times.LONGEST_BACKOFF,
    }
    if scenario.has_max_wait:
        settings["resend.max_wait"] = times.MAX_WAIT
    if scenario.has_early:
        settings["budgets.early"] = times.EARLY
    sets = (word for key, value in settings.items() for word in ("--set", f"{key}={value}"))
    return ["--json", *sets]
