"""Remembering what can be learned of a run only while its owner lives."""

from collections.abc import Iterable

from watchdogd.core.facts.action_log import ActionLog
from watchdogd.core.facts.model import Run
from watchdogd.core.facts.owners import Sighting
from watchdogd.core.judging.findings import Case
from watchdogd.ledger import Ledger
from watchdogd.owners import processes
from watchdogd.system import system


class Sightings:
    """They are kept in memory, and in the ledger where that can be written."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._known: dict[str, Sighting] = {}
        self._unsaved: set[str] = set()
        self._in_container = not system.sees_every_process()

    def get(self, run_id: str) -> Sighting | None:
        return self._known.get(run_id)

    def recall(self, run_ids: Iterable[str], keep: set[str]) -> None:
        """Load those of `run_ids`, and forget the rest but for `keep`. Raises LedgerError."""
        wanted = set(run_ids)
        self._known = {r: seen for r, seen in self._known.items() if r in wanted or r in keep}
        self._unsaved &= self._known.keys()
        if missing := wanted - self._known.keys():
            self._known |= self._ledger.observations.sightings(missing)

    def save(self) -> None:
        """Raises LedgerError."""
        if self._unsaved and self._ledger.writable:
            self._ledger.observations.add_sightings({r: self._known[r] for r in self._unsaved})
            self._unsaved.clear()

    def add(self, run_id: str, sighting: Sighting) -> None:
        self._known[run_id] = sighting
        self._unsaved.add(run_id)

    def placed(self, run: Run, log: ActionLog) -> Run:
        """With the folder that its relative workspace starts from, if that has been seen."""
        if not run.folder_is_unknown:
            return run
        # A resent run is in the folder of the run that it continues.
        seen = filter(None, map(self.get, log.chain(run.run_id)))
        return run._replace(program_cwd=next((each.cwd for each in seen if each.cwd), None))

    def would_help(self, case: Case) -> bool:
        """A sighting gives a relative workspace its folder, shows that the owner's shells are in
        view of our container, and tells the owner from the process of an earlier turn."""
        run = case.run
        if not run.active or not case.store.abilities.shows_holders or run.run_id in self._known:
            return False
        may_end = (
            case.settings.policy.blocked_owner == "terminate" and run.previous_turn_at is not None
        )
        return run.folder_is_unknown or self._in_container or may_end

    def learn(self, case: Case) -> None:
        """From the case's evidence, if that shows the owner."""
        probable = case.evidence.probable
        # Until there is output, the owner may not have opened the agent's checkpoints yet.
        if probable and (case.evidence.holders.recorded or case.run.trace.last_output_at):
            cwd = processes.working_directory(probable.pid)
            self.add(case.run.run_id, Sighting(case.now, probable.identity, cwd))
