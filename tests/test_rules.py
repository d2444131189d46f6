"""Each rule on both sides of its boundary, through the real reader."""

import pytest

from fixtures.builder import StoreBuilder, call, text
from tests.support import HOUR, MINUTE, ago, holder, shell_holder, soon
from watchdogd.core.text import iso

DEADLINE = "[deadline_exceeded] bidi_append_deadline_exceeded: append seqno=0"
PROTOCOL = "[internal] Protocol error"


@pytest.fixture
def noon(lab, store):
    """A time at which a living process holds the store, and has just started a command."""
    return shell_holder(lab, store)[1]


@pytest.mark.parametrize(
    ("messages", "budget", "cause"),
    [
        ([], 8 * MINUTE, "no_output"),
        ([text()], 10 * MINUTE, "silence"),
        ([call("a", "edit"), call("a", "edit")], 10 * MINUTE, "open_call"),
        ([call("a", "readLints")], 10 * MINUTE, "open_call"),
        ([call("a", "task")], HOUR, "open_call"),
        ([call("a", "a-tool-of-the-future")], HOUR, "open_call"),
        ([call("a", "createPlan")], 10 * MINUTE, "open_call"),
        ([call("a", "generateImage")], HOUR, "open_call"),
        ([call("a", "shell"), call("a", "shell", timeout=120_000)], HOUR + 120, "open_call"),
        (
            [call("a", "shell", timeout=9000), call("b", "mcp"), call("c", "edit")],
            HOUR + 9,
            "open_call",
        ),
        ([call("a", "shell"), call("a", "shell", "error")], 10 * MINUTE, "silence"),
    ],
)
def test_a_run_is_stuck_only_past_its_budget(store, watch, noon, messages, budget, cause):
    store.start("run-1", noon, *messages)
    watching = watch()

    assert "stuck_run" not in dict(watching.kinds(noon + budget))
    [finding] = watching.at(noon + budget + 1)
    assert (finding["kind"], finding["cause"], finding["owner"]) == ("stuck_run", cause, "alive")
    assert (finding["silent_seconds"], finding["budget_seconds"]) == (budget + 1, budget)


@pytest.mark.parametrize(("tool", "budget"), [("edit", 20), ("shell", 7205)])
def test_an_entry_in_calls_overrides_either_class_of_tool(store, watch, noon, tool, budget):
    store.start("run-1", noon, call("a", tool, timeout=5000))
    watching = watch("budgets.calls.Edit=20s", "budgets.calls.shell=2h")

    assert watching.at(noon + budget) == []
    assert watching.at(noon + budget + 1)[0]["budget_seconds"] == budget


@pytest.mark.parametrize("activity", ["event", "unknown event", "checkpoint"])
def test_silence_counts_and_age_does_not(store, watch, noon, activity):
    store.start("run-1", noon, text())
    later = noon + 9 * HOUR
    if activity == "checkpoint":
        store.set("run-1", updated_at=iso(later))
    else:
        store.add("run-1", later, text() if activity == "event" else {"type": "hologram"})

    assert watch().at(later + 10 * MINUTE) == []
    assert watch().kinds(later + 11 * MINUTE) == [("stuck_run", "silence")]


def test_a_run_seen_to_move_is_not_silent_whatever_its_writers_clock_says(store, watch, noon):
    store.start("run-1", noon, text())
    watching = watch()
    watching.at(noon + 9 * MINUTE)
    store.add("run-1", noon + 1, text())

    assert watching.at(noon + 19 * MINUTE) == []
    assert watching.kinds(noon + 20 * MINUTE) == [("stuck_run", "silence")]


def test_with_its_owner_gone_a_run_gets_the_short_budget_whatever_is_open(store, watch):
    noon = soon()
    store.start("run-1", noon, call("a", "shell", timeout=600_000))

    assert watch().at(noon + 30) == []
    [finding] = watch().at(noon + 31)
    assert (finding["owner"], finding["budget_seconds"]) == ("gone", 30)


def test_an_unused_agent_is_no_finding_while_its_program_lives(store, watch, noon):
    store.queue("run-1", noon)
    assert watch(action="cancel").at(noon + 100 * HOUR) == []


def test_an_unused_agent_left_by_a_crash_is_cancelled_but_never_resent(store, watch):
    store.queue("run-1", ago(60))
    watching = watch(action="resend")

    assert watching.holds(ago(0)) == [("cancel", "dry_run")]
    assert [(f["cause"], f["level"]) for f in watching.findings] == [("never_started", "notice")]


