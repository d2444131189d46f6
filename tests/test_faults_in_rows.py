"""Payloads and times of every shape, and text that must stay text."""

import json
import os
import sqlite3
import sys
from datetime import UTC, datetime, timedelta, timezone

import pytest

from fixtures.builder import StoreBuilder, call, payload, step, text
from fixtures.lab import API_KEY
from tests.support import (
    HOUR,
    MINUTE,
    QUICK,
    RESEND,
    ago,
    holder,
    says,
    scan,
    shell_holder,
    soon,
    stop,
)
from watchdogd.core.text import iso

UNREADABLE = {
    "null": None,
    "empty": "",
    "not JSON": "{oops",
    "not UTF-8": b"\xff\xfe\x00",
    "a number": 7,
    "a list": "[]",
    "message is text": '{"message": "hello"}',
    "type is a list": '{"message": {"type": []}}',
    "call_id is a table": payload("r", call({}, "edit")),
    "deeply nested": '{"message":' + "[" * 30_000 + "]" * 30_000 + "}",
}


@pytest.mark.parametrize("shape", UNREADABLE)
def test_a_row_that_cannot_be_parsed_is_activity_and_grounds_for_doubt(lab, store, watch, shape):
    holder(lab, store)
    store.start("run-1", noon := soon(), text())
    store.add_raw("run-1", iso(noon + HOUR), UNREADABLE[shape])
    watching = watch(action="cancel")

    assert watching.at(noon + HOUR + 10 * MINUTE) == []
    assert watching.holds(noon + HOUR + 11 * MINUTE) == [("cancel", "unreadable_event")]
    store.add("run-1", noon + 2 * HOUR, text())
    assert watching.holds(noon + 3 * HOUR) == [("cancel", "dry_run")]


@pytest.mark.parametrize(
    "args",
    [
        None,
        "text",
        [],
        {"timeout": "soon"},
        {"timeout": -1},
        {"timeout": float("nan")},
        {"command": 5},
    ],
)
def test_a_call_with_odd_arguments_is_still_a_slow_call(lab, store, watch, args):
    _, noon = shell_holder(lab, store)
    store.start("run-1", noon, call("a", "shell") | {"args": args})
    assert watch().at(noon + 2 * HOUR)[0]["budget_seconds"] == HOUR


def test_a_call_whose_arguments_look_like_a_text_delta_is_a_call(store, watch):
    store.start("run-1", noon := soon(), call("a", "mcp", message={"type": "assistant"}), text())
    assert watch().kinds(noon + HOUR) == [("stuck_run", "open_call")]


@pytest.mark.parametrize("words", ["a tool_call", '{"type":"tool_call"}'])
def test_a_text_delta_that_looks_like_a_call_is_text(store, watch, words):
    store.start("run-1", noon := soon(), text(words))
    assert watch().kinds(noon + HOUR) == [("stuck_run", "silence")]


@pytest.mark.full
def test_payloads_of_50_mb_open_and_close_calls_under_a_memory_cap(lab, store):
    big = "x" * 50_000_000
    store.start(
        "run-1", ago(9 * HOUR), call("a", "read"), call("a", "read", "completed") | {"result": big}
    )
    store.add("run-1", ago(9 * HOUR), call("b", "shell", command=big, timeout=120_000))
    command = f"ulimit -v 500000; exec {sys.executable} -m watchdogd --scan --json"

    done = lab.start("sh", "-c", command, WATCHDOGD_BUDGETS__ORPHANED="1d")

    assert done.status == 1, str(done)
    [finding] = done.json["findings"]
    assert ([c["call_id"] for c in finding["open_calls"]], finding["budget_seconds"]) == (
        ["b"],
        HOUR + 120,
    )
    store.path.unlink()


def test_a_payload_past_the_limit_is_refused_clearly(store, watch):
    store.start("run-1", soon())
    store.sql("UPDATE run_events SET payload_json = zeroblob(140000000) WHERE seq = 2")
    watching = watch()
    assert (
        watching.at(soon() + HOUR) == [] and "128 MiB" in watching.sweep.judgement.stores[0].error
    )
    store.path.unlink()


