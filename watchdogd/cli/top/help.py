"""What the keys and the columns mean."""

from typing import ClassVar

from rich.table import Table
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from watchdogd.cli.output.page import plain

_KEYS = (
    ("↑ ↓, j k", "Choose a run. PgUp, PgDn, Home and End move further."),
    ("/", "Filter the runs. Enter keeps the filter, and Esc clears it."),
    ("c", "Cancel the run."),
    ("r", "Resend: cancel the run, and go on from its last saved step."),
    ("n", "Nudge: send the model a message while it works."),
    ("p", "Stop watchdogd acting on this run, or let it act again."),
    ("P", "The same for every run. A pause never stops a run itself."),
    ("q", "Quit. Nothing else stops."),
)
_ASKS = "c, r, n, p and P ask first. Pasted keys never count as a yes."
_COLUMNS = (
    ("AGE", "How long ago the run started."),
    ("ATTACHED", "Whether watchdogd can act from inside the run's program."),
    ("LEFT", "How much longer it may stay silent before it counts as stuck."),
    ("NEXT", "What watchdogd will do about it, and when."),
    ("DOING", "What the run is doing now. Red means a problem."),
)


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,question_mark", "dismiss", priority=True)
    ]
    DEFAULT_CSS = """
    Help { align: center middle; }
    Help VerticalScroll { width: 78; max-width: 100%; height: auto; max-height: 100%; }
    Help VerticalScroll { border: round $secondary; padding: 0 1; }
    """
    AUTO_FOCUS = "VerticalScroll"

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        for name, meaning in (*_KEYS, ("", _ASKS), ("", ""), *_COLUMNS):
            table.add_row(plain(name, "bold"), plain(meaning))
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = "Help", "Esc closes this"
            yield Static(table)
