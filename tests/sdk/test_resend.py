"""Resending through the real SDK."""

import shutil
from datetime import datetime

import pytest

from fixtures.lab import API_KEY, kill, until
from tests.support import (
    NEW_TS,
    OLD_PY,
    PY,
    QUICK,
    RESEND,
    TS,
    TS_35,
    GatedBridge,
    daemon,
    events,
    hears,
    hears_action,
    ledger,
    our_processes,
    outcomes,
    scan,
    stop,
    sweeps,
)

RESUMED = [("cancel", "done"), ("resend", "done")]


def folders(lab):
    inside = (path for path in lab.find("*") if path.is_dir() and ".local" not in path.parts)
    return {path for path in inside if "node_modules" not in path.parts}


@pytest.mark.parametrize(
    ("sdk", "place"),
    [(PY, "sha256"), (OLD_PY, "md5"), (TS, "md5"), (TS, "custom"), (NEW_TS, "sha256")],
)
def test_a_resend_brings_the_checkpoint_the_model_and_exactly_the_tools(lab, sdk, place):
    store = ["sqlite", str(lab.root / "custom")] if place == "custom" else None
    program = lab.crashed(sdk=sdk, store=store, params=[{"id": "fast", "value": "true"}])
    hashes = [len(path.parent.name) for path in lab.stores()]
    assert hashes == {"sha256": [64], "md5": [32], "custom": []}[place]
    before = folders(lab)

    done = scan(
        lab, *QUICK, "--action", "resend", "--set", "resend.tools=read,grep", "--store", lab.root
    )

    [finding] = done.json["findings"]
    assert (done.status, outcomes(finding)) == (0, RESUMED)
    resend = finding["actions"][1]
    assert (resend["new_run_status"], resend["new_run_result"]) == ("FINISHED", "Done.")
    first, second = lab.turns(program.agent_id)
    assert second["checkpoint_notes"] == ["read README.md"]
    assert (second["model"], second["model_params"]) == (first["model"], [["fast", "true"]])
    assert second["tool_headers"] == {
        "x-cursor-agent-allowed-tools": "read_tool_call,grep_tool_call"
    }
    assert (folders(lab), our_processes(lab)) == (before, [])

    assert (
        lab.program("finish", sdk, resume=program.agent_id, store=store).hears("waited")
        == "finished"
    )
    assert lab.turns(program.agent_id)[2]["checkpoint_notes"] == ["read README.md", "finished"]


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        (["tools=all"], {}),
        (["tools=[]"], {"x-cursor-agent-allowed-tools": ""}),
        (
            ["tools=all", "disallowed_tools=delete"],
            {"x-cursor-agent-exclude-tools": "delete_tool_call"},
        ),
    ],
)
@pytest.mark.full
def test_all_tools_no_tools_and_all_but_some(lab, settings, headers):
    program = lab.crashed()
    sets = [word for each in (*settings, "prompt=Go on.") for word in ("--set", f"resend.{each}")]
    assert scan(lab, *QUICK, "--action", "resend", *sets).status == 0
    turn = lab.turns(program.agent_id)[1]
    assert turn["tool_headers"] == headers and turn["prompt"].startswith("Go on.\n\n")


@pytest.mark.full
def test_a_resent_agents_shell_has_the_users_home_and_not_our_key(lab):
    program = lab.crashed()
    (lab.home / ".gitconfig").write_text("git\n")
    (lab.home / ".cursor/rules").write_text("rules\n")
    command = "cat ~/.gitconfig ~/.cursor/rules >seen; env >variables; echo new >~/made"
    command += "; mkdir ~/.cursor/skills; echo a >~/.cursor/skills/a; echo b >~/.cursor/projects/b"
    lab.backend.queued[program.agent_id].append(f"shell {command}")

    assert scan(lab, *QUICK, *RESEND, GROK_BUILD_API_KEY=f"{API_KEY}-too").status == 0

    assert (program.workspace / "seen").read_text() == "git\nrules\n"
    assert API_KEY not in (program.workspace / "variables").read_text()
    assert (lab.home / "made").read_text() == "new\n"
    assert (lab.home / ".cursor/skills/a").read_text() == "a\n"
    assert (lab.home / ".cursor/projects/b").read_text() == "b\n"
    assert (lab.home / ".gitconfig").read_text() == "git\n"
    assert list((lab.state / "bridge-homes").iterdir()) == []


@pytest.mark.full
def test_a_state_folder_among_the_stores_does_not_lead_to_other_stores(lab):
    program = lab.crashed()
    (data := lab.workspace("data")).joinpath("store").symlink_to(lab.stores()[0].parent)
    outside = lab.crashed(name="outside")
    lab.backend.queued[program.agent_id].append("silent 2")

    done = scan(lab, *QUICK, *RESEND, "--store", data, "--state-dir", data / "state")

    assert [finding["run_id"] for finding in done.json["findings"]] == [program.run_id]
    assert (done.status, lab.row(outside.run_id)["status"]) == (0, "RUNNING")


