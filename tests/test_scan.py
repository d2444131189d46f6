"""`watchdogd --scan`, as a person or a script runs it."""

import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from fixtures.builder import StoreBuilder, call, text
from tests.support import (
    HOUR,
    RECORDED,
    ago,
    holder,
    outcomes,
    scan,
    shell_holder,
    snapshot,
    soon,
    unprivileged,
)


def test_the_recorded_stores_give_the_recorded_findings(watch):
    watching = watch("lookback=36500d", stores=(str(RECORDED.parent),))
    found = {
        os.path.basename(finding["workspace"]): (
            finding["kind"],
            finding["cause"] or finding["error_class"],
        )
        for finding in watching.at(soon() + 2 * HOUR)
    }
    assert found == {
        "stuck-edit": ("stuck_run", "open_call"),
        "stuck-edit-md5": ("stuck_run", "open_call"),
        "stuck-edit-jsonl": ("stuck_run", "open_call"),
        "subagent": ("stuck_run", "open_call"),
        "retry-loop": ("stuck_run", "open_call"),
        "silent": ("stuck_run", "silence"),
        "unfinished-answer": ("stuck_run", "silence"),
        "no-output": ("stuck_run", "no_output"),
        "bidi-deadline": ("failed_run", "transient"),
        "protocol-error": ("failed_run", "once"),
        "lost-calls": ("lost_call", None),
    }
    assert len(watching.sweep.judgement.stores) == 14


@pytest.mark.parametrize("arguments", [(), ("--action", "cancel", "--dry-run")])
@pytest.mark.parametrize("state", ["closed", "crashed", "crashed without -shm"])
def test_a_scan_that_only_reports_leaves_no_trace_and_never_loads_the_sdk(
    lab, store, state, arguments
):
    writer = holder(lab, store) if state != "closed" else None
    store.start("run-1", ago(HOUR), text())
    if writer:
        writer.crash()
        assert store.path.with_name("index.db-wal").stat().st_size
    if state == "crashed without -shm":
        store.path.with_name("index.db-shm").unlink()
    del lab.env["CURSOR_API_KEY"]
    before = snapshot(lab.root)

    done = scan(lab, *arguments, PYTHONPROFILEIMPORTTIME="1")

    assert (done.status, [f["run_id"] for f in done.json["findings"]]) == (1, ["run-1"])
    assert snapshot(lab.root) == before
    assert "watchdogd.stores.sqlite" in done.err
    for heavy in ("cursor_sdk", "sqlite_utils", "watchdog.", "rich", "apprise", "prometheus"):
        assert heavy not in done.err


def test_a_reporting_scan_reads_a_ledger_without_changing_it(lab, store):
    store.start("run-1", ago(HOUR), text())
    assert scan(lab, "--record").status == 1
    before = snapshot(lab.root)
    assert lab.state / "ledger.db" in before
    done = scan(lab, PYTHONPROFILEIMPORTTIME="1")
    assert done.status == 1 and snapshot(lab.root) == before
    assert "watchdogd.ledger" in done.err and "sqlite_utils" not in done.err


def test_notices_do_not_count_in_the_exit_status(lab, store):
    store.queue("run-1", ago(HOUR))
    done = scan(lab)
    assert (done.status, done.json["findings"][0]["level"]) == (0, "notice")


def test_with_no_store_at_the_default_place_it_says_where_it_looked(lab):
    done = lab.watchdogd("--scan")
    assert done.status == 0 and "~/.cursor/projects" in done.out
    assert scan(lab).json == {"version": 1, "stores": [], "findings": []}


@pytest.mark.parametrize("place", ["home", "nowhere"])
def test_a_named_place_with_no_store_exits_3(lab, place):
    done = scan(lab, "--store", lab.root / place)
    assert done.status == 3 and "No store was found" in done.json["stores"][0]["error"]


@pytest.mark.parametrize("closed", ["file", "folder"])
def test_an_unreadable_store_is_named_and_hides_no_other(lab, store, closed):
    store.start("run-1", ago(HOUR), text())
    other = StoreBuilder(store.path.parent.with_name("1") / "index.db").path
    (target := other if closed == "file" else other.parent).chmod(0)

    done = lab.start(*unprivileged(), sys.executable, "-m", "watchdogd", "--scan")
    status = done.status
    target.chmod(0o700)

    assert status == 3
    assert "run-1" in done.out and "Permission denied" in done.out
    assert f"Cannot read ~/{target.relative_to(lab.home)}\n" in done.out


def test_a_read_only_store_is_reported_and_its_cancel_held_with_exit_3(lab, store):
    store.start("run-1", ago(HOUR), text())
    store.path.chmod(0o444)
    done = lab.start(
        *unprivileged(), sys.executable, "-m", "watchdogd", "--scan", "--json", "--action", "cancel"
    )
    assert (done.status, outcomes(done.json["findings"][0])) == (3, [("cancel", "read_only")])


