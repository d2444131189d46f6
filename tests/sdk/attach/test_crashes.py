"""An attached program's record outlives it, and says how its run may be resent."""

import pytest

from fixtures.lab import API_KEY, RELEASED
from tests.support import (
    NEW_TS,
    OLD_PY,
    PY,
    QUICK,
    TS,
    TS_35,
    daemon,
    done,
    hears_action,
    keyless_daemon,
    ledger,
    outcomes,
    records,
    scan,
    sweeps,
)

RESEND = (*QUICK, "--action", "resend")
SECRET_SERVER = {"docs": {"command": "true", "env": {"TOKEN": "a-secret-of-the-server"}}}


@pytest.mark.parametrize("sdk", [PY, OLD_PY, TS_35, NEW_TS])
@pytest.mark.full
def test_beside_an_older_program_it_is_known_gone_and_resent_with_its_tools_in_its_folder(lab, sdk):
    lab.backend.default_play = "shell touch resent-here"
    lab.program("finish", sdk, "older", cwd=".", stay=True).hears("waited")
    crashed = lab.crashed(sdk=sdk, cwd=".", tools=["read", "grep"])

    [finding] = scan(lab, *RESEND).json["findings"]

    assert (finding["owner"], finding["attached"]) == ("gone", True)
    assert finding["workspace"] == str(crashed.workspace)
    assert outcomes(finding) == [("cancel", "done"), ("resend", "done")]
    assert finding["actions"][1]["via"] == "bridge"
    first, again = lab.turns(crashed.agent_id)
    assert again["tool_headers"] == first["tool_headers"] != {}
    assert (crashed.workspace / "resent-here").exists()
    assert records(lab) == []


@pytest.mark.full
def test_the_config_narrows_the_recorded_tools_and_never_widens_them(lab):
    narrow = lab.program("finish", name="narrow", tools=["read"])
    crashed = lab.crashed(tools=["read", "grep"])
    assert narrow.status == 0

    scan(lab, *RESEND, "--set", "resend.tools=read,shell")

    assert (
        lab.turns(crashed.agent_id)[1]["tool_headers"]
        == lab.turns(narrow.agent_id)[0]["tool_headers"]
    )


def test_with_no_checkpoint_the_recorded_request_is_repeated(lab):
    crashed = lab.crashed("no-output")
    assert scan(lab, *RESEND).status == 0
    assert lab.turns(crashed.agent_id)[-1]["prompt"].endswith("The request was:\n\nplay: no-output")


@pytest.mark.parametrize(
    ("options", "named"),
    [({"custom": True}, "local.customTools"), ({"mcp": SECRET_SERVER}, "the MCP server docs")],
)
def test_options_that_only_the_program_has_hold_the_resend_and_are_named(lab, options, named):
    crashed = lab.crashed(**options)

    [finding] = scan(lab, *RESEND, "--set", "resend.tools=all").json["findings"]

    assert outcomes(finding) == [("cancel", "done"), ("resend", "own_options")]
    assert named in finding["actions"][1]["reason"] and len(lab.turns(crashed.agent_id)) == 1


def test_no_key_reaches_the_disk(lab):
    servers = SECRET_SERVER | {
        "web": {"url": "http://127.0.0.1:9/mcp", "headers": {"X-Token": "a-secret-header"}},
        "query": {"url": "http://127.0.0.1:9/mcp?token=a-secret-query"},
        "keyed": {"command": "true", "args": [API_KEY]},
        "plain": {"command": "true"},
    }
    lab.crashed(f"stuck-edit {API_KEY}", mcp=servers)
    scan(lab, *QUICK, "--action", "cancel")

    [record] = records(lab)
    assert [name for name, server in record["mcp_servers"].items() if server] == ["plain"]
    files = [file for file in lab.state.rglob("*") if file.is_file()]
    assert not [
        f for f in files if any(s in f.read_bytes() for s in (API_KEY.encode(), b"a-secret"))
    ]
    assert {file.stat().st_mode & 0o077 for file in [lab.state / "attached", *files]} == {0}


