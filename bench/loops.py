"""How many labelled runs the loop rule catches, beside other tools' rules.

The file has one run a line, as JSON, and may be compressed with xz. A run has a `label`, which is
`loop` or `healthy`, and `steps`. Each step has `tool`, `args`, `result`, `error` and `text`,
and may have `seconds` since the run began.
"""

import json
import lzma
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import other_rules
from bench.measure import DAY, Figure
from fixtures.builder import StoreBuilder, step
from fixtures.lab import Json, Lab

_BEGAN = 1.7e9
_SECONDS_A_STEP, _QUICK_CALL = 5.0, 0.5
"""Where calls are taken as quick, or the file gives no times."""


def _load(path: Path) -> list[Json]:
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def _as_the_sdk_stores_it(number: int, taken: Json) -> list[dict[str, Any]]:
    """Of a read or an edit, the SDK keeps only the path among the arguments."""
    tool, args, text = taken["tool"], taken["args"], taken["result"]
    if tool in ("edit", "write"):
        diff = {"diffString": json.dumps(args, sort_keys=True)}
        return step(number, "edit", diff, path=args.get("path", ""))
    if tool == "read":
        return step(number, "read", {"content": text}, path=args.get("path", ""))
    if tool == "shell":
        # A timeout that no step reaches, since none of these went on in the background.
        output = {"exitCode": int(taken["error"]), "stdout": text}
        return step(number, "shell", output, command=args.get("command", ""), timeout=DAY * 1000)
    if tool == "other":
        return step(number, "mcp", {"content": text}, toolName="other", args=args)
    return step(number, tool, {"content": text}, pattern=json.dumps(args, sort_keys=True))


def _store(path: Path, runs: list[Json], *, is_quick: bool) -> Path:
    """The runs give one time for each step, so a call lasts from the step before to that time."""
    store = StoreBuilder(path)
    with store.batch():
        for index, run in enumerate(runs):
            store.start(run_id := f"run-{index}", at := _BEGAN)
            for number, taken in enumerate(run["steps"]):
                opened, closed = _as_the_sdk_stores_it(number, taken)
                if is_quick or (seconds := taken.get("seconds")) is None:
                    opened_at, at = at + _SECONDS_A_STEP - _QUICK_CALL, at + _SECONDS_A_STEP
                else:
                    opened_at, at = at, max(at, _BEGAN + seconds)
                store.add(run_id, opened_at, opened)
                store.add(run_id, at, closed)
            store.end(run_id, at)
    return path


def _caught(lab: Lab, runs: list[Json], label: str, *, is_quick: bool) -> Json:
    """`watchdogd tune` replays them, through the real store reader and rule."""
    own = [run for run in runs if run["label"] == label]
    store = _store(lab.root / f"{label}-{is_quick}" / "index.db", own, is_quick=is_quick)
    tuning = lab.watchdogd("tune", "--json", "--store", store, "--set", "budgets.loop=1s")
    if tuning.status != 0 or tuning.json["finished_runs"] != len(own):
        raise RuntimeError(str(tuning))
    return dict(tuning.json["loops"])


def labelled_runs(lab: Lab, path: Path) -> Iterator[Figure]:
    runs = _load(path)
    totals = Counter(run["label"] for run in runs)
    caught = {
        (label, is_quick): _caught(lab, runs, label, is_quick=is_quick)
        for label in ("loop", "healthy")
        for is_quick in (True, False)
    }

    print(f"| Rule | Loops caught, of {totals['loop']} | Healthy runs, of {totals['healthy']} |")
    print("|---|---|---|")
    for is_quick, times in ((True, ""), (False, ", timed")):
        loops, healthy = caught["loop", is_quick], caught["healthy", is_quick]
        print(f"| watchdogd would report{times} | {loops['flagged']} | {healthy['flagged']} |")
        print(f"| watchdogd would cancel{times} | {loops['cancelled']} | {healthy['cancelled']} |")
    for name, rule in other_rules.RULES.items():
        fired = Counter(run["label"] for run in runs if rule(run["steps"]))
        print(f"| {name} | {fired['loop']} | {fired['healthy']} |")

    def share(label: str, what: str) -> float:
        return float(100 * caught[label, True][what] / max(totals[label], 1))

    yield Figure("% of loops with the finding", share("loop", "flagged"), at_least=88.3)
    yield Figure("% of healthy runs with it", share("healthy", "flagged"), at_most=0.52)
    yield Figure("% of loops cancelled", share("loop", "cancelled"), at_least=73.2)
    cancelled = sum(caught["healthy", is_quick]["cancelled"] for is_quick in (True, False))
    yield Figure("healthy runs cancelled", cancelled, at_most=0)
