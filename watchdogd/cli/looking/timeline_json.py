"""A run's timeline as JSON, which is also what its chart is drawn from."""

from collections.abc import Sequence

from watchdogd.core.facts.timeline import Timeline
from watchdogd.core.judging.cycles import cycle_of
from watchdogd.core.judging.findings import Case, Kind
from watchdogd.core.telling.report_json import Json
from watchdogd.core.telling.reports import FindingReport
from watchdogd.core.text import iso, scrub


def timeline_json(
    line: Timeline, case: Case, finding: FindingReport | None, secrets: Sequence[str]
) -> Json:
    loop = None
    if finding and finding.kind is Kind.LOOPING_RUN and (cycle := cycle_of(case)):
        repetition = cycle.repetition
        start, seconds = max(0.0, repetition.since - line.start), repetition.seconds
        loop = {"start": round(start, 3), "seconds": round(seconds, 3), "rounds": repetition.rounds}
    return {
        "loop": loop,
        "start": iso(line.start),
        "seconds": round(line.end - line.start, 3),
        "events": line.events,
        "activity": line.activity,
        "silences": [
            {"start": round(at - line.start, 3), "seconds": round(s, 3)} for s, at in line.silences
        ],
        "calls": [
            {
                "call_id": scrub(each.call.call_id, secrets, 200),
                "name": scrub(each.call.name, secrets, 80),
                "summary": scrub(each.call.summary, secrets, 120),
                "start": round(each.call.since - line.start, 3),
                "seconds": round((each.until or line.end) - each.call.since, 3),
                "state": each.state,
                "repeats": each.repeats,
                "reports": each.reports,
            }
            for each in line.spans
        ],
    }