@pytest.mark.parametrize("sdk", [PY, OLD_PY, TS, NEW_TS])
@pytest.mark.parametrize("action", ["cancel", "resend"])
def test_a_program_that_restarts_first_can_send_and_we_do_not_resend(lab, sdk, action):
    crashed = lab.crashed(sdk=sdk)
    daemon(lab, "--action", action, "--set", "budgets.orphaned=1h")

    restarted = lab.program("finish", sdk, resume=crashed.agent_id)

    assert restarted.status == 0 and restarted.said[-1] == {"waited": "finished"}, str(restarted)
    sweeps(lab)
    assert [turn["play"] for turn in lab.turns(crashed.agent_id)] == ["stuck-edit", "finish"]
    # From 1.5 the SDK frees the agent itself.
    assert done(lab) == ([] if sdk == NEW_TS else [("cancel", "program")])


def test_a_program_that_has_resumed_the_agent_and_not_sent_yet_gets_no_resend_either(lab):
    crashed = lab.crashed()
    lab.program("finish", resume=crashed.agent_id, unused=True).hears("agent")

    [finding] = scan(lab, *RESEND).json["findings"]

    assert outcomes(finding) == [("cancel", "done")] and len(lab.turns(crashed.agent_id)) == 1


@pytest.mark.needs(TS)
def test_run_frees_the_agent_that_its_last_try_left_even_in_a_jsonl_store(lab):
    store = ["jsonl", str(lab.root / "elsewhere")]
    crashed = lab.crashed(sdk=TS, store=store)
    command = lab.command("finish", TS, store=store, resume=crashed.agent_id)

    running = lab.watchdogd("run", "--attach", "--action", "resend", "--", *command)

    assert running.status == 0 and running.said[-1] == {"waited": "finished"}, str(running)
    assert len(lab.turns(crashed.agent_id)) == 2


@pytest.mark.full
def test_a_send_does_not_wait_past_max_wait_for_the_cancel_of_what_a_crash_left(lab):
    crashed = lab.crashed()
    limits = ("--set", "resend.max_wait=5s", "--set", "policy.act_after=9m")
    watching = keyless_daemon(lab, *limits, action="cancel")
    hears_action(watching, "cancel", "act_after")

    again = lab.program("finish", resume=crashed.agent_id)

    assert "already has active run" in again.hears("raised") and ledger(lab) == []


@pytest.mark.parametrize("action", ["report", "resend"])
def test_a_second_program_never_takes_an_agent_from_one_that_lives(lab, action):
    first = lab.hung("paused")
    keyless_daemon(lab, action=action, idle="10m")

    second = lab.program("finish", resume=first.agent_id)

    assert "already has active run" in second.hears("raised") and ledger(lab) == []
    lab.backend.woken.set()
    assert first.hears("waited") == "finished"


def test_a_record_whose_socket_is_missing_proves_nothing(lab):
    # Today's file would put its socket back.
    lab.attach(RELEASED / "release2/attach.cjs")
    lab.hung()
    for socket in (lab.state / "attached").glob("*.sock"):
        socket.unlink()
    findings = scan(lab, *RESEND).json["findings"]
    assert [(each["kind"], each["actions"]) for each in findings] == [("out_of_reach", [])]


def test_a_bridge_that_has_outlived_its_program_is_not_resent_without_its_custom_tools(lab):
    program = lab.hung(custom=True)
    program.popen.kill()
    watching = keyless_daemon(lab)
    hears_action(watching, "resend", "own_options")
    assert len(lab.turns(program.agent_id)) == 1


@pytest.mark.full
def test_a_restart_can_send_although_only_python_was_killed_and_its_bridge_lives_on(lab):
    program = lab.hung()
    program.popen.kill()
    restarted_first = ("--set", "policy.orphaned=resend", "--set", "policy.stuck=report")
    daemon(lab, "--idle", "8s", *restarted_first)

    restarted = lab.program("finish", resume=program.agent_id)

    assert restarted.hears("waited") == "finished" and done(lab) == [("cancel", "program")]
    assert [turn["play"] for turn in lab.turns(program.agent_id)] == ["stuck-edit", "finish"]


def test_a_failure_that_the_program_was_told_of_is_not_resent_by_a_later_scan(lab):
    assert lab.program("error unauthenticated Authentication error").status == 0
    [finding] = scan(lab, *RESEND, "--set", "resend.backoff=0").json["findings"]
    assert outcomes(finding) == [("resend", "passed_on")]
