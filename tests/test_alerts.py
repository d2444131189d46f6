"""With `notify.only_when_needed`: one message when a person must act, and one when that is over."""

import json
import shlex
import time

import pytest

from fixtures.builder import StoreBuilder, call, text
from fixtures.lab import until
from tests.support import HOUR, Watch, ago, daemon, hears, holder, says, scan, soon, stop, sweeps
from tests.test_loops import play, read
from watchdogd.core.telling.alerts.needs import RECORD_COMES_WITHIN

ONLY = ("--set", "notify.only_when_needed=true")


def commands(webhook):
    return [body["message"].splitlines()[-1] for body in webhook.received]


@pytest.fixture
def sweep(lab, webhook):
    """One recorded sweep by a new watchdogd, as from a timer. Gives the titles that it sent."""

    def once(*sets, later=0, now=None):
        before = len(webhook.received)
        watch = Watch(webhook.flags[1], ONLY[1], *sets, record=True)
        watch.outlets.notify_as(watch.scope.settings)
        watch.at((now or time.time()) + later)
        watch.outlets.courier.close()
        watch.sweeper.answerer.close()
        assert not watch.sweeper.actor.own
        return webhook.titles()[before:]

    return once


def test_a_problem_that_is_only_reported_is_told_once_and_so_is_its_end_across_restarts(
    lab, store, webhook
):
    store.start("run-1", ago(HOUR), text())
    store.name("run-1", "nightly")
    for _ in range(2):
        hears(watching := daemon(lab, *ONLY, *webhook.flags), "found")
        stop(watching)
    assert webhook.titles() == ["Action needed: Crashed (nightly)"]
    assert commands(webhook) == ["watchdogd resend run-1 --set resend.tools=TOOLS"]

    store.end("run-1", ago(0))
    for _ in range(2):
        scan(lab, "--record", *ONLY, *webhook.flags)

    assert webhook.titles()[1:] == ["The job has finished (nightly)"]
    assert [body["type"] for body in webhook.received] == ["warning", "success"]


def test_a_stuck_run_that_then_fails_and_ages_out_is_neither_told_again_nor_over(store, sweep):
    store.start("run-1", ago(HOUR), text())
    assert sweep() == ["Action needed: Crashed"]
    store.end("run-1", ago(0), "ERROR", "Connection stalled")
    assert sweep() == sweep(later=2 * HOUR) == []


def test_a_run_that_fails_at_once_has_a_moment_to_turn_out_attached(store, sweep):
    store.start("run-1", began := ago(60))
    store.end("run-1", began, "ERROR", "Connection stalled")
    assert sweep(now=began + 9) == []
    assert sweep(now=began + 11) == ["Action needed: Failed"]


def test_a_newer_turn_ends_it_only_once_that_works_and_is_not_taken_for_the_job(
    lab, store, sweep, webhook
):
    store.start("run-1", ago(60), text(), agent="a")
    store.end("run-1", ago(50), "ERROR", "Connection stalled")
    assert sweep() == ["Action needed: Failed"]
    holder(lab, store)
    store.start("run-2", soon(), agent="a")
    assert sweep() == []
    store.add("run-2", soon(), text())
    assert sweep() == ["The agent has moved on"]
    assert "still not finished" in webhook.received[1]["message"]
    assert webhook.received[1]["type"] == "info"


@pytest.mark.parametrize(
    ("sets", "pause", "command"),
    [
        ("policy.act_after=1h", None, None),
        ("policy.max_actions=0", None, "watchdogd resend run-1"),
        ("policy.act_after=0", ("--for", "1h"), None),
        ("policy.act_after=0", (), "watchdogd unpause"),
        ("policy.act_after=0", ("run-1",), "watchdogd unpause run-1"),
    ],
)
def test_a_hold_needs_a_person_only_if_it_does_not_lift_by_itself(
    lab, store, sweep, webhook, sets, pause, command
):
    store.start("run-1", ago(HOUR), text())
    if pause is not None:
        says(lab, "pause", *pause)
    sweep("policy.stuck=cancel", sets)
    assert commands(webhook) == [command] * bool(command)


