"""What the commands and the log say about real programs is true."""

import re

import pytest

from fixtures.lab import until
from tests.support import daemon, events, hears, hears_action, keyless_daemon, says, sweeps
from watchdogd.modes.run.aftermath import name_of

FAILS = "error unauthenticated Authentication error"


def status(lab):
    return says(lab, "status", "--json", statuses=(0, 1)).json


def run_when_seen(lab, running):
    """Its entry in `status`, once `run` has said that it watches it."""
    run_id = running.hears("run")
    return until(
        lambda: next(
            (r for r in status(lab)["runs"] if (r["run_id"], r["watched_by"]) == (run_id, "run")),
            None,
        )
    )


def test_status_and_explain_go_by_the_policy_of_the_run_that_watches_a_run(lab):
    stranger = lab.hung(name="stranger")
    flags = ("--attach", "--action", "resend", "--idle", "20m")
    running = lab.watchdogd("run", *flags, "--", *lab.command("stuck-edit"))

    watched = run_when_seen(lab, running)

    assert (watched["next"]["action"], watched["budget_seconds"]) == ("resend", 1200)
    [supervisor] = (listed := status(lab))["supervisors"]
    assert (supervisor["pid"], supervisor["policy"]["stuck"]) == (running.popen.pid, "resend")
    assert [r["watched_by"] for r in listed["runs"] if r["run_id"] == stranger.run_id] == [None]
    shown = says(lab, "status", statuses=(1,)).out
    assert "nothing below will be done" not in shown and "resends stuck, crashed" in shown
    assert shown.count("it is not watched") == 1
    explained = says(lab, "explain", watched["run_id"], "--json").json
    assert explained["settings_from"] == "run" and "Will resend" in explained["policy"][0]
    assert "No watchdogd is at work" in says(lab, "explain", stranger.run_id).out

    running.popen.kill()
    until(lambda: status(lab)["supervisors"] == [])


@pytest.mark.full
def test_they_know_an_unattached_programs_run_and_prefer_the_watcher_that_acts(lab):
    running = lab.watchdogd("run", "--idle", "20m", "--", *lab.command("stuck-edit"))
    watched = run_when_seen(lab, running)
    assert (watched["next"]["action"], watched["budget_seconds"]) == ("report", 1200)

    daemon(lab, "--action", "cancel")
    sweeps(lab)

    [run] = status(lab)["runs"]
    assert (run["watched_by"], run["next"]["action"]) == ("daemon", "cancel")
    assert says(lab, "explain", run["run_id"], "--json").json["settings_from"] == "daemon"


@pytest.mark.full
def test_cancel_takes_a_run_for_stuck_when_status_does(lab):
    running = lab.watchdogd("run", "--idle", "1s", "--", *lab.command("stuck-edit"))
    running.until(lambda: "Stuck." in running.err)

    assert "Cancelled." in says(lab, "cancel", running.hears("run"), statuses=(0, 1)).out


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["./worker", "--token", "s3cret"], "worker"),
        (["env", "TOKEN=s3cret", "python", __file__], "env test_what_is_said.py"),
        (["python", "-u", "-m", "jobs", "a prompt"], "python jobs"),
        (["npm", "start"], "npm start"),
    ],
)
def test_a_programs_name_has_none_of_its_other_arguments(command, name):
    assert name_of(command, ()) == name


def test_each_line_of_runs_log_has_the_time(lab):
    flags = ("--action", "cancel", "--idle", "1s")
    running = lab.watchdogd("run", *flags, "--", *lab.command("stuck-edit"))

    assert running.status == 124, str(running)
    ours = [line for line in running.err.splitlines() if line.startswith("watchdogd: ")]
    log = [line for line in ours if not line.startswith("watchdogd: warning:")]
    assert any("Stuck." in line for line in log) and any("ending the program" in e for e in log)
    assert all(re.match(r"watchdogd: \d{4}-\d\d-\d\d \d\d:\d\d:\d\d \w", line) for line in log), log


@pytest.mark.parametrize("setting", ["resend.attempts=0", "policy.failed=report"])
def test_advice_does_not_say_that_a_program_waits_as_it_is_given_the_error(lab, setting):
    lab.attach()
    watching = daemon(
        lab, "--set", "policy.stuck=resend", "--set", "policy.failed=resend", "--set", setting
    )
    sweeps(lab)

    assert lab.program(FAILS).hears("waited") == "error"

    hears(watching, "found", "failed_run")
    [advice] = {each["finding"]["advice"] for each in events(watching, "found")}
    assert "wait" not in advice and "send again from your program" in advice


def test_advice_says_that_a_program_waits_while_it_does(lab):
    lab.attach()
    says(lab, "pause")
    watching = keyless_daemon(lab)
    lab.program(FAILS)

    def advice():
        runs = status(lab)["runs"]
        return runs and runs[0]["finding"] and says(lab, "explain", runs[0]["run_id"]).out

    assert "Its program is still waiting" in until(advice)
    assert watching.alive


@pytest.mark.full
def test_resend_of_a_finished_job_says_so_and_does_not_blame_the_config(lab):
    program = lab.program("finish")
    assert program.status == 0

    refusal = says(lab, "resend", program.run_id, statuses=(2,)).err

    assert "FINISHED" in refusal or "had finished" in refusal
    assert "resend.tools" not in refusal


@pytest.mark.full
def test_a_job_that_watchdogd_cancelled_for_good_is_not_shown_as_having_no_problem(lab):
    lab.attach()
    watching = keyless_daemon(lab, action="cancel")
    program = lab.program("stuck-edit")
    assert program.hears("waited") == "cancelled"
    hears_action(watching, "cancel", "done")

    shown = " ".join(says(lab, "explain", program.run_id).out.split())

    assert "The job is not finished. watchdogd cancelled the run because it was stuck." in shown
    assert "`watchdogd report` says how to resend" in shown
    assert "add --if-unfinished" in says(lab, "resend", program.run_id, statuses=(2,)).err
