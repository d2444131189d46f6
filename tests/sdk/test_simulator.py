"""The simulator: seeded scenarios keep every promise, and each of its checks can fail."""

import copy
import itertools
import re
import subprocess
import sys
from contextlib import closing

import pytest
from rich.console import Console

from simulator import generate
from simulator.attached import run_attached
from simulator.bare import Oracle
from simulator.coverage import FAULTS, FEATURES, NO_FAULT, Coverage, can_meet
from simulator.history import JobHistory, Mishap
from simulator.promises import PROMISES, afterwards, breaches, endings, once, one_run, sameness
from simulator.release import Release, missing_libraries
from simulator.scenario import Agent, Fault, GivingUp, Job, Scenario
from tests.support import NEW_TS, PY, ROOT, TS_35

RELEASE_2 = "f22da1b"
RESENT = Job(
    "a1",
    steps=("tool", "save", "tool"),
    faults=(Fault("transient", 2, during=True),),
    lookup="get",
)
SCENARIO = Scenario(
    (Agent("a", (RESENT,), mode="plan", has_tools=True), Agent("b", (Job("b1", ("say",)),))),
    NEW_TS,
    uses_http2=True,
)


def simulate(lab, *arguments):
    return lab.start(sys.executable, "-m", "simulator", *arguments, PYTHONPATH=str(ROOT))


@pytest.mark.needs(TS_35, NEW_TS)
@pytest.mark.parametrize("seed", [3, 6, 9, 12])
def test_seeded_scenarios_break_no_promise(lab, seed):
    simulation = simulate(lab, "--seed", seed, "--count", 3, "--shrink-for", 0)

    assert simulation.popen.wait() == 0, str(simulation)
    assert simulation.status == 0 and "0 of 3 scenarios broke a promise" in simulation.out


@pytest.mark.full
@pytest.mark.needs(PY)
def test_the_model_does_not_wait_for_a_python_that_was_killed(lab):
    cancels = Job("a1", ("slow shell",), gives_up=GivingUp("cancel", step=1))
    kills = Job("b1", ("shell",), faults=(Fault("kill python", 1),))
    scenario = Scenario((Agent("a", (cancels,)), Agent("b", (kills,))), PY, policy="report")
    (file := lab.root / "scenario.json").write_text(scenario.to_json())

    simulation = simulate(lab, file)

    assert simulation.popen.wait() == 0, str(simulation)


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_the_oracle_does_not_let_a_cancel_race_the_checkpoint_that_a_summary_needs(tmp_path):
    jobs = (Job("a1", ("save",), gives_up=GivingUp("cancel", step=1)), Job("a2", is_summary=True))
    scenario = Scenario((Agent("a", jobs),), NEW_TS, uses_http2=True)

    with closing(Oracle(tmp_path)) as oracle:
        assert {oracle.run(scenario).job("a2").status for _ in range(10)} == {"finished"}


def skip_without(commit):
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", commit]).returncode:
        pytest.skip("this checkout lacks the history")


def line(history, event, job="a1"):
    return history.job(job).all(event)[-1]


def with_ticks_mixed(history):
    ticks = [each for each in history.all("tick") if each["effect"] == "effect-a1-2-2"]
    ticks[1]["by"], ticks[2]["by"] = ticks[2]["by"], ticks[1]["by"]


def with_a_call_left_open(history):
    calls = [m["seen"] for m in history.job("a1").all("message") if "call_id" in m["seen"]]
    calls[-1]["status"] = "running"


def tries(history):
    return history.job("a1").tries


def ending_unresent(history):
    history.tries.remove(tries(history)[1])
    line(history, "ended")["status"] = "error"


def given_up_before_the_resend(history):
    history.lines.append({"event": "gave_up", "job": "a1", "at": tries(history)[1].began_at - 5})


