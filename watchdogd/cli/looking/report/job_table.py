"""`report --jobs`, for people: a row for each job."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from watchdogd.cli.looking.report import wording
from watchdogd.cli.looking.report.writers import Cell, Column, Quoted, Writer
from watchdogd.cli.output.page import homely
from watchdogd.core.text import count, printable, short, span
from watchdogd.tools.report.gather import Report
from watchdogd.tools.report.jobs import Job
from watchdogd.tools.report.outcomes import Ending

_SHORT_AGENT_ID = len("agent-") + 8
_NUMBERS = ("Tries", "Time", "Tokens")


def write(report: Report, out: Writer) -> None:
    out.section(f"Jobs {wording.period(report)}: {len(report.jobs) or 'none'}")
    if not report.jobs:
        return
    widths: dict[str, int] = {}
    for row in _rows(report):
        for title, cell in row.items():
            widths[title] = max(widths.get(title, 0), cell_len(printable(" ".join(cell))))
    columns = [Column(title, width, title in _NUMBERS) for title, width in widths.items()]
    out.table(columns, (list(row.values()) for row in _rows(report)))

    out.section("Totals")
    out.item(f"Jobs: {wording.outcomes(report.jobs)}")
    out.item(f"Tokens: {wording.tokens(report.jobs)}")
    if undone := sum(job.ending is Ending.UNDONE for job in report.jobs):
        out.item(f"Still undone: {count(undone, 'job')}. `watchdogd report` says how to resend.")


def _rows(report: Report) -> Iterator[dict[str, Cell]]:
    jobs_by_agent = Counter(job.agent.agent_id for job in report.jobs)
    has_several_workspaces = len({job.agent.workspace for job in report.jobs}) > 1
    so_far: Counter[str] = Counter()
    for job in report.jobs:
        agent_id, name, workspace = job.agent
        so_far[agent_id] += 1
        number = [f"({so_far[agent_id]} of {jobs_by_agent[agent_id]})"]
        seconds = job.seconds(report.now)
        yield {
            "Name": [Quoted(name or agent_id[:_SHORT_AGENT_ID])]
            + (number if jobs_by_agent[agent_id] > 1 else []),
            "Outcome": [wording.outcome(job)],
            "Tries": [str(len(job.run_ids))],
            "Time": ["unknown" if seconds is None else span(seconds)],
            "Tokens": [wording.tokens([job])],
            "Started": [wording.local(job.started_at) if job.started_at else "unknown"],
            "Last run": [Quoted(short(job.run_ids[-1]))],
            **({"Workspace": [Quoted(homely(workspace))]} if has_several_workspaces else {}),
            "Note": _note(job),
        }


def _note(job: Job) -> Sequence[str]:
    moved_on = ["(the agent got another prompt later)"] if job.ending is Ending.MOVED_ON else []
    return [Quoted(job.why), *moved_on] if job.why else []
