"""What we rely on the SDK to do, beyond what the other tests would notice."""

import hashlib
import json
import sys

import pytest

from tests.support import NEW_TS, OLD_PY, PY, TS, scan
from watchdogd.core import tools
from watchdogd.owners import locks, processes
from watchdogd.stores.connection import reading
from watchdogd.stores.sqlite_events import IS_TEXT
from watchdogd.system import system


def select(lab, query):
    return reading(str(lab.stores()[0]), lambda db: db.execute(query).fetchall())


@pytest.mark.parametrize("sdk", [PY, OLD_PY, TS, NEW_TS])
def test_an_owner_holds_both_locks_and_its_agents_checkpoints(lab, sdk):
    program = lab.hung(sdk=sdk)
    node = next(each for each in program.family() if each.exe().endswith("/node"))
    agent = hashlib.sha256(program.agent_id.encode()).hexdigest()

    assert locks.lock_holders(str(lab.stores()[0])) == (node.pid, node.pid)
    [(path, _)] = set(system.written_files(node.pid, frozenset({"store.db"})))
    assert path == str(lab.stores()[0].parent / f"agents/agent-{agent}/store.db")


@pytest.mark.needs(NEW_TS)
def test_the_recorded_start_time_is_in_the_kernels_ticks(lab):
    program = lab.hung(sdk=NEW_TS)
    [(metadata,)] = select(lab, "SELECT metadata_json FROM agents")
    process = processes.process(program.popen.pid)
    assert json.loads(metadata)["localRunOwner"] == {
        "runId": program.run_id,
        "pid": process.pid,
        "startTimeTicks": process.ticks,
    }


@pytest.mark.parametrize("sdk", [PY, OLD_PY])
def test_a_programs_own_cancel_writes_its_event_no_later_than_the_row(lab, sdk):
    program = lab.program("stuck-edit", sdk, cancel_when="thinking")
    assert (program.hears("waited"), program.status) == ("cancelled", 0)
    query = (
        """SELECT created_at FROM run_events WHERE instr(payload_json, '"status":"CANCELLED"')"""
    )
    [(event_at,)] = select(lab, query)
    assert event_at <= lab.row(program.run_id)["cancelled_at"]


def test_text_deltas_are_spelt_as_the_fast_path_expects(lab):
    assert lab.program("lost-calls 1").status == 0
    rows = select(
        lab, f"SELECT json_extract(payload_json, '$.message.type'), {IS_TEXT} FROM run_events"
    )
    assert {kind for kind, is_text in rows if is_text} == {"assistant", "thinking"}
    assert {kind for kind, is_text in rows if not is_text} == {
        "request",
        "status",
        "tool_call",
        "usage",
    }


def test_the_tools_that_a_config_may_name_are_those_that_the_sdk_takes(lab):
    script = (
        "import sys; from cursor_sdk import *\n"
        "local = LocalAgentOptions(cwd='.')\n"
        "Agent.create(AgentOptions(model='default', tools=sys.argv[1:], local=local))"
    )
    spelt = [spelling for name in tools.ALLOWABLE for spelling in tools.spellings(name)]

    refused = lab.start(sys.executable, "-c", script, "write", *spelt)

    assert refused.status == 1
    assert f"`tools`: write. Valid tool names: {', '.join(tools.ALLOWABLE)}." in refused.err


@pytest.mark.parametrize(("name", "error_class"), [("load", "transient"), ("invoice", "permanent")])
def test_an_error_with_the_servers_details_is_stored_without_its_code(lab, name, error_class):
    assert lab.program(f"detailed-error {name}").hears("waited") == "error"
    [finding] = scan(lab).json["findings"]
    assert ("[" in finding["error"], finding["error_class"]) == (False, error_class)
