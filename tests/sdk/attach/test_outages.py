"""A caller waits only for an outage that is real, and never for longer than `resend.max_wait`."""

import json
import time
from itertools import pairwise

import pytest

from fixtures.backend import PROBE
from fixtures.lab import RELEASED, until
from tests.sdk.attach.relay import Relay
from tests.sdk.attach.scripts import EVERY_SDK, FAILS, prompts, queue, told
from tests.support import (
    PY,
    TS,
    done,
    endings,
    events,
    hears,
    hears_action,
    keyless_daemon,
    ledger,
    records,
    says,
)

QUICK_PROBES = ("--set", "resend.cooldown=1s")


def verdicts(lab):
    return [action.verdict for action in ledger(lab) if action.verdict]


def finishes(lab):
    """How many times the model did each agent's job."""
    turns = [turn for turn in lab.backend.turns if turn["prompt"] != PROBE]
    agents = dict.fromkeys(turn["agent"] for turn in turns)
    return [[turn["play"] for turn in lab.turns(agent)].count("finish") for agent in agents]


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_queue_loses_no_job_to_an_outage_not_even_the_first(lab, sdk):
    lab.backend.outage = FAILS
    watching = keyless_daemon(lab, *QUICK_PROBES, idle="10m")
    program = queue(lab, sdk, ["play: finish"] * 3)

    assert "so did a test prompt" in hears(watching, "found", "outage")["finding"]["reason"]
    until(lambda: len(verdicts(lab)) >= 3)
    lab.backend.outage = None

    assert program.status == 0 and told(program, "job") == ["finished"] * 3
    assert finishes(lab) == [1, 1, 1] and verdicts(lab)[-2:] == ["fails_alike", "works"]
    assert [action.attempts_used for action in ledger(lab) if action.name == "resend"] == [1, 1]
    assert any(notice.endswith("the service is down.") for notice in told(program, "notice"))
    assert hears(watching, "resolved", "outage")["resolution"] == "recovered"
    assert "Service checked. The service works." in " ".join(says(lab, "history").out.split())


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize(
    ("failure", "resends"),
    [(FAILS, 1), ("error invalid_argument Attachment could not be decoded", 0)],
)
def test_bad_jobs_in_a_row_are_no_outage_and_wait_only_for_their_tries_and_a_probe(
    lab, sdk, failure, resends
):
    lab.backend.default_play = failure
    # The SDK spends 15 seconds on retries of the second error.
    watching = keyless_daemon(lab, "--set", "budgets.first_output=8m", idle="10m")

    program = queue(lab, sdk, ["Bad job."] * 3 + ["play: finish"])

    assert program.status == 0 and told(program, "job") == ["error"] * 3 + ["finished"]
    assert [name for name, _ in done(lab)] == (["resend"] * resends + ["probe"]) * 3
    assert verdicts(lab) == ["works"] * 3 and events(watching, "found", "outage") == []
    assert "outage" not in {a["hold"] for e in watching.said for a in e["finding"]["actions"]}


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_the_probe_has_the_jobs_model_and_nothing_else_of_it_and_leaves_nothing(lab, sdk):
    lab.backend.default_play, lab.backend.probe_play = FAILS, "describe"
    started = lab.root / "started"
    lab.hook("sessionStart", f"echo $CURSOR_PROJECT_DIR >>{started}", name="home")
    server = {"docs": {"command": "sh", "args": ["-c", f"pwd >>{started}"]}}
    (lab.home / ".cursor/mcp.json").write_text(json.dumps({"mcpServers": server}))
    keyless_daemon(lab, idle="10m")
    params = [{"id": "fast", "value": "true"}]

    program = lab.program(FAILS, sdk, params=params, settings=["user"], stay=True)

    assert program.hears("waited") == "error"
    [probe] = [turn for turn in lab.backend.turns if turn["prompt"] == PROBE]
    assert (probe["model"], probe["model_params"]) == ("composer-2.5", [["fast", "true"]])
    assert probe["tool_headers"] == {"x-cursor-agent-allowed-tools": ""}
    assert probe["agent"] != program.agent_id and len(records(lab)) == 1
    assert set(started.read_text().split()) == {str(program.workspace)}
    until(lambda: not lab.find("*watchdogd-probe*"), lambda: str(lab.find("*watchdogd-probe*")))


@pytest.mark.full
def test_all_that_wait_share_one_probe_at_a_time(lab):
    lab.backend.outage = FAILS
    watching = keyless_daemon(lab, "--set", "resend.cooldown=2s", idle="10m")
    first = lab.program("finish")
    hears(watching, "found", "outage")
    others = [lab.program("finish", name=name) for name in "ab"]
    until(lambda: sum(record["state"] == "held" for record in records(lab)) == 3)
    so_far = len(verdicts(lab))
    until(lambda: len(verdicts(lab)) >= so_far + 2)
    lab.backend.outage = None

    assert [(each.hears("waited"), endings(each)) for each in (first, *others)] == [
        ("finished", ["FINISHED"])
    ] * 3
    probes = [action for action in ledger(lab) if action.name == "probe"]
    assert min(later.started_at - each.closed_at for each, later in pairwise(probes)) >= 2
    assert [len(lab.turns(each.agent_id)) for each in others] == [2, 2]