@pytest.mark.full
def test_a_dead_connection_is_resumed_once_its_program_has_exited(lab):
    program = lab.program("bidi-deadline")
    assert (program.hears("waited"), program.status) == ("error", 0)

    done = scan(lab, *RESEND)

    assert (done.status, outcomes(done.json["findings"][0])) == (0, [("resend", "done")])
    assert lab.turns(program.agent_id)[1]["checkpoint_notes"] == ["read README.md"]


def test_a_resend_that_fails_in_turn_exits_1_and_an_invalid_key_is_never_resent(lab):
    program = lab.crashed()
    lab.backend.queued[program.agent_id].append("error unauthenticated Invalid API key")

    first, second = scan(lab, *QUICK, *RESEND), scan(lab, *QUICK, *RESEND)

    assert (first.status, first.json["findings"][0]["actions"][1]["new_run_status"]) == (1, "ERROR")
    assert (second.status, outcomes(second.json["findings"][0])) == (1, [("resend", "error_class")])
    assert len(lab.turns(program.agent_id)) == 2


@pytest.mark.full
@pytest.mark.parametrize(
    ("trouble", "status", "outcome", "cause"),
    [
        ("workspace", 1, "no_workspace", "workspace does not exist"),
        ("key", 3, "failed", "Invalid API key"),
    ],
)
def test_a_resend_that_cannot_start_says_why_and_is_still_owed(
    lab, trouble, status, outcome, cause
):
    program = lab.crashed()
    if trouble == "workspace":
        shutil.rmtree(program.workspace)

    done = scan(lab, *QUICK, *RESEND, CURSOR_API_KEY="refused" if trouble == "key" else API_KEY)

    [finding] = done.json["findings"]
    assert (done.status, outcomes(finding)) == (status, [("cancel", "done"), ("resend", outcome)])
    assert cause in finding["actions"][1]["reason"]
    lab.workspace()
    [later] = scan(lab, *RESEND).json["findings"]
    assert (later["kind"], outcomes(later)) == ("interrupted_run", [("resend", "done")])


@pytest.mark.full
def test_a_program_that_sends_again_just_before_us_wins(lab):
    program = lab.crashed()
    shutil.rmtree(program.workspace)
    assert scan(lab, *QUICK, *RESEND).status == 1
    lab.workspace()
    bridge = GatedBridge(lab)
    scanning = lab.watchdogd("--scan", "--json", *RESEND, **bridge.env)

    bridge.is_asked_for()
    again = lab.hung("paused", resume=program.agent_id)
    bridge.open()

    assert (scanning.status, outcomes(scanning.json["findings"][0])) == (
        0,
        [("resend", "called_off")],
    )
    assert (lab.row(again.run_id)["status"], len(lab.turns(program.agent_id))) == ("RUNNING", 2)
    assert scan(lab, *RESEND).json["findings"] == []


@pytest.mark.full
def test_a_run_that_always_sticks_is_resent_exactly_attempts_times_across_restarts(lab):
    program = lab.crashed()
    lab.backend.default_play = "stuck-edit"
    arguments = (*RESEND, "--idle", "2s", "--set", "resend.backoff=1.5s")

    hears_action(watching := daemon(lab, *arguments), "resend", "backoff")
    stop(watching)
    watching = daemon(lab, *arguments)
    until(lambda: len(lab.turns(program.agent_id)) >= 3)
    kill([watching.process])
    watching = daemon(lab, *arguments)
    hears_action(watching, "resend", "attempts")
    until(lambda: not any(action.open for action in ledger(lab)))
    sweeps(lab)

    resends = [a for a in ledger(lab) if a.new_run_id]
    assert [(a.attempts_used, a.new_run_status) for a in resends] == [
        (depth, "CANCELLED") for depth in (1, 2, 3)
    ]
    assert len(lab.turns(program.agent_id)) == 4
    for least, resend in zip((2.25, 4.5), resends[1:], strict=True):
        ended = datetime.fromisoformat(lab.row(resend.run_id)["cancelled_at"])
        assert resend.started_at - ended.timestamp() >= least


@pytest.mark.full
def test_a_scan_watches_its_own_resend_and_leaves_the_next_attempt_to_the_next_scan(lab):
    program = lab.crashed()
    lab.backend.queued[program.agent_id].append("stuck-edit")

    first = scan(lab, *QUICK, *RESEND, "--idle", "2s")
    second = scan(lab, *QUICK, *RESEND)

    assert first.status == 1
    assert list(map(outcomes, first.json["findings"])) == [
        RESUMED,
        [("cancel", "done"), ("resend", "next_scan")],
    ]
    assert (second.status, second.json["findings"][0]["actions"][0]["attempt"]) == (0, 2)


