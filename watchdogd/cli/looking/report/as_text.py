"""A report, for people."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeVar

from watchdogd.cli.looking.report import wording
from watchdogd.cli.looking.report.wording import local
from watchdogd.cli.looking.report.writers import Quoted, Writer
from watchdogd.cli.output.page import homely
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.text import count, short, span
from watchdogd.tools.impatience import impatience_json
from watchdogd.tools.report.agents import Agent
from watchdogd.tools.report.gather import Report
from watchdogd.tools.report.incidents import Incident
from watchdogd.tools.report.jobs import Job
from watchdogd.tools.report.outcomes import Ending, JobOutcome
from watchdogd.tools.report.programs import EndedProgram, Fate
from watchdogd.tools.report.setbacks import Trouble
from watchdogd.tools.report.undone import Undone

T = TypeVar("T")

UNDONE_LISTED = 20
_STORY_LINES = 12
_JOBS_LISTED = 10
_FATES = {
    Fate.DONE: "was done.",
    Fate.DONE_AFTER_EXIT: "was done, but its program never got the result. Do not run it again.",
    Fate.NOT_DONE: "was not done.",
    Fate.STILL_RUNNING: "is still running. Do not run it again yet.",
    Fate.UNKNOWN: "is not in any store that was read.",
}
_OUTCOMES = {
    JobOutcome.FINISHED: "The job finished.",
    JobOutcome.WORK_DONE: "The model had finished its work by then, so do not run the job again.",
    JobOutcome.RUNNING: "The job is still running.",
    JobOutcome.WAITING: "The job is waiting for a resend.",
    JobOutcome.STUCK: "The job is still stuck.",
    JobOutcome.FAILED: "The job did not finish.",
    JobOutcome.CANCELLED: "The job was cancelled before it finished.",
    JobOutcome.UNKNOWN: "How the job ended is unknown.",
}
# The name of one, and of several.
_TROUBLES = {
    Trouble.HANG: ("hang", "hangs"),
    Trouble.CRASH: ("crash", "crashes"),
    Trouble.LOOP: ("loop", "loops"),
    Trouble.RUNAWAY: ("job over its limit", "jobs over their limits"),
    Trouble.FAILURE: ("failure", "failures"),
    Trouble.OUTAGE: ("outage", "outages"),
}
_ACTIONS = {
    ActionName.CANCEL: ("cancel", "cancels"),
    ActionName.RESEND: ("resend", "resends"),
    ActionName.NUDGE: ("nudge", "nudges"),
    ActionName.TERMINATE: ("process ended", "processes ended"),
    ActionName.PROBE: ("check of the service", "checks of the service"),
}


def _who(agent: Agent, run_id: str) -> list[str]:
    name = [Quoted(agent.agent_name)] if agent.agent_name else []
    where = ["in", Quoted(homely(agent.workspace))] if agent.workspace else []
    return [*name, Quoted(short(run_id)), *where]


def _counted(counts: Counter[T], names: Mapping[T, tuple[str, str]]) -> str:
    listed = (
        f"{counts[each]:,} {one if counts[each] == 1 else several}"
        for each, (one, several) in names.items()
        if counts[each]
    )
    return ", ".join(listed) or "none"


def _time_lost(incidents: Sequence[Incident]) -> str:
    seconds = sum(incident.seconds_lost for incident in incidents)
    if not any(incident.may_have_lost_more for incident in incidents):
        return span(seconds)
    return f"at least {span(seconds)}" if seconds else "unknown"


def write_unreadable(report: Report, out: Writer) -> None:
    if report.unreadable:
        out.section("Stores that could not be read")
    for path, error in report.unreadable.items():
        out.item(Quoted(f"{homely(path)}: {error}"))


def _undone(undone: list[Undone], out: Writer) -> None:
    out.section(f"Work that is still undone: {len(undone) or 'none'}")
    for work in undone[:UNDONE_LISTED]:
        out.item(*_who(work.agent, work.run_id))
        out.detail(Quoted(work.why), lead=local(work.stopped_at))
        if work.command:
            out.command(work.command)
        else:
            out.detail("Send it again from its program.")
    if (more := len(undone) - UNDONE_LISTED) > 0:
        out.item(f"And {more:,} more, which `watchdogd report --json` lists.")
    if any("=TOOLS" in (work.command or "") for work in undone[:UNDONE_LISTED]):
        out.item("Replace TOOLS with the agent's tools, such as read,edit,shell, or with all.")


def _moved_on(report: Report, out: Writer) -> None:
    """So that "none" above it is not read as "every job finished"."""
    if left := sum(job.ending is Ending.MOVED_ON for job in report.jobs):
        out.item(
            f"Not listed here: {count(left, 'job')} that did not finish, but whose agent got "
            "another prompt later. See `watchdogd report --jobs`."
        )


def _programs(report: Report, out: Writer) -> None:
    """Those that ended badly come in full, and the rest are counted."""
    bad = [each for each in report.programs if _ended_badly(each)]
    if report.programs or report.lost_bridges:
        out.section("Programs")
    for lost in report.lost_bridges:
        out.item(f"{lost.process} in", Quoted(homely(lost.workspace)))
        words = "The SDK's process died. After that, a program's calls fail until it restarts."
        out.detail(words, lead=local(lost.at))
    for ended, jobs in bad:
        how = f"exited with status {ended.status}"
        if ended.status < 0:
            how = f"was killed by signal {-ended.status}"
        out.item(Quoted(ended.command), f"{how} at {local(ended.ended_at)}")
        if (done := sum(job.fate is Fate.DONE for job in jobs)) > _JOBS_LISTED:
            out.detail(f"{count(done, 'job')} were done before that.")
        for job in (job for job in jobs if done <= _JOBS_LISTED or job.fate is not Fate.DONE):
            name = [Quoted(job.agent_name)] if job.agent_name else []
            out.detail(*name, Quoted(short(job.run_id)), _FATES[job.fate])
    if well := len(report.programs) - len(bad):
        out.item(f"{count(well, 'program')} exited with status 0, and left no job unfinished.")


def _ended_badly(program: EndedProgram) -> bool:
    return program.exit.status != 0 or any(job.fate is not Fate.DONE for job in program.jobs)


def _incident(incident: Incident, out: Writer) -> None:
    jobs, story = incident.jobs, incident.story
    is_outage = incident.trouble is Trouble.OUTAGE
    if is_outage:
        out.item(f"Outage, which hit {count(len(jobs), 'job')}")
    else:
        name = _TROUBLES[incident.trouble][0].capitalize()
        out.item(f"{name}:", *_who(jobs[0].agent, jobs[0].run_ids[0]))
    left_out = max(len(story) - _STORY_LINES, 0)
    for number, moment in enumerate(story[: _STORY_LINES - 2] + story[-2:] if left_out else story):
        if left_out and number == _STORY_LINES - 2:
            out.detail(f"({count(left_out, 'more step')})")
        out.detail(moment.lead, Quoted(moment.detail), lead=local(moment.at, seconds=True))
    ending = f"Its jobs: {wording.outcomes(jobs)}." if is_outage else _outcome(jobs[0])
    out.detail(f"{ending} Time lost: {_time_lost([incident])}. Tokens: {wording.tokens(jobs)}.")
    if is_outage:
        _unfinished(jobs, out)


def _outcome(job: Job) -> str:
    if job.call and job.outcome is JobOutcome.FINISHED:
        return "Its program went on."
    return _OUTCOMES[job.outcome]


def _unfinished(jobs: Sequence[Job], out: Writer) -> None:
    unfinished = [job for job in jobs if job.outcome is not JobOutcome.FINISHED]
    for job in unfinished[:_JOBS_LISTED]:
        lead = f"{wording.outcome(job).capitalize()}:"
        out.detail(lead, *_who(job.agent, job.run_ids[-1]))
    if (more := len(unfinished) - _JOBS_LISTED) > 0:
        out.detail(f"And {more:,} more, which `watchdogd report --jobs` lists.")


def _totals(report: Report, out: Writer) -> None:
    troubles = Counter(incident.trouble for incident in report.incidents)
    out.section("Totals")
    out.item(f"Jobs: {wording.outcomes(report.jobs)}")
    out.item(f"Incidents: {_counted(troubles, _TROUBLES)}")
    out.item(f"Actions: {_counted(report.actions, _ACTIONS)}")
    out.item(f"Time lost: {_time_lost(report.incidents)}")
    out.item(f"Tokens: {wording.tokens(report.jobs)}")
    if troubled := [job for job in report.troubled if job.is_request]:
        out.item(f"Jobs in incidents: {wording.outcomes(troubled)}")
        out.item(f"Tokens of those jobs: {wording.tokens(troubled)}")


def write(report: Report, out: Writer) -> None:
    _undone(report.undone, out)
    _moved_on(report, out)
    _programs(report, out)

    out.section(f"Incidents {wording.period(report)}: {len(report.incidents) or 'none'}")
    for incident in report.incidents:
        _incident(incident, out)
    if not report.has_ledger:
        out.item("watchdogd has kept no record here, so past hangs, crashes and loops are unknown.")

    if impatience := impatience_json(report.given_up):
        out.section("Runs that their own program cancelled")
        out.item(str(impatience["advice"]))

    _totals(report, out)
    if report.tools or report.errors:
        out.section("What went wrong more than once")
    for name, times in report.tools:
        out.item("The tool", Quoted(name), f"in {count(times, 'job')}")
    for error, times in report.errors:
        out.item("The error", Quoted(error), f"in {count(times, 'job')}")
