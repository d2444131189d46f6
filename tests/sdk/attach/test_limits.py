"""An attached run passes the same gate as any other, and a cancel that is meant is final."""

import signal

import pytest

from fixtures.lab import RELEASED, until
from tests.sdk.attach.scripts import FAILS
from tests.support import (
    NEW_TS,
    PY,
    TS,
    done,
    endings,
    hears,
    hears_action,
    keyless_daemon,
    ledger,
    outcomes,
    scan,
    stop,
)

CANCEL, RESEND = ("cancel", "program"), ("resend", "program")
LONG_BACKOFF = ("--set", "resend.backoff=1h", "--set", "resend.max_backoff=1h")


def is_never_resent(lab, program):
    """Not even once the program is gone, by a scan that has all that a resend needs."""
    assert program.status == 0
    everything = ("--action", "resend", "--set", "resend.tools=all", "--set", "resend.backoff=0")
    scan(lab, *everything, "--set", "budgets.orphaned=0")
    return len(lab.turns(program.agent_id)) == 1


def test_under_a_cancel_policy_wait_returns_cancelled_and_nobody_is_ended(lab):
    keyless_daemon(lab, "--set", "policy.blocked_owner=terminate", action="cancel")
    program = lab.program("stuck-edit")

    assert (program.hears("waited"), endings(program)) == ("cancelled", ["CANCELLED"])
    assert done(lab) == [CANCEL] and is_never_resent(lab, program)


@pytest.mark.parametrize("sdk", [PY, TS])
@pytest.mark.parametrize("who", ["a person", "the program"])
@pytest.mark.parametrize("when", ["running", "in a backoff"])
def test_a_cancel_that_is_meant_is_final(lab, sdk, who, when):
    watching = keyless_daemon(lab, *LONG_BACKOFF, idle="10m")
    program = lab.hung(sdk=sdk) if when == "running" else lab.program(FAILS, sdk)
    if when == "in a backoff":
        hears_action(watching, "resend", "backoff", program.run_id)

    if who == "a person":
        cancelling = lab.watchdogd("cancel", program.run_id, "--even-if-healthy")
        assert cancelling.status in (0, 1) and "Cancelled. " in cancelling.out, str(cancelling)
    else:
        program.popen.send_signal(signal.SIGUSR1)

    assert (program.hears("waited"), endings(program)) == ("cancelled", ["CANCELLED"])
    assert is_never_resent(lab, program)


def test_the_programs_cancel_between_our_cancel_and_its_resend_is_final(lab):
    watching = keyless_daemon(lab, "--set", "policy.max_actions=1")
    program = lab.program("stuck-edit")
    hears_action(watching, "resend", "max_actions")

    program.popen.send_signal(signal.SIGUSR1)

    assert program.hears("waited") == "cancelled"
    assert hears(watching, "resolved", "interrupted_run")["resolution"] == "ended"
    assert is_never_resent(lab, program)


def test_a_person_can_name_a_chain_by_the_id_that_the_program_has(lab):
    lab.backend.default_play = "stuck-edit"
    program = lab.hung()
    resending = lab.watchdogd("resend", program.run_id, "--even-if-healthy", CURSOR_API_KEY="")
    assert resending.status == 0, str(resending)

    assert lab.watchdogd("cancel", program.run_id, "--even-if-healthy").status == 0

    assert program.hears("waited") == "cancelled" and done(lab) == [CANCEL, RESEND, CANCEL]


def test_a_run_that_always_sticks_is_resent_attempts_times_and_then_its_program_is_told(lab):
    lab.backend.default_play = "stuck-edit"
    watching = keyless_daemon(lab, "--set", "resend.attempts=2")
    program = lab.program("stuck-edit")

    assert (program.hears("waited"), endings(program)) == ("cancelled", ["CANCELLED"])
    assert done(lab) == [CANCEL, RESEND, CANCEL, RESEND, CANCEL]
    hears_action(watching, "resend", "attempts")


@pytest.mark.parametrize(
    ("flags", "hold"),
    [(["--dry-run"], "dry_run"), (["--set", "policy.max_actions=0"], "max_actions")],
)
def test_where_no_action_may_be_taken_a_hang_stays_and_an_error_is_passed_on(lab, flags, hold):
    watching = keyless_daemon(lab, *flags, "--set", "resend.backoff=5m")
    hung, failing = lab.program("stuck-edit"), lab.program(FAILS, name="other")

    assert hears_action(watching, "cancel", hold)["via"] == "program"
    assert failing.hears("waited") == "error"
    assert ledger(lab) == [] and lab.row(hung.run_id)["status"] == "RUNNING"


