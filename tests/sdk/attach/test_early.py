"""`budgets.early` resends a silent job once, and only if nothing else is at work."""

import pytest

from fixtures.lab import RELEASED, until
from tests.sdk.attach.relay import Relay
from tests.sdk.attach.scripts import EVERY_SDK, let_go_on, prompts, start
from tests.sdk.attach.test_healthy_waits import BUILDS, waiting_for_approval
from tests.support import (
    NEW_TS,
    done,
    events,
    hears,
    hears_action,
    keyless_daemon,
    ledger,
    says,
    status_of,
    stays_silent_for,
    sweeps,
)

CANCEL, RESEND = ("cancel", "program"), ("resend", "program")


def early_daemon(lab, *settings, idle="20s", action="resend"):
    settings = ("budgets.early=3s", f"budgets.first_output={idle}", *settings)
    flags = (word for each in settings for word in ("--set", each))
    return keyless_daemon(lab, *flags, idle=idle, action=action)


def runs_found(watching, kind):
    return {event["finding"]["run_id"] for event in events(watching, "found", kind)}


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("play", ["stuck-edit", "no-output"])
def test_a_hang_is_resent_early_with_no_attempt_and_no_warning(lab, sdk, play):
    program = lab.hung(play, sdk)

    watching = early_daemon(lab, idle="10m")

    assert program.hears("waited") == "finished" and done(lab) == [CANCEL, RESEND]
    assert ledger(lab)[1].attempts_used == 0 and "budgets." not in watching.err
    assert hears(watching, "found", "quiet_run")["finding"]["level"] == "notice"
    [incident] = says(lab, "report", "--json").json["incidents"]
    assert (incident["kind"], incident["work"][0]["ending"]) == ("hang", "finished")


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_model_that_is_slow_at_every_try_costs_one_resend(lab, sdk):
    lab.backend.default_play = "silent 8"
    early_daemon(lab)

    program = lab.program("silent 8", sdk)

    assert program.hears("waited") == "finished" and done(lab) == [CANCEL, RESEND]


@pytest.mark.full
def test_a_silent_run_is_not_said_to_be_working_when_its_program_dies(lab):
    program = lab.hung()
    watching = early_daemon(lab, "policy.max_actions=0", "budgets.orphaned=9m", idle="10m")
    hears(watching, "found", "quiet_run")
    budget = says(lab, "explain", program.run_id, "--json").json["budget"]
    assert budget["reason"].endswith("once before that, after 3s, by budgets.early.")

    program.crash()

    until(lambda: " was " in says(lab, "status", statuses=(0, 1)).out)
    sweeps(lab)
    assert events(watching, "resolved") == []
    assert "Its program is gone." in says(lab, "explain", program.run_id).out


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_the_time_that_a_send_takes_to_return_is_not_silence(lab, play):
    @play
    def thinks_first(turn, _):
        turn.idle(3)
        turn.finish()

    early_daemon(lab, "budgets.early=5s")
    body = """
    const agent = await Agent.create(options);
    // As on a busy machine, the send is slow after the store has the run as RUNNING.
    const { platform } = agent, append = platform.appendRunMessage.bind(platform);
    platform.appendRunMessage = async (message) => {
      await append(message);
      if (message.status === "RUNNING") await sleep(6000);
    };
    tell({ waited: (await (await agent.send("play: thinks-first")).wait()).status });
    """
    program = start(lab, NEW_TS, typescript=body)

    assert program.hears("waited") == "finished" and ledger(lab) == []


@pytest.mark.full
def test_after_the_early_resend_a_job_has_its_usual_budget_and_every_attempt(lab):
    lab.backend.default_play = "stuck-edit"
    program = lab.hung()

    watching = early_daemon(lab, "resend.attempts=1", "budgets.early=1s", idle="8s")

    assert program.hears("waited") == "cancelled"
    assert done(lab) == [CANCEL, RESEND, CANCEL, RESEND, CANCEL]
    assert [each.is_early for each in ledger(lab)] == [True, True, False, False, False]
    first, *later = (run["run_id"] for run in lab.runs())
    assert runs_found(watching, "quiet_run") == {first}
    assert runs_found(watching, "stuck_run") == {*later}


@pytest.mark.full
def test_a_resent_run_is_not_found_early_again_while_the_ledger_has_yet_to_hear_of_it(lab):
    lab.backend.default_play = "silent"
    program = lab.hung("silent")
    relay, watching = Relay(lab, ("resend", "reply")), early_daemon(lab, idle="10m")
    watching.until(relay.reached.is_set)

    stays_silent_for(lab, lab.runs()[1]["run_id"], 5)

    assert runs_found(watching, "quiet_run") == {program.run_id}
    relay.close()


@pytest.mark.full
@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("play", ["long-shell 8", "await-build 8", "background-task 8"])
def test_slow_and_background_work_is_untouched(lab, sdk, play):
    program = lab.program(play, sdk).reaches("tool_call")
    early_daemon(lab)
    assert (program.hears("waited"), ledger(lab)) == ("finished", [])


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("work", ["a hook", "a custom tool"])
def test_work_in_flight_is_untouched(lab, sdk, work):
    program = waiting_for_approval(lab, sdk) if work == "a hook" else start(lab, sdk, **BUILDS)
    program.hears("run" if work == "a hook" else "building")
    early_daemon(lab)

    stays_silent_for(lab, program.hears("run"), 8)
    let_go_on(lab)

    assert (program.hears("waited"), ledger(lab)) == ("finished", [])


@pytest.mark.full
@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("play", ["drop", "ended-turn"])
def test_it_does_not_apply_while_the_sdk_reconnects_or_once_the_turn_has_ended(lab, sdk, play):
    program = lab.program(play, sdk).reaches("tool_call", 2)
    watching = early_daemon(lab, idle="10m")

    stays_silent_for(lab, program.run_id, 12)

    assert (ledger(lab), events(watching, "found"), len(prompts(lab))) == ([], [], 1)


@pytest.mark.full
@pytest.mark.parametrize("lack", ["a released file", "attach", "a resend policy"])
def test_it_needs_a_resend_policy_and_an_attach_file_that_reports_its_work(lab, lack):
    if lack == "a released file":
        lab.attach(RELEASED / "release2/attach.cjs")
    elif lack == "attach":
        del lab.env["NODE_OPTIONS"]
    watching = early_daemon(lab, idle="10m", action="cancel" if "policy" in lack else "resend")
    program = lab.hung()

    stays_silent_for(lab, program.run_id, 5)

    assert (ledger(lab), events(watching, "found")) == ([], [])


@pytest.mark.parametrize(
    ("setting", "hold"),
    [("policy.max_actions=1", "max_actions"), ("resend.attempts=0", "attempts")],
)
def test_it_cancels_nothing_unless_the_resend_can_follow_at_once(lab, setting, hold):
    program = lab.hung("paused")
    watching = early_daemon(lab, setting, idle="10m")

    hears_action(watching, "cancel", hold)
    lab.backend.woken.set()

    assert (program.hears("waited"), ledger(lab)) == ("finished", [])
    assert says(lab, "report", "--json").json["incidents"] == []


def test_status_says_when_the_early_resend_will_come(lab):
    early_daemon(lab, "budgets.early=2m", idle="10m")
    program = lab.hung("silent")

    line = status_of(lab, program.run_id)

    assert (line["waiting_for"], line["next"]["action"]) == ("model", "resend")
    assert "resend in 1m" in says(lab, "status").out or "resend in 2m" in says(lab, "status").out
