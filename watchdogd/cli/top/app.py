"""The screen. It draws only the rows that are in view, however many runs there are."""

import threading
import time
from collections.abc import Callable
from typing import ClassVar, Literal

from rich.console import Group, RenderableType
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Static

from watchdogd import config
from watchdogd.cli.looking.chart import draw
from watchdogd.cli.output.board import heading, runs_table, summary
from watchdogd.cli.output.page import homely, plain, unwrapped
from watchdogd.cli.top import orders
from watchdogd.cli.top.confirm import Confirm
from watchdogd.cli.top.feed import Feed
from watchdogd.cli.top.help import Help
from watchdogd.core.facts.pauses import pause_on
from watchdogd.core.telling.words import finding_words
from watchdogd.core.text import named, printable, scrub, short, span
from watchdogd.tools.line import Line
from watchdogd.tools.status import Board

_REDRAWS_EVERY = 3.0
"""Between looks. Drawing the table is most of what an idle screen costs."""
_HEADING_LINES = 4
_DETAIL_BESIDE_CALLS = 6
_PAUSE_QUESTIONS = {
    "pause": "Pause: stop watchdogd acting on",
    "unpause": "Unpause: let watchdogd act again on",
}


class News(Message):
    pass


class Top(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    #heading { height: auto; }
    #runs { height: 1fr; }
    #detail { height: 38%; border-top: solid $secondary; }
    #filter { display: none; height: 1; border: none; padding: 0; }
    """
    # A key with priority is acted on before the next is looked at, however fast they come.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "Help", key_display="?", priority=True),
        Binding("q", "quit", "Quit", priority=True),
        Binding("slash", "filter", "Filter", key_display="/", priority=True),
        Binding("p", "pause", "Pause", priority=True),
        Binding("P", "pause_all", "Pause all", priority=True),
        Binding("n", "act('nudge')", "Nudge", priority=True),
        Binding("c", "act('cancel')", "Cancel", priority=True),
        Binding("r", "act('resend')", "Resend", priority=True),
        Binding("enter", "keep_filter", show=False, priority=True),
        Binding("escape", "clear_filter", show=False, priority=True),
        Binding("up,k", "move(-1)", show=False, priority=True),
        Binding("down,j", "move(1)", show=False, priority=True),
        Binding("pageup", "move(-10)", show=False, priority=True),
        Binding("pagedown", "move(10)", show=False, priority=True),
        Binding("home", "move(-1000000)", show=False, priority=True),
        Binding("end", "move(1000000)", show=False, priority=True),
    ]

    def __init__(self, flags: config.Flags) -> None:
        super().__init__()
        self._flags = flags
        self.feed = Feed(flags, lambda: self.post_message(News()))
        self.selected: Line | None = None
        self._lines: list[Line] = []
        self._first_in_view = 0
        self._heading = Static(id="heading")
        self._runs = Static(id="runs")
        self._detail = Static(id="detail")
        self._filter = Input(placeholder="Filter by name, id, workspace or call", id="filter")

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._runs, self._detail, self._filter, Footer())

    def on_mount(self) -> None:
        self._filter.cursor_blink = False
        self.feed.start()
        self._countdown = self.set_interval(_REDRAWS_EVERY, self._draw_runs)

    def on_unmount(self) -> None:
        self.feed.stop()

    async def on_event(self, event: events.Event) -> None:
        is_input = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if is_input and isinstance(self.screen, Confirm):
            self.screen.note_key(event.time)
        await super().on_event(event)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While a question or the help is open, the keys are its own."""
        return not isinstance(self.screen, ModalScreen)

    def on_resize(self) -> None:
        self.call_after_refresh(self.on_news)

    def on_news(self) -> None:
        """The selection stays on its run, wherever that has moved in the order."""
        if board := self.feed.board:
            wanted = self._filter.value.casefold().strip()
            self._lines = [
                line for line in board.lines if not wanted or wanted in _searchable(line)
            ]
            run_id = self.selected and self.selected.case.run.run_id
            same = (line for line in self._lines if line.case.run.run_id == run_id)
            self._select(next(same, self._lines[0] if self._lines else None))
        self._draw_heading()
        self._countdown.reset()

    def _select(self, line: Line | None) -> None:
        self.selected = line
        self.feed.select(line.case.run.run_id if line else None)
        self._draw_runs()
        self._detail.update(self._details(line) if line else "", layout=False)

    def _draw_heading(self) -> None:
        board, lines = self.feed.board, []
        if board:
            shown = f" The filter shows {len(self._lines):,}." * bool(self._filter.value)
            lines = [
                *heading(board, time.time())[:_HEADING_LINES],
                ("Runs", plain(summary(board) + shown)),
            ]
        if self.feed.error:
            lines.append(("Stale", plain(self.feed.error, "red")))
        rows = (unwrapped(Text.assemble((f"{label:<8}", "bold"), text)) for label, text in lines)
        self._heading.update(Group(*rows), layout=len(lines) != self._heading.size.height)

    def _draw_runs(self) -> None:
        room = max(self._runs.size.height - 1, 1)
        at = self._lines.index(self.selected) if self.selected else 0
        first = min(self._first_in_view, at, max(len(self._lines) - room, 0))
        self._first_in_view = first = max(first, at - room + 1)
        in_view = self._lines[first : first + room]
        table = runs_table(in_view, time.time(), self.size.width, live=True, selected=self.selected)
        self._runs.update(table, layout=False)

    def _details(self, line: Line) -> RenderableType:
        run, finding, secrets = line.case.run, line.finding, line.settings.secrets
        title = plain(f"{named(short(run.run_id), line.name)} in {homely(run.folder)}", "bold")
        why = finding and f"{finding_words(finding)}. {finding.reason}"
        if not finding and (budget := line.budget):
            cause = budget.explained(secrets)
            why = f"It may be silent for {span(budget.seconds)}: {cause}."
        parts: list[RenderableType] = [
            unwrapped(title),
            unwrapped(plain(scrub(why or "", secrets), "red" * line.has_problem)),
            unwrapped(plain(f"Next: {line.next_words(time.time())}")),
        ]
        if self.feed.timeline and self.feed.timeline[0] == run.run_id:
            calls = max(self._detail.size.height - _DETAIL_BESIDE_CALLS, 1)
            parts.append(draw(self.feed.timeline[1], self.size.width, calls))
        return Group(*parts)

    def action_move(self, rows: int) -> None:
        if self.selected:
            at = self._lines.index(self.selected) + rows
            self._select(self._lines[min(max(at, 0), len(self._lines) - 1)])

    async def action_help(self) -> None:
        await self.push_screen(Help())

    def action_filter(self) -> None:
        self._filter.display = True
        # At once, unlike `focus()`, so that the very next key is text.
        self.set_focus(self._filter)

    def action_clear_filter(self) -> None:
        # After any keys that the filter has yet to take in.
        self._filter.call_later(self._filter.clear)
        self.action_keep_filter()

    def action_keep_filter(self) -> None:
        self.set_focus(None)
        self._filter.call_later(self._hide_unused_filter)

    def _hide_unused_filter(self) -> None:
        self._filter.display = bool(self._filter.value) or self.focused is self._filter

    def on_input_changed(self) -> None:
        self.on_news()

    async def action_act(self, step: str) -> None:
        if line := self.selected:
            question = f"{step.capitalize()} {_called(line)}?"
            question += "" if line.has_problem or step == "nudge" else " It is healthy."
            asks_for = "What to tell the model (optional for a loop)" if step == "nudge" else None
            await self._confirm(
                Confirm(question, asks_for), lambda text: orders.words_for(step, line, text)
            )

    async def action_pause(self) -> None:
        if (line := self.selected) and (board := self.feed.board):
            own = [pause for pause in board.pauses if pause.run_id]
            step = (
                "unpause" if pause_on(line.case.log.chain(line.case.run.run_id), own) else "pause"
            )
            question = f"{_PAUSE_QUESTIONS[step]} {_called(line)}?"
            await self._confirm(Confirm(question), lambda _: orders.words_for(step, line))

    async def action_pause_all(self) -> None:
        if board := self.feed.board:
            step = "unpause" if pause_on([], board.pauses) else "pause"
            await self._confirm(Confirm(f"{_PAUSE_QUESTIONS[step]} every run?"), lambda _: [step])

    async def _confirm(self, question: Confirm, words: Callable[[str], list[str]]) -> None:
        board = self.feed.board

        def answered(text: str | None) -> None:
            if text is not None and board:
                threading.Thread(
                    target=self._carry_out, args=(words(text), board), daemon=True
                ).start()

        await self.push_screen(question, answered)

    def _carry_out(self, words: list[str], board: Board) -> None:
        self.notify(f"Asked to {words[0]}.", timeout=2, markup=False)
        is_done, said = orders.carry_out(words, self._flags, board.used.settings.state_dir)
        severity: Literal["information", "error"] = "information" if is_done else "error"
        self.notify(printable(said), severity=severity, timeout=10, markup=False)
        self.feed.look_now()


def _called(line: Line) -> str:
    return named(short(line.case.run.run_id), line.name)


def _searchable(line: Line) -> str:
    run = line.case.run
    return f"{line.name or ''} {run.run_id} {run.agent_id} {run.folder} {line.doing}".casefold()
