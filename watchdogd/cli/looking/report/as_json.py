"""A report as JSON. Its long lists are written an entry at a time, to save memory."""

import json
from collections import Counter
from collections.abc import Iterator

from watchdogd.cli.output import streams
from watchdogd.core.telling.report_json import VERSION, Json
from watchdogd.core.text import iso
from watchdogd.tools.impatience import impatience_json
from watchdogd.tools.report.gather import Report
from watchdogd.tools.report.incidents import Incident
from watchdogd.tools.report.jobs import Job, tokens_of
from watchdogd.tools.report.programs import EndedProgram
from watchdogd.tools.report.undone import Undone


def _undone(work: Undone) -> Json:
    how = {"stopped_at": iso(work.stopped_at), "why": work.why, "command": work.command}
    return {"run_id": work.run_id} | work.agent._asdict() | how


def _tokens(*jobs: Job) -> Json:
    tokens = tokens_of(jobs)
    return {"tokens": tokens.total, "uncounted_runs": tokens.uncounted_runs}


def _job(job: Job, now: float) -> Json:
    seconds = job.seconds(now)
    return {
        "run_id": job.run_ids[0],
        "run_ids": job.run_ids,
        **job.agent._asdict(),
        "outcome": job.outcome,
        "ending": job.ending,
        "why": job.why,
        "tries": len(job.run_ids),
        "started_at": job.started_at and iso(job.started_at),
        "ended_at": job.ended_at and iso(job.ended_at),
        "seconds": seconds and round(seconds, 1),
        **_tokens(job),
    }


def _incident(incident: Incident, now: float) -> Json:
    return {
        "kind": incident.trouble,
        "began_at": iso(incident.began_at),
        "work": [_job(job, now) for job in incident.jobs],
        "story": [
            {"at": iso(at), "what": lead, "detail": detail} for at, lead, detail in incident.story
        ],
        "seconds_lost": round(incident.seconds_lost, 1),
        "may_have_lost_more": incident.may_have_lost_more,
        **_tokens(*incident.jobs),
    }


def _program(program: EndedProgram) -> Json:
    ended = program.exit
    return {
        "command": ended.command,
        "started_at": iso(ended.started_at),
        "ended_at": iso(ended.ended_at),
        "exit_status": ended.status if ended.status >= 0 else None,
        "signal": -ended.status if ended.status < 0 else None,
        "jobs": [job._asdict() for job in program.jobs],
    }


def _totals(report: Report) -> Json:
    return {
        "jobs": Counter(job.outcome for job in report.jobs),
        "runs": {status.lower(): times for status, times in report.runs.items()},
        "incidents": Counter(incident.trouble for incident in report.incidents),
        "endings": Counter(job.ending for job in report.troubled),
        "actions": report.actions,
        "seconds_lost": round(sum(incident.seconds_lost for incident in report.incidents), 1),
        **_tokens(*report.jobs),
        "tokens_in_incidents": tokens_of(report.troubled).total,
    }


def write(report: Report, *, with_jobs: bool) -> None:
    fields: Json = {
        "since": iso(report.since),
        "until": iso(report.until),
        **({"jobs": (_job(job, report.now) for job in report.jobs)} if with_jobs else {}),
        "undone": map(_undone, report.undone),
        "incidents": (_incident(incident, report.now) for incident in report.incidents),
        "programs": map(_program, report.programs),
        "lost_bridges": [each._asdict() | {"at": iso(each.at)} for each in report.lost_bridges],
        "totals": _totals(report),
        "recurring_tools": [{"name": name, "times": times} for name, times in report.tools],
        "recurring_errors": [{"error": error, "times": times} for error, times in report.errors],
        "gives_up_first": impatience_json(report.given_up),
        "unreadable_stores": [{"path": path, "error": e} for path, e in report.unreadable.items()],
    }
    # Each piece waits for the next, which tells whether it needs a comma.
    waiting = f'{{\n  "version": {VERSION}'
    for name, value in fields.items():
        streams.write(f"{waiting},")
        if isinstance(value, Iterator):
            waiting = _write_list(f'  "{name}": [', value)
        else:
            waiting = f'  "{name}": {_indented(value, "  ")}'
    streams.write(f"{waiting}\n}}")


def _write_list(opening: str, entries: Iterator[Json]) -> str:
    """Returns its end, which is not written yet."""
    waiting = None
    for entry in entries:
        streams.write(f"{waiting}," if waiting else opening)
        waiting = f"    {_indented(entry, '    ')}"
    return f"{waiting}\n  ]" if waiting else f"{opening}]"


def _indented(value: object, margin: str) -> str:
    return json.dumps(value, indent=2).replace("\n", f"\n{margin}")
