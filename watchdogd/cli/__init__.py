"""The command line: parsing and rendering, and no decisions.

Start-up is most of a scan's time, so each command imports what it needs only when it runs.
"""

import atexit
import gc

# Imports make many objects and no garbage, and by default the collector runs for every 700.
gc.set_threshold(50_000)
# Nor need it go through them all once more as the process ends.
atexit.register(gc.freeze)

from watchdogd.cli.commands.main import main  # noqa: E402

__all__ = ["main"]
