"""Telling the Node process that serves a Python program, and whether that program is gone."""

import glob
import os
from contextlib import suppress

from watchdogd.core.facts.owners import Process
from watchdogd.owners import processes


def is_bridge(pid: int) -> bool:
    """True of the shell script that starts a bridge as well."""
    import psutil

    try:
        # The rest of a bridge's command line holds a token, and must not be kept.
        words = psutil.Process(pid).cmdline()[:3]
    except (psutil.Error, OSError):
        return False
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
    if parent is None:
        return False
    if not processes.LINUX:
        return parent.pid == 1
    # Any process may adopt an orphan, and a program may be process 1 of its container. But only
    # the program has the other end of the bridge's stderr.
    stderr = _target(f"/proc/{bridge.pid}/fd/2")
    open_files = map(_target, glob.iglob(f"/proc/{parent.pid}/fd/*"))
    return stderr.startswith("pipe:") and stderr not in open_files


def _target(link: str) -> str:
    with suppress(OSError):
        return os.readlink(link)
    return ""
