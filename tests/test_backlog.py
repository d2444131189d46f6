"""The daemon does not judge an unchanged problem again, and nobody can tell the difference."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from fixtures.builder import call, store_in, text
from tests.support import HOUR, MINUTE, Watch, holder, intend, soon
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.core.facts.pauses import Pause
from watchdogd.ledger import Ledger
from watchdogd.tell.metrics import Metrics

ACTING = ("policy.stuck=cancel", "policy.failed=resend")


def in_any_order(value):
    if isinstance(value, dict):
        return {key: in_any_order(each) for key, each in value.items()}
    return sorted(map(in_any_order, value), key=json.dumps) if isinstance(value, list) else value


def holds_in(sweep):
    """By finding. A step that the gate would pass shows as `dry_run`."""
    return {each.id: sorted(held.hold for held in each.actions) for each in sweep.reports}


def gauges(sweep):
    metrics = Metrics()
    metrics.swept(sweep.judgement, sweep.reports, sweep.pauses, sweep.ledger_error, 0.0)
    own = ("findings", "active_runs", "longest_silence_seconds", "pauses")
    found = metrics.registry.collect()
    return [each.samples for each in found if each.name.removeprefix("watchdogd_") in own]


class Twins:
    """A sweeper that keeps a backlog, beside one that judges everything each time."""

    def __init__(self, *sets):
        self.keeping, self.plain = Watch(), Watch()
        self.configure(*sets)

    def configure(self, *sets):
        self.sets = sets
        self.plain.scope = Watch(*sets).scope._replace(sees_programs=True)
        self.keeping.scope = self.plain.scope._replace(keeps_backlog=True)

    def at(self, now):
        """Checks one sweep against its twin and a fresh sweeper, and returns its holds."""
        keeping, plain, fresh = self.keeping, self.plain, Watch(*self.sets)
        for watch in (keeping, plain, fresh):
            watch.events.clear()
            watch.at(now)
        assert in_any_order(keeping.events) == in_any_order(plain.events)
        assert holds_in(keeping.sweep) == holds_in(fresh.sweep)
        assert gauges(keeping.sweep) == gauges(fresh.sweep)
        return holds_in(keeping.sweep)

    def settle(self, now):
        """As `at`. A second sweep must then judge none of the problems."""
        holds = self.at(now)
        self.at(now + 1)
        judgement = self.keeping.sweep.judgement
        assert judgement.set_aside and not judgement.findings
        return holds


def fail(store, run_id, at, error="ECONNRESET", *, with_output=True):
    store.start(run_id, at, *[text()] * with_output)
    store.end(run_id, at, "ERROR", error)


@pytest.fixture
def app(lab):
    return store_in(lab.home, lab.workspace())


def test_each_change_to_a_reported_problem_is_told_at_the_very_next_sweep(app):
    app.start("run-crashed", noon := soon(), call("a", "edit"))
    fail(app, "run-retried", noon)
    fail(app, "run-left", noon)
    twins = Twins()
    assert len(twins.settle(noon + MINUTE)) == 3

    app.start("run-retry", noon + 2 * MINUTE, text(), agent="agent-run-retried")
    app.end("run-retry", noon + 2 * MINUTE)
    assert set(twins.settle(noon + 3 * MINUTE)) == {"stuck_run:run-crashed", "failed_run:run-left"}

    twins.configure("budgets.orphaned=5m")
    assert set(twins.settle(noon + 4 * MINUTE)) == {"failed_run:run-left"}
    assert len(twins.settle(noon + HOUR - 2)) == 2
    assert set(twins.settle(noon + HOUR + 1)) == {"stuck_run:run-crashed"}

    app.end("run-crashed", noon + HOUR + 5, "CANCELLED")
    assert twins.at(noon + HOUR + 9) == {}


def test_a_resend_is_held_no_longer_than_its_program_lives_or_its_folder_is_missing(lab, app):
    owner, gone = holder(lab, app), store_in(lab.home, lab.root / "gone")
    fail(app, "run-owned", noon := soon())
    fail(gone, "run-homeless", noon)
    fail(gone, "run-broke", noon, "Invalid API key")
    twins = Twins(*ACTING)
    assert twins.settle(noon + MINUTE) == {
        "failed_run:run-owned": ["owner_alive"],
        "failed_run:run-homeless": ["no_workspace"],
        "failed_run:run-broke": ["error_class"],
    }

    owner.crash()
    assert twins.settle(noon + 2 * MINUTE)["failed_run:run-owned"] == ["dry_run"]
    lab.workspace("gone")
    assert twins.settle(noon + 3 * MINUTE)["failed_run:run-homeless"] == ["dry_run"]
    shutil.rmtree(gone.path.parent)
    assert set(twins.settle(noon + 4 * MINUTE)) == {"failed_run:run-owned"}


def test_a_pause_or_the_cap_holds_a_cancel_for_just_as_long_as_it_lasts(lab, app):
    app.start("run-1", noon := soon(), call("a", "edit"))
    twins, ledger = Twins(*ACTING, "policy.max_actions=1"), Ledger(str(lab.state), writable=True)

    def hold_at(now):
        return twins.settle(now)["stuck_run:run-1"][0]

    assert hold_at(noon + 40) == "dry_run"
    ledger.pauses.add(pause := Pause(None, noon + 42, None, ""))
    assert hold_at(noon + 42) == "paused"
    ledger.pauses.remove([pause])
    assert hold_at(noon + 44) == "dry_run"
    ledger.pauses.add(Pause(None, noon + 46, noon + 50, ""))
    assert hold_at(noon + 46) == "paused"
    assert hold_at(noon + 51) == "dry_run"

    other = Action("run-other", "agent", "/other/index.db", ActionName.CANCEL, 1, noon + MINUTE)
    intend(ledger, other._replace(outcome=Outcome.DONE, closed_at=noon + MINUTE, told=1))
    assert hold_at(noon + MINUTE) == "max_actions"
    assert twins.keeping.sweep.next_due() == noon + 11 * MINUTE
    # The action is still among the recent ones that a sweep reads, but no longer counts.
    assert twins.at(noon + 11 * MINUTE) == {"stuck_run:run-1": ["dry_run"]}

    ledger.pauses.add(Pause("run-1", noon + 12 * MINUTE, None, ""))
    assert hold_at(noon + 12 * MINUTE) == "paused"
    assert [each.run_id for each in twins.keeping.sweep.pauses] == ["run-1"]


def test_failures_that_were_set_aside_join_an_outage_and_leave_it(app):
    noon, twins = soon(), Twins(*ACTING)

    def kinds_after_failure(number):
        fail(app, f"run-{number}", noon + number * MINUTE, with_output=False)
        return [name.partition(":")[0] for name in twins.settle(noon + number * MINUTE + 30)]

    assert kinds_after_failure(1) == ["failed_run"]
    assert kinds_after_failure(2) == ["failed_run"] * 2
    assert kinds_after_failure(3) == kinds_after_failure(4) == ["outage"]
    app.start("run-well", noon + 5 * MINUTE, text())
    app.end("run-well", noon + 5 * MINUTE)
    assert len(twins.settle(noon + 6 * MINUTE)) == 4


def test_a_crashed_run_is_read_again_before_a_cancel_although_file_times_show_no_change(app):
    app.start("run-1", noon := soon(), call("a", "edit"))
    watch = Watch()
    watch.scope = watch.scope._replace(keeps_backlog=True)
    watch.at(noon + MINUTE)
    before = app.path.stat()
    app.add("run-1", noon + 4 * MINUTE, text())
    os.utime(app.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert watch.kinds(noon + 4 * MINUTE) == [("stuck_run", "open_call")], "It was read again."

    cancelling = replace(watch.scope.settings, general=Watch(*ACTING).scope.settings.general)
    watch.scope = watch.scope._replace(settings=cancelling)

    assert watch.holds(noon + 4 * MINUTE + 1) == []


def test_nothing_is_set_aside_while_the_ledger_is_in_trouble(lab, app):
    fail(app, "run-1", noon := soon())
    lab.state.mkdir(parents=True)
    (lab.state / "ledger.db").write_text("not a ledger" * 99)
    watch = Twins().keeping

    for seconds in (60, 61):
        watch.at(noon + seconds)

    assert watch.sweep.ledger_error and not watch.sweep.judgement.set_aside


def test_a_backoff_wakes_nobody_where_max_actions_allows_no_resend_after_it(store):
    now = soon()
    fail(store, "run-1", now)
    twins = Twins(*ACTING, "policy.max_actions=0", "resend.backoff=5m")

    assert list(twins.settle(now + 1).values()) == [["max_actions"]]
    assert twins.keeping.sweep.next_due() is None
