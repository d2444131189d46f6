"""Each record, with what its program says now."""

import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

from watchdogd.core.facts.attachment import (
    Attachment,
    InFlight,
    LateResult,
    Presence,
    State,
    WorkKind,
)
from watchdogd.core.facts.model import Run, Status
from watchdogd.core.facts.owners import Process
from watchdogd.core.text import scrub
from watchdogd.owners import bridges, processes
from watchdogd.owners.attached.records import Records, optional_time
from watchdogd.system import system

if TYPE_CHECKING:
    from watchdogd.owners.attached.sockets import Message

ANSWERS_WITHIN = 1.0


class Attached:
    """The records at one moment."""

    def __init__(self, records: Iterable[Attachment] = ()) -> None:
        self.all = list(records)
        self.by_run = {run_id: each for each in self.all for run_id in each.run_ids}
        self.resumers = {e.agent_id: e for e in self.all if e.state is State.RESUMED and e.is_alive}
        """By agent."""
        self._sends = {each.for_agent: each for each in self.all if each.for_agent}

    def is_of_hung_send(self, run: Run) -> bool:
        """A send makes its run before it returns. The record of that send then stands for both."""
        send = self._sends.get(run.agent_id)
        if send is None or run.run_id in self.by_run or not run.is_latest:
            return False
        if run.active:
            return send.awaited_run is not None and run.status is Status.RUNNING
        return run.status is Status.CANCELLED and run.started_at <= send.saved_at

    def of_chain(self, run_ids: Iterable[str]) -> Attachment | None:
        return next((self.by_run[each] for each in run_ids if each in self.by_run), None)


class Programs:
    def __init__(self, state_dir: str) -> None:
        self.records = Records(state_dir)
        self._gone: set[str] = set()
        self._last: dict[str, Attachment] = {}

    def look(self) -> Attached:
        if not (records := self.records.read()):
            self._gone, self._last = set(), {}
            return Attached()
        self._gone &= {record.program for record in records}
        answers = self._ask(records, self._gone)
        if silent := {name for name, answer in answers.items() if answer is Presence.SILENT}:
            # While we waited for those, the others may have begun new runs.
            records = self.records.read()
            answers |= self._ask(records, self._gone | silent)
        process_of = cache(processes.process)
        seen = [self._with(each, answers.get(each.program), process_of) for each in records]
        abandoned = _abandoned(seen)
        seen = [each._replace(is_abandoned=each.program in abandoned) for each in seen]
        self._gone |= {each.program for each in seen if each.presence is Presence.GONE}
        self._last = {each.file: each for each in seen}
        return Attached(seen)

    def _ask(self, records: list[Attachment], but: set[str]) -> "dict[str, Message | Presence]":
        from watchdogd.owners.attached import sockets

        names = sorted({record.program for record in records} - but)
        return sockets.ask_all(self.records.folder, names, {"order": "state"}, ANSWERS_WITHIN)

    def _with(
        self,
        record: Attachment,
        answer: "Message | Presence | None",
        process_of: Callable[[int], Process | None],
    ) -> Attachment:
        """Without an answer, the program was seen to be gone before."""
        if answer is None:
            return record._replace(presence=Presence.GONE)
        process = process_of(record.pid)
        if process and record.ticks not in (None, process.ticks):
            process = None
        if process and not process.predates(record.saved_at) and answer is Presence.GONE:
            process = None
        if answer is Presence.GONE and process:
            # macOS refuses a connection when too many wait already.
            answer = Presence.SILENT
        elif answer is Presence.GONE:
            return record._replace(
                presence=Presence.UNKNOWN if self._may_refuse_alive() else answer
            )
        record = record._replace(process=process)
        if isinstance(answer, Presence):
            last = self._last.get(record.file, record)
            since = last.silent_since or time.time()
            return record._replace(
                presence=answer,
                active_at=last.active_at,
                in_flight=last.in_flight,
                silent_since=since,
            )
        return _as_answered(record, answer)

    def _may_refuse_alive(self) -> bool:
        """As the socket of a program on another machine does."""
        try:
            return system.is_networked(self.records.folder)
        except OSError:
            return True


def _abandoned(records: list[Attachment]) -> set[str]:
    """It is dear to find out, and matters only if a run waits or another program wants it."""
    wanted = {each.agent_id for each in records if each.state is State.RESUMED}
    at_stake = (
        e for e in records if e.awaited_run and (e.state is State.KEPT_BACK or e.agent_id in wanted)
    )
    programs = {each.program: each.process for each in at_stake}
    return {name for name, process in programs.items() if process and bridges.is_abandoned(process)}


def _as_answered(record: Attachment, answer: "Message") -> Attachment:
    record = record._replace(presence=Presence.ANSWERS)
    if record.state not in (State.RUNNING, State.KEPT_BACK):
        return record
    try:
        run = answer["runs"][record.run_ids[-1]]
        return record._replace(
            state=State(run["state"]),
            orders=frozenset(run["orders"]),
            pulses=int(run["pulses"]),
            active_at=float(run["active_at"]),
            checkpoint_at=optional_time(run.get("checkpoint_at")),
            in_flight=tuple(map(_in_flight, run.get("in_flight", ()))),
            reports_work="in_flight" in run,
            has_lost_store=run.get("store_lost") is True,
            is_connected=run.get("connected") is True,
            late_results=tuple(
                LateResult(str(late["name"]), str(late["result"]))
                for late in run.get("late_results", ())
            ),
        )
    except (LookupError, TypeError, ValueError):
        # The run has ended since we read its record.
        return record._replace(state=State.PASSED_ON)


def _in_flight(work: "Message") -> InFlight:
    name = scrub(str(work["name"]), limit=80)
    kind, is_out_of_sight = WorkKind(work["kind"]), bool(work.get("out_of_sight"))
    return InFlight(int(work["id"]), kind, name, float(work["since"]), is_out_of_sight)
