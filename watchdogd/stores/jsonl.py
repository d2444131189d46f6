"""The JSONL store: small files of runs and agents, and a long one of events that only grows."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, BinaryIO

from watchdogd.core.errors import StoreError
from watchdogd.core.facts.model import Abilities
from watchdogd.core.facts.prose import Words
from watchdogd.core.facts.trace import Event, EventKind, Trace
from watchdogd.stores import payloads
from watchdogd.stores.source import LAST_FEW, Reading, Row, Source, explained, signature

RUNS, AGENTS, EVENTS = "runs.ndjson", "agents.ndjson", "run_events.ndjson"
MAX_TABLE_BYTES = 256 << 20
_BOM = b"\xef\xbb\xbf"
_RUN_ID = re.compile(rb'"runId": ?"([^"\\]+)"')
_CREATED_AT = re.compile(rb'"createdAt": ?"?([^",}]+)')
_LANDMARK = 512

Line = tuple[int, bytes]
"""The offset of its end, and its content."""


class JsonlSource(Source):
    abilities = Abilities(takes_outside_writes=False, shows_holders=False)

    def __init__(self, path: str) -> None:
        super().__init__(path, tuple(os.path.join(path, name) for name in (RUNS, AGENTS, EVENTS)))
        self._start_over()

    def _start_over(self) -> None:
        self._offset = 0
        self._landmark = b""
        self._traces: dict[str, Trace] = {}
        self._skipped: set[str] = set()

    def _read(self, reading: Reading) -> list[tuple[Row, Trace]]:
        rows = self._rows(reading.faults)
        last = {row.run_id for row in rows[-LAST_FEW:]}
        wanted = [row for row in rows if reading.wants(row) or row.run_id in last]
        ids = {row.run_id for row in wanted}
        try:
            with open(self.files[2], "rb") as file:
                if ids & self._skipped or self._landmark_in(file) != self._landmark:
                    self._start_over()
                self._skipped = {row.run_id for row in rows} - ids
                self._advance(file, reading)
        except FileNotFoundError:
            self._start_over()
        for run_id in self._skipped & self._traces.keys():
            del self._traces[run_id]
        return [(row, self._traces.get(row.run_id, Trace())) for row in wanted]

    def _landmark_in(self, file: BinaryIO) -> bytes:
        """The bytes just before where we stopped. They differ once the file has been rewritten."""
        file.seek(max(0, self._offset - _LANDMARK))
        return file.read(min(self._offset, _LANDMARK))

    def _advance(self, file: BinaryIO, reading: Reading) -> None:
        file.seek(self._offset)
        lines = _lines(file)
        while self._fold(islice(lines, 500), reading):
            pass
        self._landmark = self._landmark_in(file)

    def _fold(self, lines: Iterator[Line], reading: Reading) -> bool:
        """Add the lines to their runs' traces. False if there were none."""
        events: defaultdict[str, list[Event]] = defaultdict(list)
        line = None
        for line in lines:
            # A line that names no run may belong to any that is under way.
            run_id = _run_of(line)
            for each in [run_id] if run_id else self._under_way(events):
                if each not in self._skipped:
                    events[each].append(_event(line, reading))
        for run_id, new in events.items():
            self._traces[run_id] = self._traces.get(run_id, Trace()).extended(new)
        if line:
            self._offset = line[0]
        return line is not None

    def _under_way(self, pending: dict[str, list[Event]]) -> list[str]:
        return [
            run_id
            for run_id in self._traces.keys() | pending.keys()
            if not self._traces.get(run_id, Trace()).extended(pending.get(run_id, ())).end
        ]

    def _rows(self, faults: list[str]) -> list[Row]:
        agents = _table(self.files[1], "agentId", faults)
        runs = _table(self.files[0], "runId", faults)
        latest: dict[str, int] = {}
        for run in runs.values():
            agent_id = payloads.string(run.get("agentId"))
            latest[agent_id] = max(latest.get(agent_id, 0), _turn(run))
        rows = []
        for run_id, run in runs.items():
            agent_id = payloads.string(run.get("agentId"))
            agent, model = agents.get(agent_id, {}), payloads.table(run.get("model")) or {}
            error = run.get("error")
            rows.append(
                Row(
                    run_id=run_id,
                    agent_id=agent_id,
                    workspace=agent.get("cwd"),
                    status=run.get("status"),
                    turn=_turn(run),
                    is_latest=_turn(run) == latest[agent_id],
                    agent_has_checkpoint=bool(agent.get("latestCheckpoint")),
                    saved_own_checkpoint=run.get("latestCheckpointRef")
                    not in (None, run.get("startCheckpointRef")),
                    model=model.get("id"),
                    model_params=None,
                    error=error.get("message") if isinstance(error, dict) else error,
                    result=run.get("result"),
                    started_at=run.get("startedAt") or run.get("createdAt"),
                    updated_at=run.get("updatedAt"),
                    ended_at=run.get("endedAt"),
                    previous_turn_at=None,
                    agent_name=agent.get("name"),
                    usage=run.get("usage"),
                    recorded_owner=payloads.recorded_owner(agent.get("sdkMetadata"), run_id),
                    own_file_system=payloads.has_own_file_system(agent.get("sdkMetadata")),
                )
            )
        return rows

    def rows(self, prefix: str = "") -> Iterator[Row]:
        try:
            signature(self.files)
            return (row for row in self._rows([]) if row.run_id.startswith(prefix))
        except OSError as error:
            raise explained(error) from error

    def words(self, run_id: str, after: int, reading: Reading) -> Iterator[Words]:
        for _, (offset, content) in self._lines_of([run_id], max(after, 0)):
            record = payloads.table(content) or {}
            if text := payloads.words(record.get("payload")):
                yield Words(offset, reading.time(record.get("createdAt")), text)

    def events(self, run_ids: Collection[str], reading: Reading) -> Iterator[tuple[str, Event]]:
        return ((run_id, _event(line, reading)) for run_id, line in self._lines_of(run_ids, 0))

    def _lines_of(self, run_ids: Collection[str], offset: int) -> Iterator[tuple[str, Line]]:
        try:
            with open(self.files[2], "rb") as file:
                file.seek(offset)
                for line in _lines(file):
                    if (run_id := _run_of(line)) and run_id in run_ids:
                        yield run_id, line
        except FileNotFoundError:
            return
        except OSError as error:
            raise explained(error) from error


