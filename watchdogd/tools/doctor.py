"""Whether a sweep could do its work here: the checks behind `doctor`."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

from watchdogd import config
from watchdogd.actions.probe import probe
from watchdogd.config.settings import Settings
from watchdogd.core.errors import ConfigError, LedgerError, StoreError, cause_and_cure
from watchdogd.core.facts.model import Status
from watchdogd.core.facts.owners import Evidence, Owner
from watchdogd.core.judging.rules.advice import remedy
from watchdogd.core.text import count, scrub, short
from watchdogd.ledger import Ledger
from watchdogd.ledger.causes import write_refusal
from watchdogd.owners.attached.programs import Programs
from watchdogd.owners.attached.records import fleet_of
from watchdogd.owners.holders import Owners
from watchdogd.owners.launch import is_meant_to_be_attached
from watchdogd.stores.fleet import Fleet
from watchdogd.stores.payloads import string
from watchdogd.stores.source import Interest, Source
from watchdogd.system import system
from watchdogd.tell.receivers import receivers
from watchdogd.tools import service_checks
from watchdogd.tools.checks import Check
from watchdogd.tools.in_force import in_force
from watchdogd.tools.status import Board, Lookout

TESTED_SDKS = ("1.1.0",)
KEEPALIVE_WANTED = 300
STORES_LISTED = 5
CHECKPOINTS_FOLDER, JSONL_CHECKPOINTS = "agents", "checkpoints.ndjson"


def run_checks(flags: config.Flags, probe_model: str | None, notify: bool) -> Iterator[Check]:
    used = in_force(flags, any_config=True)
    if used.are_the_daemons:
        # It must still be right, or the daemon's next start fails.
        flags = flags._replace(config=used.settings.file)
    try:
        own = config.load(flags, resends=False)
        receivers(own)
    except ConfigError as error:
        yield from (
            Check("config", "fail", each, "Mend it, and run this again.") for each in error.mistakes
        )
        return
    settings = used.settings if used.are_the_daemons else own
    file = settings.file or f"No file at {config.config_path(flags)}; the defaults apply"
    yield Check("config", "ok", f"{file}. The settings used are {used.whose}.")
    yield service_checks.daemon(used)
    for warning in config.warnings_about(settings):
        yield Check("config", "warn", warning, None)

    fleet = fleet_of(settings, with_starts=False)
    yield from _stores(settings, fleet)
    sources = [source for source in fleet.sources.values() if not source.store.error]
    yield from _permissions(settings, sources)
    board = Lookout(flags, lambda _: None).look(used._replace(settings=settings))
    yield from _attached(settings, board)
    if outage := board.outage:
        yield Check("outage", "warn", f"The service is down. {outage.reason}", outage.advice)
    yield _owners(sources)
    yield _ledger(settings)
    yield _sdk()
    failure = probe(settings.bridge_timeout)
    yield _tried(
        "bridge",
        failure,
        "It starts.",
        "Reinstall cursor-sdk; under systemd, see the comments in the unit.",
        settings,
    )
    yield from service_checks.api_key(flags, used._replace(settings=settings))
    yield from service_checks.notifications(used, own, send=notify)
    yield from _keepalive(sources)
    if probe_model:
        yield _probe(own, probe_model)


def _size(source: Source) -> int:
    """With its agents' checkpoints, which are beside the runs and often much larger."""
    folder = os.path.dirname(os.path.realpath(source.files[0]))
    files = [*source.files, os.path.join(folder, JSONL_CHECKPOINTS)]
    for parent, _, names in os.walk(os.path.join(folder, CHECKPOINTS_FOLDER)):
        files += [os.path.join(parent, name) for name in names]
    size = 0
    for file in files:
        with suppress(OSError):
            size += os.path.getsize(file)
    return size