@pytest.mark.parametrize(
    "spell",
    [
        lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S"),
        lambda at: datetime.fromtimestamp(at, timezone(timedelta(hours=-9))).isoformat(),
        lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y%m%dT%H%M%SZ"),
        lambda at: int(at * 1000),
        lambda at: str(at),
    ],
)
def test_times_may_be_spelt_otherwise(store, watch, spell):
    noon = soon()
    for name in ("stuck", "failed", "x", "y", "z"):
        store.start(name, noon - 9 * HOUR, text())
        if name != "stuck":
            store.end(name, noon - 9 * HOUR, "ERROR")
    store.add_raw("stuck", spell(noon - 100), payload("stuck", text()))
    store.set("failed", updated_at=spell(noon - 200))
    assert [(f["run_id"], f["silent_seconds"]) for f in watch().at(noon)] == [
        ("failed", 200),
        ("stuck", 100),
    ]


@pytest.mark.parametrize(
    "stated",
    ["", "yesterday", "0000-00-00", "9999-12-31T23:59:59Z", iso(soon() + 999 * HOUR)],
    ids=range(5),
)
@pytest.mark.parametrize("where", ["event", "row"])
def test_for_a_missing_or_future_time_the_stores_last_write_stands_in(store, watch, stated, where):
    store.start("run-1", ago(9 * HOUR), text())
    if where == "event":
        store.add_raw("run-1", stated, payload("run-1", text()))
    else:
        store.set("run-1", updated_at=stated)
    os.utime(store.path, (noon := soon(), noon))

    assert watch().at(noon + 30) == []
    watching = watch()
    assert watching.at(noon + 31)[0]["silent_seconds"] == 31
    assert "missing or in the future" in watching.warnings[0]


def test_after_the_clock_steps_back_a_stuck_run_is_still_found_within_its_budget(store, watch):
    store.start("run-1", noon := soon(), text())
    watching = watch()
    watching.at(noon)
    watching.sweeper.reader.clock_stepped(noon - HOUR)

    assert watching.at(noon - HOUR) == []
    assert watching.kinds(noon - HOUR + 31) == [("stuck_run", "silence")]


def runs_of(store, watching, now):
    """Just after a write."""
    os.utime(store.path, (now, now))
    watching.at(now)
    return {run.run_id: run for run in watching.sweep.judgement.stores[0].runs}


@pytest.fixture
def ended_beside_a_busy_run(store):
    """The time at which run-1 finished."""
    store.start("run-1", (noon := soon()) - MINUTE, text())
    store.end("run-1", noon)
    store.start("run-2", noon, text())
    return noon


def test_an_ended_run_is_built_again_only_if_it_changes(store, watch, ended_beside_a_busy_run):
    noon, watching = ended_beside_a_busy_run, watch()
    first = runs_of(store, watching, noon)["run-1"]

    store.add("run-2", noon + 1, text())
    assert runs_of(store, watching, noon + 1)["run-1"] is first
    store.set("run-1", result="Late.")
    assert runs_of(store, watching, noon + 2)["run-1"].result == "Late."
    store.add("run-1", noon + 3, text())
    assert runs_of(store, watching, noon + 3)["run-1"].trace.seq == first.trace.seq + 1


def test_after_the_clock_steps_back_no_end_is_in_the_future(store, watch, ended_beside_a_busy_run):
    noon, watching = ended_beside_a_busy_run, watch()
    assert runs_of(store, watching, noon)["run-1"].ended_at == noon

    store.add("run-2", noon - HOUR, text())
    assert runs_of(store, watching, noon - HOUR)["run-1"].ended_at <= noon - HOUR


NASTY = "\x1b[2J\x07\r\n[bold red]x[/] [/oops] \x9b31m \u202e 日本語 🙂 %s {0}"


@pytest.fixture
def nasty(lab):
    folder = lab.root / os.fsdecode(b"a?b#c%41 &mode=rw [red]\n\x1b[2J \xff caf\xc3\xa9")
    store = StoreBuilder(folder / "index.db", lab.workspace(NASTY.replace("/", "")))
    store.start("run-1", ago(2 * HOUR), call(NASTY, NASTY + "\ud800", path=NASTY))
    store.start("run-2", ago(2 * HOUR), call("a", NASTY))
    store.add("run-2", ago(HOUR), call("a", NASTY, "completed"))
    store.end("run-2", ago(HOUR))
    store.start(f"run-3{NASTY}", ago(9), text())
    store.end(f"run-3{NASTY}", ago(9), "ERROR", NASTY)
    (folder / "broken").mkdir()
    (folder / "broken/index.db").write_text("x" * 999)
    return store


