"""`python -m bench [NAME ...]` prints each figure with its target, and exits 1 if one is missed."""

import sys
import tempfile
from pathlib import Path

from bench import attach, contention, daemon, ledger, orphans, scan
from fixtures.lab import Lab

PARTS = {
    "scan": scan.large_store,
    "reads": scan.large_reads,
    "recent": scan.recent_history,
    "ledger": ledger.long_ledger,
    "orphans": orphans.freeing,
    "shells": orphans.among_processes,
    "locks": orphans.beside_programs,
    "waiting": contention.waiting_guards,
    "attach": attach.attached_program,
    "recover": attach.recovery,
    "idle": daemon.idle_stores,
    "busy": daemon.busy_store,
    "memory": daemon.million_events,
    "latency": daemon.latency,
    "guard": contention.guard_release,
    "starts": contention.starts,
    "stream": contention.streaming,
}


def main() -> int:
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"No benchmark {', '.join(unknown)}; choose among {', '.join(PARTS)}.")
    missed = False
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch, Lab(Path(scratch)) as lab:
            for figure in PARTS[name](lab):
                print(f"{name:<8}{figure}", flush=True)
                missed |= figure.missed
    return int(missed)


sys.exit(main())
