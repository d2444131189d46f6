"""The two forms of a report's text. In both, text from a store stays text."""

import re
from typing import Protocol

from rich.text import Text

from watchdogd.cli.output import streams
from watchdogd.cli.output.page import Page, plain
from watchdogd.core.text import printable


class Quoted(str):
    """Text that is not our own."""


class Writer(Protocol):
    def section(self, title: str) -> None: ...
    def item(self, *parts: str) -> None: ...
    def detail(self, *parts: str, lead: str = "") -> None: ...
    def command(self, command: str) -> None: ...


class Terminal:
    def __init__(self) -> None:
        self._page = Page()
        self._has_begun = False

    def _text(self, parts: tuple[str, ...]) -> Text:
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


def _code(text: str) -> str:
    """Nothing within a code span is markup, a link or a mention."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (text.startswith("`") or text.endswith("`"))
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


class Markdown:
    def __init__(self) -> None:
        self._has_begun = False

    def _text(self, parts: tuple[str, ...]) -> str:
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
