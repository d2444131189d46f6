"""What one sweep has concluded about the stores."""

from collections.abc import Sequence
from typing import NamedTuple

from watchdogd.core.facts.model import Store
from watchdogd.core.judging.findings import Case, Finding, Kind
from watchdogd.core.judging.outage import Failures, Outage


class Judgement(NamedTuple):
    now: float
    stores: Sequence[Store]
    cases: Sequence[Case]
    """The runs in scope that are active, recent or followed."""
    findings: Sequence[Finding]
    outage: Outage | None
    failures: Failures | None = None
    moved: frozenset[str] = frozenset()
    """The runs that changed while we looked, or whose bridge has just died. A later sweep tells."""
    is_unsettled: bool = False
    """Some process has just ended, and it is too soon to tell what it has left."""
    set_aside: Sequence[Case] = ()
    """Only in the daemon: the unchanged problems, which are not in `cases` or `findings`.

    Each is as it was when it was last judged, and has the `now` of then.
    """

    @property
    def failed_in_outages(self) -> frozenset[str]:
        return self.failures.in_outages if self.failures else frozenset()

    @property
    def active_cases(self) -> list[Case]:
        """With those that are set aside."""
        return [case for case in (*self.cases, *self.set_aside) if case.run.active]

    @property
    def sdk_stores(self) -> list[Store]:
        return [store for store in self.stores if store.abilities.is_the_sdks]

    def case(self, run_id: str) -> Case | None:
        return next((case for case in self.cases if case.run.run_id == run_id), None)

    def is_part_of_outage(self, finding: Finding) -> bool:
        """Then the outage is reported in its place."""
        failed = finding.kind is Kind.FAILED_RUN
        return bool(self.outage and failed and self.outage.covers(finding.case.run))

    def reported_id(self, finding: Finding) -> str:
        return self.outage.id if self.outage and self.is_part_of_outage(finding) else finding.id
