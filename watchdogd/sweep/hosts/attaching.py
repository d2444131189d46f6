"""Programs that were meant to be attached and are not, or that are and have lost their files."""

from collections.abc import Iterator

from watchdogd.core.facts.attachment import Presence
from watchdogd.core.facts.owners import Process
from watchdogd.core.judging import processes as found
from watchdogd.core.judging.findings import Case, Finding
from watchdogd.core.judging.processes import Why
from watchdogd.owners import launch, processes
from watchdogd.sweep.hosts.look import Look

_WARNING_REMEDY = "watchdogd cannot recover that work, so give it a timeout of your own."


class Attaching:
    def __init__(self) -> None:
        self.failed_runs: set[str] = set()
        self._attached_runs: set[str] = set()
        self._unprotected: dict[Process, tuple[str, Why]] = {}
        """Each with its folder."""

    def note(self, owner: Process, case: Case, look: Look) -> None:
        """Once for each run."""
        run, scope, table = case.run, look.scope, look.snapshot.processes
        if case.own_attachment:
            self._attached_runs.add(run.run_id)
            return
        if _is_attached(owner, look) or case.log.resend_behind(run.run_id):
            return
        if scope.attaches or table.ask_once(launch.is_meant_to_be_attached, owner):
            self.failed_runs.add(run.run_id)
            if owner not in self._unprotected:
                why = launch.why_not_attached(owner, scope.settings.state_dir)
                self._unprotected[owner] = (run.folder, why)

    def findings(self, look: Look) -> Iterator[Finding]:
        self.failed_runs &= look.run_ids
        self._attached_runs &= look.run_ids
        self._unprotected = {
            process: folder_and_why
            for process, folder_and_why in self._unprotected.items()
            if processes.still(process) and not _is_attached(process, look)
        }
        for process, (folder, why) in self._unprotected.items():
            yield found.unprotected(look.case_of(process, folder), why)
        yield from _warnings(look)
        out_of_reach = (*self._lost_sockets(look), *_lost_stores(look))
        yield from {finding.id: finding for finding in out_of_reach}.values()

    def _lost_sockets(self, look: Look) -> Iterator[Finding]:
        for case in (each for each in look.cases if each.run.run_id in self._attached_runs):
            run, record, owner = case.run, case.own_attachment, look.owners.get(case.run.run_id)
            if not run.active or run.trace.end:
                continue
            if record and (record.presence is not Presence.UNKNOWN or record.given_up):
                continue
            if owner and processes.still(owner) and look.settling.has_lasted(run.run_id):
                yield found.lost_socket(look.case_of(owner, run.folder))


def _is_attached(process: Process, look: Look) -> bool:
    return any(each.process == process for each in look.hosts) or any(
        each.process == process for each in look.snapshot.attached.all
    )


def _warnings(look: Look) -> Iterator[Finding]:
    for host in look.hosts:
        # Under `run` it is said even of a program that has ended before we looked.
        if host.warnings and (host.process or look.scope.mark):
            process = host.process or Process(host.pid, 0, host.saved_at)
            why = Why("; ".join(host.warnings), _WARNING_REMEDY)
            yield found.unprotected(look.case_of(process, host.cwd), why)


def _lost_stores(look: Look) -> Iterator[Finding]:
    for record in look.snapshot.attached.all:
        if record.has_lost_store and record.awaited_run and look.scope.mark in (None, record.mark):
            process = record.process or Process(record.pid, 0, record.saved_at)
            yield found.lost_store(look.case_of(process, record.cwd))
