"""A report, for people."""

from collections import Counter
from datetime import datetime

from watchdogd.cli.looking.report.writers import Quoted, Writer
from watchdogd.cli.output.page import homely
from watchdogd.core.telling.report_json import Json
from watchdogd.core.text import count, short, span

UNDONE_LISTED = 20
_STORY_LINES = 12
_JOBS_LISTED = 10
_FATES = {
    "done": "was done.",
    "done_after_exit": "finished after its program died. Do not run it again.",
    "not_done": "was not done.",
    "still_running": "is still running. Do not run it again yet.",
    "unknown": "is no longer in its store.",
}
_ENDINGS = {
    "finished": "The work was finished",
    "running": "Its run is still active",
    "undone": "The work is not done",
    "stopped": "It was stopped, and needs no resend",
    "unknown": "Its store no longer shows how it ended",
}


def _local(stamp: str, form: str = "%b %d %H:%M") -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime(form)


def _who(run: Json) -> list[str]:
    name = [Quoted(run["agent_name"])] if run["agent_name"] else []
    where = ["in", Quoted(homely(run["workspace"]))] if run["workspace"] else []
    return [*name, Quoted(short(run["run_id"])), *where]


def _counted(counts: Json) -> str:
    return ", ".join(f"{times:,} {name}" for name, times in counts.items()) or "none"


def _undone(undone: list[Json], out: Writer) -> None:
    out.section(f"Work that is still undone: {len(undone) or 'none'}")
    for work in undone[:UNDONE_LISTED]:
        out.item(*_who(work))
        out.detail(Quoted(work["why"]), lead=_local(work["stopped_at"]))
        if work["command"]:
            out.command(work["command"])
        else:
            out.detail("Send it again from its program.")
    if (more := len(undone) - UNDONE_LISTED) > 0:
        out.item(f"{more:,} older ones are in the JSON.")
    if any("=TOOLS" in (work["command"] or "") for work in undone[:UNDONE_LISTED]):
        out.item("For TOOLS put those that the agent had, such as read,edit,shell; or all.")


def _programs(report: Json, out: Writer) -> None:
    """Those that ended badly come in full, and the rest are counted."""
    bad = [each for each in report["programs"] if _ended_badly(each)]
    if report["programs"] or report["lost_bridges"]:
        out.section("Programs")
    for lost in report["lost_bridges"]:
        out.item(f"{lost['process']} in", Quoted(homely(lost["workspace"])))
        words = "It lost its bridge. Until it had a new one, every job that it tried failed."
        out.detail(words, lead=_local(lost["at"]))
    for program in bad:
        how = f"exited with status {program['exit_status']}"
        if program["signal"]:
            how = f"was killed by signal {program['signal']}"
        out.item(Quoted(program["command"]), f"{how} at {_local(program['ended_at'])}")
        done = [job for job in program["jobs"] if job["fate"] == "done"]
        listed = [job for job in program["jobs"] if len(done) <= _JOBS_LISTED or job not in done]
        if len(listed) < len(program["jobs"]):
            out.detail(f"{count(len(done), 'job')} were done before that.")
        for job in listed:
            name = [Quoted(job["agent_name"])] if job["agent_name"] else []
            out.detail(*name, Quoted(short(job["run_id"])), _FATES[job["fate"]])
    if well := len(report["programs"]) - len(bad):
        out.item(f"{count(well, 'program')} exited with status 0, and left no run unfinished.")


def _ended_badly(program: Json) -> bool:
    return program["exit_status"] != 0 or any(job["fate"] != "done" for job in program["jobs"])


def _incident(incident: Json, out: Writer) -> None:
    works, story = incident["work"], incident["story"]
    kind = incident["kind"].capitalize()
    if incident["kind"] == "outage":
        out.item(f"{kind}, which met {count(len(works), 'job')}")
    else:
        out.item(f"{kind}:", *_who(works[0]))
    left_out = max(len(story) - _STORY_LINES, 0)
    for number, moment in enumerate(story[: _STORY_LINES - 2] + story[-2:] if left_out else story):
        if left_out and number == _STORY_LINES - 2:
            out.detail(f"({count(left_out, 'more step')})")
        out.detail(moment["what"], Quoted(moment["detail"]), lead=_local(moment["at"], "%H:%M:%S"))
    ending = _ENDINGS[works[0]["ending"]]
    if incident["kind"] == "outage":
        ending = f"Its jobs: {_counted(Counter(work['ending'] for work in works))}"
    lost, tokens = span(incident["seconds_lost"]), count(incident["tokens"], "token")
    out.detail(f"{ending}. {lost} lost, {tokens} used.")


def write(report: Json, out: Writer) -> None:
    if report["unreadable_stores"]:
        out.section("Stores that could not be read")
    for store in report["unreadable_stores"]:
        out.item(Quoted(f"{homely(store['path'])}: {store['error']}"))
    _undone(report["undone"], out)
    _programs(report, out)

    period = f"{_local(report['since'])} to {_local(report['until'])}"
    out.section(f"Incidents from {period}: {len(report['incidents']) or 'none'}")
    for incident in report["incidents"]:
        _incident(incident, out)

    if impatience := report["gives_up_first"]:
        out.section("Runs that their program gave up")
        out.item(impatience["advice"])

    totals = report["totals"]
    out.section("Totals")
    out.item(f"Runs: {_counted(totals['runs'])}")
    out.item(f"Incidents: {_counted(totals['incidents'])}")
    out.item(f"The work in them: {_counted(totals['endings'])}")
    out.item(f"Actions: {_counted(totals['actions'])}")
    out.item(f"Time lost: {span(totals['seconds_lost'])}")
    out.item(
        f"Tokens: {totals['tokens']:,}, of which {totals['tokens_in_incidents']:,} in incidents"
    )
    if report["recurring_tools"] or report["recurring_errors"]:
        out.section("What recurs")
    for each in report["recurring_tools"]:
        out.item("The tool", Quoted(each["name"]), f"in {count(each['times'], 'job')}")
    for each in report["recurring_errors"]:
        out.item("The error", Quoted(each["error"]), f"in {count(each['times'], 'job')}")
