import json

import pytest

from fixtures.builder import call, text
from fixtures.lab import API_KEY, until
from tests.support import HOUR, RESEND, ago, daemon, events, hears, scan, stop


def test_a_resent_run_is_found_acted_on_and_resolved_once_each(lab, webhook):
    program = lab.crashed()
    lab.backend.queued[program.agent_id].append("paused")
    watching = daemon(lab, *RESEND, *webhook.flags)
    hears(watching, "resolved")
    lab.backend.woken.set()
    watching.until(lambda: len(events(watching, "acted")) == 2)
    stop(watching)

    assert webhook.titles() == ["Crashed", "Resent", "Trying again: the resent run has begun"]
    assert events(watching, "acted")[1]["finding"]["actions"][1]["new_run_status"] == "FINISHED"


def test_a_restart_or_a_timers_next_scan_does_not_notify_again_nor_does_a_notice(
    lab, store, webhook
):
    store.start("run-1", ago(HOUR), text())
    store.queue("run-2", ago(HOUR))
    assert scan(lab, *webhook.flags).status == 1
    assert webhook.titles() == []

    for _ in range(2):
        assert scan(lab, "--record", *webhook.flags).status == 1
        hears(watching := daemon(lab, *webhook.flags), "found")
        stop(watching)
    assert webhook.titles() == ["Crashed"]


def test_a_slow_receiver_delays_no_sweep_and_a_failing_one_is_tried_again(lab, store, webhook):
    webhook.answering.clear()
    webhook.refusals = 1
    store.start("run-1", ago(HOUR), text())
    watching = daemon(lab, *webhook.flags)
    until(lambda: webhook.tries)

    store.end("run-1", ago(0))
    hears(watching, "resolved")
    assert webhook.received == []
    webhook.answering.set()
    until(lambda: webhook.titles()[-1:] == ["Recovered: the run finished"])
    assert webhook.titles()[0] == "Crashed" and webhook.tries >= 3


@pytest.mark.parametrize("details", [False, True])
def test_arguments_are_left_out_unless_asked_for_and_text_is_never_markup(
    lab, store, webhook, details
):
    store.workspace = "/srv/@everyone <!channel> *bold* _it_ [a](http://b) `c` snake_case"
    store.start("run-1", ago(HOUR), call("a", "<b>@here</b>", command="deploy <@U1> customer"))

    scan(lab, "--record", *webhook.flags, "--set", f"notify.details={details}")

    [body] = [body["message"] for body in webhook.received]
    assert ("customer" in body) is details
    assert "everyone" in body and "snake_case" in body and "_it_" not in body and "://" not in body
    assert not set(body) & set("@<>*`[]")


def test_the_hook_gets_the_event_on_stdin_with_no_shell_and_no_secret(lab, store):
    store.workspace = "/srv/$(touch pwned); `touch pwned`"
    store.start("run-1", ago(HOUR), text())
    hook = json.dumps(["sh", "-c", "cat >event; env >variables; echo chatter"])

    done = scan(
        lab, "--record", "--set", f"notify.command={hook}", GH_TOKEN="t", COPY=f"a {API_KEY}"
    )

    assert json.loads((lab.root / "event").read_text())["finding"]["workspace"] == store.workspace
    variables = (lab.root / "variables").read_text()
    assert "HOME=" in variables and API_KEY not in variables and "GH_TOKEN" not in variables
    assert not (lab.root / "pwned").exists() and len(done.json["findings"]) == 1


def test_a_url_that_apprise_does_not_know_is_a_config_error_that_does_not_repeat_it(lab):
    done = lab.watchdogd("--set", "notify.urls=nosuch://hunter2hunter2")
    assert done.status == 2 and "notify.urls" in done.err and "hunter2" not in done.err


def test_a_failure_that_an_outage_supersedes_is_no_success(lab, store, webhook):
    for name in "abc":
        store.start(name, ago(9))
        store.end(name, ago(5), "ERROR", "Protocol error")
        scan(lab, "--record", *webhook.flags)
    superseded = [each for each in webhook.received if "Not recovered" in each["title"]]
    assert [each["type"] for each in superseded] == ["warning"] * 2
    assert "the service is down" in superseded[0]["title"]


@pytest.mark.parametrize(("ending", "kind"), [("FINISHED", "success"), ("CANCELLED", "warning")])
def test_the_end_of_a_stuck_run_is_a_success_only_if_it_finished(lab, store, webhook, ending, kind):
    store.start("run-1", ago(HOUR))
    scan(lab, "--record", *webhook.flags)
    store.end("run-1", ago(1), ending)
    scan(lab, "--record", *webhook.flags)
    assert [each["type"] for each in webhook.received] == ["warning", kind]


@pytest.mark.parametrize(
    ("sets", "advice"),
    [
        ("policy.act_after=0", "Nothing to do: watchdogd is about to cancel it."),
        (
            "policy.act_after=1h",
            "Nothing to do yet. In 1h, another scan or a daemon can cancel it.",
        ),
        ("policy.max_actions=0", "'watchdogd cancel run-1' frees the agent"),
    ],
)
def test_nobody_is_told_to_cancel_what_is_being_cancelled(lab, store, webhook, sets, advice):
    store.start("run-1", ago(HOUR))
    scan(lab, "--action", "cancel", "--set", sets, *webhook.flags)
    assert webhook.received[0]["message"].splitlines()[-1].startswith(advice)