@pytest.mark.full
def test_a_resent_run_is_cancelled_at_max_duration_and_not_resent(lab):
    program = lab.crashed()
    lab.backend.queued[program.agent_id].append("chatty 600")

    done = scan(lab, *QUICK, *RESEND, "--set", "resend.max_duration=2s")

    resend = done.json["findings"][0]["actions"][1]
    assert (done.status, resend["new_run_status"]) == (1, "CANCELLED")
    assert "reached 2s" in resend["reason"]
    assert scan(lab, *QUICK, *RESEND).json["findings"] == []


@pytest.mark.full
def test_at_shutdown_a_resent_run_is_cancelled_and_owed(lab):
    program = lab.crashed()
    lab.backend.queued[program.agent_id].append("chatty 600")
    watching = daemon(lab, *RESEND)
    resent = hears_action(watching, "resend", "done")["new_run_id"]
    until(lambda: len(lab.turns(program.agent_id)) == 2)

    stop(watching)

    assert (lab.row(resent)["status"], our_processes(lab)) == ("CANCELLED", [])
    [owed] = scan(lab, *RESEND).json["findings"]
    assert (owed["run_id"], owed["cause"], outcomes(owed)) == (
        resent,
        "resend_owed",
        [("resend", "done")],
    )


@pytest.mark.full
def test_restarts_of_the_daemon_use_up_no_attempt(lab):
    program = lab.crashed()
    lab.backend.default_play = "silent"
    for turns in (2, 3, 4):
        watching = daemon(lab, *RESEND, "--set", "resend.attempts=1")
        watching.until(lambda turns=turns: len(lab.turns(program.agent_id)) == turns)
        stop(watching)
    lab.backend.default_play = "finish"

    [resend] = scan(lab, *RESEND, "--set", "resend.attempts=1").json["findings"][0]["actions"]

    assert (resend["attempt"], resend["new_run_status"]) == (1, "FINISHED")


@pytest.mark.full
def test_a_bridge_that_dies_in_a_resent_run_is_told_of_and_the_chain_goes_on(lab):
    program = lab.crashed()
    lab.backend.queued[program.agent_id].append("chatty 600")
    watching = daemon(lab, *RESEND)
    until(lambda: len(lab.turns(program.agent_id)) == 2)

    kill([process for process in our_processes(lab) if process.exe().endswith("/node")])

    until(
        lambda: [a.new_run_status for a in ledger(lab) if a.new_run_id] == ["CANCELLED", "FINISHED"]
    )
    assert "bridge died" in ledger(lab)[1].reason
    stop(watching)


@pytest.mark.needs(NEW_TS)
@pytest.mark.full
def test_an_owner_that_takes_over_our_resent_run_is_not_fought(lab):
    program = lab.crashed(sdk=NEW_TS)
    lab.backend.queued[program.agent_id].append("silent")
    watching = daemon(lab, *RESEND)
    resent = hears_action(watching, "resend", "done")["new_run_id"]
    until(lambda: len(lab.turns(program.agent_id)) == 2)

    assert lab.program("finish", NEW_TS, resume=program.agent_id).hears("waited") == "finished"

    assert lab.row(resent)["error_code"] == "orphaned_process"
    until(lambda: not our_processes(lab))
    sweeps(lab)
    assert [(a.name, a.new_run_status) for a in ledger(lab)] == [
        ("cancel", None),
        ("resend", "CANCELLED"),
    ]


@pytest.mark.full
@pytest.mark.parametrize("sdk", [PY, TS_35])
def test_three_agents_in_protocol_error_are_one_outage_and_no_storm(lab, sdk):
    first = [lab.program("finish", sdk, name) for name in "abc"]
    assert [program.status for program in first] == [0] * 3
    lab.backend.default_play = "protocol-error"
    failing = [
        lab.program("saved protocol-error", sdk, p.workspace.name, resume=p.agent_id) for p in first
    ]
    assert [(p.hears("waited"), p.status) for p in failing] == [("error", 0)] * 3

    watching = daemon(lab, *RESEND)
    until(lambda: any(action.new_run_status == "ERROR" for action in ledger(lab)))
    sweeps(lab)
    assert [event["finding"]["kind"] for event in events(watching, "found")] == ["outage"]
    assert len(ledger(lab)) == 1

    lab.backend.default_play = "finish"
    assert lab.program("finish", sdk, "d").hears("waited") == "finished"
    assert hears(watching, "resolved", "outage")["resolution"] == "recovered"
    until(lambda: [a.new_run_status for a in ledger(lab)] == ["ERROR", "FINISHED", "FINISHED"])
