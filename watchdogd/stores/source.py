"""What the SQLite and JSONL readers share: reading only what changed, and doubting times."""

import math
import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from watchdogd.core.errors import StoreError
from watchdogd.core.facts.model import ACTIVE, ENDED, Abilities, RecordedOwner, Run, Status, Store
from watchdogd.core.facts.prose import Prose, Words
from watchdogd.core.facts.trace import Event, Trace
from watchdogd.core.text import count
from watchdogd.stores import ONE_AT_A_TIME
from watchdogd.stores.payloads import agent_name, moment, string, tokens

LAST_FEW = 3
"""A store's last runs are read however old they are, because an outage is told by them.

As many of those that ended last are read in full, for the notices about finished runs.
"""
MAX_RUNS = 50_000
FUTURE_SLACK = 60.0
GONE = "It is gone; it may have been moved or deleted."
# Coarse file times can hide a second write that closely follows the first.
_SETTLES_IN = 2.0
_REREAD_ACTIVE = 60.0
_STATUSES = {status.value: status for status in Status}

Mark = tuple[int, int, int] | None
Signature = tuple[Mark, ...]


def signature(paths: tuple[str, ...]) -> Signature:
    """Each file's inode, size and time, or None for one that is missing."""
    marks: list[Mark] = []
    for path in paths:
        try:
            info = os.stat(path)
        except FileNotFoundError:
            marks.append(None)
            continue
        if not stat.S_ISREG(info.st_mode):
            raise StoreError(f"{os.path.basename(path)} is not a regular file; move it away.")
        marks.append((info.st_ino, info.st_size, info.st_mtime_ns))
    return tuple(marks)


def explained(error: OSError) -> StoreError:
    cure = "run watchdogd as the store's user" if isinstance(error, PermissionError) else "check it"
    return StoreError(f"{error.strerror}; {cure}.")


class Row(NamedTuple):
    """A run as its store has it, with nothing yet checked."""

    run_id: str
    agent_id: object
    workspace: object
    status: object
    turn: object
    is_latest: bool
    agent_has_checkpoint: bool
    saved_own_checkpoint: bool
    model: object
    model_params: object
    error: object
    result: object
    started_at: object
    updated_at: object
    ended_at: object
    previous_turn_at: object
    agent_name: object
    usage: object
    recorded_owner: RecordedOwner | None
    own_file_system: bool
    call: str | None = None

    @property
    def known_status(self) -> Status:
        return _STATUSES.get(string(self.status).strip().upper(), Status.UNKNOWN)

    @property
    def turn_number(self) -> int:
        return self.turn if isinstance(self.turn, int) else 0


def is_agent(agent_id: object, stored_name: object, typed: str) -> bool:
    """Whether a person who typed that means this agent."""
    agent_id = string(agent_id)
    has_id = agent_id == typed or (typed.startswith("agent-") and agent_id.startswith(typed))
    return has_id or is_name(stored_name, typed)


def is_name(stored_name: object, typed: str) -> bool:
    name = agent_name(stored_name)
    return name is not None and name.casefold() == typed.strip().casefold()


def id_prefixes(typed: str) -> tuple[str, str]:
    """A person may leave out the `run-`."""
    return typed, typed if typed.startswith("run-") else f"run-{typed}"


class Interest(NamedTuple):
    """Which runs are wanted, besides the active ones."""

    lookback: float
    followed: frozenset[str] = frozenset()
    """These are read in full, however long ago they ended."""
    in_full: bool = False
    """So is every run that ended within `lookback`, where an outline would do for any problem."""
    notices_after: float = 0.0
    """No run that ended before this is read in full just for a notice."""
    only_followed: bool = False
    """No other run is needed, active or not."""
    text_after: float = math.inf
    """An active run's text is read once it has streamed for this long with no call."""


