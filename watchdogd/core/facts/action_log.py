"""What the ledger says was done, as the rules and the gate see it."""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from watchdogd.core.settings import PolicyKey

LONGEST_RESULT = 2000
"""Of a resent run, in the ledger."""


class ActionName(StrEnum):
    CANCEL = "cancel"
    TERMINATE = "terminate"
    RESEND = "resend"
    NUDGE = "nudge"
    PROBE = "probe"


class Via(StrEnum):
    """Who calls the SDK."""

    BRIDGE = "bridge"
    PROGRAM = "program"


class Outcome(StrEnum):
    DONE = "done"
    HELD = "held"
    CALLED_OFF = "called_off"
    FAILED = "failed"


class Verdict(StrEnum):
    """What a probe found, beside the failure of the job that it was sent for."""

    WORKS = "works"
    FAILS_ALIKE = "fails_alike"
    FAILS_OTHERWISE = "fails_otherwise"
    NO_ANSWER = "no_answer"


class Result(NamedTuple):
    """How an action went. The fields are those of `Action`."""

    outcome: Outcome
    reason: str
    owner_released: bool | None = None
    new_run_id: str | None = None
    new_run_status: str | None = None
    new_run_result: str | None = None
    verdict: Verdict | None = None


class Action(NamedTuple):
    """One row of the ledger: an intent first, and later its outcome."""

    run_id: str
    agent_id: str
    store: str
    name: ActionName
    try_number: int
    """Counts the tries of this step on this run, those that came to nothing included."""
    started_at: float
    policy_key: PolicyKey = "stuck"
    due_at: float = 0.0
    """When the run's budget ran out, or it failed."""
    by_hand: bool = False
    owes_resend: bool = False
    attempts_used: int = 0
    """For a resend: how many attempts the chain has used, this one included if it counts."""
    is_early: bool = False
    """It is the cancel or the resend that `budgets.early` allows a job."""
    trouble: str | None = None
    """For a probe: names the model, the key and the error that it answers for."""
    seconds_so_far: float = 0.0
    calls_so_far: int = 0
    """What the run's chain had used, up to this action."""
    checkpoint_at: float | None = None
    """When the chain had last saved a checkpoint, at the earliest. None if it had saved none."""
    beside_owner: bool = False
    """Whether the run's program may still have been alive."""
    owner: str | None = None
    """The identity of the process that was certainly the owner, or the attached program's name."""
    via: Via = Via.BRIDGE
    claim: str = ""
    """Names its worker. The cancels of one batch have the same."""
    id: int = 0
    committed: bool = False
    """Set just before the step takes effect. Without it, nothing happened."""
    outcome: Outcome | None = None
    reason: str = ""
    owner_released: bool | None = None
    new_run_id: str | None = None
    new_run_status: str | None = None
    new_run_result: str | None = None
    verdict: Verdict | None = None
    stopped_by: str | None = None
    """Why we cancelled the resent run ourselves: `shutdown` or `max_duration`."""
    closed_at: float | None = None
    """When the worker was finished, bridge and all."""
    told: int = 0
    """How much of its `progress` has been announced."""

    @property
    def progress(self) -> int:
        """1 once it has an outcome, and 2 once its resent run has ended."""
        if self.open and self.new_run_id is None:
            return 0
        return 2 if self.new_run_status else 1

    @property
    def open(self) -> bool:
        return self.closed_at is None

    @property
    def under_way(self) -> bool:
        """Still changing its run. A resend that has started no longer is, and a probe never is."""
        return self.progress == 0 and self.name is not ActionName.PROBE