def test_an_error_that_no_resend_helps_is_passed_on(lab):
    watching = keyless_daemon(lab)
    program = lab.program("error unauthenticated Invalid API key")
    assert (program.hears("waited"), endings(program)) == ("error", ["ERROR"])
    hears(watching, "found", "failed_run")
    assert ledger(lab) == []


def test_without_a_key_or_tools_the_resend_of_an_unattached_run_is_held_with_what_it_lacks(lab):
    del lab.env["NODE_OPTIONS"]
    lab.crashed()
    flags = ("--action", "resend", "--set", "budgets.orphaned=0")

    no_tools = scan(lab, *flags)
    no_key = scan(lab, *flags, "--set", "resend.tools=all", CURSOR_API_KEY="")

    assert outcomes(no_tools.json["findings"][0]) == [("cancel", "done"), ("resend", "no_tools")]
    assert outcomes(no_key.json["findings"][0]) == [("resend", "no_api_key")]
    assert no_tools.err.count("resend.tools is not set") == no_key.err.count("no API key") == 1


@pytest.mark.needs(TS)
def test_a_program_that_does_not_answer_is_not_cancelled_until_it_does(lab):
    program = lab.hung(sdk=TS, block_on_signal=str(unblock := lab.root / "unblock"))
    program.popen.send_signal(signal.SIGHUP)
    program.hears("blocked")
    hasty = ("--idle", "0.1s", "--set", "budgets.slow_call=0.1s", "--action", "cancel")
    assert outcomes(scan(lab, *hasty).json["findings"][0]) == [("cancel", "owner_unresponsive")]
    watching = keyless_daemon(lab)

    hears_action(watching, "cancel", "owner_unresponsive")
    unblock.touch()

    assert program.hears("waited") == "finished" and done(lab) == [CANCEL, RESEND]


@pytest.mark.full
def test_a_program_that_a_bridge_has_cancelled_is_released_and_goes_on(lab):
    # Today's file would put its folder back.
    lab.attach(RELEASED / "release2/attach.cjs")
    program = lab.hung()
    (folder := lab.state / "attached").rename(hidden := lab.root / "hidden")
    until(lambda: scan(lab, "--idle", "1s").json["findings"])
    scan(lab, "--idle", "1s", "--action", "resend")
    folder.rmdir()
    hidden.rename(folder)

    keyless_daemon(lab)

    assert program.hears("waited") == "finished"
    assert done(lab) == [("cancel", "bridge"), CANCEL, RESEND]


@pytest.mark.full
def test_linger_does_not_end_a_program_whose_run_waits_for_its_resend(lab):
    flags = ("--attach", "--action", "resend", "--linger", "1s", "--set", "resend.backoff=6s")
    running = lab.watchdogd("run", *flags, "--", *lab.command(FAILS))
    assert running.status == 0 and {"waited": "finished"} in running.said, str(running)


@pytest.mark.parametrize("sdk", [PY, TS, NEW_TS])
@pytest.mark.parametrize("play", ["stuck-edit", FAILS])
def test_a_program_that_also_uses_the_released_guard_gets_one_resend(lab, sdk, play):
    watching = keyless_daemon(lab, "--set", "resend.backoff=3s")
    lab.backend.default_play = "chatty 3"

    program = lab.program(play, sdk, use="send", release="release1")

    assert program.hears("waited") == "finished" and program.status == 0, str(program)
    assert len(lab.turns(program.hears("agent"))) == 2 and done(lab).count(RESEND) == 1
    stop(watching)


def test_doctor_says_when_a_program_is_not_attached(lab):
    def check():
        doctor = lab.watchdogd("doctor", "--json")
        assert doctor.status == 0
        return next(each for each in doctor.json["checks"] if each["name"] == "attach")

    lab.hung()
    assert (check()["status"], check()["detail"][:10]) == ("ok", "1 attached")
    del lab.env["NODE_OPTIONS"]
    bare = lab.hung()
    found = check()
    assert found["status"] == "warn" and bare.run_id[:12] in found["detail"]