def test_an_outage_is_one_message_and_its_end_says_how_many_jobs_it_left_undone(
    store, sweep, webhook
):
    def fail(numbers):
        for number in numbers:
            store.start(f"run-{number}", ago(60))
            store.end(f"run-{number}", ago(0), "ERROR", "Protocol error")

    fail(range(5))
    assert sweep() == ["Action needed: Service is down"]
    fail(range(5, 9))
    assert sweep() == sweep(later=2 * HOUR) == []

    store.start("run-retry", ago(0), text(), agent="agent-run-0")
    store.end("run-retry", ago(0))
    assert sweep() == ["The service works again, but the outage left 8 jobs undone"]
    assert sweep() == [] and commands(webhook) == ["watchdogd report"] * 2


def test_a_loop_that_is_only_reported_needs_a_person(lab, store, sweep, webhook):
    holder(lab, store)
    play(store, read, soon() - 1200 + 30)
    assert sweep() == ["Action needed: Looping"]
    assert commands(webhook) == ["watchdogd cancel run-1"]


def test_a_run_that_went_on_after_a_cancel_is_told_once_and_never_called_over(store, sweep):
    store.start("run-1", ago(100), text())
    store.end("run-1", ago(90), "CANCELLED", by_owner=False)
    store.add("run-1", ago(80), text(), {"type": "status", "status": "FINISHED"})
    assert sweep() == ["Action needed: Went on after a cancel"]
    assert sweep() == sweep(later=2 * HOUR) == []


def test_unreadable_stores_share_a_message_and_it_is_over_when_all_can_be_read(lab, store, sweep):
    other = StoreBuilder(store.path.parent.with_name("1") / "index.db")
    sound = store.path.read_bytes()
    for each in (store, other):
        each.path.write_text("hello " * 999)
    assert sweep() == ["Action needed: A store cannot be read"]
    store.path.write_bytes(sound)
    assert sweep() == []
    other.path.write_bytes(sound)
    assert sweep() == ["The store can be read again"]


def test_a_job_that_waits_for_the_ledger_is_told_once_without_it(lab, store, webhook):
    lab.state.mkdir(parents=True)
    (lab.state / "ledger.db").write_text("hello " * 999)
    store.start("run-1", ago(HOUR), text())
    watching = daemon(lab, "--action", "cancel", *ONLY, *webhook.flags)
    until(lambda: webhook.received)
    sweeps(lab)
    store.end("run-1", ago(0))
    until(lambda: len(webhook.received) > 1)
    (lab.state / "ledger.db").unlink()
    sweeps(lab)
    stop(watching)

    assert webhook.titles() == ["Action needed: Crashed", "The job has finished"]
    assert "ledger" in webhook.received[0]["message"] and commands(webhook)[0] == "watchdogd doctor"


def test_the_hook_gets_the_usual_events_with_a_command_that_works_as_it_stands(lab):
    store = StoreBuilder(lab.root / "my stores/index.db", lab.workspace())
    store.start("run-1", ago(HOUR), call("a", "edit"))
    (config := lab.root / "own.toml").write_text(
        "[notify]\nonly_when_needed = true\ncommand = ['sh', '-c', 'cat >>hooked']\n"
    )
    places = ("--config", config, "--state-dir", lab.root / "state", "--store", store.path)
    store.set("run-1", latest_checkpoint_ref_json=None)
    scan(lab, "--record", *places)
    found = json.loads((lab.root / "hooked").read_text())
    assert (found["event"], found["finding"]["kind"]) == ("found", "stuck_run")

    _, *words = shlex.split(found["alert"]["command"])
    assert words[:2] == ["cancel", "run-1"]
    says(lab, *words)

    _, over = map(json.loads, (lab.root / "hooked").read_text().splitlines())
    assert (over["event"], over["sequel"]) == ("resolved", "unfinished")
    assert (found["alert"]["over"], over["alert"]["over"]) == (False, True)
    assert over["alert"]["topic"] == found["alert"]["topic"] == "agent-run-1"


def test_a_failure_that_the_daemon_sets_aside_while_it_is_young_is_still_told(store, webhook):
    watch = Watch(webhook.flags[1], ONLY[1], record=True)
    watch.scope = watch.scope._replace(keeps_backlog=True)
    watch.outlets.notify_as(watch.scope.settings)
    now = time.time()
    watch.at(now - 1)
    with store.batch():
        store.start("run-1", now)
        store.end("run-1", now, "ERROR", "Connection stalled")
    for later in (3, 4, 5):
        watch.at(now + later)
    assert len(watch.sweep.judgement.set_aside) == 1

    watch.at(now + RECORD_COMES_WITHIN + 1)

    watch.outlets.courier.close()
    watch.sweeper.answerer.close()
    assert webhook.titles() == ["Action needed: Failed"]
