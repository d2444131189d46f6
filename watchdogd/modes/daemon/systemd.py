"""systemd's notification protocol. Outside a `Type=notify` unit it does nothing."""

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        address = "\0" + address[1:] if address.startswith("@") else address
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto("\n".join(assignments).encode(), address)


def ping_interval() -> float:
    """How often a sweep must complete to keep the unit's watchdog quiet."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return (
        int(microseconds) / 3e6 if microseconds.isdecimal() and int(microseconds) else float("inf")
    )
