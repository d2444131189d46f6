"""Why a program that was started in order to be attached is not."""

import os

from watchdogd.core.facts.owners import Process
from watchdogd.core.judging.processes import Why
from watchdogd.owners import processes

ATTACH_MARK = "_WATCHDOGD_ATTACH"
"""`attach` and `run --attach` set it, and it outlasts a launcher that replaces NODE_OPTIONS."""
_ANCESTORS_ASKED = 8


def is_meant_to_be_attached(process: Process) -> bool:
    """A process with an environment of its own has lost the mark, but its parent has not."""
    ancestor: Process | None = process
    for _ in range(_ANCESTORS_ASKED):
        variables = processes.environment(ancestor.pid) if ancestor else {}
        if ancestor is None or variables.keys() & {processes.AGENT_MARK, processes.WORKER_MARK}:
            return False
        # pm2 gives a worker of a cluster its variables as JSON in this one, too late for Node.
        asked_for = (variables.get("NODE_OPTIONS"), variables.get("pm2_env"))
        if ATTACH_MARK in variables or any(map(_loads_the_file, asked_for)):
            return True
        ancestor = processes.process(ancestor.parent)
    return False


def _loads_the_file(options: str | None) -> bool:
    return "attach.cjs" in (options or "")


def why_not_attached(process: Process, state_dir: str) -> Why:
    variables, runtime = processes.environment(process.pid), processes.executable(process.pid)
    name = "BUN_OPTIONS" if runtime.startswith("bun") else "NODE_OPTIONS"
    if runtime.startswith("deno"):
        return Why("it runs on Deno, which watchdogd cannot enter", "Run it on Node or Bun.")
    if variables.get("exec_mode") == "cluster_mode" or "pm2_env" in variables:
        remedy = "Use pm2's fork mode, or put the value of NODE_OPTIONS in its --node-args."
        return Why("pm2's cluster mode does not pass NODE_OPTIONS on", remedy)
    if not _loads_the_file(variables.get(name)):
        remedy = f'Have that add to the variable, as in {name}="${name} …", or pass it on.'
        return Why(f"a script or a launcher has replaced {name}", remedy)
    theirs = variables.get("WATCHDOGD_STATE_DIR")
    if theirs and os.path.realpath(theirs) != os.path.realpath(state_dir):
        return Why("it has another state folder", f"Set WATCHDOGD_STATE_DIR to {state_dir}.")
    return Why(
        "its SDK is probably bundled or compiled in, or it cannot write to the state folder",
        "Keep @cursor/sdk out of the bundle, or call attach(sdk): see docs/reference/whole-job.md.",
    )