@pytest.mark.full
@pytest.mark.parametrize(
    ("outage", "waits"),
    [(FAILS, ["15s.", "30s.", "1m."]), ("protocol-error", ["15s.", "15s.", "30s."])],
    ids=["after the last try", "in place of a slow try"],
)
def test_the_waits_between_probes_double_from_15_seconds(lab, outage, waits):
    lab.backend.outage = outage
    watching = keyless_daemon(lab, "--set", "budgets.first_output=9m", idle="10m")
    program = lab.program("finish")

    def next_wait(probes):
        watching.until(lambda: len(verdicts(lab)) == probes)
        coming = says(lab, "explain", ledger(lab)[-1].run_id, "--json").json["finding"]["actions"]
        return coming[0]["reason"].rpartition("waits ")[2]

    assert [next_wait(1), next_wait(2), next_wait(3)] == waits
    assert program.alive


@pytest.mark.full
def test_a_probe_that_gets_no_answer_ends_at_its_deadline(lab):
    lab.backend.default_play, lab.backend.probe_play = FAILS, "no-output"
    keyless_daemon(lab, "--set", "bridge_timeout=8s", idle="10m")

    program = lab.program(FAILS)

    assert program.hears("waited") == "error" and program.status == 0
    assert verdicts(lab) == ["no_answer"]


@pytest.mark.full
def test_a_probe_that_gets_no_answer_does_not_end_an_outage(lab):
    lab.backend.outage = FAILS
    watching = keyless_daemon(lab, *QUICK_PROBES, "--set", "bridge_timeout=8s", idle="10m")
    program = lab.program("finish")
    hears(watching, "found", "outage")

    lab.backend.outage = "no-output"
    until(lambda: "no_answer" in verdicts(lab))
    lab.backend.outage = None

    assert program.hears("waited") == "finished"
    assert [turn["play"] for turn in lab.turns(program.agent_id)] == [FAILS, FAILS, "finish"]


@pytest.mark.full
def test_a_program_that_is_stopped_during_its_probe_costs_no_other_its_job(lab):
    lab.backend.default_play, lab.backend.probe_play = FAILS, "no-output"
    keyless_daemon(lab, *QUICK_PROBES, "--set", "bridge_timeout=8s", idle="10m")
    stopped = lab.program(FAILS, name="stopped")
    until(lambda: PROBE in prompts(lab))
    for process in stopped.family():
        process.suspend()
    lab.backend.outage = FAILS

    program = lab.program("finish")
    until(lambda: "fails_alike" in verdicts(lab) and "failed" in {a.outcome for a in ledger(lab)})
    lab.backend.outage, lab.backend.default_play, lab.backend.probe_play = None, "finish", "finish"

    assert program.hears("waited") == "finished"


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize(
    "error", ["Blob not found: 10,47", "Conversation Too Long", "Invalid API key"]
)
def test_an_error_that_nothing_can_help_is_passed_on_even_during_an_outage(lab, sdk, error):
    lab.backend.outage = FAILS
    watching = keyless_daemon(lab, idle="10m")
    lab.program("finish", name="waiting")
    hears(watching, "found", "outage")
    lab.backend.outage = f"error unauthenticated {error}"

    program = queue(lab, sdk, ["Go on."])

    assert program.hears("job") == "error" and told(program, "notice") == []
    assert program.hears("run") not in {action.run_id for action in ledger(lab)}


@pytest.mark.parametrize("why", ["switched off", "released file", pytest.param(TS, id="old SDK")])
def test_with_no_probe_three_agents_make_an_outage_and_resends_do_not_count(lab, why):
    if why == "released file":
        lab.attach(RELEASED / "release2/attach.cjs")
    flags = ("--set", f"resend.probe={why != 'switched off'}".lower())
    lab.backend.outage = FAILS
    watching = keyless_daemon(lab, *QUICK_PROBES, *flags, idle="10m")
    program = queue(lab, TS if why == TS else PY, ["play: finish"] * 4)

    hears(watching, "found", "outage")
    until(lambda: sum(action.attempts_used == 0 for action in ledger(lab)) >= 2)
    lab.backend.outage = None

    assert program.status == 0 and told(program, "job") == ["error"] * 2 + ["finished"] * 2
    assert PROBE not in prompts(lab)


@pytest.mark.full
def test_a_pause_sends_no_probe_and_keeps_no_unknown_error_back(lab):
    keyless_daemon(lab, idle="10m")
    says(lab, "pause")

    program = lab.program("error invalid_argument Attachment could not be decoded")

    assert (program.hears("waited"), ledger(lab)) == ("error", [])


