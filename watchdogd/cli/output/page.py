"""Output for people. Text is never parsed as markup, and is wrapped only for a terminal."""

import os
from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from watchdogd.cli.output import streams
from watchdogd.core.text import printable

_ANY_WIDTH = 10_000


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def agent_cell(name: str | None, width: int = 20) -> Text:
    cell = plain(name or "-", "cyan" if name else "")
    cell.truncate(width, overflow="ellipsis")
    return cell


def homely(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return f"~{path.removeprefix(home)}" if home and f"{path}/".startswith(f"{home}/") else path


def unwrapped(cell: Text) -> Text:
    """It is cut short if its column is too narrow."""
    cell.no_wrap, cell.overflow = True, "ellipsis"
    return cell


class Page:
    def __init__(self, width: int | None = None) -> None:
        """Text is wrapped to a terminal's width, and in a pipe to `width` or not at all."""
        plain_only = bool(os.environ.get("NO_COLOR"))
        self._console = Console(highlight=False, color_system=None if plain_only else "auto")
        self.width = max(self._console.width, 40) if self._console.is_terminal else width

    def line(self, text: Text | str = "") -> None:
        text = plain(text) if isinstance(text, str) else text
        text.rstrip()
        with self._console.capture() as captured:
            self._console.print(text, end="", soft_wrap=True)
        streams.write(captured.get())

    def paragraph(self, text: Text | str, lead: Text | str = "", indent: int | None = None) -> None:
        """Later lines hang under the end of `lead`, or else by `indent`."""
        text, lead = (plain(each) if isinstance(each, str) else each for each in (text, lead))
        if indent is not None:
            text, lead = Text.assemble(lead, text), plain("")
        hang = lead.cell_len if indent is None else indent
        lines = text.wrap(self._console, self.width - hang) if self.width else [text]
        for number, line in enumerate(lines):
            self.line(Text.assemble(" " * hang if number else lead, line))

    def rows(self, head: Sequence[str], body: Sequence[Sequence[Text]]) -> list[Text]:
        """A table's lines, heading first. The last column gives way in a narrow terminal."""
        columns = [Column(name, no_wrap=name != head[-1]) for name in head]
        table = Table(*columns, box=None, pad_edge=False, header_style="bold")
        for row in body:
            table.add_row(*map(unwrapped, row))
        return self.lines(table)

    def lines(self, table: Table) -> list[Text]:
        """As rich draws it, so that other text can go between its rows."""
        options = self._console.options.update(width=self.width or _ANY_WIDTH)
        return [
            Text.assemble(*((piece.text, piece.style or "") for piece in line))
            for line in self._console.render_lines(table, options, pad=False)
        ]
