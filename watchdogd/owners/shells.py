"""Shell commands run in sessions of their own, and so survive a program that crashes."""

from watchdogd.core.model import Run
from watchdogd.owners import processes
from watchdogd.stores.discovery import slug

_STARTS_WITHIN = 30.0


def running_shell(run: Run) -> int | None:
    """The pid of an agent's shell that started when one of the run's open shell calls did."""
    opened = [call.since for call in run.trace.open_calls if call.name == "shell"]
    for process in processes.marked("CURSOR_AGENT", "1") if opened else ():
        transcripts = processes.variable(process.pid, "AGENT_TRANSCRIPTS")
        in_workspace = transcripts is None or f"/{slug(run.workspace)}/" in transcripts
        if in_workspace and any(-1 < process.started_at - at < _STARTS_WITHIN for at in opened):
            return process.pid
    return None
