"""Real programs whose work the store does not show."""

import pytest

from fixtures.lab import is_running, kill, until
from tests.support import (
    NEW_TS,
    PY,
    QUICK,
    RESEND,
    TS,
    TS_35,
    daemon,
    events,
    hears_action,
    ledger,
    outcomes,
    scan,
    scan_until_found,
)

pytestmark = pytest.mark.full

EVERY_SDK = pytest.mark.parametrize("sdk", [PY, TS_35, NEW_TS])
CANCEL = ("--action", "cancel", "--idle", "3s")


def start_in_turn(lab, sdk, plays):
    """In one workspace. Programs that make a store at the same instant can fail each other."""
    return [lab.program(play, sdk).reaches("status") for play in plays]


@EVERY_SDK
def test_healthy_background_work_is_untouched_and_the_stuck_runs_beside_it_are_cancelled(lab, sdk):
    watching = daemon(lab, *CANCEL)
    plays = ("await-build 20", "background-task 20", "shell-beside-read 20")
    healthy = start_in_turn(lab, sdk, plays)
    stuck = start_in_turn(lab, sdk, ("lost-shell", "stuck-beside-shell"))

    assert [program.hears("waited") for program in healthy] == ["finished"] * 3
    for program in stuck:
        hears_action(watching, "cancel", "done", program.run_id)

    stuck_ids = {program.run_id for program in stuck}
    assert {action.run_id for action in ledger(lab)} == stuck_ids
    assert {e["finding"]["run_id"] for e in events(watching, "found", "stuck_run")} == stuck_ids


@EVERY_SDK
def test_an_older_neighbours_shell_is_not_taken_for_one_that_is_lost(lab, sdk):
    neighbour = lab.hung("paused long-shell 600", sdk)
    stuck = lab.hung("lost-shell", sdk)
    lab.backend.woken.set()
    neighbour.until(lambda: neighbour.runs("sleep"))

    assert [finding["run_id"] for finding in scan_until_found(lab, "--idle", "1s")] == [
        stuck.run_id
    ]


@pytest.mark.parametrize("sdk", [PY, TS, TS_35, NEW_TS])
def test_a_run_that_stays_silent_after_its_build_is_cancelled_idle_after_that_ended(lab, sdk):
    watching = daemon(lab, *CANCEL)
    lab.hung("silent-after-build 8", sdk)

    hears_action(watching, "cancel", "done")

    [file] = lab.home.glob(".cursor/projects/*/terminals/*.txt")
    assert "exit_code: 0" in file.read_text()
    assert ledger(lab)[0].started_at > file.stat().st_mtime + 3


@EVERY_SDK
@pytest.mark.parametrize(
    "play", ["await-build 600", "shell cd / && sleep 600", "dev-server stuck-edit"]
)
def test_a_resend_waits_for_a_shell_that_outlived_its_program(lab, sdk, play):
    program = lab.hung(play, sdk)
    until(lambda: program.runs("sleep"))
    shells = program.crash_but_for_its_shells()

    held = scan(lab, *QUICK, *RESEND)

    assert outcomes(held.json["findings"][0]) == [("cancel", "done"), ("resend", "shell_running")]
    assert any(map(is_running, shells)) and len(lab.turns(program.agent_id)) == 1
    kill(shells)
    assert outcomes(scan(lab, *RESEND).json["findings"][0]) == [("resend", "done")]


def test_a_live_neighbours_shell_does_not_hold_a_resend(lab):
    lab.crashed("await-build 600")
    neighbour = lab.hung("await-build 600")

    [finding] = scan(lab, *QUICK, *RESEND).json["findings"]

    assert outcomes(finding) == [("cancel", "done"), ("resend", "done")] and neighbour.runs("sleep")


@EVERY_SDK
def test_a_budget_may_name_a_custom_tool(lab, sdk):
    lab.hung("mcp-call send_to_helper", sdk)
    [finding] = until(
        lambda: scan(lab, "--set", "budgets.calls.send_to_helper=1s").json["findings"]
    )
    assert (finding["budget_seconds"], finding["open_calls"][0]["summary"]) == (1, "send_to_helper")