def test_an_outage_that_outlasts_outage_wait_gives_the_program_its_error(lab):
    lab.backend.outage = FAILS
    watching = keyless_daemon(lab, *QUICK_PROBES, "--set", "resend.outage_wait=5s", idle="10m")

    program = lab.program("finish")

    assert (program.hears("waited"), endings(program)) == ("error", ["ERROR"])
    assert "outage_wait" in hears_action(watching, "resend", "too_old")["reason"]
    [outage] = says(lab, "report", "--json").json["incidents"]
    assert outage["seconds_lost"] >= 5 and not outage["may_have_lost_more"]
    assert [job["outcome"] for job in outage["work"]] == ["failed"]


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("cause", ["a pause", "capacity", "max_actions", "an outage"])
def test_max_wait_gives_the_program_its_error(lab, sdk, cause):
    flags = ("--set", "resend.max_wait=5s", "--set", "policy.max_actions=1")
    watching = keyless_daemon(lab, *flags, idle="10m")
    if cause == "a pause":
        says(lab, "pause")
    if cause == "an outage":
        lab.backend.outage = FAILS
    failure = "detailed-error load" if cause == "capacity" else FAILS

    program = queue(lab, sdk, [f"play: {failure}"] * (2 if cause == "max_actions" else 1))

    assert program.status == 0 and told(program, "job")[-1] == "error"
    assert "resend.max_wait, 5s" in hears_action(watching, "resend", "max_wait")["reason"]
    if cause in ("capacity", "max_actions"):
        # The wait was known to be longer, so it did not begin.
        assert not any(
            "waits until" in each and "between tries" not in each
            for each in told(program, "notice")
        )


@pytest.mark.full
@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_max_wait_counts_all_the_waits_of_a_job_and_after_a_hang_says_that_we_gave_up(lab, sdk):
    lab.backend.default_play = "stuck-edit"
    flags = ("resend.max_wait=18s", "resend.backoff=5s", "resend.attempts=9")
    keyless_daemon(lab, *(word for each in flags for word in ("--set", each)))

    program = queue(lab, sdk, ["Hang."])

    assert (program.hears("job"), program.hears("code")) == ("cancelled", "watchdogd_gave_up")
    assert told(program, "notice")[-1] == "watchdogd gave up: the caller would wait too long."
    # The waits are none, 5 to 8 s and 13 to 18 s, and only their sum is too long.
    assert done(lab).count(("resend", "program")) == 2


@pytest.mark.full
def test_max_wait_counts_the_time_that_a_resend_takes_to_start(lab):
    lab.backend.default_play = FAILS
    program = lab.hung()
    relay = Relay(lab, ("resend", "order"))
    watching = keyless_daemon(lab, "--set", "resend.max_wait=12s")
    program.until(relay.reached.is_set)

    until(lambda: time.time() > ledger(lab)[0].started_at + 12)
    relay.go_on.set()

    assert program.hears("waited") == "error"
    assert [action.name for action in ledger(lab)] == ["cancel", "resend"]
    assert "resend.max_wait, 12s" in hears_action(watching, "resend", "max_wait")["reason"]
    relay.close()


@pytest.mark.full
def test_max_wait_is_used_up_even_for_a_sweep_that_began_before_the_try_failed(lab, watch):
    lab.backend.default_play = FAILS
    program = lab.hung()
    relay = Relay(lab, ("probe", "order"))
    keyless_daemon(lab)
    program.until(relay.reached.is_set)

    holds = watch("resend.max_wait=0.01s", action="resend").holds(ledger(lab)[0].started_at)

    assert holds == [("probe", "max_wait"), ("resend", "max_wait")]
    relay.close()


@pytest.mark.full
def test_a_try_that_took_longer_than_max_wait_is_not_repeated_before_a_probe(lab):
    lab.backend.outage = "protocol-error"
    keyless_daemon(
        lab, "--set", "resend.max_wait=5s", "--set", "budgets.first_output=9m", idle="9m"
    )

    program = lab.program("finish")

    assert (program.hears("waited"), done(lab)) == ("error", [("probe", "program")])


@pytest.mark.full
def test_an_outage_that_fails_runs_slowly_costs_a_job_none_of_its_tries(lab):
    lab.backend.outage = "error unavailable down"
    keyless_daemon(lab, *QUICK_PROBES, "--set", "budgets.first_output=9m", idle="9m")
    program = lab.program("finish")

    until(lambda: done(lab))
    assert done(lab)[0] == ("probe", "program")
    lab.backend.outage = None

    assert program.hears("waited") == "finished"
    assert [action.attempts_used for action in ledger(lab) if action.name == "resend"] == [0]


def test_max_wait_ends_the_wait_for_a_tool_in_flight(lab):
    watching = keyless_daemon(lab, "--set", "resend.max_wait=3s", idle="10m")
    program = lab.program("fails-during shell sleep 600")
    program.until(lambda: program.runs("sleep"))
    lab.backend.woken.set()

    assert program.hears("waited") == "error"
    assert "could repeat a shell" in hears_action(watching, "resend", "max_wait")["reason"]