def test_a_run_that_stores_no_events_is_acted_on_only_if_its_owner_is_gone(lab, store, watch):
    owner, noon = holder(lab, store), soon()
    store.queue("run-1", noon)
    store.set("run-1", status="RUNNING")

    [finding] = watch(action="cancel").at(noon + HOUR)
    assert (finding["cause"], finding["actions"]) == ("no_output", [])
    owner.crash()
    assert watch(action="cancel").holds(noon + HOUR) == [("cancel", "dry_run")]


def test_calls_that_never_return_are_a_retry_loop_and_only_reported(store, watch, noon):
    store.start("run-1", noon, call("a", "edit"))
    store.add("run-1", noon + 15 * MINUTE, call("b", "edit"))
    store.add("run-1", noon + 29 * MINUTE, call("c", "edit"))
    watching = watch(action="cancel")

    assert watching.kinds(noon + 30 * MINUTE) == [("lost_call", None)]
    assert watching.kinds(noon + 31 * MINUTE) == [("retry_loop", None)]
    assert watching.holds(noon + 31 * MINUTE) == []
    store.add("run-1", noon + 31 * MINUTE, call("d", "read"), call("d", "read", "completed"))
    assert watching.kinds(noon + 32 * MINUTE) == [("lost_call", None)]


def test_a_call_is_lost_only_once_its_run_has_worked_on_past_its_budget(store, watch, noon):
    store.start("run-1", noon, call("a", "edit"))
    store.set("run-1", updated_at=iso(noon + 5))
    assert watch().at(noon + 604) == []
    store.add("run-1", noon + 604, text())
    assert watch().kinds(noon + 604) == [("lost_call", None)]


def test_three_long_builds_side_by_side_are_no_retry_loop(store, watch, noon):
    store.start("run-1", noon, *(call(name, "shell") for name in "abc"))
    assert watch().at(noon + 59 * MINUTE) == []


def test_a_finished_run_with_a_call_left_open_is_a_notice_until_lookback(store, watch, noon):
    store.start("run-1", noon, call("a", "grep"), text())
    store.end("run-1", noon)

    assert [(f["kind"], f["level"]) for f in watch().at(noon + HOUR)] == [("lost_call", "notice")]
    assert watch().at(noon + HOUR + 1) == []


def test_an_error_is_taken_from_the_last_event_if_the_row_lacks_it(store, watch, noon):
    store.start("run-1", noon)
    store.end("run-1", noon, "ERROR", DEADLINE)
    store.set("run-1", error_code=None)
    assert watch().at(noon + 1)[0]["error"] == DEADLINE


def test_a_failure_ends_with_lookback_or_a_newer_turn(store, watch, noon):
    store.start("run-1", noon, agent="agent")
    store.end("run-1", noon, "ERROR", DEADLINE)

    assert watch().kinds(noon + HOUR) == [("failed_run", None)]
    assert watch().at(noon + HOUR + 1) == []
    store.start("run-2", noon + 1, agent="agent")
    assert watch().at(noon + 2) == []


@pytest.mark.parametrize(("took", "kinds"), [(10, [("lingering_owner", None)]), (5, [])])
def test_an_owner_lingers_only_after_a_backgrounded_shell(store, watch, noon, took, kinds):
    store.start("run-1", noon, call("a", "shell", timeout=10_000))
    store.add("run-1", noon + took, call("a", "shell", "completed"))
    store.end("run-1", noon + 10)

    assert watch().at(noon + 10 + 2 * MINUTE) == []
    assert watch().kinds(noon + 11 + 2 * MINUTE) == kinds


@pytest.mark.parametrize(
    ("then", "kinds"),
    [
        ([], []),
        ([text()], [("zombie_run", None)]),
        ([text(), {"type": "status", "status": "FINISHED"}], [("zombie_run", None)]),
        ([text(), {"type": "status", "status": "CANCELLED"}], []),
        ([{"type": "status", "status": "FINISHED"}], []),
    ],
)
def test_output_after_a_cancel_is_a_zombie_unless_the_owner_let_go(store, watch, noon, then, kinds):
    store.start("run-1", noon, text())
    store.end("run-1", noon + 1, "CANCELLED", by_owner=False)
    store.add("run-1", noon + 2, *then)
    assert watch().kinds(noon + 10) == kinds


def test_output_in_flight_gives_the_owner_time_to_let_go(store, watch, noon):
    store.start("run-1", noon, text())
    store.end("run-1", noon + 1, "CANCELLED", by_owner=False)
    store.add("run-1", noon + 1.1, text())
    assert watch().at(noon + 2) == []


