"""`python -m bench [NAME ...]` prints each figure with its target, and exits 1 if one is missed.

The part `loops` runs only when it is named, with a file of labelled runs: `loops PATH`.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from bench import (
    attach,
    contention,
    daemon,
    heap,
    large,
    ledger,
    loops,
    on_call,
    orphans,
    scan,
    waits,
)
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
    "heap": heap.heap_of_a_server,
    "waits": waits.waiting_callers,
    "top": on_call.top_of_many,
    "report": on_call.report_of_a_night,
    "idle": daemon.idle_stores,
    "large": large.many_problems,
    "busy": daemon.busy_store,
    "memory": daemon.million_events,
    "latency": daemon.latency,
    "guard": contention.guard_release,
    "starts": contention.starts,
    "stream": contention.streaming,
}


def main() -> int:
    names, parts = sys.argv[1:], dict(PARTS)
    if "loops" in names:
        at = names.index("loops") + 1
        if not (path := Path(names.pop(at) if names[at:] else "")).is_file():
            sys.exit("Give `loops` the path of a file of runs; bench/loops.py has its format.")
        parts["loops"] = partial(loops.labelled_runs, path=path)
    if unknown := set(names) - set(parts):
        sys.exit(f"No benchmark {', '.join(unknown)}; choose among {', '.join(PARTS)}, loops.")
    missed = False
    for name in names or parts:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch, Lab(Path(scratch)) as lab:
            for figure in parts[name](lab):
                print(f"{name:<8}{figure}", flush=True)
                missed |= figure.missed
    return int(missed)


sys.exit(main())
