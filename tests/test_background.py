"""Work that the store does not show: background shells and subagents, and shells that are lost."""

import json
import os
import sys

import pytest

from fixtures.builder import call, text
from fixtures.lab import kill
from tests.support import HOUR, MINUTE, ago, holder, shell_holder, soon
from watchdogd.core.text import iso
from watchdogd.stores.discovery import slug

IDLE = 10 * MINUTE


def terminal(store, started_at, written_at, *, command="make", pid=None, ended=False):
    (folder := store.path.parents[2] / "terminals").mkdir(exist_ok=True)
    file = folder / f"{len(os.listdir(folder))}.txt"
    header = f"pid: {pid}\n" * bool(pid) + f"command: {json.dumps(command)}\n"
    footer = f"\n---\nexit_code: 0\nelapsed_ms: 1\nended_at: {iso(written_at)}\n---\n"
    file.write_text(f"---\n{header}started_at: {iso(started_at)}\n---\noutput\n{footer * ended}")
    os.utime(file, (written_at, written_at))


def awaits_build(store, at, run_id="run-1", command="make"):
    """Its last event is 30 seconds after `at`."""
    store.start(run_id, at, call("s", "shell", command=command, timeout=30_000))
    store.add(run_id, at + 30, call("s", "shell", "completed"), text())


def command_in(lab, folder, *env_arguments):
    """It says when it has started, since during an exec its environment reads as empty."""
    script = """import signal; print('{"ready": true}', flush=True); signal.pause()"""
    command = ("env", *env_arguments, sys.executable, "-c", script)
    process = lab.start("sh", "-c", 'cd "$0"; exec "$@"', folder, *command)
    process.hears("ready")
    return process


def stuck_after(watch, last_activity, *sets):
    """The budget of run-1, checked on both sides."""

    def finding(silence):
        found = watch(*sets).at(last_activity + silence)
        return next((f for f in found if (f["run_id"], f["kind"]) == ("run-1", "stuck_run")), None)

    budget = finding(99 * HOUR)["budget_seconds"]
    assert finding(budget - 0.01) is None and finding(budget + 1)
    return budget


@pytest.mark.parametrize("file", ["unfinished", "missing", "garbled", "of another command"])
def test_a_background_shell_that_is_not_known_to_have_ended_earns_slow_call(
    lab, store, watch, file
):
    _, noon = shell_holder(lab, store)
    awaits_build(store, noon)
    if file != "missing":
        terminal(store, noon, noon + 40, command="make" if file == "unfinished" else "ls")
    if file == "garbled":
        (store.path.parents[2] / "terminals/0.txt").write_bytes(b"\xff---\nstarted_at: \0")

    assert stuck_after(watch, noon + 30) == HOUR
    assert stuck_after(watch, noon + 30, "budgets.calls.shell=3h") == 3 * HOUR
    assert stuck_after(watch, noon + 30, "budgets.calls.shell=1s") == HOUR


@pytest.mark.parametrize(("ended_after", "budget"), [(29, IDLE), (1830, 30 * MINUTE + IDLE)])
def test_once_it_has_ended_the_model_has_idle_from_then(lab, store, watch, ended_after, budget):
    _, noon = shell_holder(lab, store)
    awaits_build(store, noon)
    terminal(store, noon, noon + ended_after, ended=True)
    assert stuck_after(watch, noon + 30) == budget


def test_a_terminal_file_that_is_kept_fresh_counts_without_its_process_in_view(lab, store, watch):
    holder(lab, store)
    awaits_build(store, noon := soon())
    terminal(store, noon, noon + 40 * MINUTE)

    assert watch().at(noon + 40 * MINUTE + 9) == []
    assert watch().kinds(noon + 51 * MINUTE) == [("stuck_run", "silence")]


@pytest.mark.parametrize(("whose", "budget"), [("unknown", HOUR), ("b", IDLE), ("a", HOUR)])
def test_a_shell_that_the_run_shows_no_call_for_counts_unless_it_is_another_agents(
    lab, store, watch, whose, budget
):
    _, noon = shell_holder(lab, store)
    if whose != "unknown":
        store.start("run-0", noon, call("s", "shell", command="make"), agent=whose)
        store.add("run-0", noon, call("s", "shell", "completed"))
        store.end("run-0", noon)
    store.start("run-1", noon + 5, text(), agent="a")
    terminal(store, noon, noon + 10)

    assert stuck_after(watch, noon + 5, "lookback=999h") == budget


@pytest.mark.parametrize(
    ("then", "budget"),
    [([call("e", "edit")], IDLE), ([call("e", "edit"), text()], HOUR), ([call("e", "mcp")], HOUR)],
)
def test_beside_background_work_an_unanswered_instant_call_has_idle(
    lab, store, watch, then, budget
):
    _, noon = shell_holder(lab, store)
    awaits_build(store, noon)
    store.add("run-1", noon + 30, *then)
    assert stuck_after(watch, noon + 30) == budget


@pytest.mark.parametrize(("in_background", "budget"), [(True, HOUR), (False, IDLE)])
def test_a_subagent_earns_slow_call_if_its_result_says_that_it_goes_on(
    lab, store, watch, in_background, budget
):
    holder(lab, store)
    value = {"conversationSteps": ["x" * 99_000], "isBackground": in_background, "more": "y" * 999}
    closed = call("t", "task", "completed") | {"result": {"status": "success", "value": value}}
    store.start("run-1", noon := soon(), call("t", "task"), closed, {"type": "usage"})
    assert stuck_after(watch, noon) == budget


