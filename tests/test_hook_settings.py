"""Hooks are found from outside however their users have written them down."""

import json
import os
import sys

import pytest

from fixtures.builder import call
from tests.support import MINUTE, soon

OWNER = """
import os, sqlite3, subprocess, sys, threading
path, workspace, command = sys.argv[1:]
db = sqlite3.connect(path)
db.execute("SELECT count(*) FROM runs").fetchall()
env = os.environ | {"CURSOR_PROJECT_DIR": workspace}
subprocess.Popen(["bash", "-c", command], env=env, cwd=workspace)
threading.Event().wait()
"""


def is_waiting_for_a_hook(lab, store, watch, command):
    script = lab.workspace() / "ask me.sh"
    script.write_text("""#!/bin/sh -e\necho '{"asking": true}'\nsleep 600\ntrue\n""")
    script.chmod(0o755)
    os.link(script, lab.workspace() / "ask.sh")
    lab.start(sys.executable, "-c", OWNER, store.path, lab.workspace(), command).hears("asking")
    store.start("run-1", noon := soon() - 0.99, call("a", "edit"))
    store.add("run-1", noon + 1, {"type": "status", "status": "RUNNING"})
    return watch().kinds(noon + 20 * MINUTE) == []


@pytest.mark.parametrize(
    "command",
    [
        "./ask.sh",
        "sh ask.sh --strict",
        '"$CURSOR_PROJECT_DIR/ask me.sh"',
        "cd . && sh ./ask.sh $HOME",
        "./ask.sh | cat",
    ],
)
def test_a_command_matches_whatever_the_shell_makes_of_it(lab, store, watch, command):
    hooks = {"hooks": {"preToolUse": [{"command": command, "timeout": 3600}]}}
    (lab.workspace("app/.cursor") / "hooks.json").write_text(json.dumps(hooks))
    assert is_waiting_for_a_hook(lab, store, watch, command)


CURSOR = '{"version": 1, "hooks": {"preToolUse": [{"command": "./ask.sh", "timeout": 3600}]}}'
CLAUDE = """{"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [
    {"type": "command", "command": "./ask.sh", "timeout": 3600}]}]}}"""


@pytest.mark.parametrize(
    ("file", "content", "counts"),
    [
        ("home/.cursor/hooks.json", CURSOR, True),
        ("app/.cursor/hooks.json", f"// See http://wiki\r\n/* ours */ {CURSOR}", True),
        ("app/.claude/settings.json", CLAUDE, True),
        ("app/.cursor/hooks.json", CURSOR.replace(', "timeout": 3600', ""), False),
        ("app/.cursor/hooks.json", CURSOR[:-3], False),
        ("app/.cursor/hooks.json", "[]", False),
        ("other/.cursor/hooks.json", CURSOR, False),
    ],
)
def test_the_files_that_the_sdk_reads_hooks_from(lab, store, watch, file, content, counts):
    (path := lab.root / file).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    assert is_waiting_for_a_hook(lab, store, watch, "./ask.sh") is counts
