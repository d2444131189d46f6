"""`watchdogd setup --undo`."""

import os
from pathlib import Path

from watchdogd import config
from watchdogd.cli.output.page import Page, homely
from watchdogd.cli.setting_up import asking
from watchdogd.core.errors import WatchdogError
from watchdogd.modes.setup import files, leftovers
from watchdogd.modes.setup.plan import user_service
from watchdogd.modes.setup.service import Service


def undo_setup(flags: config.Flags) -> None:
    page, service, state_dir = Page(), user_service(), config.state_dir(flags)
    from_setup: dict[Path, str] = {}
    for path in (service.file, Path(config.config_path(flags))):
        if (text := files.read(path)) is not None and files.is_from_setup(text):
            from_setup[path] = text
        elif text is not None:
            page.line(f"Keeping {homely(str(path))}, which setup did not write.")
    if not from_setup:
        page.line("There is nothing to undo.")
    elif flags.dry_run:
        _show(page, service, from_setup)
    else:
        if service.file in from_setup:
            _stop(page, service)
            leftovers.clear_state_folder(state_dir)
        for path, text in from_setup.items():
            _remove(page, path, text)
        leftovers.remove_empty_config_folders()
        if os.path.isdir(state_dir):
            page.line(f"Keeping your history, in {homely(state_dir)}")


def _show(page: Page, service: Service, from_setup: dict[Path, str]) -> None:
    if service.file in from_setup:
        page.line("Would stop the service.")
    for path, text in from_setup.items():
        verb = "remove" if files.is_unedited(text) else "ask before removing your edited"
        page.line(f"Would {verb} {homely(str(path))}")


def _stop(page: Page, service: Service) -> None:
    try:
        service.check_manager()
        notes = service.stop()
    except WatchdogError as error:
        raise WatchdogError(
            f"Cannot stop the service, so its files were kept. {error}\n"
            "  If you came through su or sudo, log in as this user and try again."
        ) from error
    for line in ("Stopped the service.", *notes):
        page.paragraph(line)


def _remove(page: Page, path: Path, text: str) -> None:
    shown = homely(str(path))
    if files.is_unedited(text) or asking.agrees(f"You have edited {shown}. Remove it?"):
        files.remove(path)
        page.line(f"Removed {shown}")
    else:
        page.line(f"Keeping {shown}, which you have edited.")
