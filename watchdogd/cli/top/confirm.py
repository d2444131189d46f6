"""The question that comes before every action."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from watchdogd.cli.output.page import plain


class Confirm(ModalScreen[str | None]):
    """Gives None for no. For yes it gives the text that was typed, if it asked for any."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [("y", "yes"), ("n,escape,q", "no")]
    DEFAULT_CSS = """
    Confirm { align: center middle; }
    Confirm Vertical { width: 70; max-width: 100%; height: auto; }
    Confirm Vertical { border: round $warning; padding: 0 1; }
    """

    def __init__(self, question: str, asks_for: str | None = None) -> None:
        super().__init__()
        self._question, self._asks_for = question, asks_for

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(plain(self._question), id="question")
            if self._asks_for:
                yield Input(placeholder=self._asks_for)
            yield Static(
                plain("Enter: yes   Esc: no" if self._asks_for else "y: yes   n: no", "dim")
            )

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        submitted.stop()
        self.dismiss(submitted.value)

    def on_input_changed(self, changed: Input.Changed) -> None:
        changed.stop()

    def action_yes(self) -> None:
        self.dismiss("")

    def action_no(self) -> None:
        self.dismiss(None)
