"""Setting a scenario's program up in a lab."""

import json
import shutil
import sys
from pathlib import Path

from fixtures.lab import Child, Lab
from simulator.model import KEY
from simulator.scenario import STOPS, Scenario

_HERE = Path(__file__).parent


def new_lab(root: Path, scenario: Scenario) -> Lab:
    lab = Lab(root)
    lab.env["CURSOR_API_KEY"] = KEY
    if scenario.uses_http2:
        lab.use_http2()
    return lab


def new_workspace(lab: Lab, name: str, scenario: Scenario) -> Path:
    workspace = lab.workspace(name)
    (workspace / "scenario.json").write_text(scenario.to_json())
    script = shutil.copy(_HERE / "work.sh", workspace)
    hooks = {"preToolUse": [{"command": f"sh {script}", "timeout": 60}]}
    settings = lab.workspace(f"{name}/.cursor") / "hooks.json"
    settings.write_text(json.dumps({"version": 1, "hooks": hooks}))
    return workspace


def start_program(lab: Lab, scenario: Scenario, workspaces: Path, **env: str) -> Child:
    """It runs the scenario of each workspace that the file or pipe `workspaces` names."""
    if scenario.is_python:
        is_stopped = any(each.kind in STOPS for _, job in scenario.jobs() for each in job.faults)
        style = ["asyncio"] * scenario.uses_asyncio + ["no-keep-alive"] * is_stopped
        return lab.start(sys.executable, _HERE / "program.py", workspaces, *style, **env)
    *node, host, _, _, _ = lab.command("", scenario.sdk)
    return lab.start(
        *node, shutil.copy(_HERE / "program.mjs", Path(host).parent), workspaces, **env
    )