@dataclass(slots=True)
class Reading:
    """One read of one store."""

    now: float
    interest: Interest
    written_at: float
    """Nothing in the store can be later than this, so it stands in for a time that we doubt."""
    doubted: int = 0
    faults: list[str] = field(default_factory=list)

    @property
    def since(self) -> float:
        return self.now - self.interest.lookback

    def time(self, value: object) -> float:
        at = moment(value)
        if at is None or at > self.now + FUTURE_SLACK:
            self.doubted += 1
            return self.written_at
        return at

    def wants(self, row: Row) -> bool:
        if row.known_status not in ENDED or row.run_id in self.interest.followed:
            return True
        updated_at = moment(row.updated_at)
        return updated_at is None or updated_at >= self.since

    def run(
        self, row: Row, trace: Trace, before: Run | None = None, checked_at: float = 0.0
    ) -> Run:
        """`before` is the same run as it stood at `checked_at`."""
        status, stamp = row.known_status, str(row.updated_at)
        ended_at = None
        if status in ENDED:
            stated = moment(row.ended_at) or moment(row.updated_at) or trace.last_at or 0.0
            ended_at = stated if stated <= self.now + FUTURE_SLACK else self.written_at
        same_row = before is not None and before.stamp == stamp
        updated_at = before.updated_at if before and same_row else self.time(row.updated_at)
        changed_after = before.changed_after if before else 0.0
        if before and before.active and not (same_row and before.trace.seq == trace.seq):
            changed_after = checked_at
        return Run(
            run_id=row.run_id,
            agent_id=_shared(string(row.agent_id)),
            workspace=_shared(string(row.workspace)),
            status=status,
            started_at=min(moment(row.started_at) or updated_at, updated_at),
            updated_at=updated_at,
            ended_at=ended_at,
            turn=row.turn_number,
            is_latest=row.is_latest,
            agent_has_checkpoint=row.agent_has_checkpoint,
            saved_own_checkpoint=row.saved_own_checkpoint,
            model=_shared(string(row.model)) or None,
            model_params=_shared(string(row.model_params)) or None,
            error=string(row.error) or None,
            result=string(row.result) or None,
            previous_turn_at=moment(row.previous_turn_at),
            recorded_owner=row.recorded_owner,
            own_file_system=row.own_file_system,
            agent_name=agent_name(row.agent_name),
            call=row.call,
            tokens=tokens(row.usage),
            trace=trace,
            stamp=stamp,
            changed_after=changed_after,
        )


@lru_cache(maxsize=64)
def _shared(text: str) -> str:
    """The copy that earlier runs already have. `sys.intern` never frees one under Python 3.12."""
    return text


def _reading(marks: Signature, now: float, interest: Interest) -> Reading:
    if marks[0] is None:
        raise StoreError(GONE, passing=True)
    written_at = max(mark[2] for mark in marks if mark) / 1e9
    return Reading(now, interest, min(written_at, now))


def of_history(now: float) -> Reading:
    """For replaying a run, where a time that we doubt is zero, and so earlier than the last."""
    return Reading(now, Interest(now), 0.0)


