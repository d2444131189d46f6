"""What `notify.only_when_needed` sends about real programs."""

import shlex

import pytest

from fixtures.lab import kill, until
from tests.support import hears, hears_action, keyless_daemon, says, stop, sweeps

ONLY = ("--set", "notify.only_when_needed=true")
SLOW = ("--set", "resend.backoff=6s")


def command_in(body):
    return shlex.split(body["message"].splitlines()[-1])


def test_a_hang_that_heals_sends_nothing_and_one_that_does_not_sends_a_command_that_mends_it(
    lab, webhook
):
    watching = keyless_daemon(lab, *ONLY, *webhook.flags, "--set", "resend.attempts=2")
    assert lab.program("stuck-edit").hears("waited") == "finished"
    sweeps(lab)
    assert webhook.received == []

    lab.backend.default_play = "stuck-edit"
    program = lab.program("stuck-edit", name="other", agent_name="nightly")
    assert program.hears("waited") == "cancelled" and program.status is not None
    sweeps(lab)
    [asked] = until(lambda: webhook.received)
    assert "all its tries" in asked["message"]

    lab.backend.default_play = "finish"
    says(lab, *command_in(asked)[1:])
    sweeps(lab)
    stop(watching)
    first, last = webhook.titles()
    assert first == "Action needed: Cancelled, and not finished (nightly)"
    assert last.startswith("The job was resent, and ")


@pytest.mark.full
def test_a_job_whose_caller_got_the_error_is_told_once(lab, webhook):
    sets = ("--set", "resend.max_wait=1s", "--set", "resend.backoff=1m")
    watching = keyless_daemon(lab, *ONLY, *webhook.flags, *sets, idle="10m")
    lab.program("saved error unauthenticated Authentication error", stay=True).hears("waited")
    hears_action(watching, "resend", "passed_on")
    stop(watching)

    assert webhook.titles() == ["Action needed: Failed"]
    assert command_in(webhook.received[0])[3:] == ["--if-unfinished", "--beside-owner"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("manner", "policy", "titles"),
    [
        ("", "cancel", []),
        ("deaf", "cancel", ["Action needed: Cancelled, and not finished"]),
        ("deaf", "nudge", ["Action needed: Looping"]),
    ],
)
def test_a_loop_needs_a_person_only_if_the_nudge_does_not_end_it(
    lab, webhook, manner, policy, titles
):
    sets = ("--set", "budgets.loop=2s", "--set", f"policy.looping={policy}")
    watching = keyless_daemon(lab, *ONLY, *webhook.flags, *sets, idle="10m")
    program = lab.program(f"loop {manner}".strip())
    until(lambda: webhook.received) if policy == "nudge" else program.hears("waited")
    sweeps(lab)
    stop(watching)
    assert webhook.titles() == titles


@pytest.mark.full
def test_a_crash_after_which_the_agent_is_only_freed_leaves_a_job_to_resend(lab, webhook):
    run_id = lab.crashed().run_id
    watching = keyless_daemon(lab, *ONLY, *webhook.flags, action="cancel")
    hears(watching, "resolved")
    stop(watching)
    assert webhook.titles() == ["Action needed: Cancelled, and not finished"]
    assert command_in(webhook.received[0])[1:] == ["resend", run_id[:12], "--if-unfinished"]


@pytest.mark.full
def test_run_tells_of_the_job_that_it_was_still_waiting_to_resend_when_it_was_stopped(lab, webhook):
    flags = ("--action", "resend", "--set", "resend.backoff=5m", *ONLY, *webhook.flags, "--json")
    typed = lab.command("saved error unauthenticated Authentication error")
    running = lab.watchdogd("run", "--attach", *flags, "--", *typed)
    running.until(lambda: '"hold": "backoff"' in running.err)
    assert webhook.received == []

    running.popen.terminate()

    assert running.status is not None and webhook.titles() == ["Action needed: Failed"]


@pytest.mark.full
def test_a_program_that_has_lost_its_bridge_needs_a_restart_which_ends_that(lab, webhook):
    watching = keyless_daemon(lab, *ONLY, *webhook.flags, idle="10m")
    program = lab.hung("paused", stay=True)
    sweeps(lab)
    lab.backend.woken.set()
    program.hears("waited")

    kill(program.family()[1:])
    hears(watching, "found", "lost_bridge")
    stop(watching)
    program.crash()
    says(lab, "--scan", "--record", *ONLY, *webhook.flags)

    assert webhook.titles() == ["Action needed: The SDK's process died", "The program has ended"]
    assert command_in(webhook.received[0]) == ["ps", "-fp", str(program.popen.pid)]


@pytest.mark.full
@pytest.mark.parametrize("max_wait", ["10m", "20s"])
def test_an_outage_is_told_once_if_jobs_give_up_and_not_if_they_wait_it_out(lab, webhook, max_wait):
    waits = max_wait == "10m"
    sets = (f"resend.max_wait={max_wait}", f"resend.cooldown={'2s' if waits else '5m'}")
    flags = [word for each in sets for word in ("--set", each)]
    watching = keyless_daemon(lab, *ONLY, *webhook.flags, *flags, idle="10m")
    lab.backend.outage = "error unauthenticated Authentication error"
    programs = [lab.program("finish", name=name) for name in "abc"]
    if waits:
        for program in programs:
            program.hears("run")
        hears_action(watching, "probe", "outage")
        lab.backend.outage = None
    assert {each.hears("waited") for each in programs} == {"finished" if waits else "error"}

    lab.backend.outage = None
    assert lab.program("finish").hears("waited") == "finished"
    sweeps(lab)
    stop(watching)

    told = [
        "Action needed: Service is down",
        "The service works again, but the outage left 3 jobs undone",
    ]
    assert webhook.titles() == ([] if waits else told)


@pytest.mark.full
def test_a_chat_service_says_nothing_of_a_job_that_a_batch_run_is_about_to_resend(lab, webhook):
    watching = keyless_daemon(lab, *ONLY, *webhook.flags, "--set", "resend.max_wait=1s", *SLOW)
    sweeps(lab)
    command = lab.command("error unauthenticated Authentication error")

    running = says(lab, "run", "--for", "batch", *SLOW, "--", *command)

    assert running.hears("waited") == "finished"
    hears_action(watching, "resend", "max_wait")
    stop(watching)
    assert webhook.received == []
