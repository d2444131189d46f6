"""The question that comes before every action."""

import math
import time
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from watchdogd.cli.output.page import plain

APART = 0.25
"""A yes counts only if no other key comes within this many seconds, before it or after."""


class Confirm(ModalScreen[str | None]):
    """Gives None for no. For yes it gives the text that was typed, if it asked for any.

    A paste or a slow link brings keys together, and nobody has then read the question.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "yes('y')", priority=True),
        Binding("enter", "yes('Enter')", priority=True),
        Binding("n,escape,q", "no", priority=True),
    ]
    DEFAULT_CSS = """
    Confirm { align: center middle; }
    Confirm Vertical { width: 70; max-width: 100%; height: auto; }
    Confirm Vertical { border: round $warning; padding: 0 1; }
    """

    def __init__(self, question: str, asks_for: str | None = None) -> None:
        super().__init__()
        self._question = question
        self._text = Input(placeholder=asks_for) if asks_for else None
        self._yes_key = "Enter" if asks_for else "y"
        self._hint = Static(plain(f"{self._yes_key}: yes   Esc: no", "dim"))
        self._shown_at = math.inf
        self._key_times = [time.monotonic()]

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(plain(self._question), id="question")
            if self._text is not None:
                yield self._text
            yield self._hint

    def on_mount(self) -> None:
        self.set_focus(self._text)
        self.call_after_refresh(self._note_shown)

    def _note_shown(self) -> None:
        self._shown_at = time.monotonic()

    def note_key(self, arrived_at: float) -> None:
        """For every key and paste, before it is acted on."""
        self._key_times.append(arrived_at)

    def on_input_changed(self, changed: Input.Changed) -> None:
        changed.stop()

    def action_yes(self, key: str) -> None:
        if key == self._yes_key:
            # By way of the app's queue, so that it comes after every key that has arrived.
            answer = partial(self.app.call_later, self._take_yes, len(self._key_times))
            self.set_timer(APART, answer)

    def _take_yes(self, keys_so_far: int) -> None:
        if not self.is_active:
            return
        before, yes = self._key_times[keys_so_far - 2 : keys_so_far]
        is_alone = yes - before >= APART and len(self._key_times) == keys_so_far
        if is_alone and yes > self._shown_at:
            self.dismiss("" if self._text is None else self._text.value)
        else:
            hint = f"That came with other keys. Press {self._yes_key} by itself, or Esc for no."
            self._hint.update(plain(hint, "yellow"))

    def action_no(self) -> None:
        self.dismiss(None)
