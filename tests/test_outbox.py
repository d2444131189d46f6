"""No notification is lost: to a slow or dead receiver, a restart, or a ledger in trouble."""

import sqlite3
from contextlib import closing

import psutil
import pytest

from fixtures.builder import text
from fixtures.lab import is_running, kill, until
from tests.support import HOUR, ago, daemon, hears, scan, stop, sweeps


def runs_named(webhook):
    return [body["message"].split()[0] for body in webhook.received]


def history(lab):
    done = lab.watchdogd("history", "--json")
    return done.status == 0 and [event["event"] for event in done.json["events"]]


@pytest.mark.full
def test_a_scan_delivers_a_hundred_findings_to_a_slow_receiver(lab, store, webhook):
    names = [f"run-{number}" for number in range(100)]
    with store.batch():
        for number, name in enumerate(names):
            store.start(name, ago(HOUR - number), text())
    webhook.takes = 0.3

    # On a busy machine the first scan may leave some to the next, as a timer would run it.
    for _ in range(2):
        assert scan(lab, "--record", *webhook.flags).status == 1

    assert runs_named(webhook) == names


def test_what_one_receiver_missed_while_down_reaches_it_after_a_crash_and_no_other_twice(
    lab, store, webhook
):
    webhook.refuses = lambda body: True
    both = (*webhook.flags, "--set", "notify.command=sh -c 'cat >>hooked'")
    store.start("run-1", ago(HOUR), text())
    hears(first := daemon(lab, *both), "found")
    store.end("run-1", ago(0))
    hears(first, "resolved")

    def owed():
        with closing(sqlite3.connect(lab.state / "ledger.db")) as db:
            return db.execute("SELECT count(*) FROM outbox").fetchone()[0]

    first.until(lambda: "did not take a notification" in first.err and owed() == 2)
    first.crash()
    assert b"127.0.0.1" not in (lab.state / "ledger.db").read_bytes()

    webhook.refuses = lambda body: False
    assert scan(lab, "--record", *both).status == 0

    assert webhook.titles() == ["Crashed", "Recovered: the run finished"]
    assert ((lab.root / "hooked").read_text().count("\n"), owed()) == (2, 0)


def test_two_daemons_on_one_ledger_send_each_notification_once(lab, store, webhook):
    webhook.takes = 0.1
    both = [daemon(lab, *webhook.flags) for _ in range(2)]
    for number in range(10):
        store.start(f"run-{number}", ago(HOUR), text())
    until(lambda: len(webhook.received) >= 10)
    for each in both:
        stop(each)
    assert sorted(runs_named(webhook)) == [f"run-{number}" for number in range(10)]


def test_one_that_is_always_refused_holds_up_no_other_run(lab, store, webhook):
    webhook.refuses = lambda body: "run-bad" in body["message"]
    store.start("run-bad", ago(2 * HOUR), text())
    store.start("run-good", ago(HOUR), text())
    daemon(lab, *webhook.flags)
    assert until(lambda: runs_named(webhook)) == ["run-good"]


def test_a_receiver_that_stays_dead_is_given_up_on_aloud(lab, store):
    store.start("run-1", ago(HOUR), text())
    watching = daemon(
        lab, "--set", "notify.command=sh -c 'exit 3'", "--set", "notify.keep_trying=4s"
    )
    watching.until(lambda: "missed 1 notification, after 4s of trying" in watching.err)
    assert watching.err.count("it exited with status 3") == 1


@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_a_hook_that_hangs_does_not_outlive_us_and_its_event_is_still_owed(lab, store, ending):
    store.start("run-1", ago(HOUR), text())
    script = lab.root / "hook"
    script.write_text("trap '' TERM HUP; sleep 600 & wait")
    hook = ("--set", f"notify.command=sh {script}")
    watching = daemon(lab, *hook)
    watching.until(lambda: watching.runs("sleep"))
    started = psutil.Process(watching.popen.pid).children(recursive=True)

    stop(watching) if ending == "stopped" else kill([watching.process])

    until(lambda: not any(map(is_running, started)))
    script.write_text("cat >event")
    scan(lab, "--record", *hook)
    assert '"run-1"' in (lab.root / "event").read_text()


@pytest.mark.parametrize("lock", ["EXCLUSIVE", "IMMEDIATE"])
def test_a_finding_made_while_the_ledger_is_locked_is_recorded_and_resolved(
    lab, store, webhook, lock
):
    watching = daemon(lab, *webhook.flags)
    sweeps(lab)
    with closing(sqlite3.connect(lab.state / "ledger.db", timeout=30)) as db:
        db.execute(f"BEGIN {lock}")
        store.start("run-1", ago(HOUR), text())
        hears(watching, "found")
    until(lambda: history(lab) == ["found"])

    store.end("run-1", ago(0))

    hears(watching, "resolved")
    stop(watching)
    assert "has it locked" in watching.err and history(lab) == ["found", "resolved"]
    assert webhook.titles() == ["Crashed", "Recovered: the run finished"]


def test_a_finding_is_resolved_aloud_although_its_ledger_was_replaced(lab, store, webhook):
    store.start("run-1", ago(HOUR), text())
    watching = daemon(lab, *webhook.flags)
    until(lambda: webhook.received)
    sweeps(lab)
    (lab.state / "ledger.db").rename(lab.root / "aside")

    store.end("run-1", ago(0))

    hears(watching, "resolved")
    stop(watching)
    assert webhook.titles() == ["Crashed", "Recovered: the run finished"]


def test_with_a_damaged_ledger_notifications_still_go_out(lab, store, webhook):
    store.start("run-1", ago(HOUR), text())
    lab.state.mkdir(parents=True)
    (lab.state / "ledger.db").write_text("hello " * 999)
    scan(lab, "--record", *webhook.flags)
    assert webhook.titles() == ["Crashed"]
