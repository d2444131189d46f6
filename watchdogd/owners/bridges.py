"""Telling the Node process that serves a Python program, and whether that program is gone."""

from watchdogd.core.facts.owners import Process
from watchdogd.owners import processes
from watchdogd.system import system


def is_bridge(pid: int) -> bool:
    """True of the shell script that starts a bridge as well."""
    # The rest of a bridge's command line holds a token, and must not be kept.
    words = processes.arguments(pid)[:3]
    return any(word.removesuffix(".js").endswith("/cursor-sdk-bridge") for word in words)


def program_of(bridge: Process) -> Process | None:
    """Or whatever has adopted it. None if it is no bridge, or its parent is out of view."""
    if not is_bridge(bridge.pid):
        return None
    parent = processes.process(bridge.parent)
    while parent and is_bridge(parent.pid):
        parent = processes.process(parent.parent)
    return parent


def is_abandoned(bridge: Process) -> bool:
    """Whether it is a bridge that has outlived the program that started it."""
    parent = program_of(bridge)
    return parent is not None and system.has_been_adopted(bridge, parent)
