"""A slow or failed `create`, `resume` or `send`, which its attached program has recorded.

The SDK has no run for it, so the record is read as a store, with a run for each try. The rules, the
gate and the reports then need nothing of their own for it.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

from watchdogd.core.errors import StoreError
from watchdogd.core.facts.model import ENDED, Abilities
from watchdogd.core.facts.trace import Event, EventKind, Trace
from watchdogd.stores.source import Reading, Row, Source, explained


class StartSource(Source):
    abilities = Abilities(takes_outside_writes=False, shows_holders=False, is_the_sdks=False)

    def __init__(self, path: str) -> None:
        super().__init__(path, (path,))

    def _read(self, reading: Reading) -> list[tuple[Row, Trace]]:
        return [(row, _trace(row, reading)) for row in self.rows()]

    def rows(self, prefix: str = "") -> Iterator[Row]:
        try:
            with open(self.path, "rb") as file:
                record = json.load(file)
            rows = [_row(record, turn) for turn in range(1, len(record["tries"]) + 1)]
        except FileNotFoundError:
            return
        except OSError as error:
            raise explained(error) from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise StoreError("It is damaged; delete it.") from error
        yield from (row for row in rows if row.run_id.startswith(prefix))

    def events(self, run_ids: Collection[str], reading: Reading) -> Iterator[tuple[str, Event]]:
        return iter(())


def _row(record: dict[str, Any], turn: int) -> Row:
    own = record["tries"][turn - 1]
    return Row(
        run_id=str(own["id"]),
        agent_id=record["agent"],
        workspace=record.get("workspace") or record["cwd"],
        status=own["status"],
        turn=turn,
        is_latest=turn == len(record["tries"]),
        agent_has_checkpoint=False,
        saved_own_checkpoint=False,
        model=None,
        model_params=None,
        error=own.get("error"),
        result=None,
        started_at=own["started_at"],
        updated_at=own.get("ended_at", own["started_at"]),
        ended_at=own.get("ended_at"),
        previous_turn_at=None,
        agent_name=record.get("agent_name"),
        usage=None,
        recorded_owner=None,
        own_file_system=False,
        call={"create": "Agent.create", "resume": "Agent.resume"}.get(record["call"], "send"),
    )


def _trace(row: Row, reading: Reading) -> Trace:
    """That of a run which has begun and had no output, and whose owner has written any ending."""
    at = reading.time(row.updated_at)
    has_ended = row.known_status in ENDED
    end = Event(0, at, EventKind.END, name=row.known_status) if has_ended else None
    return Trace(seq=0, last_at=at, end=end)
