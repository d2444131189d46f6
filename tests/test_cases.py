"""The small stores of tests/cases, each with its right result."""

import json
import re
import zlib
from pathlib import Path

import pytest

from fixtures.builder import payload, step
from tests.support import RESEND, holder, scan, soon
from watchdogd.core.text import iso
from watchdogd.owners import processes

CASES = sorted(Path(__file__).with_name("cases").glob("*.json"))


def spelt_out(entry):
    """One event, a round that is repeated, or commands that were really run."""
    if isinstance(entry, list):
        return [entry]
    if "ran" in entry:
        return as_run(entry["ran"])
    return [
        [ago - into, in_round(message, number)]
        for number, ago in enumerate(range(entry["from"], entry["to"] - 1, -entry["every"]))
        for into, message in entry["repeat"]
    ]


def in_round(message, number):
    spelt = json.dumps(message).replace("{n}", str(number))
    spelt = spelt.replace("{nn}", f"{number // 60:02}:{number % 60:02}")
    return json.loads(spelt.replace("{id}", f"{zlib.crc32(str(number).encode()):08x}"))


def as_run(commands):
    """Each takes as long as it did, and the model four seconds. The last has just ended."""
    events, ago = [], 0
    for number, value in reversed(list(enumerate(commands))):
        opened, closed = step(number, "shell", value, command=value["command"], timeout=90_000)
        took = value["executionTime"] / 1000
        events[:0] = [[ago + took, opened], [ago, closed]]
        ago += took + 4
    return events


def build(store, run_id, run, now, owner):
    events = [event for entry in run["events"] for event in spelt_out(entry)]
    store.start(run_id, now - events[0][0], agent=run.get("agent"))
    for seconds_ago, message in events:
        if message:
            spelt = re.sub(r"<(\d+) x>", lambda n: "x" * int(n[1]), payload(run_id, message))
            store.add_raw(run_id, iso(now - seconds_ago), spelt)
    if run["status"] != "RUNNING":
        store.end(run_id, now - events[-1][0], run["status"], run.get("error"))
    if owner:
        record = {"runId": run_id, "pid": owner.pid, "startTimeTicks": owner.ticks}
        query = "UPDATE agents SET metadata_json = ? WHERE active_run_id = ?"
        store.sql(query, json.dumps({"localRunOwner": record}), run_id)


def result(finding, expected):
    """The finding, in the terms that the case asks about."""
    if finding is None:
        return {key: None if key == "kind" else False for key in expected}
    words, calls = f"{finding['reason']} {finding['advice']}", finding["open_calls"]
    summary = calls[-1]["summary"] if calls else ""
    holds = [(action["name"], action["hold"]) for action in finding["actions"]]
    derived = {
        "problem": finding["level"] == "problem",
        "would_resend": ("resend", "dry_run") in holds,
        "would_cancel": ("cancel", "dry_run") in holds,
        "says": expected["says"] if expected.get("says", "\0") in words else words,
        "summary": expected["summary"] if expected.get("summary", "\0") in summary else summary,
    }
    return {key: (finding | derived)[key] for key in expected}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_case_gives_its_result(lab, store, path):
    case, owner = json.loads(path.read_text()), None
    if case["owner"] == "alive":
        owner = processes.process(holder(lab, store).popen.pid)
    for number, run in enumerate(case["runs"]):
        build(store, f"run-{number}", run, soon(), owner)

    findings = scan(lab, *RESEND, "--dry-run", *case.get("flags", ())).json["findings"]

    by_run = {finding["run_id"]: finding for finding in findings}
    assert None not in by_run, "No case is an outage."
    for number, run in enumerate(case["runs"]):
        assert result(by_run.get(f"run-{number}"), run["expect"]) == run["expect"], case["right"]
