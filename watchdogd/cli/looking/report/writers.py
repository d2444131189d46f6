"""The two forms of a report's text. In both, text from a store stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from rich.cells import cell_len
from rich.text import Text

from watchdogd.cli.output import streams
from watchdogd.cli.output.page import Page, plain
from watchdogd.core.text import printable


class Quoted(str):
    """Text that is not our own."""


class Column(NamedTuple):
    title: str
    width: int = 0
    """In a terminal. It is given, since the rows may be too many to hold and measure."""
    is_number: bool = False


Cell = Sequence[str]
"""Its parts."""


class Writer(Protocol):
    def section(self, title: str) -> None: ...
    def item(self, *parts: str) -> None: ...
    def detail(self, *parts: str, lead: str = "") -> None: ...
    def command(self, command: str) -> None: ...
    def table(self, columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> None: ...


class Terminal:
    def __init__(self) -> None:
        self._page = Page()
        self._has_begun = False

    def _text(self, parts: Sequence[str]) -> Text:
        pieces = (plain(part, "cyan" if isinstance(part, Quoted) else "") for part in parts if part)
        return Text(" ").join(pieces)

    def section(self, title: str) -> None:
        if self._has_begun:
            self._page.line()
        self._has_begun = True
        self._page.paragraph(plain(title, "bold"))

    def item(self, *parts: str) -> None:
        self._page.paragraph(self._text(parts), "- ")

    def detail(self, *parts: str, lead: str = "") -> None:
        self._page.paragraph(self._text(parts), plain(f"    {lead} " if lead else "    ", "dim"))

    def command(self, command: str) -> None:
        """On one line, so that it can be copied."""
        self._page.line(plain(f"    {command}", "green"))

    def table(self, columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> None:
        """Nothing is cut. The last column has no title, and goes below a row that is too long."""
        titles = [plain(column.title.upper(), "bold") for column in columns[:-1]]
        self._row(columns, [*titles, plain("")])
        for row in rows:
            self._row(columns, [self._text(cell) for cell in row])

    def _row(self, columns: Sequence[Column], cells: Sequence[Text]) -> None:
        *others, last = cells
        for column, cell in zip(columns[:-1], others, strict=True):
            pad = cell.pad_left if column.is_number else cell.pad_right
            pad(max(0, max(column.width, len(column.title)) - cell_len(cell.plain)))
        lead = Text.assemble(Text("  ").join(others), "  ")
        if (
            not last
            or self._page.width is None
            or lead.cell_len + last.cell_len <= self._page.width
        ):
            self._page.line(Text.assemble(lead, last))
        else:
            self._page.line(lead)
            self._page.paragraph(last, "    ")


def _code(text: str) -> str:
    """Nothing within a code span is markup, a link or a mention."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (text.startswith("`") or text.endswith("`"))
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


class Markdown:
    def __init__(self) -> None:
        self._has_begun = False

    def _text(self, parts: Sequence[str]) -> str:
        return " ".join(_code(part) if isinstance(part, Quoted) else part for part in parts if part)

    def section(self, title: str) -> None:
        streams.write("\n" * self._has_begun + f"## {title}\n")
        self._has_begun = True

    def item(self, *parts: str) -> None:
        streams.write(f"- {self._text(parts)}")

    def detail(self, *parts: str, lead: str = "") -> None:
        streams.write(f"  - {self._text((lead, *parts))}")

    def command(self, command: str) -> None:
        self.detail(Quoted(command))

    def table(self, columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> None:
        self._row(column.title for column in columns)
        self._row("---:" if column.is_number else "---" for column in columns)
        for row in rows:
            # A bar ends a cell even inside a code span.
            self._row(self._text(cell).replace("|", r"\|") for cell in row)

    def _row(self, cells: Iterable[str]) -> None:
        streams.write(f"| {' | '.join(cells)} |")