@pytest.mark.parametrize(("tools", "hold"), [("read,grep", "dry_run"), ("all", "read_only")])
def test_an_agent_that_can_write_is_not_resent_into_a_read_only_workspace(lab, store, tools, hold):
    store.start("run-1", ago(60), text())
    lab.workspace().chmod(0o555)
    command = (
        "--scan",
        "--json",
        "--dry-run",
        "--action",
        "resend",
        "--set",
        f"resend.tools={tools}",
    )
    done = lab.start(*unprivileged(), sys.executable, "-m", "watchdogd", *command)
    assert done.status and outcomes(done.json["findings"][0])[1] == ("resend", hold)


def test_a_misspelt_workspace_gets_a_warning(lab, store):
    assert "is not a folder" in scan(lab, "--workspace", "ap").err
    assert scan(lab, "--workspace", "app").err == ""


def test_a_resend_by_hand_needs_the_tools_of_its_own_workspace(lab, store):
    store.start("run-1", ago(60), text())
    command = ("resend", "1", "--dry-run", "--json")
    bare = lab.watchdogd(*command)
    assert bare.status == 2 and "resend.tools" in bare.err
    done = lab.watchdogd(*command, "--set", 'workspace=[{path="*/app", resend.tools="all"}]')
    assert (done.status, outcomes(done.json["findings"][0])[1]) == (1, ("resend", "dry_run"))


def test_a_store_reached_by_several_ways_counts_once(lab, store):
    store.start("run-1", ago(HOUR), text())
    (lab.root / "link").symlink_to(store.path.parent)
    (store.path.parent.parent / "round").symlink_to(lab.home)
    places = (store.path, lab.home, lab.root / "link", "home/.cursor/")
    done = scan(lab, *(word for place in places for word in ("--store", place)))
    assert (len(done.json["stores"]), len(done.json["findings"])) == (1, 1)


def test_all_lists_healthy_runs_with_their_time_left(lab, store):
    _, noon = shell_holder(lab, store)
    store.start("run-1", noon, call("a", "shell", command="make", timeout=60_000))
    store.queue("run-2", soon())

    done = scan(lab, "--all")
    building, unused = done.json["healthy"]
    assert (done.status, building["owner"], unused["seconds_left"]) == (0, "alive", None)
    assert building["seconds_left"] == pytest.approx(3660 - building["silent_seconds"], abs=0.11)
    shown = lab.watchdogd("--scan", "--all")
    assert shown.status == 0 and "LEFT" in shown.out and "shell make" in shown.out


def on_terminal(lab, *arguments, **env):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "watchdogd", *arguments]
    env = lab.env | {"TERM": "xterm", "COLUMNS": "60"} | env
    with subprocess.Popen(command, stdout=theirs, env=env), open(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while more := screen.read(4096):
                shown += more
    return shown.decode()


def test_people_see_what_is_stuck_in_which_call_for_how_long_and_what_to_do(lab, store):
    store.start("run-1", ago(2 * HOUR), call("a", "edit", path="notes.txt"))
    piped = lab.watchdogd("--scan")

    assert piped.status == 1 and "\x1b" not in piped.out
    for part in ("Crashed", "edit notes.txt", "2h", "watchdogd cancel run-1"):
        assert part in piped.out
    assert "\x1b[31m" in on_terminal(lab, "--scan")
    colourless = on_terminal(lab, "--scan", NO_COLOR="1")
    assert "\x1b" not in colourless and max(map(len, colourless.splitlines())) <= 60


def test_options_go_before_or_after_a_command(lab):
    place = ("--store", shutil.copytree(RECORDED / "silent", lab.root / "copy"))
    run_id = scan(lab, *place, "--set", "budgets.orphaned=0").json["findings"][0]["run_id"]
    for words in (
        (*place, "--json", "explain", run_id),
        ("explain", run_id[4:9], *place, "--json"),
    ):
        done = lab.watchdogd(*words)
        assert (done.status, done.json["run"]["run_id"]) == (0, run_id)


@pytest.mark.parametrize(
    "words", [("--all",), ("--scan", "tune"), ("--action", "kill"), ("cancel",)]
)
def test_bad_usage_exits_2(lab, words):
    done = lab.watchdogd(*words)
    assert done.status == 2 and "Error" in done.err


def test_the_shell_completes_commands_and_run_ids(lab, store):
    store.start("run-3f2a", soon(), text())

    def offered(*words):
        env = {"COMP_WORDS": " ".join(("watchdogd", *words)), "COMP_CWORD": str(len(words))}
        done = lab.watchdogd(_WATCHDOGD_COMPLETE="bash_complete", **env)
        assert done.status == 0
        return done.out.split()

    assert offered("ex") == ["plain,explain"]
    assert offered("cancel", "3f") == ["plain,3f2a"]
    assert offered("explain", "r") == ["plain,run-3f2a"]
    script = lab.watchdogd("completion", "bash")
    assert script.status == 0 and "_WATCHDOGD_COMPLETE=bash_complete" in script.out
