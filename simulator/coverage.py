"""How often each feature met each fault, so that a hole shows."""

from collections import Counter
from collections.abc import Callable

from rich import box
from rich.console import Group
from rich.table import Table

from fixtures import sdks
from simulator import scenario as kinds
from simulator.history import History, JobHistory
from simulator.scenario import NEWEST_SDK, Scenario

NO_FAULT = "no fault"
FAULTS = (
    *(NO_FAULT, *kinds.OF_THE_SERVICE, *kinds.KILLS, *kinds.STOPS),
    *(*kinds.OF_WATCHDOGD, *kinds.BEFORE_A_RUN),
)
ENOUGH = 5
_COLUMNS = 13
"""Of one table, so that it fits a terminal."""

Feature = Callable[[Scenario, JobHistory], object]

_IN_TYPESCRIPT: dict[str, Feature] = {
    "TypeScript 1.5.3": lambda s, _: s.sdk == NEWEST_SDK,
    "TypeScript 1.0.35": lambda s, _: s.sdk == "ts-1.0.35",
    "reused options": lambda _, j: j.job.options == "reused",
    "tools of a send": lambda _, j: j.job.has_own_tools,
    "slow callback": lambda _, j: j.job.callbacks == "slow",
    "steer": lambda _, j: j.job.steers,
    "summary": lambda _, j: j.job.is_summary,
}
FEATURES: dict[str, Feature] = {
    "Python, sync": lambda s, _: s.sdk == sdks.CURRENT and not s.uses_asyncio,
    "Python, asyncio": lambda s, _: s.uses_asyncio,
    **_IN_TYPESCRIPT,
    "HTTP/1.1": lambda s, _: not s.uses_http2,
    "HTTP/2": lambda s, _: s.uses_http2,
    "policy resend": lambda s, _: s.policy == "resend",
    "policy cancel": lambda s, _: s.policy == "cancel",
    "policy report": lambda s, _: s.policy == "report",
    "max_wait": lambda s, _: s.has_max_wait,
    "early": lambda s, _: s.has_early,
    "several agents": lambda s, _: len(s.agents) > 1,
    "a later job": lambda _, j: j.job != j.agent.jobs[0],
    "resumed agent": lambda _, j: j.agent.is_resumed,
    "class of options": lambda _, j: j.job.options == "class",
    "mode": lambda _, j: j.job.mode or j.agent.mode,
    "model": lambda _, j: j.job.model,
    "image": lambda _, j: j.job.has_image,
    "few tools": lambda _, j: j.agent.has_few_tools,
    "custom tool": lambda _, j: j.job.has_step("tool"),
    "shell": lambda _, j: j.job.has_step("shell"),
    "hook": lambda _, j: j.agent.has_hook and j.job.has_step("write"),
    "slow work": lambda _, j: j.job.has_slow_work,
    "callbacks": lambda _, j: j.job.callbacks,
    "stream read in part": lambda _, j: j.job.reads == "part",
    "stream not read": lambda _, j: j.job.reads == "none",
    "getRun": lambda _, j: j.job.lookup == "get",
    "listRuns": lambda _, j: j.job.lookup == "list",
    "cancel": lambda _, j: j.job.gives_up and j.job.gives_up.how.startswith("cancel"),
    "close": lambda _, j: j.job.gives_up and not j.job.gives_up.how.startswith("cancel"),
    "own deadline": lambda _, j: j.job.gives_up_at_deadline,
    "own retry": lambda _, j: j.job.retries,
}


def can_meet(feature: str, fault: str) -> bool:
    """Only a policy that acts has workers, and only Python has a bridge."""
    if feature == "policy report" and fault in kinds.OF_A_WORKER:
        return False
    return not (feature in _IN_TYPESCRIPT and fault in kinds.ONLY_IN_PYTHON)


class Coverage:
    """Counts jobs. Only a fault that really happened counts, for the job that it happened in."""

    def __init__(self) -> None:
        self.meetings: Counter[tuple[str, str]] = Counter()

    def add(self, history: History) -> None:
        scenario = history.scenario
        # Under a policy that does not try again, this fault ends the program before its first job.
        if scenario.first_fault and not history.jobs():
            self.meetings[f"policy {scenario.policy}", scenario.first_fault] += 1
        for job in history.jobs():
            faults = {each.kind for each in history.mishaps if each.job in (job.name, None)}
            features = [name for name, has in FEATURES.items() if has(history.scenario, job)]
            for fault in faults if history.mishaps else {NO_FAULT}:
                self.meetings.update((feature, fault) for feature in features)

    def report(self) -> Group:
        pairs = [(f, fault) for f in FEATURES for fault in FAULTS if can_meet(f, fault)]
        holes = sum(self.meetings[pair] < ENOUGH for pair in pairs)
        return Group(
            "In how many jobs each feature met each fault. A dash means that they cannot meet.",
            *(self._table(first) for first in range(0, len(FAULTS), _COLUMNS)),
            f"{holes} of {len(pairs)} pairs met under {ENOUGH} times. "
            "It takes about 2,000 scenarios to leave none.",
        )

    def _table(self, first: int) -> Table:
        faults = dict(enumerate(FAULTS[first : first + _COLUMNS], first))
        key = ", ".join(f"{number} {fault}" for number, fault in faults.items())
        table = Table(box=box.SIMPLE_HEAD, caption=key, caption_justify="left", padding=0)
        table.add_column("Feature", no_wrap=True)
        for number in faults:
            table.add_column(str(number), justify="right")
        for feature in FEATURES:
            table.add_row(feature, *(self._cell(feature, fault) for fault in faults.values()))
        return table

    def _cell(self, feature: str, fault: str) -> str:
        if not can_meet(feature, fault):
            return "-"
        count = self.meetings[feature, fault]
        return str(count) if count >= ENOUGH else f"[bold red]{count}"
