"""The command line: parsing and rendering, and no decisions.

Start-up is most of a scan's time, so each command imports what it needs only when it runs.
"""

import atexit
import gc
import sys
from contextlib import suppress

# Imports make many objects and no garbage, and by default the collector runs for every 700.
gc.set_threshold(50_000)
# Nor need it go through them all once more as the process ends.
atexit.register(gc.freeze)


def main(prog_name: str | None = None) -> None:
    # A program waits for `attach`, so its usual form, which has no option to parse, skips click.
    if sys.argv[1:3] == ["attach", "--"] and (command := sys.argv[3:]):
        from watchdogd.cli.acting.attach import become
        from watchdogd.config_sources import Flags

        with suppress(OSError, ValueError):  # The full command, below, names the cause.
            become(command, Flags())

    from watchdogd.cli.commands.main import main as command_line

    command_line(prog_name=prog_name)
