"""`watchdogd health`."""

from watchdogd import config
from watchdogd.cli import options
from watchdogd.cli.output import streams
from watchdogd.core.text import printable, span
from watchdogd.ledger.causes import why_unwritable
from watchdogd.ledger.heartbeat import last_beat


def health() -> int:
    state_dir = config.state_dir(options.flags())
    beat = last_beat(state_dir)
    healthy = beat is not None and beat.fresh
    if options.as_json():
        age = beat and round(beat.age, 1)
        streams.write_json({"version": 1, "healthy": healthy, "seconds_since_sweep": age})
    elif not healthy and (why := why_unwritable(state_dir)):
        streams.write(f"A daemon cannot record its sweeps in {printable(state_dir)}: {why}")
    elif beat is None:
        where = printable(state_dir)
        streams.write(
            f"No daemon is sweeping with its state in {where}. Start one, or pass its --state-dir."
        )
    else:
        streams.write(
            f"The last sweep was {span(beat.age)} ago{'' if healthy else '; restart the daemon'}."
        )
    return int(not healthy)
