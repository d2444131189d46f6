"""Processes that a program has left, and that nothing can use any more."""

from collections.abc import Iterator

from watchdogd.core.facts.owners import Process
from watchdogd.core.judging import processes as found
from watchdogd.core.judging.findings import Finding
from watchdogd.owners import processes
from watchdogd.sweep.hosts.look import Look


def leftovers(look: Look) -> Iterator[Finding]:
    for process, what, folder in _left(look):
        if look.settling.has_lasted(("left", process)):
            megabytes = processes.megabytes(look.snapshot.processes.families([process]))
            finding = found.leftover(look.case_of(process, folder), what, megabytes)
            yield from found.with_ending(finding, process)


def _left(look: Look) -> Iterator[tuple[Process, str, str]]:
    """Each with what it is, and its program's folder."""
    for host in (each for each in look.hosts if not each.process):
        # That it has another parent now is a second proof that its program has ended.
        adopted = (server for server in host.servers if server.parent != host.pid)
        yield from ((server, "An MCP server", host.cwd) for server in adopted)
    for bridge in look.scope.abandoned_bridges:
        yield bridge, "The SDK's bridge", processes.working_directory(bridge.pid) or "/"
