"""Calls of every real tool, of any size, and the names that a resend may allow."""

import json

import pytest

from fixtures.builder import call, payload
from tests.support import HOUR, soon
from watchdogd import config
from watchdogd.core import tools
from watchdogd.core.errors import ConfigError
from watchdogd.core.text import iso


@pytest.mark.parametrize(
    ("name", "args", "summary"),
    [
        ("shell", {"workingDirectory": "/a", "command": "make"}, "make"),
        ("ls", {"path": "src"}, "src"),
        ("glob", {"targetDirectory": "src", "globPattern": "*.py"}, "*.py src"),
        ("grep", {"path": "src", "pattern": "TODO", "glob": "*.py"}, "TODO src *.py"),
        ("readLints", {"paths": ["a.py", "b.py"]}, "a.py, b.py"),
        ("semSearch", {"query": "where is login?"}, "where is login?"),
        ("updateTodos", {"todos": [{"content": "Test", "status": "pending"}]}, "Test"),
        ("createPlan", {"plan": "First, read."}, "First, read."),
        ("mcp", {"toolName": "search", "args": {"q": "é"}}, 'search {"q": "é"}'),
        ("task", {"prompt": "Read them all.", "description": "Audit"}, "Audit"),
        ("generateImage", {"description": "A logo"}, "A logo"),
        ("computerUse", {"actions": [{"type": "click"}, {"type": "wait"}]}, "click, wait"),
        ("recordScreen", {"mode": "START_RECORDING"}, "START_RECORDING"),
    ],
)
def test_each_tool_has_a_telling_summary(store, watch, name, args, summary):
    store.start("run-1", noon := soon(), call("a", name, **args))
    assert watch().at(noon + HOUR)[0]["open_calls"][0]["summary"] == summary


@pytest.mark.parametrize("jsonl", [False, True])
@pytest.mark.parametrize("size", [0, 70_000, 3_000_000])
@pytest.mark.parametrize("call_id", ["a\nb", 'a"b\\', "é\u2028🙂", "a" * 3000], ids=range(4))
def test_a_call_is_read_rightly_whatever_its_size_and_escapes(store, watch, call_id, size, jsonl):
    decoy = {"status": "running", "name": "edit", "call_id": "x", "timeout": 1, "pad": "x" * size}
    messages = [
        call(call_id, "read", path="a"),
        # With the result first, as nothing promises the order of keys.
        {"type": "tool_call", "result": decoy} | call(call_id, "read", "completed"),
        call(f"{call_id}2", "mcp", args=decoy, toolName="deploy"),
    ]
    noon = soon()
    if jsonl:
        store.path.unlink()
        run = {"runId": "run-1", "agentId": "a", "status": "running", "updatedAt": iso(noon)}
        events = (
            {"runId": "run-1", "payload": json.loads(payload("run-1", m)), "createdAt": iso(noon)}
            for m in messages
        )
        for name, records in (("runs", [run]), ("agents", []), ("run_events", events)):
            lines = "".join(f"{json.dumps(record)}\n" for record in records)
            store.path.with_name(f"{name}.ndjson").write_text(lines)
    else:
        store.start("run-1", noon, *messages)

    [finding] = watch("budgets.calls.deploy=99", "budgets.orphaned=1d").at(noon + HOUR)

    assert ([c["name"] for c in finding["open_calls"]], finding["budget_seconds"]) == (["mcp"], 99)


@pytest.mark.parametrize("key", ["tools", "disallowed_tools"])
@pytest.mark.parametrize(
    ("typed", "hint"),
    [("reed", '"read"'), ("write", '"edit"'), ("websarch", '"webSearch"'), ("zzz", "usual ones")],
)
def test_an_unknown_tool_is_a_config_error_with_the_nearest_right_one(key, typed, hint):
    with pytest.raises(ConfigError, match=f"resend.{key}.*no tool '{typed}'.*{hint}"):
        config.load(config.Flags(sets=(f"resend.{key}=read,{typed}",)))


def test_a_tool_may_be_spelt_in_any_case_and_in_any_way_that_the_sdk_takes():
    settings = config.load(config.Flags(sets=("resend.tools=Read,readlints,web_fetch_tool_call",)))
    assert settings.general.resend.tools == ("read", "readLints", "web_fetch_tool_call")


@pytest.mark.parametrize(
    ("name", "writes"), [("task", True), ("edit_tool_call", True), ("grep", False)]
)
def test_which_tools_write(name, writes):
    assert tools.writes(name) is writes