class ActionLog:
    """The part of the ledger that one sweep needs: what is recent, unfinished or about its runs."""

    def __init__(self, actions: Iterable[Action] = (), last_id: int = 0) -> None:
        self.actions = list(actions)
        self.last_id = last_id
        """Of the whole ledger, when this was read."""
        self.open = [action for action in self.actions if action.open]
        self._by_run: defaultdict[str, list[Action]] = defaultdict(list)
        self._resends: dict[str, Action] = {}
        self.probes = [action for action in self.actions if action.name is ActionName.PROBE]
        for action in self.actions:
            self._by_run[action.run_id].append(action)
            if action.new_run_id:
                self._resends[action.new_run_id] = action

    def plus(self, actions: Iterable[Action]) -> "ActionLog":
        return ActionLog([*self.actions, *actions], self.last_id)

    def on(self, run_id: str, step: ActionName | None = None) -> list[Action]:
        actions = self._by_run.get(run_id)
        return [action for action in actions if step in (None, action.name)] if actions else []

    def done(self, run_id: str, step: ActionName) -> Action | None:
        return next((a for a in reversed(self.on(run_id, step)) if a.outcome is Outcome.DONE), None)

    def resend_behind(self, run_id: str) -> Action | None:
        """The resend that started this run."""
        return self._resends.get(run_id)

    def attempts_used(self, run_id: str) -> int:
        """How many attempts led to this run. One that our own shutdown cut short is not counted."""
        resend = self.resend_behind(run_id)
        return resend.attempts_used - (resend.stopped_by == "shutdown") if resend else 0

    def nudges(self, run_id: str) -> list[Action]:
        """Those that the SDK was given, whatever it answered."""
        tries = self.on(run_id, ActionName.NUDGE)
        return [each for each in tries if each.committed and each.outcome is not Outcome.CALLED_OFF]

    def outage_met_at(self, run_id: str) -> float | None:
        """When the chain first failed, of the tries that led here and used no attempt."""
        began = None
        for link in reversed(self.chain(run_id)):
            resend = self.resend_behind(link)
            if resend is None or not self.is_outage_try(resend):
                break
            began = resend.due_at
        return began

    def shows_outage(self, probe: Action) -> bool:
        """A probe that gets no answer cannot end an outage, although it cannot begin one."""
        earlier = (each for each in reversed(self.probes) if each.id <= probe.id)
        verdicts = (each.verdict for each in earlier if each.trouble == probe.trouble)
        told = next((each for each in verdicts if each not in (None, Verdict.NO_ANSWER)), None)
        return told is Verdict.FAILS_ALIKE

    def is_outage_try(self, resend: Action) -> bool:
        return resend.attempts_used == self.attempts_used(resend.run_id) and not resend.is_early

    def was_cancelled_early(self, run_id: str) -> bool:
        cancel = self.done(run_id, ActionName.CANCEL)
        return cancel is not None and cancel.is_early

    def seconds_kept_before(self, run_id: str, started_at: float) -> float:
        """For how long the earlier runs of its chain waited, from an ending to the next run."""
        seconds = 0.0
        for resend in filter(None, map(self.resend_behind, self.chain(run_id))):
            cancel = self.done(resend.run_id, ActionName.CANCEL)
            resent_at = min(resend.closed_at or started_at, started_at)
            seconds += resent_at - (cancel.started_at if cancel else resend.due_at)
        return seconds

    def chain(self, run_id: str) -> list[str]:
        """The runs that resends link to this one, oldest first."""
        runs = [run_id]
        if run_id not in self._by_run and run_id not in self._resends:
            return runs
        while (resend := self.resend_behind(runs[0])) and resend.run_id not in runs:
            runs.insert(0, resend.run_id)
        while (resend := self.done(runs[-1], ActionName.RESEND)) and resend.new_run_id not in runs:
            runs.append(resend.new_run_id or "")
        return runs

    def resends_before(self, run_id: str) -> int:
        """How many led to this run, whether or not they used an attempt."""
        return self.chain(run_id).index(run_id)

    def since_checkpoint(self, run_id: str, checkpoint_at: float | None) -> list[str]:
        """This run and those before it, back to the one that saved the chain's last checkpoint."""
        runs = [run_id]
        while (resend := self.resend_behind(runs[0])) and resend.run_id not in runs:
            if resend.checkpoint_at != checkpoint_at:
                break
            runs.insert(0, resend.run_id)
        return runs

    def interruption(self, run_id: str) -> Action | None:
        """The action of ours that cancelled this run, if one did."""
        resend = self.resend_behind(run_id)
        if resend and resend.stopped_by == "shutdown":
            return resend
        return self.done(run_id, ActionName.CANCEL)

    def owes_resend(self, run_id: str) -> bool:
        cancel = self.interruption(run_id)
        if cancel is None or self.done(run_id, ActionName.RESEND):
            return False
        return cancel.owes_resend or any(
            a.owes_resend for a in self.on(run_id, ActionName.TERMINATE)
        )

    def followed(self) -> dict[str, frozenset[str]]:
        """By store, the runs that are read in full and judged, however long ago they ended."""
        runs: defaultdict[str, set[str]] = defaultdict(set)
        for action in self.actions:
            if action.open or action.owner_released is False or self.owes_resend(action.run_id):
                runs[action.store].add(action.run_id)
            if action.new_run_id and (
                not action.new_run_status or self.owes_resend(action.new_run_id)
            ):
                runs[action.store].add(action.new_run_id)
        return {store: frozenset(ids) for store, ids in runs.items()}