SPOILERS = {
    sameness.unnoticed: lambda h: line(h, "ended", "b1").update(result="Another answer."),
    endings.left_alone: lambda h: setattr(tries(h)[0], "fault", None),
    endings.one_ending: lambda h: h.lines.append(line(h, "message")),
    endings.in_time: lambda h: line(h, "ended").update(at=line(h, "ended")["at"] + 60),
    endings.finished: ending_unresent,
    sameness.same_settings: lambda h: tries(h)[1].settings.update(mode="agent"),
    sameness.same_request: lambda h: setattr(tries(h)[1], "knows_its_job", False),
    once.no_overlap: with_ticks_mixed,
    once.no_repeat: lambda h: tries(h)[1].work.append((0, 0.0)),
    once.no_late_resend: given_up_before_the_resend,
    one_run.calls_are_closed: with_a_call_left_open,
    one_run.tokens_add_up: lambda h: line(h, "listed")["tokens"].append(1200),
    one_run.lookups_agree: lambda h: line(h, "early_lookup").update(status="error"),
    afterwards.report_is_true: lambda h: h.undone.append(
        {"agent_id": h.job("a1").agent_id, "why": "it failed"}
    ),
    afterwards.no_process_is_left: lambda h: h.processes_left.append("node"),
    afterwards.no_key_on_disk: lambda h: h.files_with_key.append("ledger.db"),
    afterwards.nothing_crashes: lambda h: h.complaints.append("A sweep failed."),
}


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_each_check_passes_a_real_recovery_and_fails_one_that_is_spoilt(tmp_path):
    oracle = Oracle(tmp_path)
    try:
        bare = oracle.run(SCENARIO)
    finally:
        oracle.close()
    history = run_attached(SCENARIO, Release(), tmp_path / "lab")

    assert breaches(history, bare) == [], history.as_text()
    assert [(each.fault, each.is_http2) for each in tries(history)] == [
        ("transient", True),
        (None, True),
    ]
    for check, promise in PROMISES.items():
        SPOILERS[check](spoilt := copy.deepcopy(history))
        assert list(check(spoilt, bare)), promise

    history.job("b1").tries[0].answers = 2
    line(history, "ended", "b1")["tokens"] *= 2
    for check in (sameness.unnoticed, one_run.tokens_add_up):
        assert list(check(history, bare)), "only a stop excuses a second answer"
    history.mishaps.append(Mishap("stop program", "a1", 0, 0))
    assert breaches(history, bare) == []


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_a_saved_scenario_shows_a_fault_of_an_earlier_release(lab):
    skip_without(RELEASE_2)
    (file := lab.root / "saved.json").write_text(SCENARIO.to_json())

    simulation = simulate(lab, file, "--against", RELEASE_2)

    assert simulation.status == 1 and "Try 2 of a1 has the mode None" in simulation.out


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_the_printed_command_shows_a_broken_promise_again(lab):
    skip_without(RELEASE_2)
    seed = next(n for n in itertools.count() if only_looks_a_run_up(generate.scenario_of(n)))

    found = simulate(lab, "--against", RELEASE_2, "--seed", seed, "--count", 1, "--shrink-for", 0)

    assert found.status == 1, str(found)
    file, *flags = re.findall("To see it again: scripts/simulate (.*)", found.out)[0].split()
    again = simulate(lab, ROOT / file, *flags)
    assert again.status == 1 and PROMISES[one_run.lookups_agree] in again.out


def only_looks_a_run_up(scenario):
    """The second release cannot wait on a lookup of a running job."""
    jobs = [job for _, job in scenario.jobs()]
    is_plain = not any(job.faults or job.gives_up for job in jobs) and not scenario.first_fault
    looks_up = any(job.lookup == "get" and "slow shell" in job.steps for job in jobs)
    return scenario.sdk == NEW_TS and is_plain and looks_up


def test_the_tables_fit_a_terminal_of_80_columns():
    coverage, terminal = Coverage(), Console(width=80, record=True)
    coverage.meetings.update(dict.fromkeys(itertools.product(FEATURES, FAULTS), 999))

    terminal.print(coverage.report())

    assert terminal.export_text().count("999") == sum(
        can_meet(*pair) for pair in itertools.product(FEATURES, FAULTS)
    )


def test_a_seed_names_one_scenario_which_survives_being_saved():
    scenarios = [generate.scenario_of(seed) for seed in range(20)]

    assert len(set(scenarios)) == 20 and generate.scenario_of(7) == scenarios[7]
    assert [Scenario.from_json(each.to_json()) for each in scenarios] == scenarios


def test_seeds_give_every_feature_and_every_fault():
    scenarios = [generate.scenario_of(seed) for seed in range(100)]
    jobs = [(each, JobHistory(*pair, [], [])) for each in scenarios for pair in each.jobs()]

    features = {name for name, has in FEATURES.items() if any(has(*each) for each in jobs)}
    faults = {fault.kind for _, each in jobs for fault in each.job.faults}
    assert features == set(FEATURES)
    assert faults | {each.first_fault or NO_FAULT for each in scenarios} == set(FAULTS)


def test_shrinking_keeps_only_what_makes_a_scenario_fail():
    def fails(scenario):
        return any(job.has_image for _, job in scenario.jobs())

    seed = next(n for n in range(50) if fails(s := generate.scenario_of(n)) and len(s.agents) > 1)

    assert generate.shrunk(seed, fails, 600) == Scenario(
        (Agent("a", (Job("a1", has_image=True),)),), NEW_TS
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["saved.json"], "saved.json is no scenario"), (["--against", "nowhere"], "another commit")],
)
def test_bad_input_is_refused_with_its_cause(lab, arguments, cause):
    (lab.root / "saved.json").write_text(SCENARIO.to_json().replace("transient", "transent"))

    refused = simulate(lab, *arguments)

    assert refused.status == 2 and cause in refused.err


def test_a_library_that_an_earlier_release_needs_is_installed_or_named(tmp_path):
    (file := tmp_path / "pyproject.toml").write_text(
        '[project]\ndependencies = ["prometheus-client>=0.20", "long-gone>=3.10,<4"]'
    )
    assert missing_libraries(file) == ["long-gone"]

    skip_without(RELEASE_2)
    assert Release.of_commit(RELEASE_2, tmp_path / "checkout").commit == RELEASE_2


def test_the_manual_has_just_the_promises_that_are_checked():
    page = (ROOT / "docs/reference/promises.md").read_text().partition("## What is not promised")[0]
    listed = [each.removeprefix("- ") for each in page.splitlines() if each.startswith("- ")]

    assert sorted(listed) == sorted(PROMISES.values())
