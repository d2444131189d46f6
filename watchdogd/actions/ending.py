"""Ending processes: by identity, never by pid alone."""

import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

from watchdogd.core.facts.owners import Process
from watchdogd.owners import processes

GRACE = 3.0


def end(targets: Callable[[], list[Process]], grace: float = GRACE) -> list[Process]:
    """SIGTERM, then SIGKILL for those that stay and any they have started. Returns survivors."""
    left: list[Process] = []
    for signum, wait in ((signal.SIGTERM, grace), (signal.SIGKILL, GRACE)):
        descendants = processes.ProcessTable().families(left)
        left = list({each.identity: each for each in (*targets(), *descendants)}.values())
        for process in left:
            with suppress(ProcessLookupError, PermissionError):
                if processes.still(process):
                    os.kill(process.pid, signum)
        until = time.monotonic() + wait
        while (left := [p for p in left if processes.still(p)]) and time.monotonic() < until:
            time.sleep(0.02)
    return left


def scratch(claim: str) -> str:
    """The TMPDIR of an action's bridge, which would otherwise leave its token in /tmp for good."""
    return os.path.join(tempfile.gettempdir(), f"watchdogd-{claim[:12]}")


def end_leftovers(claim: str) -> None:
    """End an action's bridge and whatever that started, and remove their temporary files."""
    end(lambda: processes.marked(processes.WORKER_MARK, claim), grace=1.0)
    shutil.rmtree(scratch(claim), ignore_errors=True)