class Source(ABC):
    """One store. `read` never raises: a store that cannot be read says why."""

    abilities = Abilities()

    def __init__(self, path: str, files: tuple[str, ...]) -> None:
        self.path = path
        self.files = files
        """Those whose change means that the store changed. The first must exist."""
        self.store = Store(path, self.abilities)
        self.last_end = 0.0
        """When its last run ended; infinite while one is active."""
        self.missing = False
        self._signature: tuple[tuple[str, Mark], ...] | None = None
        self._interest = Interest(0.0)
        self._good_until = 0.0
        self._checked_at = 0.0
        self._before: dict[str, Run] = {}
        self._rows_before: dict[str, Row] = {}
        """Kept only just after a write, when the next sweep will read the store again."""

    def read(
        self, now: float, interest: Interest, set_aside: Container[tuple[str, str]] = ()
    ) -> Store:
        """`set_aside` has the store and id of runs that nothing is about to be done about."""
        try:
            is_due = now >= self._good_until and self._doubts_file_times(set_aside)
            if is_due or interest != self._interest or self._changed():
                marks = signature(self.files)
                self.missing = marks[0] is None
                self._reread(marks, _reading(marks, now, interest))
            self._checked_at = now
        except (OSError, StoreError) as raised:
            error = explained(raised) if isinstance(raised, OSError) else raised
            self._signature, self.last_end = None, 0.0
            self.store = Store(self.path, self.abilities, (), str(error), error.passing)
        return self.store

    def read_again(self, now: float) -> Store:
        return self.read(now, self._interest)

    def _doubts_file_times(self, set_aside: Container[tuple[str, str]]) -> bool:
        """Just after a write, and while a run is active. A crashed run will write no more."""
        if not self._good_until:
            return True
        for run in self.store.runs:
            if run.status in ACTIVE and (self.path, run.run_id) not in set_aside:
                return True
        return False

    def _changed(self) -> bool:
        """All that an idle store costs. A `stat` that raises is dear, so absence is asked for."""
        if self._signature is None:
            return True
        for path, mark in self._signature:
            if mark is None:
                if os.access(path, os.F_OK):
                    return True
                continue
            try:
                info = os.stat(path)
            except OSError:
                return True
            if mark != (info.st_ino, info.st_size, info.st_mtime_ns):
                return True
        return False

    def _reread(self, marks: Signature, reading: Reading) -> None:
        with ONE_AT_A_TIME:
            traced = self._read(reading)
        runs = tuple(self._run(row, trace, reading) for row, trace in traced)
        warnings = []
        if reading.doubted:
            warnings.append(
                f"{count(reading.doubted, 'time')} missing or in the future; "
                "the time of the store's last write stands in."
            )
        if unknown := sum(run.status is Status.UNKNOWN for run in runs):
            warnings.append(f"{count(unknown, 'run')} not judged: the status is new to watchdogd.")
        # A new status is a word. Anything else is damage, and may hide a stuck run.
        for (row, _), run in zip(traced, runs, strict=True):
            if run.status is Status.UNKNOWN and not re.fullmatch("[A-Za-z_]+", string(row.status)):
                reading.faults.append(f"The status of {row.run_id} is missing or damaged; mend it.")
                break
        error = " ".join(reading.faults) or None
        self.store = Store(self.path, self.abilities, runs, error, bool(error), tuple(warnings))
        self._before = {run.run_id: run for run in runs}
        self._signature = tuple(zip(self.files, marks, strict=True))
        self._interest = reading.interest
        active = any(run.active for run in runs)
        ends = (run.ended_at or 0.0 for run in runs)
        self.last_end = float("inf") if active else max(ends, default=0.0)
        if reading.now - reading.written_at < _SETTLES_IN:
            self._good_until = 0.0
            self._rows_before = {row.run_id: row for row, _ in traced}
        else:
            self._rows_before = {}
            self._good_until = reading.now + _REREAD_ACTIVE if active else float("inf")

    def _run(self, row: Row, trace: Trace, reading: Reading) -> Run:
        """A run that has ended and not changed is not built again."""
        before = self._before.get(row.run_id)
        if before and row == self._rows_before.get(row.run_id) and trace == before.trace:
            # An end that is missing or in the future is worked out afresh from the last write.
            stated_end = moment(row.ended_at)
            if stated_end and before.ended_at == stated_end <= reading.now:
                return before
        return self._with_prose(reading.run(row, trace, before, self._checked_at), reading)

    def _with_prose(self, run: Run, reading: Reading) -> Run:
        """Each piece of text is read once."""
        trace, last = run.trace, run.trace.seq
        if not run.active or last is None or run.seconds_of_text < reading.interest.text_after:
            return run
        prose = before.trace.prose if (before := self._before.get(run.run_id)) else None
        if prose is None or prose.after_seq != trace.last_call_seq or prose.seq > last:
            prose = Prose(trace.last_call_seq, trace.last_call_seq)
        if prose.seq < last:
            new = self.words(run.run_id, prose.seq, reading)
            prose = prose.extended(takewhile(lambda each: each.seq <= last, new))._replace(seq=last)
        return run._replace(trace=trace._replace(prose=prose))

    def expire(self) -> None:
        """Have the next `read` look inside, changed or not."""
        self._signature = None

    @abstractmethod
    def _read(self, reading: Reading) -> list[tuple[Row, Trace]]:
        """The runs that `reading` wants, and the last few. Their traces may be outlines."""

    @abstractmethod
    def rows(self, prefix: str = "") -> Iterator[Row]:
        """Every run whose id starts so, in bounded memory. Raises StoreError."""

    def matching(self, typed: str) -> list[Row]:
        """The runs whose id starts so, and the latest of each agent with that name or id."""
        return [
            row
            for row in self.rows()
            if row.run_id.startswith(id_prefixes(typed))
            or (row.is_latest and is_agent(row.agent_id, row.agent_name, typed))
        ]

    def unfinished(self) -> list[Row]:
        """Each agent's latest run, where that did not finish."""
        return [r for r in self.rows() if r.is_latest and r.known_status is not Status.FINISHED]

    def between(self, since: float, until: float) -> list[Row]:
        """The runs that were under way at some time in that period."""
        return [
            row
            for row in self.rows()
            if (moment(row.updated_at) or 0.0) >= since and (moment(row.started_at) or 0.0) <= until
        ]

    def whole_result(self, run_id: str) -> str:
        """A `Run` has only its start."""
        result = next((row.result for row in self.rows(run_id) if row.run_id == run_id), None)
        return result if isinstance(result, str) else ""

    def words(self, run_id: str, after: int, reading: Reading) -> Iterator[Words]:
        """The text of each event that follows that one, in bounded memory. Raises StoreError."""
        return iter(())

    @abstractmethod
    def events(self, run_ids: Collection[str], reading: Reading) -> Iterator[tuple[str, Event]]:
        """Every event of these runs, in bounded memory. Raises StoreError."""
