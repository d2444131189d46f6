"""`watchdogd attach`: becoming the command, attached."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from watchdogd import config_sources
from watchdogd.modes.attach import attached, known_faults


def become(command: Sequence[str], flags: config_sources.Flags) -> NoReturn:
    """Raises OSError or ValueError if it cannot be run. A mistake in our config stops nothing."""
    state_dir = config_sources.state_dir(flags)
    environment = attached(os.environ, state_dir)
    for fault in known_faults(command, state_dir):
        print(f"watchdogd: warning: {fault}", file=sys.stderr, flush=True)
    # Python ignores these for itself, and the command would inherit that.
    for signum in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signum, signal.SIG_DFL)
    os.execvpe(command[0], list(command), environment)
