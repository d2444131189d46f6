"""A run's timeline, drawn in a screenful of rows, however long the run is."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rich.table import Column, Table
from rich.text import Text

from watchdogd.cli.output.page import plain, unwrapped
from watchdogd.core.telling.report_json import Json
from watchdogd.core.text import count, span

WIDTH = 80
_NOTE = 24
MAX_CALL_ROWS, MAX_TOOL_ROWS = 10, 4

_UNICODE = (sys.stdout.encoding or "").lower().startswith("utf")
_LEVELS = " ▁▂▃▄▅▆▇█" if _UNICODE else " ..::||##"
_SOLID, _HOLLOW, _DOTS = "█░·" if _UNICODE else "#-."
_LOOKS = {
    "done": (_SOLID, "green"),
    "backgrounded": (_SOLID, "magenta"),
    "open": (_HOLLOW, "red"),
    "lost": (_HOLLOW, "yellow"),
}


Row = tuple[Text, Text, Text]


class Scale(NamedTuple):
    seconds: float
    cells: int


def _row(label: str, bar: Text, note: str) -> Row:
    return unwrapped(plain(label)), unwrapped(bar), unwrapped(plain(note))


def _bar(stretches: Iterable[Json], scale: Scale, mark: str, style: str) -> Text:
    total, width = scale
    cells = [" "] * width
    for stretch in stretches:
        first = min(int(stretch["start"] / total * width), width - 1)
        last = min(math.ceil((stretch["start"] + stretch["seconds"]) / total * width), width)
        for cell in range(first, max(last, first + 1)):
            cells[cell] = mark
    return Text("".join(cells), style)


def _activity(slices: list[int], width: int) -> Text:
    cells = [0] * width
    for index, events in enumerate(slices):
        cells[index * width // len(slices)] += events
    top = max(*cells, 1)
    return Text("".join(_LEVELS[math.ceil(events / top * 8)] for events in cells), "cyan")


def _call_row(call: Json, scale: Scale) -> Row:
    note = [span(call["seconds"]) if call["seconds"] >= 0.1 else "<0.1s"]
    note += [call["state"]] * (call["state"] != "done")
    note += ["repeat"] * call["repeats"]
    note += [f"x{call['reports']}"] * (call["reports"] > 1 and call["state"] in ("open", "lost"))
    label = f"{call['name']} {call['summary']}"
    return _row(label, _bar([call], scale, *_LOOKS[call["state"]]), " ".join(note))


def _call_rows(calls: list[Json], scale: Scale) -> list[Row]:
    """The calls that went wrong and the longest get a row each; the rest share one by tool."""

    def interest(call: Json) -> tuple[bool, bool, float]:
        return call["state"] != "done", call["repeats"], call["seconds"]

    ranked = sorted(calls, key=interest, reverse=True)
    alone = sorted(ranked[:MAX_CALL_ROWS], key=lambda call: call["start"])
    rows = [_call_row(call, scale) for call in alone]
    by_tool: defaultdict[str, list[Json]] = defaultdict(list)
    for call in ranked[MAX_CALL_ROWS:]:
        by_tool[call["name"]].append(call)
    groups = sorted(by_tool.items(), key=lambda group: -len(group[1]))
    if rest := [call for _, group in groups[MAX_TOOL_ROWS:] for call in group]:
        groups = [*groups[:MAX_TOOL_ROWS], ("other", rest)]
    for name, group in groups:
        unanswered = sum(call["state"] in ("open", "lost") for call in group)
        note = (
            f"{unanswered:,} unanswered"
            if unanswered
            else f"up to {span(max(c['seconds'] for c in group))}"
        )
        bar = _bar(group, scale, *_LOOKS["lost" if unanswered else "done"])
        rows.append(_row(f"{len(group):,} more {name}", bar, note))
    return rows


def draw(timeline: Json, page_width: int, latest_calls: int | None = None) -> Table:
    """With `latest_calls`, it has those alone, and no silences."""
    label_width = page_width // 4
    width = min(max(page_width - label_width - _NOTE, 10), len(timeline["activity"]) // 2)
    scale = Scale(total := max(timeline["seconds"], 0.001), width)
    silences = sorted(timeline["silences"], key=lambda silence: silence["start"])
    rows = [
        _row("", Text("0" + span(total).rjust(width - 1), "dim"), ""),
        _row(
            "activity", _activity(timeline["activity"], width), count(timeline["events"], "event")
        ),
    ]
    if latest_calls is None:
        rows += _call_rows(timeline["calls"], scale)
        rows += [
            _row("silence", _bar([s], scale, _DOTS, "bold"), span(s["seconds"])) for s in silences
        ]
    else:
        rows += [_call_row(call, scale) for call in timeline["calls"][-latest_calls:]]
    if loop := timeline["loop"]:
        note = f"{span(loop['seconds'])}, {count(loop['rounds'], 'round')}"
        rows.append(_row("loop", _bar([loop], scale, _HOLLOW, "red"), note))
    table = Table.grid(Column(width=label_width), Column(width=width), Column(), padding=(0, 1))
    for row in rows:
        table.add_row(*row)
    return table