def _spelt(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def _stores(settings: Settings, fleet: Fleet) -> Iterator[Check]:
    stores, _ = fleet.read(time.time(), Interest(settings.lookback), {})
    for root in fleet.discovery.empty_roots:
        if settings.stores_are_default:
            yield Check("stores", "ok", f"No store in {root} yet. The SDK makes one when it runs.")
        else:
            cure = "Check the path, or run an agent once."
            yield Check("stores", "fail", f"No store in {root}.", cure)
    for store in stores:
        if store.error:
            yield Check("stores", "fail", f"Cannot read {store.path}.", store.error)
    sizes = sorted(
        ((_size(s), s.path) for s in fleet.sources.values() if not s.store.error), reverse=True
    )
    if sizes:
        total = sum(size for size, _ in sizes)
        yield Check(
            "stores",
            "ok",
            f"{count(len(sizes), 'store')}, {_spelt(total)} in all. The largest:",
        )
    for size, path in sizes[:STORES_LISTED]:
        yield Check("stores", "ok", f"{_spelt(size)} {path}")


def _permissions(settings: Settings, sources: list[Source]) -> Iterator[Check]:
    files = [source.files[0] for source in sources if source.abilities.takes_outside_writes]
    status = "fail" if settings.acts else "warn"
    if others := [file for file in files if os.stat(file).st_uid != os.geteuid()]:
        detail = f"Another user's stores can only be reported: {others[0]}, of {len(others)}."
        yield Check("permissions", status, detail, "Run watchdogd as the user who owns the stores.")
    elif fixed := [file for file in files if not os.access(file, os.W_OK)]:
        detail = f"{count(len(fixed), 'read-only store')} can only be reported, such as {fixed[0]}."
        yield Check(
            "permissions",
            status,
            detail,
            "Mount it writable, or add it to the unit's ReadWritePaths.",
        )
    elif files:
        yield Check("permissions", "ok", "Every SQLite store is this user's, and writable.")


def _attached(settings: Settings, board: Board) -> Iterator[Check]:
    programs = Programs(settings.state_dir)
    attached = programs.look()
    if unreadable := programs.records.unreadable:
        detail = f"{count(len(unreadable), 'record')} cannot be read, such as {unreadable[0]}."
        cure = "If the attach file is newer than this watchdogd, upgrade watchdogd."
        yield Check("attach", "warn", detail, cure)
    for finding in board.processes:
        status = "fail" if finding.is_problem else "warn"
        yield Check("attach", status, f"{finding.run_id}: {finding.reason}", finding.advice)
    cases = [line.case for line in board.lines if line.case.run.status is Status.RUNNING]
    others = [case for case in cases if not case.own_attachment and not case.failed_to_attach]
    owners = Owners().of([(case.store, case.run) for case in others])
    bare = [
        (run_id, evidence)
        for (_, run_id), evidence in owners.items()
        if evidence.owner is not Owner.GONE and not _is_meant_to_be_attached(evidence)
    ]
    if bare:
        run_id, evidence = bare[0]
        detail = (
            f"The program of {count(len(bare), 'active run')} is not attached, and would stay "
            f"blocked after a cancel; such as {short(run_id)}, where {evidence.why}."
        )
        yield Check("attach", "warn", detail, "Start it with `watchdogd attach -- COMMAND`.")
    elif not board.processes:
        living = {record.program for record in attached.all if record.awaited_run}
        yield Check(
            "attach",
            "ok",
            f"{count(len(living), 'attached program')} at work, and none that is not attached.",
        )


def _is_meant_to_be_attached(evidence: Evidence) -> bool:
    owners = [evidence.probable] if evidence.probable else evidence.suspects
    return bool(owners) and all(map(is_meant_to_be_attached, owners))


def _owners(sources: list[Source]) -> Check:
    unseen = (
        s for s in sources if not s.abilities.shows_holders or system.is_networked(s.files[0])
    )
    if remote := [source.path for source in unseen]:
        detail = f"Owners cannot be seen in a JSONL store or on a network file system: {remote[0]}."
        return Check("owners", "warn", detail, "Use a SQLite store on a local disk where you can.")
    if not system.sees_every_process():
        detail = "Some processes are out of view, as in a container, and cannot be terminated."
        return Check(
            "owners",
            "warn",
            detail,
            "For terminate, share the PID namespace (shareProcessNamespace).",
        )
    return Check("owners", "ok", "This user's processes are in view.")


def _ledger(settings: Settings) -> Check:
    ledger = Ledger(settings.state_dir, writable=False)
    try:
        actions = ledger.actions.count()
    except LedgerError as error:
        return Check("ledger", "fail", "It cannot be read, so no action will be taken.", str(error))
    if refusal := write_refusal(ledger.path):
        detail = f"{ledger.path} is not writable: {cause_and_cure(refusal)}"
        return Check("ledger", "fail", detail, "Mend that, or choose another --state-dir.")
    return Check("ledger", "ok", f"{count(actions, 'action')} recorded in {ledger.path}.")


def _sdk() -> Check:
    cure = f"pip install cursor-sdk=={TESTED_SDKS[-1]}"
    try:
        version = metadata.version("cursor-sdk")
    except metadata.PackageNotFoundError:
        return Check(
            "sdk", "fail", "cursor-sdk is not installed, so runs can only be reported.", cure
        )
    if version not in TESTED_SDKS:
        return Check("sdk", "warn", f"cursor-sdk {version} is untested with this watchdogd.", cure)
    return Check("sdk", "ok", f"cursor-sdk {version}, which is tested.")


def _tried(name: str, failure: str | None, well: str, cure: str, settings: Settings) -> Check:
    return (
        Check(name, "fail", scrub(failure, settings.secrets), cure)
        if failure
        else Check(name, "ok", well)
    )


def _keepalive(sources: list[Source]) -> Iterator[Check]:
    failed = 0
    for source in sources:
        with suppress(StoreError):
            failed += sum("deadline_exceeded" in string(row.error) for row in source.rows())
    if not failed or (seconds := system.keepalive_seconds()) is None:
        return
    detail = (
        f"{count(failed, 'run')} failed on a deadline, and TCP keepalive starts after {seconds}s."
    )
    if seconds > KEEPALIVE_WANTED:
        cure = (
            f"To keep a NAT from dropping it: sysctl net.ipv4.tcp_keepalive_time={KEEPALIVE_WANTED}"
        )
        yield Check("keepalive", "warn", detail, cure)
    else:
        yield Check("keepalive", "ok", detail)


def _probe(settings: Settings, model: str) -> Check:
    key = settings.api_keys.get(settings.general.resend.api_key_file)
    if key is None:
        return Check(
            "probe", "fail", "There is no API key.", "Set CURSOR_API_KEY or resend.api_key_file."
        )
    failure = probe(settings.bridge_timeout, key, model)
    cure = remedy(failure) or "Check the key, the --model and the network, and try again."
    return _tried("probe", failure, f"The model {model} answered.", cure, settings)
