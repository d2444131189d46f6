"""`watchdogd setup`: show the plan, ask if need be, write, start and check."""

import shlex
import textwrap

from watchdogd import config
from watchdogd.cli.output import streams
from watchdogd.cli.output.page import Page, homely
from watchdogd.cli.setting_up import asking
from watchdogd.cli.setting_up.doctor import print_check
from watchdogd.core.errors import UsageError, WatchdogError
from watchdogd.modes.setup import files
from watchdogd.modes.setup.files import Change, Verb
from watchdogd.modes.setup.plan import Plan, plan, typed_command, user_service
from watchdogd.modes.setup.service import Service
from watchdogd.tools.doctor import run_checks


def set_up(flags: config.Flags) -> int:
    preset = flags.preset or asking.preset()
    page, service = Page(), user_service()
    _require_manager(service, preset, flags.dry_run)
    planned = plan(flags, preset, service)
    _show(page, planned, flags.dry_run)
    if flags.dry_run:
        page.paragraph("This was a dry run, so nothing was written or started.")
        return 0

    changes = (planned.config, planned.service)
    for change in changes:
        _require_consent(change)
    for change in changes:
        _carry_out(page, change)
    _start(page, service, planned.state_dir)
    if not _passes_doctor(page, planned.state_dir):
        page.paragraph("The service is running, but a check failed. Mend it, and run setup again.")
        return 1

    if not planned.is_in_usual_places:
        page.paragraph("Give other commands, such as `status`, the same --state-dir as below.")
    page.line()
    page.paragraph("Start your program like this, with its usual command for YOUR_COMMAND:")
    page.line(f"  {planned.attach_line}")
    return 0


def _require_manager(service: Service, preset: str, dry_run: bool) -> None:
    try:
        service.check_manager()
    except WatchdogError as error:
        without = shlex.join([*typed_command(), "run", "--for", preset, "--", "YOUR_COMMAND"])
        lines = [
            f"No service can be started here. {error}",
            "If you came through su or sudo, log in as this user and try again.",
            f"In a container or a CI job, you need no service. Use: {without}",
        ]
        if not dry_run:
            raise WatchdogError("\n  ".join(lines)) from error
        streams.warn(" ".join(lines))


def _show(page: Page, planned: Plan, in_full: bool) -> None:
    """The service's file is long, so only a dry run shows more of it than its command."""
    service = planned.service.text if in_full else f"It runs: {shlex.join(planned.command)}"
    settings = planned.config.excerpt or planned.config.text
    for change, shown in ((planned.config, settings), (planned.service, service)):
        path = homely(str(change.path))
        if change.verb is Verb.KEEP:
            page.line(f"Keeping {path} as it is.")
            continue
        if change.verb is Verb.REPLACE:
            page.line(f"To write, if you agree to replace your own file: {path}")
        elif change.excerpt:
            page.line(f"To change only these lines of {path}")
        else:
            page.line(f"To write: {path}")
        for line in textwrap.indent(shown.expandtabs(2), "    ").splitlines():
            page.line(line)
        page.line()


def _require_consent(change: Change) -> None:
    if change.verb is not Verb.REPLACE:
        return
    path = homely(str(change.path))
    if not asking.agrees(f"Replace your {path}? A copy will be kept."):
        raise UsageError(
            f"{path} has your own settings, so nothing was changed.\n"
            f"  {change.advice}\n"
            "  To replace it, move it away, or run setup on a terminal and answer yes."
        )


def _carry_out(page: Page, change: Change) -> None:
    if change.verb is Verb.REPLACE:
        page.line(f"Your file is now {homely(str(files.back_up(change.path)))}")
    if change.verb is not Verb.KEEP:
        files.write(change.path, change.text)


def _start(page: Page, service: Service, state_dir: str) -> None:
    try:
        notes = service.start(state_dir)
    except WatchdogError as error:
        raise WatchdogError(
            f"The service did not start. {error}\n"
            f"  To see why: {service.log_command}\n"
            "  Then run setup again, or remove its files with --undo."
        ) from error
    page.line(f"The service is running. Its log: {service.log_command}")
    for note in notes:
        page.paragraph(note)


def _passes_doctor(page: Page, state_dir: str) -> bool:
    # With no --config, the checks go by the running service's own settings.
    checks = run_checks(config.Flags(state_dir=state_dir), probe_model=None, notify=False)
    notable = [check for check in checks if check.status != "ok"]
    page.line("`watchdogd doctor` says:" if notable else "`watchdogd doctor` finds nothing wrong.")
    for check in notable:
        print_check(page, check)
    return not any(check.status == "fail" for check in notable)
