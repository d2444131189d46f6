"""`watchdogd tune`."""

import sys
from dataclasses import asdict

from rich.console import Console
from rich.progress import Progress

from watchdogd import config
from watchdogd.cli import options
from watchdogd.cli.output import streams
from watchdogd.cli.output.page import Page, homely, plain
from watchdogd.core.telling.report_json import VERSION, Json
from watchdogd.core.text import count, printable, scrub, short, span
from watchdogd.tools.impatience import impatience_json
from watchdogd.tools.replay import EARLY_MINUTES, ENOUGH_RUNS, MARGIN, Tally
from watchdogd.tools.tune import gather, suggested_config


def _gather(tally: Tally) -> dict[str, str]:
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Replaying runs", total=None)
        return gather(
            tally, lambda runs: bar.update(task, total=runs), lambda runs: bar.advance(task, runs)
        )


def _print_caught(page: Page, rule: str, caught: Json) -> None:
    text = f"{rule} would have flagged none."
    if caught["flagged"]:
        named = ", ".join(map(short, caught["examples"]))
        cancelled = f"and under a policy that cancels, cancelled {caught['cancelled'] or 'none'}"
        text = f"{rule} would have flagged {caught['flagged']}, {cancelled}. Flagged: {named}."
    page.paragraph(plain(text, "yellow" if caught["flagged"] else "green"))


def _print_early(page: Page, models: list[Json]) -> None:
    page.line()
    page.paragraph("At each value of budgets.early, this many would have been resent for nothing:")
    page.line()
    rows = [
        [plain(each["model"]), plain(f"{each['finished_runs']:,}")]
        + [plain(f"{resent['runs']:,}") for resent in each["resent"]]
        for each in models
    ]
    for line in page.rows(("MODEL", "FINISHED", *(f"{m}m" for m in EARLY_MINUTES)), rows):
        page.line(line)
    page.line()


def _print(report: Json, has_ceilings: bool) -> None:
    page = Page()
    for store in report["unreadable_stores"]:
        page.paragraph(plain(f"Cannot read {homely(store['path'])}: {store['error']}", "red"))
    runs = count(report["finished_runs"], "finished run")
    if not report["enough_history"]:
        few = f"Too little history to go by: {runs} with events, and {ENOUGH_RUNS} are wanted."
        page.paragraph(plain(few, "yellow"))
    if report["gives_up_first"]:
        page.paragraph(plain(report["gives_up_first"]["advice"], "yellow"))
    if not report["finished_runs"]:
        return
    rows = [
        [
            plain(s["key"]),
            plain(span(s["seconds"]), "red" if s["seconds"] > s["budget_seconds"] else ""),
            plain(span(s["budget_seconds"])),
            plain(short(s["run_id"])),
        ]
        for s in report["longest_silences"]
    ]
    for line in page.rows(("HEALTHY SILENCE", "LONGEST", "BUDGET", "IN RUN"), rows) if rows else ():
        page.line(line)
    cancelled = report["would_have_cancelled"]
    such_as = f", such as {short(report['examples'][0])}" if cancelled else ""
    verdict = f"The current budgets would have cancelled {cancelled or 'none'} of {runs}{such_as}."
    if rows:
        page.line()
    page.paragraph(plain(verdict, "red" if cancelled else "green"))
    _print_caught(page, "The loop rule", report["loops"])
    if has_ceilings:
        _print_caught(page, "The ceilings", report["runaways"])
    _print_early(page, report["early"])
    page.paragraph(
        f"These budgets would have cancelled none for silence, with a margin of {MARGIN - 1:.0%}:"
    )
    page.line()
    streams.write("\n".join(map(printable, report["config"].splitlines())))


def tune() -> int:
    settings = config.load(options.flags(), resends=False)
    tally = Tally(settings)
    errors = _gather(tally)
    report = {
        "version": VERSION,
        "finished_runs": tally.runs,
        "runs_without_events": tally.without_events,
        "enough_history": tally.runs >= ENOUGH_RUNS,
        "would_have_cancelled": tally.cancelled,
        "examples": tally.examples,
        "loops": asdict(tally.loops),
        "runaways": asdict(tally.runaways),
        "longest_silences": [
            {
                "key": key,
                "seconds": round(s.seconds, 1),
                "budget_seconds": s.budget,
                "run_id": s.run_id,
            }
            for key, s in sorted(tally.longest.items(), key=lambda each: -each[1].seconds)
        ],
        "early": [
            {
                "model": scrub(model, settings.secrets, 80),
                "finished_runs": runs,
                "resent": [
                    {"minutes": minutes, "runs": tally.resent_early[model, minutes]}
                    for minutes in EARLY_MINUTES
                ],
            }
            for model, runs in tally.runs_by_model.most_common()
        ],
        "gives_up_first": impatience_json(tally.given_up),
        "config": suggested_config(tally),
        "unreadable_stores": [{"path": path, "error": error} for path, error in errors.items()],
    }
    if options.as_json():
        streams.write_json(report)
    else:
        budgets = [each.budgets for each in settings.every_variant().values()]
        _print(report, any(each.max_duration or each.max_calls for each in budgets))
    return 3 if errors else 0
