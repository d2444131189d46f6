"""A scan's report, for people."""

from rich.text import Text

from watchdogd.cli.output import log
from watchdogd.cli.output.page import Page, agent_cell, homely, plain
from watchdogd.core.facts.action_log import Outcome
from watchdogd.core.telling.reports import FindingReport, RunReport
from watchdogd.core.telling.words import finding_words
from watchdogd.core.text import count, short, span
from watchdogd.modes.scan import Scan

_HEAD = ("RUN", "AGENT", "FINDING", "SILENT", "BUDGET", "PROGRAM", "OPEN CALL")
_COLOURS = {Outcome.DONE: "green", Outcome.FAILED: "red"}


def _duration(seconds: float | None) -> Text:
    return plain("-" if seconds is None else span(seconds))


def _row(finding: FindingReport) -> list[Text]:
    run = finding.run
    return [
        plain(short(run.run_id) if run else "-", "bold"),
        agent_cell(run.agent_name if run else None),
        plain(finding_words(finding), "red" if finding.is_problem else "yellow"),
        _duration(run.silent_seconds if run else None),
        _duration(run.budget_seconds if run else None),
        plain(run.owner if run else "-"),
        plain(log.calls(finding.open_calls) or "-"),
    ]


def _details(page: Page, finding: FindingReport, standing: bool) -> None:
    where = f"{homely(finding.run.workspace)}: " if finding.run and finding.run.workspace else ""
    page.paragraph(Text.assemble(plain(where, "cyan"), plain(finding.reason)), "  ")
    if finding.subject.error:
        page.paragraph(finding.subject.error, "  Error: ")
    for action in finding.actions:
        page.paragraph(plain(log.action_text(action), _COLOURS.get(action.outcome, "yellow")), "  ")
    if standing:
        page.paragraph(plain(finding.advice, "dim"), plain("  Next: ", "dim"))


def _healthy(page: Page, runs: list[RunReport]) -> None:
    rows = [
        [
            plain(short(run.run_id), "bold"),
            agent_cell(run.agent_name),
            plain(run.status, "green"),
            _duration(run.silent_seconds),
            _duration(run.seconds_left),
            plain(run.owner),
            plain(" ".join(filter(None, (homely(run.workspace), log.calls(run.open_calls))))),
        ]
        for run in runs
    ]
    for line in page.rows(
        ("RUN", "AGENT", "HEALTHY", "SILENT", "LEFT", "PROGRAM", "WORKSPACE, CALL"), rows
    ):
        page.line(line)
    page.line()


def _summary(scan: Scan) -> Text:
    stores, findings = scan.stores, scan.findings
    problems = sum(finding.is_problem for finding, _ in findings)
    left = sum(finding.is_problem and standing for finding, standing in findings)
    notices = sum(not finding.is_problem and standing for finding, standing in findings)
    unread = sum(store.error is not None for store in stores)
    parts = [count(problems, "problem") if problems else "No problem"]
    parts += [f"{left or 'none'} left"] * (left != problems)
    parts += [count(notices, "notice")] * bool(notices)
    active = count(sum(store.active_runs for store in stores), "active run")
    when = " when the scan began" * (left != problems)
    text = f"{', '.join(parts)}; {active} in {count(len(stores) - unread, 'store')}{when}."
    if unread:
        failure = f"{count(unread, 'store')} could not be read."
        text = failure if unread == len(stores) and not findings else f"{failure} Elsewhere: {text}"
    return plain(text, "red" if left or unread else "green")


def print_scan(scan: Scan, roots: tuple[str, ...]) -> None:
    page = Page()
    if not scan.stores and not scan.findings:
        where = ", ".join(map(homely, roots))
        page.paragraph(f"No store was found in {where}. Run an agent once, or pass --store PATH.")
        return
    findings = sorted(scan.findings, key=lambda f: (not f.finding.is_problem, bool(f.finding.run)))
    if findings:
        head, *lines = page.rows(_HEAD, [_row(finding) for finding, _ in findings])
        page.line(head)
        for line, (finding, standing) in zip(lines, findings, strict=True):
            page.line(line)
            _details(page, finding, standing)
        page.line()
    if scan.healthy:
        _healthy(page, scan.healthy)
    for store in scan.stores:
        if store.error:
            page.line(plain(f"Cannot read {homely(store.path)}", "red"))
            page.paragraph(store.error, "  ")
    page.paragraph(_summary(scan))
    if scan.has_undone_work and not findings:
        page.paragraph(plain("Some work was left undone; `watchdogd report` lists it.", "yellow"))
