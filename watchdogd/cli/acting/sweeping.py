"""The commands that sweep: the daemon, `--scan`, `cancel`, `resend`, `nudge` and `run`."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from watchdogd import config
from watchdogd.cli import options
from watchdogd.cli.output import log, streams
from watchdogd.config.settings import Settings
from watchdogd.core.deciding.plan import Request
from watchdogd.core.errors import WatchdogError
from watchdogd.core.facts.action_log import ActionName, Via
from watchdogd.core.telling.report_json import VERSION, Json, finding_json, healthy_json
from watchdogd.core.telling.reports import Announcement, UnreadableStore
from watchdogd.core.text import short
from watchdogd.modes.scan import Scan, Scanner
from watchdogd.owners.attached.records import fleet_of
from watchdogd.stores.source import Interest
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweeper
from watchdogd.tell.outlets import Outlets, Show

if TYPE_CHECKING:
    from watchdogd.tell.courier import Courier

SCAN_NOTIFIES_FOR = 60.0
"""The longest that a scan goes on for the sake of a receiver that is slow, but works."""


def daemon(report_on_bad_config: bool) -> int:
    from watchdogd.modes.daemon.loop import Daemon

    show = partial(log.show, as_json=options.as_json(), err=False)
    outlets = Outlets(show, streams.warn)
    Daemon(options.flags(), outlets, streams.say, report_on_bad_config=report_on_bad_config).run()
    return 0


@contextmanager
def _sweeper(
    scope: Scope, show: Show, close: Callable[["Courier"], None], *, all_attached: bool = False
) -> Iterator[Sweeper]:
    for warning in config.warnings_about(scope.settings, all_attached=all_attached):
        streams.warn(warning)
    outlets = Outlets(show, streams.warn)
    if scope.records:
        outlets.notify_as(scope.settings)
    sweeper = Sweeper(scope.settings.state_dir, outlets)
    try:
        yield sweeper
    finally:
        sweeper.actor.stop()
        sweeper.answerer.close()
        if outlets.courier:
            close(outlets.courier)


@contextmanager
def _scanning(scope: Scope) -> Iterator[tuple[Sweeper, Callable[[], bool]]]:
    """Also gives whether a signal has come: a scan then still winds up, and says what it did."""
    received: list[int] = []

    def stopping() -> bool:
        return bool(received)

    with _sweeper(scope, _progress, lambda c: c.close(SCAN_NOTIFIES_FOR, stopping)) as sweeper:

        def on_signal(signum: int, frame: object) -> None:
            received.append(signum)
            sweeper.wake.set()

        for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if scope.writes and signal.getsignal(signum) is not signal.SIG_IGN:
                signal.signal(signum, on_signal)
        yield sweeper, stopping


def _progress(told: Announcement | UnreadableStore) -> None:
    for action in told.new_actions if isinstance(told, Announcement) else ():
        if action.new_run_id and not action.new_run_status and action.via is Via.BRIDGE:
            streams.say(f"Resent as {short(action.new_run_id)}; waiting for it to end.")


def _scan_json(scan: Scan) -> Json:
    report: Json = {
        "version": VERSION,
        "stores": [store._asdict() for store in scan.stores],
        "findings": [finding_json(found) | {"standing": stands} for found, stands in scan.findings],
    }
    if scan.healthy is not None:
        report["healthy"] = list(map(healthy_json, scan.healthy))
    return report


def _print(scan: Scan, settings: Settings) -> int:
    if options.as_json():
        streams.write_json(_scan_json(scan))
    else:
        from watchdogd.cli.acting.table import print_scan

        print_scan(scan, settings.stores)
    return scan.exit_status


def scan(thorough: bool, record: bool) -> int:
    settings = config.load(options.flags())
    scope = Scope(settings, records=record or settings.acts, thorough=thorough, sees_programs=True)
    with _scanning(scope) as (sweeper, stopping):
        done = Scanner(sweeper, scope, stopping).scan()
        if scope.writes:
            sweeper.prune(settings, time.time())
        if options.as_json() and not done.stores:
            streams.say(f"No store was found in {', '.join(settings.stores)}.")
        return _print(done, settings)


def act_by_hand(
    step: str,
    run: str,
    even_if_healthy: bool,
    *,
    beside_owner: bool = False,
    cwd: str | None = None,
    text: str | None = None,
    if_unfinished: bool = False,
) -> int:
    from watchdogd.modes.by_hand import by_hand
    from watchdogd.tools.in_force import in_force

    settings = config.load(options.flags(), resends=False)
    # So that a run which `status` shows as a problem is found here too, and as a problem.
    used = in_force(options.flags())
    settings = replace(settings, stores=used.with_all_stores.stores)
    request = Request(
        ActionName(step),
        run,
        even_if_healthy or if_unfinished,
        beside_owner,
        cwd,
        text,
        if_unfinished,
    )
    with _scanning(Scope(settings, records=True)) as (sweeper, stopping):
        return _print(by_hand(sweeper, settings, used.budgets_of, request, stopping), settings)


def supervise(command: tuple[str, ...], linger: float | None, attach: bool) -> int:
    from watchdogd.modes.attach import attached, known_faults
    from watchdogd.modes.run.passthrough import die_by
    from watchdogd.modes.run.supervisor import Supervisor
    from watchdogd.owners.attached.tidy import tidy

    flags = options.flags()
    settings, attach = config.load(flags), attach or flags.preset is not None
    show = partial(log.show, as_json=options.as_json(), err=True)
    notifies = bool(settings.notify.urls or settings.notify.command)
    scope = Scope(settings, records=settings.acts or notifies, sees_programs=True, attaches=attach)
    environment = attached(os.environ, settings.state_dir) if attach else os.environ
    for warning in known_faults(command, settings.state_dir) if attach else ():
        streams.warn(warning)
    with _sweeper(scope, show, lambda courier: courier.close(), all_attached=attach) as sweeper:
        status = Supervisor(sweeper, scope, linger, log.say).run(command, environment)
        if attach:
            tidy(settings.state_dir, sweeper.reader.stores, settings.keep_history, time.time())
    return status if status >= 0 else die_by(-status)


def complete_run(typed: str) -> list[str]:
    """The ids of active and recent runs, spelt as the person began to, and their agents' names."""
    try:
        settings = config.load(options.flags(), resends=False)
    except WatchdogError:
        return []
    _, stores = fleet_of(settings).read(time.time(), Interest(settings.lookback), {})
    ids = {run.run_id for store in stores for run in store.runs if run.run_id.isprintable()}
    spelt = ids if "run-".startswith(typed[:4]) else {each.removeprefix("run-") for each in ids}
    names = {run.agent_name for store in stores for run in store.runs if run.agent_name}
    spelt |= {name for name in names if name.isprintable()}
    return sorted(each for each in spelt if each.startswith(typed))