def is_plain(output):
    return all(character.isprintable() or character == "\n" for character in output)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_any_path_or_text_stays_text_in_every_output(lab, nasty, encoding):
    place, env = ("--store", nasty.path.parent), {"PYTHONIOENCODING": encoding}
    watching = lab.watchdogd(*place, *QUICK, **env)
    watching.until(lambda: len(watching.out.splitlines()) >= 3)
    stop(watching)
    assert len(watching.out.splitlines()) == 3
    commands = [
        ("--scan", "--all"),
        ("explain", "1"),
        ("explain", "3"),
        ("tune",),
        ("history",),
        ("doctor",),
        ("cancel", "1"),
    ]

    for command in commands:
        done = lab.watchdogd(*place, *command, **env)
        assert done.status in (0, 1, 3) and "Traceback" not in done.err, str(done)
        assert is_plain(done.out + done.err) and done.out, command
    assert is_plain(watching.out + watching.err)
    assert r"\x1b[2J\x07\r\n[bold red]x[/] [/oops]" in watching.out
    assert "Cancelled. " in done.out


def test_json_gives_such_text_back_unchanged(lab, nasty):
    findings = scan(lab, "--store", nasty.path).json["findings"]
    assert (findings[0]["store"], findings[0]["workspace"]) == (str(nasty.path), nasty.workspace)
    assert (findings[0]["open_calls"][0]["summary"], findings[1]["error"]) == (NASTY, NASTY)


def test_no_key_or_token_reaches_any_output_or_the_ledger(lab):
    tokens = [
        API_KEY,
        "ghp_" + "a1" * 18,
        "hunter2hunter2",
        "eyJhbGciOiJIUzI1NiJ9.e30",
        "p4ssw0rd-x",
    ]
    leak = f"echo {tokens[0]} {tokens[1]} TOKEN={tokens[2]} -H 'Bearer {tokens[3]}' x://u:{tokens[4]}@h"
    program = lab.crashed()
    lab.backend.queued[program.agent_id].append(f"error unauthenticated Invalid API key {leak}")
    with sqlite3.connect(lab.stores()[0]) as db:
        [(metadata,)] = db.execute("SELECT metadata_json FROM agents")
        db.execute(
            "UPDATE run_events SET payload_json = replace(payload_json, 'notes.txt', ?)", [leak]
        )
    db.close()
    tokens.append(json.loads(metadata)["blobEncryptionKey"])
    hook = ("--set", """notify.command=["sh", "-c", "cat; env"]""")

    runs = [scan(lab, *QUICK, *RESEND, *hook)]
    for command in (("--scan",), ("history",), ("doctor",), ("explain", program.run_id)):
        runs += [lab.watchdogd(*command), lab.watchdogd(*command, "--json")]

    assert all(done.status in (0, 1) for done in runs)
    seen = "".join(done.out + done.err for done in runs) + (lab.state / "ledger.db").read_text(
        "latin-1"
    )
    assert "[hidden]" in seen and "HOME=" in seen
    assert [token for token in tokens if token in seen] == []


@pytest.mark.parametrize("variable", ["CURSOR_API_KEY", "GROK_BUILD_API_KEY", "grok_build_api_key"])
def test_no_cut_leaves_the_start_of_a_key(lab, store, variable):
    """The key lies across each place at which some output cuts a command or an error."""
    key = "Zq9-of-no-known-shape-0123456789"
    holder(lab, store)
    for number, cut in enumerate((60, 80, 120, 200, 400, 500, 2000, 4096, 20_000)):
        # Hiding the long token brings into view what would have been past any later cut.
        for name, lead in (("plain", "x" * (cut - 20)), ("shrunk", f"TOKEN={'x' * (cut - 26)}")):
            command, run_id = f"{lead} {key}", f"{name}-{number}"
            store.start(f"open-{run_id}", soon(), call("a", "shell", command=command))
            store.start(f"back-{run_id}", soon(), *step(0, "shell", {}, command=command))
            store.start(f"failed-{run_id}", ago(9), text())
            store.end(f"failed-{run_id}", ago(5), "ERROR", command)
    explained = [
        ("explain", run_id, "--json")
        for run_id in ("back-plain-0", "back-shrunk-0", "open-shrunk-8", "failed-shrunk-7")
    ]

    for arguments in (("status", "--json"), ("--scan", "--all", "--json"), ("report",), *explained):
        shown = says(lab, *arguments, statuses=(0, 1), **{variable: key})
        assert key[:4] not in shown.out and ("xxx" in shown.out or "TOKEN=" in shown.out)
