"""Real programs that loop."""

import sys

import pytest

from tests.support import NEW_TS, PY, TS, daemon, done, hears, hears_action, ledger, sweeps

pytestmark = pytest.mark.full

NUDGE, CANCEL = ("nudge", "program"), ("cancel", "program")
PAGER = """
import json, sys
for number, line in enumerate(sys.stdin):
    asked = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-03-26",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "pager", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "next_page", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"A row of page {number}." * 2500}]},
    }
    if "id" in asked:
        result = results.get(asked["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
"""An MCP server whose pages are too large for the SDK to store."""


def watching_loops(lab, policy, *more):
    sets = ("--set", "budgets.loop=2s", "--set", f"policy.looping={policy}")
    return daemon(lab, "--action", "resend", "--set", "resend.tools=all", *sets, *more)


@pytest.mark.parametrize("sdk", [PY, NEW_TS])
def test_a_loop_is_nudged_once_and_finishes(lab, sdk):
    lab.attach()
    watching = watching_loops(lab, "cancel")
    program = lab.program("loop", sdk)

    assert program.hears("waited") == "finished" and done(lab) == [NUDGE]
    told = lab.row(program.run_id)["result"]
    assert told.startswith("You are repeating") and told.endswith(
        'instructions: ["read README.md"]'
    )
    assert "complete_delivered" in hears_action(watching, "nudge", "done")["reason"]


@pytest.mark.parametrize("sdk", [PY, NEW_TS])
def test_a_deaf_loop_is_nudged_and_then_cancelled_and_not_resent(lab, sdk):
    lab.attach()
    watching_loops(lab, "cancel")
    program = lab.program("loop deaf", sdk)

    assert program.hears("waited") == "cancelled" and program.status == 0
    sweeps(lab)
    assert done(lab) == [NUDGE, CANCEL] and len(lab.turns(program.agent_id)) == 1
    nudge, cancel = ledger(lab)
    assert cancel.started_at >= nudge.closed_at + 2


@pytest.mark.parametrize(("sdk", "play"), [(PY, "recites"), (NEW_TS, "recites thinking")])
def test_a_model_that_repeats_one_sentence_is_nudged_and_then_cancelled(lab, sdk, play):
    lab.attach()
    watching_loops(lab, "cancel")
    program = lab.program(play, sdk)

    assert program.hears("waited") == "cancelled" and done(lab) == [NUDGE, CANCEL]


def test_a_run_that_pages_through_large_results_is_left_alone(lab):
    lab.attach()
    watching_loops(lab, "cancel", "--set", "budgets.slow_call=2s", "--set", "budgets.calls.mcp=1h")
    program = lab.program(
        "pages pager", mcp={"pager": {"command": sys.executable, "args": ["-c", PAGER]}}
    )

    assert (program.hears("waited"), ledger(lab)) == ("finished", [])


@pytest.mark.needs(TS)
def test_on_1_0_23_the_nudge_is_held_and_the_cancel_still_comes(lab):
    lab.attach()
    watching = watching_loops(lab, "cancel")
    program = lab.program("loop", TS)

    assert program.hears("waited") == "cancelled" and done(lab) == [CANCEL]
    hears_action(watching, "nudge", "no_steer")


@pytest.mark.parametrize("sdk", [PY, NEW_TS])
def test_unattached_the_nudge_is_held_and_the_cancel_still_comes(lab, sdk):
    watching = watching_loops(lab, "cancel")
    program = lab.program("loop", sdk)

    hears_action(watching, "nudge", "not_attached")
    assert hears_action(watching, "cancel", "done")["via"] == "bridge"
    assert "goes on with it" in hears(watching, "found", "interrupted_run")["finding"]["reason"]
    program.crash()
    hears(watching, "resolved", "interrupted_run")
    assert lab.row(program.run_id)["status"] == "CANCELLED" and done(lab) == [("cancel", "bridge")]


def test_run_ends_an_unattached_program_that_goes_on_with_a_cancelled_loop(lab):
    sets = ("--set", "budgets.loop=1s", "--set", "policy.looping=cancel")
    assert lab.watchdogd("run", *sets, "--", *lab.command("loop")).status == 124


def test_each_episode_gets_one_nudge_and_a_run_at_most_three(lab):
    lab.attach()
    watching = watching_loops(lab, "nudge", "--set", "budgets.loop=0.5s")
    lab.program("loop restless")

    assert "3 nudges" in hears_action(watching, "nudge", "attempts")["reason"]
    assert done(lab) == [NUDGE] * 3


def test_a_person_can_nudge_any_attached_run(lab):
    lab.attach()
    program = lab.program("loop").reaches("tool_call")
    without_text = lab.watchdogd("nudge", program.run_id)
    assert without_text.status == 2 and "is not looping" in without_text.err

    nudging = lab.watchdogd("nudge", program.run_id, "Stop now.")

    assert nudging.status == 0 and "Nudged. " in nudging.out, str(nudging)
    assert program.status == 0 and lab.row(program.run_id)["result"] == "Stop now."


def test_a_nudge_that_the_model_never_takes_has_failed(lab):
    lab.attach()
    program = lab.hung("silent")
    nudging = lab.watchdogd("nudge", program.run_id, "Hello?")
    assert nudging.status == 3 and "revert_to_followup" in nudging.out


def test_a_ceiling_stops_a_chain_that_no_one_run_would_reach(lab):
    lab.attach()
    lab.backend.default_play = "stuck-edit"
    sets = ("--set", "budgets.max_calls=3", "--set", "policy.runaway=cancel", "--idle", "2s")
    watching = daemon(lab, "--action", "resend", *sets)
    program = lab.program("stuck-edit")

    assert program.hears("waited") == "cancelled"
    assert done(lab) == [CANCEL, ("resend", "program"), CANCEL]
    assert "earlier runs" in hears(watching, "found", "runaway_run")["finding"]["reason"]
