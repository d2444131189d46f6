"""What an attached server still has in memory after many runs, against the same one unattached."""

import json
import os
import signal
from collections.abc import Iterator
from functools import partial

from bench.measure import Figure, started_daemon, stop
from fixtures import sdks
from fixtures.lab import Lab, Program, until
from watchdogd.modes.attach import FILE, node_flag

RUNS, FAILING = 1000, 250
PROMPT_BYTES = 200_000
UNUSED_AGENTS = 100

_PROBE = """
process.on("SIGUSR2", async () => {
  require("node:v8").setFlagsFromString("--expose-gc");
  const collect = require("node:vm").runInNewContext("gc");
  for (let round = 0; round < 3; round++) await new Promise((go) => setTimeout(go, 100, collect()));
  require("node:fs").writeFileSync(`heap-${process.pid}`, `${process.memoryUsage().heapUsed}`);
});
"""


def heap_of_a_server(lab: Lab) -> Iterator[Figure]:
    daemon = started_daemon(lab, "--set", "policy.failed=resend", "--set", "resend.tools=all")
    (probe := lab.root / "probe.cjs").write_text(_PROBE)
    file = os.environ.get("BENCH_ATTACH_FILE", FILE)
    for sdk in (sdks.CURRENT, "ts-1.0.35", "ts-1.5.3"):
        bare = _megabytes(lab, sdk, "bare", node_flag(str(probe)))
        attached = _megabytes(lab, sdk, "attached", f"{node_flag(file)} {node_flag(str(probe))}")
        records = (json.loads(each.read_text()) for each in lab.state.glob("attached/*.json"))
        never_sent = sum(not record["runs"] for record in records)
        yield Figure(f"{sdk}: MB of heap after {RUNS:,} runs, unattached", bare)
        yield Figure(f"{sdk}: times that, attached", attached / bare, at_most=1.1)
        yield Figure(f"{sdk}: records of agents that never sent", never_sent, at_most=0)
    stop(daemon)


def _megabytes(lab: Lab, sdk: str, name: str, node_options: str) -> float:
    lab.env["NODE_OPTIONS"] = node_options
    plays = ["finish"] * (RUNS // FAILING - 1) + ["detailed-error invoice"]
    serving = {"plays": plays, "runs": RUNS, "size": PROMPT_BYTES, "unused": UNUSED_AGENTS}
    program = lab.program("finish", sdk, f"{sdk}-{name}", serve=serving, stay=True)
    for served in range(0, RUNS, 50):
        program.until(partial(_has_served, program, served))
    program.hears("waited")
    if program.out.count('"error"') != FAILING:
        raise RuntimeError(f"Not {FAILING} runs failed: {program}")
    # A Python program's runs are in its bridge.
    node = next(each for each in program.family() if each.exe().endswith("/node"))
    node.send_signal(signal.SIGUSR2)
    reading = program.workspace / f"heap-{node.pid}"
    used = int(until(lambda: reading.read_text() if reading.exists() else None))
    program.crash()
    return used / 1e6


def _has_served(program: Program, runs: int) -> bool:
    return program.out.count('"served"') > runs
