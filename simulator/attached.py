"""Running a scenario's program attached, beside a daemon and with its faults."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import psutil

from fixtures.lab import Child, Lab
from simulator import times
from simulator.history import History, Mishap
from simulator.mishaps import Processes
from simulator.model import KEY, Model
from simulator.programs import new_lab, new_workspace, start_program
from simulator.release import Release, daemon_flags
from simulator.scenario import KILLS, Scenario
from watchdogd.modes.attach import node_flag

_NEXT_STEP_WITHIN = 60.0
"""After a crash, each cancel and resend starts a bridge, which is slow on a busy machine."""
_SETTLES_WITHIN = 300.0


def run_attached(scenario: Scenario, release: Release, folder: Path) -> History:
    with new_lab(folder, scenario) as lab:
        lab.env["PYTHONPATH"] = str(release.folder)
        stand_ins = lab.processes()
        processes = Processes(lab, lambda: _start_daemon(lab, scenario))
        model = Model(lab, scenario, new_workspace(lab, "app", scenario), processes.strike)
        lab.backend.director = model.play
        try:
            has_ended = _run_program(lab, model, processes, release)
            left = _settle(lab, model, processes, stand_ins) if has_ended else []
        finally:
            model.is_over.set()
            lab.backend.woken.set()
            processes.finish()
        processes.daemon.popen.terminate()
        history = History(scenario, model.journal.lines(), model.tries, has_ended=has_ended)
        history.mishaps = model.mishaps + processes.mishaps
        history.complaints = list(_complaints(processes, history))
        history.processes_left = left
        history.undone = _undone(lab)
        runs = lab.runs()
        history.last_statuses = {run["agent_id"]: run["status"] for run in runs}
        history.failures = [
            (run["agent_id"], datetime.fromisoformat(run["updated_at"]).timestamp())
            for run in runs
            if run["status"] == "ERROR"
        ]
        history.files_with_key = list(_files_with_key(lab, processes))
        return history


def _start_daemon(lab: Lab, scenario: Scenario) -> Child:
    daemon = lab.watchdogd(*daemon_flags(scenario))
    daemon.until(lambda: "watching" in daemon.err or not daemon.alive)
    if not daemon.alive:
        raise RuntimeError(f"The daemon did not start: {daemon}")
    return daemon


def _run_program(lab: Lab, model: Model, processes: Processes, release: Release) -> bool:
    """Returns whether it ended in time."""
    scenario, began_at = model.scenario, time.time()
    if scenario.first_fault:
        lab.backend.faults["models"].append("limit" if "limit" in scenario.first_fault else "hang")
        model.mishaps.append(Mishap(scenario.first_fault, None, began_at, began_at))
    (workspaces := lab.root / "workspaces").write_text(f"{model.workspace}\n")
    attach = node_flag(str(release.attach_file))
    processes.program = start_program(lab, scenario, workspaces, NODE_OPTIONS=attach)
    while processes.program.alive and time.time() < began_at + times.SCENARIO_TAKES_AT_MOST:
        # Under the policy `report` nobody would end a hung create.
        if scenario.policy == "report" and time.time() > began_at + times.FIRST_OUTPUT:
            lab.backend.woken.set()
        time.sleep(0.1)
    return not processes.program.alive


def _settle(
    lab: Lab, model: Model, processes: Processes, stand_ins: list[psutil.Process]
) -> list[str]:
    """Waits until the daemon has nothing more to do. Returns the processes that are left."""
    journal = model.journal
    all_finished = len(journal.lines("ended", status="finished")) == len(journal.lines("sending"))
    quiet_for = 0.0 if all_finished else times.LONGEST_BACKOFF
    began_at = busy_at = changed_at = time.time()
    statuses: list[str] = []
    while True:
        left = [p for p in lab.processes() if p not in (*stand_ins, processes.daemon.process)]
        is_struck = any(each.ended_at == math.inf for each in processes.mishaps)
        if (latest := [run["status"] for run in lab.runs()]) != statuses:
            statuses, changed_at = latest, time.time()
        has_work = "RUNNING" in statuses and model.scenario.policy != "report"
        if left or is_struck or has_work:
            busy_at = time.time()
        elif time.time() >= busy_at + quiet_for:
            return []
        if time.time() > min(changed_at + _NEXT_STEP_WITHIN, began_at + _SETTLES_WITHIN):
            return [*map(_described, left)] or ["a run that is still RUNNING"]
        time.sleep(0.3)


def _described(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return " ".join(Path(word).name for word in process.cmdline()[:3])
    return str(process)


def _complaints(processes: Processes, history: History) -> Iterator[str]:
    program = processes.program
    has_died = history.has_ended and not history.of_kind(*KILLS) and program.status != 0
    if has_died or "watchdogd" in program.err:
        yield f"The program ended with {program}"
    if processes.daemon.status != 0:
        yield f"The daemon ended with {processes.daemon}"
    for daemon in processes.daemons:
        yield from (line for line in daemon.err.splitlines() if "report this as a bug" in line)


def _undone(lab: Lab) -> list[dict[str, object]]:
    report = lab.watchdogd("report", "--json")
    if report.status not in (0, 1):
        raise RuntimeError(f"`watchdogd report` failed, with {report}")
    (lab.root / "report.json").write_text(report.out)
    return list(report.json["undone"])


def _files_with_key(lab: Lab, processes: Processes) -> Iterator[str]:
    """Of those that watchdogd writes. The start of the key is enough, as in a text that was cut."""
    (log := lab.root / "daemon.log").write_text("".join(d.err + d.out for d in processes.daemons))
    for file in (log, lab.root / "report.json", *lab.state.rglob("*")):
        if file.is_file() and KEY[:12].encode() in file.read_bytes():
            yield str(file.relative_to(lab.root))