def test_an_open_shell_has_idle_after_its_timeout_once_its_process_is_not_there(lab, store, watch):
    owner, noon = shell_holder(lab, store)
    store.start("run-1", noon, call("s", "shell", timeout=30_000), text())
    assert stuck_after(watch, noon) == HOUR + 30

    kill(owner.process.children())
    assert stuck_after(watch, noon) == IDLE + 30


def test_a_shell_that_was_seen_running_is_not_lost_the_moment_it_ends(lab, store, watch):
    owner, noon = shell_holder(lab, store)
    store.start("run-1", noon, call("s", "shell"))
    watching = watch()
    assert watching.at(noon + 30 * MINUTE) == []

    kill(owner.process.children())

    assert watching.at(noon + 30 * MINUTE + IDLE) == []
    assert watching.kinds(noon + 31 * MINUTE + IDLE) == [("stuck_run", "open_call")]


@pytest.mark.parametrize(
    ("after", "budget"),
    [
        ([], MINUTE),
        ([call("n", "mcp", toolName="Search")], MINUTE),
        ([text()], IDLE),
        ([call("e", "edit")], IDLE),
        ([call("r", "read"), call("r", "read", "completed"), call("n", "mcp")], MINUTE),
    ],
)
def test_only_a_call_that_the_model_waits_for_shortens_a_budget(lab, store, watch, after, budget):
    holder(lab, store)
    store.start("run-1", noon := soon(), call("m", "mcp", toolName="search"), *after)
    assert stuck_after(watch, noon, "budgets.calls.mcp=1m") == budget


@pytest.mark.parametrize(("tool", "budget"), [("Deploy", 3 * HOUR), ("x", 99), ("read", 99)])
def test_an_mcp_tools_own_entry_comes_before_that_for_mcp(lab, store, watch, tool, budget):
    holder(lab, store)
    store.start("run-1", noon := soon(), call("m", "mcp"), call("m", "mcp", toolName=tool))
    assert stuck_after(watch, noon, "budgets.calls={deploy='3h', mcp=99, read=1}") == budget


@pytest.mark.parametrize(
    ("shell", "hold"),
    [
        ("named by its file", "shell_running"),
        ("in the workspace, with its environment hidden", "shell_running"),
        ("elsewhere, with its environment hidden", "dry_run"),
        ("some other program", "dry_run"),
        ("a later process with its pid", "dry_run"),
    ],
)
def test_after_a_crash_a_shell_holds_the_resend_without_its_environment(
    lab, store, watch, shell, hold
):
    folder = lab.workspace() if "workspace" in shell or "other" in shell else "/"
    process = command_in(lab, folder, *["-i"] * ("hidden" in shell))
    noon = process.process.create_time() - (60 if "later" in shell else 1)
    awaits_build(store, noon)
    if "file" in shell or "pid" in shell:
        terminal(store, noon, noon + 30, pid=process.popen.pid)

    try:
        assert watch(action="resend").holds(noon + 99)[1] == ("resend", hold)
    finally:
        process.crash()
    assert watch(action="resend").holds(noon + 99)[1] == ("resend", "dry_run")


@pytest.mark.parametrize(
    ("names", "works_in", "hold"),
    [
        ("app", "other", "shell_running"),
        ("other", "app", "dry_run"),
        (None, "app", "shell_running"),
        (None, "other", "dry_run"),
    ],
)
def test_an_agents_shell_is_of_the_workspace_that_it_names_or_else_works_in(
    lab, store, watch, names, works_in, hold
):
    """The login shell with which the SDK starts any program's first command names none."""
    variables = ["CURSOR_AGENT=1"]
    if names:
        project = lab.home / ".cursor/projects" / slug(str(lab.workspace(names)))
        variables.append(f"AGENT_TRANSCRIPTS={project}/agent-transcripts")
    process = command_in(lab, lab.workspace(works_in), *variables)
    awaits_build(store, noon := process.process.create_time() - 1)

    assert watch(action="resend").holds(noon + 99)[1] == ("resend", hold)


def test_explain_names_the_evidence_for_the_budget(lab, store):
    _, noon = shell_holder(lab, store)
    awaits_build(store, noon, command="make release")
    terminal(store, noon, noon + 1, command="make release")

    done = lab.watchdogd("explain", "1", "--json")

    assert (done.status, done.json["budget"]["key"]) == (0, "slow_call")
    assert "(make release): its terminal file shows no end" in done.json["budget"]["reason"]


@pytest.mark.parametrize(
    ("shell", "cancelled"),
    [("unseen", 0), ("ended in time", 0), ("ended early", 1), ("open", 0), ("lost", 1)],
)
def test_tune_replays_the_same_rule(lab, store, shell, cancelled):
    noon = ago(9 * HOUR)
    if shell in ("open", "lost"):
        store.start("run-1", noon, call("s", "shell", timeout=30_000), text())
    else:
        awaits_build(store, noon)
    if shell.startswith("ended"):
        terminal(store, noon, noon + (25 if "time" in shell else 5) * MINUTE, ended=True)
    store.add("run-1", noon + 30 * MINUTE, *[call("s", "shell", "completed")] * (shell == "open"))
    store.end("run-1", noon + 30 * MINUTE)

    done = lab.watchdogd("tune", "--json")
    assert (done.status, done.json["would_have_cancelled"]) == (0, cancelled)

    (file := lab.root / "config.toml").write_text(done.json["config"])
    again = lab.watchdogd("tune", "--json", "--config", file)
    assert (again.status, again.json["would_have_cancelled"]) == (0, 0)