def _turn(run: dict[str, Any]) -> int:
    turn = run.get("turnNumber")
    return turn if isinstance(turn, int) else 0


def _table(path: str, key: str, faults: list[str]) -> dict[str, dict[str, Any]]:
    name = os.path.basename(path)
    if not os.path.exists(path):
        raise StoreError(f"It has no {name}: it is still being created, or damaged.", passing=True)
    if os.path.getsize(path) > MAX_TABLE_BYTES:
        raise StoreError(f"{name} is over our limit of 256 MiB; start a new store.")
    records, bad = {}, []
    with open(path, "rb") as file:
        for number, line in enumerate(file, 1):
            record = payloads.table(line.removeprefix(_BOM))
            if record and (identity := payloads.string(record.get(key))):
                records[identity] = record
            elif line.strip():
                bad.append(number)
    if bad:
        faults.append(
            f"Line {bad[0]} of {name} is half written, or is not a JSON object with {key}; "
            "if it stays so, mend or remove it."
        )
    return records


def _lines(file: BinaryIO) -> Iterator[Line]:
    """Whole lines only: a last one that is half written waits for the next read."""
    while line := file.readline(payloads.MAX_BYTES):
        if len(line) == payloads.MAX_BYTES:
            raise StoreError(f"{EVENTS} has a line over our limit of 128 MiB; start a new store.")
        if not line.endswith(b"\n") and not _is_whole(line):
            return
        if not line.isspace():
            yield file.tell(), line.removeprefix(_BOM)


def _is_whole(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _run_of(line: Line) -> str | None:
    found = _RUN_ID.search(line[1])
    return found[1].decode(errors="replace") if found else None


def _event(line: Line, reading: Reading) -> Event:
    """Its offset serves as its number: it grows as `seq` does, and a broken line has one too."""
    offset, content = line
    if record := payloads.table(content):
        return payloads.event(offset, reading.time(record.get("createdAt")), record.get("payload"))
    stated = _CREATED_AT.findall(content)
    at = reading.time(stated[-1].decode(errors="replace") if stated else None)
    return Event(offset, at, EventKind.UNREADABLE)
