"""`watchdogd doctor`."""

from watchdogd.cli import options
from watchdogd.cli.output import streams
from watchdogd.cli.output.page import Page, plain
from watchdogd.core.telling.report_json import VERSION
from watchdogd.tools.checks import Check
from watchdogd.tools.doctor import run_checks

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


def print_check(page: Page, check: Check) -> None:
    lead = plain(f"{check.status:<5}", _COLOURS[check.status]) + plain(f"{check.name:<12}")
    page.paragraph(check.detail, lead)
    if check.remedy:
        page.paragraph(plain(check.remedy, "bold"), " " * lead.cell_len)


def doctor(probe_model: str | None, notify: bool) -> int:
    page, checks = Page(), []
    for check in run_checks(options.flags(), probe_model, notify):
        checks.append(check)
        if not options.as_json():
            print_check(page, check)
    failed = {check.name for check in checks if check.status == "fail"}
    if options.as_json():
        streams.write_json(
            {"version": VERSION, "ok": not failed, "checks": [check._asdict() for check in checks]}
        )
    return 2 if "config" in failed else int(bool(failed))
