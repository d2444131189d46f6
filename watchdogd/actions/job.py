"""Actions as their worker sees them: the run, the ledger row, and the looks before acting."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from watchdogd.actions import results
from watchdogd.actions.order import Assignment, Order
from watchdogd.core.deciding.briefing import briefed, calls_since
from watchdogd.core.errors import StoreError
from watchdogd.core.facts.action_log import ActionName, Outcome, Result
from watchdogd.core.facts.model import Run, Store
from watchdogd.core.facts.owners import Evidence, Owner
from watchdogd.core.judging.rules.loops import is_same_loop
from watchdogd.core.text import scrub, span
from watchdogd.ledger import Ledger
from watchdogd.owners import processes
from watchdogd.owners.holders import Owners, RunKey
from watchdogd.stores.fleet import is_start, source_at
from watchdogd.stores.source import Interest, of_history

STOPPING = "watchdogd was stopping."


# Not Exceptions: they are raised from signal handlers, and must pass the SDK's own `except`s.
class CalledOff(BaseException):
    pass


class Hung(BaseException):
    pass


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    def expire(signum: int, frame: FrameType | None) -> None:
        raise Hung(f"the SDK's bridge did not answer within {span(seconds)}")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Batch:
    """What the jobs of one worker share."""

    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.ledger = Ledger(assignment.state_dir, writable=True)
        self.jobs = [Job(order, self) for order in assignment.orders]
        self.stopping = False
        self.may_interrupt = False
        self.bridge_is_hung = False
        self._evidence: dict[RunKey, Evidence] = {}

    def on_stop(self, signum: int, frame: FrameType | None) -> None:
        self.stopping = True
        if self.may_interrupt:
            self.may_interrupt = False
            raise CalledOff(STOPPING)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Within it, a stop raises CalledOff at once, until an action is committed."""
        self.may_interrupt = True
        try:
            if self.stopping:
                raise CalledOff(STOPPING)
            yield
        finally:
            self.may_interrupt = False

    def clean(self, text: object) -> str:
        """One line, and not the whole of a bridge's stack trace."""
        return scrub(" ".join(str(text).split()), self.assignment.secrets, 400)

    def evidence(self, job: "Job") -> Evidence:
        """The holders of a store are looked at once, when the turn of its first job comes."""
        key = (job.action.store, job.action.run_id)
        if key not in self._evidence:
            neighbours = (each for each in self.jobs if each.action.store == job.action.store)
            stores = ((each.read(), each.action.run_id) for each in neighbours)
            asked = [(store, run) for store, run_id in stores if (run := store.run(run_id))]
            self._evidence |= Owners().observe_once(asked)
        if key not in self._evidence:
            raise CalledOff("The run is no longer in its store.")
        return self._evidence[key]


class Job:
    """One action."""

    def __init__(self, order: Order, batch: Batch) -> None:
        self.order = order
        self.action = order.action
        self.batch = batch
        self.followed = frozenset({order.action.run_id})
        self.committed = False
        self.result: Result | None = None
        self.crash: str | None = None
        """What went wrong after it was committed. Only the store can say then, and is asked."""
        self._source = source_at(order.action.store)

    @property
    def is_over(self) -> bool:
        return self.result is not None or self.crash is not None

    def attempt(self, step: Callable[["Job"], Result | None]) -> None:
        """Whatever goes wrong in `step` ends this job, and no other."""
        try:
            self.result = step(self)
        except (CalledOff, Exception, Hung) as error:
            self.batch.bridge_is_hung |= isinstance(error, Hung)
            self.give_up(error)

    def give_up(self, error: BaseException) -> None:
        cause = self.batch.clean(error) or type(error).__name__
        if isinstance(error, CalledOff):
            self.result = Result(Outcome.CALLED_OFF, str(error))
        elif self.committed:
            self.crash = cause
        else:
            self.result = results.failure(self.action.name, cause)

    def read(self) -> Store:
        self._source.expire()
        interest = Interest(0.0, self.followed, only_followed=True)
        if self.order.loop_since is not None:
            interest = interest._replace(text_after=self.order.settings.budgets.loop)
        return self._source.read(time.time(), interest)

    def store(self) -> Store:
        # The record of a call goes when the call returns, and is then a store with no runs.
        if (store := self.read()).error and not is_start(self.action.store):
            raise StoreError(f"the store cannot be read. {store.error}")
        return store

    def run(self) -> Run:
        if (run := self.store().run(self.action.run_id)) is None:
            raise CalledOff("The run is no longer in its store.")
        return run

    def unchanged(self) -> Run:
        """The run, if it is still as it was judged."""
        run = self.run()
        if not run.is_latest and not run.active:
            raise CalledOff("The agent has had a newer turn, so it was left alone.")
        if self.order.fingerprint not in (None, run.fingerprint):
            now = "woke up" if run.active else f"changed, and is now {run.status}"
            raise CalledOff(f"The run {now}, so it was left alone.")
        since, must_be_sure = self.order.loop_since, self.action.name is not ActionName.NUDGE
        if since is not None and not is_same_loop(run, since, must_be_sure=must_be_sure):
            raise CalledOff("The run has done something new, so it was left alone.")
        return run

    def resend_prompt(self) -> str:
        """With what the model cannot know from its checkpoint. Raises StoreError."""
        calls, reading = [], of_history(time.time())
        for run_id in self.order.unsaved_runs:
            events = (event for _, event in self._source.events([run_id], reading))
            calls += calls_since(self.action.checkpoint_at, events)
        record = self.order.driver.record
        late = record.late_results if record else ()
        return briefed(
            self.order.settings.resend.prompt, calls, late, self.batch.assignment.secrets
        )

    def check_owner(self) -> Evidence:
        """A fresh look at the owner, who must be no more alive than when it was judged."""
        judged, evidence = self.order.evidence, self.batch.evidence(self)
        if evidence.holders.unlocked:
            raise CalledOff("A process has the store open without its locks.")
        if any(now.stopped for now in map(processes.still, evidence.suspects) if now):
            raise CalledOff("The run's program has been stopped, as in a debugger.")
        if judged.owner is Owner.GONE and not judged.is_proven and evidence.owner is Owner.ALIVE:
            raise CalledOff(f"The run's program is there after all: {evidence.why}.")
        return evidence

    def commit(self) -> Run:
        """The last thing before acting. The write is slow, so the last look comes after it."""
        self.record_commit()
        run = self.unchanged()
        self.committed = True
        return run

    def record_commit(self) -> None:
        self.batch.may_interrupt = False
        if self.batch.stopping:
            raise CalledOff(STOPPING)
        ledger = self.batch.ledger
        # In one transaction, so that once `pause` has returned no other action is committed.
        with ledger.writing():
            if not self.action.by_hand and ledger.is_paused(self.action.run_id, time.time()):
                raise CalledOff("It was paused meanwhile.")
            ledger.actions.update(self.action.id, committed=True)

    def report_progress(self, result: Result) -> None:
        """Record it, although the action goes on, and have the sweep look."""
        self.batch.ledger.actions.record(self.action.id, result)
        with suppress(OSError):
            os.write(1, b"\n")
