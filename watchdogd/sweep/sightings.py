"""Remembering what can be learned of a run only while its owner lives."""

from collections.abc import Iterable
from contextlib import suppress

from watchdogd.core.errors import LedgerError
from watchdogd.core.findings import Case
from watchdogd.core.owners import Sighting
from watchdogd.ledger import Ledger
from watchdogd.owners import processes


class Sightings:
    """They are kept in the ledger where it can be written, and in memory in any case.

    A ledger that fails is told of by the sweep, which then takes no action.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._known: dict[str, Sighting] = {}
        self._unsaved: set[str] = set()
        self._in_container = not processes.sees_every_process()

    def get(self, run_id: str) -> Sighting | None:
        return self._known.get(run_id)

    def recall(self, run_ids: Iterable[str]) -> None:
        """Have those of these runs at hand, and no others."""
        wanted = set(run_ids)
        self._known = {run_id: self._known[run_id] for run_id in wanted & self._known.keys()}
        self._unsaved &= wanted
        with suppress(LedgerError):
            if missing := wanted - self._known.keys():
                self._known |= self._ledger.sightings(missing)
            self._save()

    def add(self, run_id: str, sighting: Sighting) -> None:
        self._known[run_id] = sighting
        self._unsaved.add(run_id)
        with suppress(LedgerError):
            self._save()

    def _save(self) -> None:
        for run_id in list(self._unsaved) if self._ledger.writable else ():
            self._ledger.sighted(run_id, self._known[run_id])
            self._unsaved.remove(run_id)

    def would_help(self, case: Case) -> bool:
        """A sighting gives a relative workspace its folder, shows that the owner's shells are in
        view of our container, and tells the owner from the process of an earlier turn."""
        run = case.run
        if not run.active or case.store.jsonl or run.run_id in self._known:
            return False
        may_end = (
            case.settings.policy.blocked_owner == "terminate" and run.previous_turn_at is not None
        )
        return run.folder_is_unknown or self._in_container or may_end

    def learn(self, case: Case) -> None:
        """From the case's evidence, if that shows the owner."""
        driver = case.evidence.driver
        # Until there is output, the owner may not have opened the agent's checkpoints yet.
        if driver and (case.evidence.holders.recorded or case.run.trace.last_output_at):
            cwd = processes.working_directory(driver.pid)
            self.add(case.run.run_id, Sighting(case.now, driver.identity, cwd))
