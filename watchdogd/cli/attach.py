"""`watchdogd attach`: becoming the command, attached."""

import os
import signal

from watchdogd import config
from watchdogd.cli import options, streams
from watchdogd.modes.attach import attached


def attach(command: tuple[str, ...]) -> int:
    """Returns only if the command cannot be run. A mistake in our config does not stop it."""
    environment = attached(os.environ, config.state_dir(options.flags()))
    # Python ignores these for itself, and the command would inherit that.
    for signum in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(signum, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it has no name"
        streams.say(f"Cannot run {command[0]}: {cause}. Check the command after --.")
        return 126 if isinstance(error, PermissionError) else 127
