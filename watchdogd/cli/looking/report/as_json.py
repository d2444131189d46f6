"""A report as JSON, which its text is also written from. Secrets are taken out here."""

from collections import Counter
from collections.abc import Sequence

from watchdogd.core.facts.model import Run
from watchdogd.core.telling.report_json import VERSION, Json
from watchdogd.core.telling.reports import name_of
from watchdogd.core.text import iso
from watchdogd.tools.impatience import impatience_json
from watchdogd.tools.report.gather import Report
from watchdogd.tools.report.incidents import Incident, Work
from watchdogd.tools.report.programs import EndedProgram


def _run(run: Run, secrets: Sequence[str]) -> Json:
    about = {"run_id": run.run_id, "agent_id": run.agent_id, "workspace": run.folder}
    return about | {"agent_name": name_of(run, secrets)}


def _work(work: Work, secrets: Sequence[str]) -> Json:
    first = work.setbacks[0]
    if work.runs:
        about = _run(work.runs[0], secrets)
    else:
        was = first.finding.run._asdict() if first.finding and first.finding.run else {}
        about = {name: was.get(name) for name in ("agent_id", "workspace", "agent_name")}
    run_ids = [run.run_id for run in work.runs] or [first.run_id]
    return about | {"run_id": run_ids[0], "run_ids": run_ids, "ending": work.ending}


def _incident(incident: Incident, secrets: Sequence[str]) -> Json:
    return {
        "kind": incident.trouble,
        "began_at": iso(incident.began_at),
        "work": [_work(work, secrets) for work in incident.works],
        "story": [
            {"at": iso(at), "what": lead, "detail": detail} for at, lead, detail in incident.story
        ],
        "seconds_lost": round(incident.seconds_lost, 1),
        "tokens": incident.tokens,
    }


def _program(program: EndedProgram, secrets: Sequence[str]) -> Json:
    ended = program.exit
    return {
        "command": ended.command,
        "started_at": iso(ended.started_at),
        "ended_at": iso(ended.ended_at),
        "exit_status": ended.status if ended.status >= 0 else None,
        "signal": -ended.status if ended.status < 0 else None,
        "jobs": [
            {"run_id": run_id, "agent_name": run and name_of(run, secrets), "fate": fate}
            for run_id, run, fate in program.jobs
        ],
    }


def report_json(report: Report, secrets: Sequence[str]) -> Json:
    incidents = report.incidents
    return {
        "version": VERSION,
        "since": iso(report.since),
        "until": iso(report.until),
        "undone": [
            _run(run, secrets)
            | {"stopped_at": iso(run.ended_at or run.last_activity), "why": why, "command": command}
            for run, why, command in report.undone
        ],
        "incidents": [_incident(incident, secrets) for incident in incidents],
        "programs": [_program(program, secrets) for program in report.programs],
        "lost_bridges": [
            {"at": iso(e.at), "process": e.finding.run_id, "workspace": e.finding.run.workspace}
            for e in report.lost_bridges
            if e.finding.run
        ],
        "totals": {
            "runs": Counter(run.status.lower() for run in report.runs),
            "incidents": Counter(incident.trouble for incident in incidents),
            "endings": Counter(work.ending for incident in incidents for work in incident.works),
            "actions": report.actions,
            "seconds_lost": round(sum(incident.seconds_lost for incident in incidents), 1),
            "tokens": sum(run.tokens for run in report.runs),
            "tokens_in_incidents": sum(incident.tokens for incident in incidents),
        },
        "recurring_tools": [{"name": name, "times": times} for name, times in report.tools],
        "recurring_errors": [{"error": error, "times": times} for error, times in report.errors],
        "gives_up_first": impatience_json(report.given_up),
        "unreadable_stores": [{"path": path, "error": e} for path, e in report.unreadable.items()],
    }
