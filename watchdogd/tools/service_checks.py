"""The checks of `doctor` that are about the service, which has neither your shell nor its PATH."""

import getpass
import glob
import os
import shutil
import time
from collections.abc import Iterator

from watchdogd import config
from watchdogd.config.api_keys import CREDENTIAL, key_mistake, keys_in_environment, user_key_file
from watchdogd.config.settings import Settings
from watchdogd.config.warnings import own_resends
from watchdogd.core.errors import ConfigError
from watchdogd.core.text import count
from watchdogd.tell.receivers import Trial, receivers
from watchdogd.tools.checks import Check
from watchdogd.tools.in_force import InForce


def daemon(used: InForce) -> Check:
    if used.daemon is None:
        detail = f"No daemon is running with its state in {used.settings.state_dir}."
        cure = (
            "Unless you use `run` or a timer, start one: `watchdogd setup` installs it under "
            "systemd or launchd, and plain `watchdogd` runs it anywhere."
        )
        return Check("daemon", "warn", detail, cure)
    status = "ok" if used.daemon.beat.fresh else "fail"
    return Check("daemon", status, f"It is {used.daemon.describe()}.")


def _system_key_file() -> str:
    try:
        return os.path.join("/etc/watchdogd", getpass.getuser(), CREDENTIAL)
    except (KeyError, OSError):
        return os.path.join("/etc/watchdogd", str(os.geteuid()), CREDENTIAL)


def _key_file_of_unit() -> str | None:
    """None where no unit of ours is installed."""
    if glob.glob(
        os.path.join(glob.escape(config.config_home()), "systemd/user/watchdogd*.service")
    ):
        return user_key_file()
    has_system_unit = glob.glob("/etc/systemd/system/watchdogd*@.service")
    return _system_key_file() if has_system_unit else None


def api_key(flags: config.Flags, used: InForce) -> Iterator[Check]:
    try:
        config.load(flags)
    except ConfigError as error:
        cure = "Mend it, or choose a policy other than resend."
        yield from (Check("resend", "fail", mistake, cure) for mistake in error.mistakes)
        return
    variants = used.settings.every_variant().values()
    files = {resend.api_key_file for resend in own_resends(used.settings)}
    of_unit = _key_file_of_unit()
    cure = f"Put it alone in {of_unit or user_key_file()}, with mode 600, and restart the daemon."
    without = "so only attached programs that are still running get resends"
    if not any("resend" in each.policy.choices for each in variants):
        yield Check("resend", "ok", "The policy makes no resends, and needs no API key.")
    elif not files:
        yield Check("resend", "ok", "Attached programs resend with their own API key.")
    elif used.are_the_daemons and files <= used.settings.api_keys.keys():
        yield Check("resend", "ok", "The daemon has an API key.")
    elif used.are_the_daemons:
        yield Check("resend", "warn", f"The daemon has no API key, {without}.", cure)
    elif None not in files:
        yield Check("resend", "ok", "The API key is in resend.api_key_file.")
    else:
        yield _default_key(of_unit, without, cure)


def _default_key(of_unit: str | None, without: str, cure: str) -> Check:
    for file in filter(
        os.path.exists, [of_unit] if of_unit else [user_key_file(), _system_key_file()]
    ):
        # The system unit's is root's alone.
        if os.access(file, os.R_OK) and key_mistake(file):
            return Check("resend", "fail", f"{file} does not hold one key and nothing else.", cure)
        return Check("resend", "ok", f"The API key is in {file}.")
    if keys_in_environment():
        detail = "The API key is only in this shell, where a service does not see it."
        return Check("resend", "fail" if of_unit else "warn", detail, cure)
    return Check("resend", "warn", f"There is no API key, {without}.", cure)


def notifications(used: InForce, own: Settings, *, send: bool) -> Iterator[Check]:
    hook, urls = own.notify.command[0] if own.notify.command else None, len(own.notify.urls)
    if used.daemon and used.are_the_daemons:
        differs = (bool(used.daemon.hook), used.daemon.notify_urls) != (bool(hook), urls)
        hook, urls = used.daemon.hook, used.daemon.notify_urls
        if send and differs:
            detail = (
                "The daemon has other receivers than this command, from its flags or variables."
            )
            yield Check("notify", "fail", detail, "Give this command the same, to test them.")
            return
    if hook and not shutil.which(hook):
        detail = f"The hook {hook} does not exist, or is not executable."
        yield Check("notify", "fail", detail, "Give notify.command its full path, and chmod +x it.")
    elif not hook and not urls:
        cure = "Set notify.urls or notify.command." if send else None
        yield Check("notify", "fail" if send else "ok", "Nobody is notified.", cure)
    elif not send:
        detail = (
            f"{count(urls + bool(hook), 'receiver')}; `watchdogd doctor --notify` sends a test."
        )
        yield Check("notify", "ok", detail)
    for receiver in receivers(own) if send else ():
        if failure := receiver.send(Trial(time.time())):
            detail = f"{receiver.name} did not take the test: {failure}."
            yield Check("notify", "fail", detail, "Check its setting.")
        else:
            yield Check("notify", "ok", f"{receiver.name} took the test.")
