"""The commands that sweep: the daemon, `--scan`, `cancel`, `resend` and `run`."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from watchdogd import config
from watchdogd.cli import log, options, streams
from watchdogd.config.settings import Settings
from watchdogd.core.action_log import ActionName
from watchdogd.core.errors import WatchdogError
from watchdogd.core.plan import Request
from watchdogd.core.report import Json
from watchdogd.core.text import short
from watchdogd.modes.scan import Scan, Scanner
from watchdogd.stores.fleet import Fleet
from watchdogd.sweep.sweeper import Sweeper
from watchdogd.tell.outlets import Outlets, Show


def daemon(report_on_bad_config: bool) -> int:
    from watchdogd.modes.daemon.loop import Daemon

    show = partial(log.show, as_json=options.as_json(), err=False)
    outlets = Outlets(show, streams.warn)
    Daemon(options.flags(), outlets, streams.say, report_on_bad_config=report_on_bad_config).run()
    return 0


@contextmanager
def _sweeper(settings: Settings, show: Show, *, record: bool) -> Iterator[Sweeper]:
    for warning in config.warnings_about(settings):
        streams.warn(warning)
    outlets = Outlets(show, streams.warn)
    if record:
        outlets.notify_as(settings)
    sweeper = Sweeper(settings, outlets, record=record)
    try:
        yield sweeper
    finally:
        sweeper.stop()
        outlets.close()


def _stop_on_signal(sweeper: Sweeper) -> Callable[[], bool]:
    """So that a scan that is interrupted still winds up its actions and says what it did."""
    received = []

    def on_signal(signum: int, frame: object) -> None:
        received.append(signum)
        sweeper.wake.set()

    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if sweeper.ledger.writable and signal.getsignal(signum) is not signal.SIG_IGN:
            signal.signal(signum, on_signal)
    return lambda: bool(received)


def _progress(event: Json, fresh: list[Json]) -> None:
    for action in fresh:
        if action.get("new_run_id") and not action.get("new_run_status"):
            streams.say(f"Resent as {short(action['new_run_id'])}; waiting for it to end.")


def _print(scan: Scan, settings: Settings) -> int:
    if options.as_json():
        streams.write_json(scan.report)
    else:
        from watchdogd.cli.table import print_scan

        print_scan(scan.report, settings.stores)
    return scan.exit_status


def scan(healthy_too: bool, record: bool) -> int:
    settings = config.load(options.flags())
    record = record or settings.acts
    with _sweeper(settings, _progress, record=record) as sweeper:
        done = Scanner(sweeper, _stop_on_signal(sweeper)).scan(healthy_too=healthy_too)
        if record:
            sweeper.prune(time.time())
        if options.as_json() and not done.report["stores"]:
            streams.say(f"No store was found in {', '.join(settings.stores)}.")
        return _print(done, settings)


def by_hand(
    step: str,
    run: str,
    even_if_healthy: bool,
    *,
    beside_owner: bool = False,
    cwd: str | None = None,
) -> int:
    from watchdogd.modes import by_hand as manual

    settings = config.load(options.flags(), resends=False)
    request = Request(ActionName(step), run, even_if_healthy, beside_owner, cwd)
    with _sweeper(settings, _progress, record=True) as sweeper:
        return _print(manual.by_hand(sweeper, request, _stop_on_signal(sweeper)), settings)


def supervise(command: tuple[str, ...], linger: float | None) -> int:
    from watchdogd.modes.run.passthrough import die_by
    from watchdogd.modes.run.supervisor import Supervisor

    settings = config.load(options.flags())
    show = partial(log.show, as_json=options.as_json(), err=True)
    notifies = bool(settings.notify.urls or settings.notify.command)
    with _sweeper(settings, show, record=settings.acts or notifies) as sweeper:
        status = Supervisor(sweeper, linger, streams.say).run(command)
    return status if status >= 0 else die_by(-status)


def complete_run(typed: str) -> list[str]:
    """The ids of active and recent runs, spelt as the person began to."""
    try:
        settings = config.load(options.flags(), resends=False)
    except WatchdogError:
        return []
    _, stores = Fleet(settings.stores).read(time.time(), settings.lookback, {})
    ids = {run.run_id for store in stores for run in store.runs if run.run_id.isprintable()}
    spelt = ids if "run-".startswith(typed[:4]) else {each.removeprefix("run-") for each in ids}
    return sorted(each for each in spelt if each.startswith(typed))
