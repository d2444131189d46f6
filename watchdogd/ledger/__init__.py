"""Our own record of findings and actions. Whatever cannot be done raises LedgerError."""

from watchdogd.core.facts.pauses import pause_on
from watchdogd.ledger.actions import Actions
from watchdogd.ledger.exits import Exits
from watchdogd.ledger.file import LedgerFile
from watchdogd.ledger.findings import Findings
from watchdogd.ledger.observations import Observations
from watchdogd.ledger.outbox import Outbox
from watchdogd.ledger.pauses import Pauses


class Ledger(LedgerFile):
    def __init__(self, state_dir: str, *, writable: bool) -> None:
        super().__init__(state_dir, writable=writable)
        self.actions = Actions(self)
        self.exits = Exits(self)
        self.findings = Findings(self)
        self.observations = Observations(self)
        self.outbox = Outbox(self)
        self.pauses = Pauses(self)

    def is_paused(self, run_id: str, now: float) -> bool:
        pauses = self.pauses.in_force(now)
        return bool(pauses and pause_on(self.actions.about([run_id]).chain(run_id), pauses))

    def prune(self, before: float) -> None:
        """Forget what is old, except about a run that still has a finding."""
        settled = "run_id NOT IN (SELECT substr(id, instr(id, ':') + 1) FROM findings)"
        with self.writing() as db:
            for table, time in (("events", "at"), ("actions", "closed_at"), ("sightings", "at")):
                db.table(table).delete_where(f"{time} < ? AND {settled}", [before])
            db.table("gaps").delete_where("coalesce(ended_at, began_at) < ?", [before])
            db.table("exits").delete_where("ended_at < ?", [before])
            db.table("outbox").delete_where("expires_at < ?", [before])
            db.table("pauses").delete_where("until < ?", [before])