def fail(store, name, at, error=PROTOCOL, *messages):
    store.start(name, at - 16, *messages)
    store.end(name, at, "ERROR", error)


def test_three_like_failures_across_stores_are_one_outage_until_there_is_output(lab, store, watch):
    other, noon = StoreBuilder(store.path.parent.with_name("1") / "index.db"), soon()
    fail(store, "run-1", noon - 5 * HOUR)
    fail(other, "run-2", noon - 20, "Protocol error")
    watching = watch()
    assert watching.kinds(noon) == [("failed_run", None)]

    fail(store, "run-3", noon)
    [outage] = watching.at(noon + 1)
    assert (outage["kind"], outage["run_ids"]) == ("outage", ["run-3", "run-2", "run-1"])
    assert "Cursor's side" in outage["advice"]

    other.start("run-4", noon + 2, text())
    assert watching.kinds(noon + 3) == [("failed_run", None)] * 2
    resolved = [
        (e["finding"]["kind"], e["resolution"]) for e in watching.events if "resolution" in e
    ]
    assert resolved == [("failed_run", "superseded"), ("outage", "recovered")]


@pytest.mark.parametrize("spoiler", ["permanent", "other error", "output", "finished between"])
def test_what_is_no_outage(store, watch, spoiler):
    noon = soon()
    error = "Invalid API key" if spoiler == "permanent" else PROTOCOL
    fail(store, "run-1", noon - 3, error)
    fail(store, "run-2", noon - 2, DEADLINE if spoiler == "other error" else error)
    fail(store, "run-3", noon - 1, error, *[text()] * (spoiler == "output"))
    if spoiler == "finished between":
        store.start("run-4", noon - 9, text())
        store.end("run-4", noon - 1.5)
    assert watch().kinds(noon) == [("failed_run", None)] * 3


def test_a_workspace_has_its_own_budgets_and_policy_and_the_last_match_wins(
    lab, store, watch, noon
):
    store.start("run-1", noon, text())
    (file := lab.root / "config.toml").write_text(
        f"""
        [[workspace]]
        path = "{lab.root}/*"
        budgets.idle = "1m"
        policy.stuck = "cancel"
        [[workspace]]
        path = "{lab.workspace()}/"
        budgets.idle = "2m"
        [[workspace]]
        path = "/elsewhere"
        budgets.idle = "1s"
        """
    )
    assert watch(config=str(file)).at(noon + 120) == []
    assert watch(config=str(file)).holds(noon + 121) == [("cancel", "dry_run")]
    assert watch(config=str(file), action="report").holds(noon + 121) == []
    assert watch(config=str(file), workspaces=("/elsewhere",)).at(noon + 121) == []


def test_each_way_for_a_finding_to_be_resolved(store, watch, noon):
    for name in ("wakes", "ends", "is-followed", "fails"):
        store.start(name, noon, text(), agent=name)
    store.end("fails", noon, "ERROR", DEADLINE)
    watching = watch()
    watching.at(noon + 59 * MINUTE)
    watching.at(noon + HOUR)
    store.add("wakes", noon + HOUR, text())
    store.end("ends", noon + HOUR)
    store.end("is-followed", noon + HOUR, "CANCELLED")
    store.start("next", noon + HOUR, agent="is-followed")
    watching.at(noon + HOUR + 1)

    assert [event["event"] for event in watching.events] == ["found"] * 4 + ["resolved"] * 4
    assert {e["finding"]["run_id"]: e["resolution"] for e in watching.events[4:]} == {
        "wakes": "recovered",
        "ends": "ended",
        "is-followed": "superseded",
        "fails": "aged_out",
    }


@pytest.mark.parametrize("resolution", ["ended", "recovered"])
def test_a_stuck_run_that_moves_in_mid_sweep_is_resolved_by_what_it_did(
    store, watch, noon, resolution
):
    def move_once_read(*_):
        if resolution == "ended":
            store.end("run-1", noon + HOUR)
        else:
            store.add("run-1", noon + HOUR, text())
        watching.scope = plain
        return True

    store.start("run-1", noon, text())
    watching = watch()
    watching.at(noon + HOUR)
    plain = watching.scope
    watching.scope = plain._replace(includes=move_once_read)
    assert watching.at(noon + HOUR + 1) == []
    watching.at(noon + HOUR + 2)
    assert [event.get("resolution") for event in watching.events] == [None, resolution]
