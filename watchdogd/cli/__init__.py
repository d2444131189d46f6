"""The command line: parsing and rendering, and no decisions.

Start-up is most of a scan's time, so each command imports what it needs only when it runs.
"""

import gc

# Imports make many objects and no garbage, and by default the collector runs for every 700.
gc.set_threshold(50_000)

from watchdogd.cli.commands.main import main  # noqa: E402

__all__ = ["main"]
