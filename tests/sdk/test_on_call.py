"""The commands of someone on call, beside a real daemon and real programs."""

import shlex

import pytest

from fixtures.backend import PROBE
from tests.support import (
    GatedBridge,
    daemon,
    done,
    hears,
    hears_action,
    keyless_daemon,
    ledger,
    says,
    scan,
    stop,
    sweeps,
)

pytestmark = pytest.mark.full

FAILS = "error unauthenticated Authentication error"


def test_a_pause_stops_even_a_worker_that_is_starting_and_outlives_the_daemon(lab):
    program, bridge = lab.hung(agent_name="slow"), GatedBridge(lab)
    watching = daemon(lab, "--action", "cancel", "--idle", "1s", **bridge.env)
    bridge.is_asked_for()

    says(lab, "pause", "slow", "--reason", "it is only slow")
    bridge.open()

    assert "paused meanwhile" in hears_action(watching, "cancel", "called_off")["reason"]
    stop(watching)
    watching = daemon(lab, "--action", "cancel", "--idle", "1s")
    assert "it is only slow" in hears_action(watching, "cancel", "paused")["reason"]
    sweeps(lab, 0)
    assert "not cancelled yet: watchdogd is paused" in says(lab, "status").out
    assert lab.row(program.run_id)["status"] == "RUNNING" and done(lab) == []

    says(lab, "unpause", "slow")
    hears_action(watching, "cancel", "done")


def test_a_run_that_is_paused_a_moment_before_its_budget_ends_is_left_to_a_person(lab):
    lab.attach()
    program = lab.hung()
    says(lab, "pause", program.run_id)
    watching = keyless_daemon(lab)
    hears_action(watching, "cancel", "paused")
    sweeps(lab)
    assert ledger(lab) == []

    says(lab, "resend", program.run_id)

    assert program.hears("waited") == "finished"


def test_a_failed_run_waits_out_a_pause_for_a_deploy(lab):
    lab.attach()
    says(lab, "pause", "--reason", "deploy")
    watching = keyless_daemon(lab)
    program = lab.program(FAILS)
    hears_action(watching, "resend", "paused")
    sweeps(lab, 0)
    [run] = says(lab, "status", "--json").json["runs"]
    assert (run["attached"], run["next"]["hold"]) == (True, "paused")

    says(lab, "unpause")

    assert program.hears("waited") == "finished"


def test_the_report_of_a_real_night_and_the_command_that_it_gives(lab):
    lab.attach()
    sets = [
        "policy.looping=cancel",
        "budgets.loop=1s",
        "resend.cooldown=2s",
        "policy.max_actions=99",
    ]
    watching = keyless_daemon(lab, *(word for each in sets for word in ("--set", each)), idle="3s")
    for name, play in (("hang", "stuck-edit"), ("loop", "loop deaf")):
        assert lab.program(play, name=name, agent_name=name).status == 0
    lab.crashed(name="crash", agent_name="crash", tools=["read"])
    hears_action(watching, "resend", "no_api_key")
    lab.backend.outage = FAILS
    first = lab.program("finish", name="first")
    hears(watching, "found", "outage")
    lab.backend.outage = None
    assert first.hears("waited") == "finished"
    assert lab.program("error unauthenticated Invalid API key", agent_name="key").status == 0
    hears(watching, "resolved", "outage")

    report = says(lab, "report", "--json").json

    totals = report["totals"]
    assert totals["incidents"] == dict.fromkeys(("hang", "loop", "crash", "outage", "failure"), 1)
    assert totals["endings"] == {"finished": 2, "undone": 3}
    assert totals["tokens"] == totals["tokens_in_incidents"] == 2 * 1240
    assert sum(totals["actions"].values()) == len(done(lab))
    requests = {turn["request"] for turn in lab.backend.turns if turn["prompt"] != PROBE}
    assert sum(totals["runs"].values()) == len(requests)
    commands = {each["agent_name"]: each["command"] for each in report["undone"]}
    assert list(commands) == ["key", "crash", "loop"]
    says(lab, *shlex.split(commands["crash"])[1:])
    assert len(says(lab, "report", "--json").json["undone"]) == 2


def test_explain_has_a_resent_runs_whole_result_and_history_says_that_it_has_not(lab):
    lab.backend.default_play = "flood 5000"
    program = lab.crashed()
    scan(lab, "--action", "resend", "--set", "resend.tools=all", "--set", "budgets.orphaned=0")

    assert says(lab, "explain", program.run_id).out.partition("Result")[2].count("word") == 5000
    assert "cut short; `watchdogd explain" in says(lab, "history").out
    events = says(lab, "history", "--json").json["events"]
    assert any(a.get("new_run_result_is_cut") for e in events for a in e["finding"]["actions"])
