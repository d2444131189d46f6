"""The loop rule and the ceilings, on made-up runs of both kinds."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.builder import call, payload, step, text
from tests.support import HOUR, MINUTE, ago, holder, intend, says, scan, shell_holder, soon
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.core.facts.repetition import REMEMBERED_STEPS
from watchdogd.core.facts.trace import Trace
from watchdogd.core.judging.rules.loops import is_same_loop
from watchdogd.ledger import Ledger
from watchdogd.stores import payloads
from watchdogd.stores.source import Interest
from watchdogd.stores.sqlite import SqliteSource

CANCEL = "policy.looping=cancel"
HEAD, FOOT = "Licence header. " * 40, "Footer. " * 60


def shell(n, command, output, status=0):
    value = {"exitCode": status, "stdout": output, "stderr": "", "executionTime": n}
    return step(n, "shell", value, command=command, timeout=600_000)


def read(n, content="the same"):
    return step(n, "read", {"content": content}, path="notes.txt")


def edit(n, diff):
    return step(n, "edit", {"diffString": diff}, path="app.py")


def mcp(n, tool, answer, **more):
    value = {"content": [{"text": {"text": answer}}], **more}
    return step(n, "mcp", value, toolName=tool, args={"id": 1})


def plan(n):
    return step(n, "updateTodos", {"totalCount": n}, todos=[{"content": f"Try {n}"}])


def in_turn(*kinds):
    return lambda n: kinds[n % len(kinds)](n)


def failing(n):
    return shell(n, "pytest", "FAILED test_a", 1)


HEALTHY = {
    "paging through a file": lambda n: read(n, f"{HEAD}page {n:03}{FOOT}"),
    "many different edits of one file": lambda n: edit(n, f"+line {n}"),
    "edits whose diff is not stored": lambda n: step(n, "edit", {"linesAdded": 1}, path="app.py"),
    "results that are cut short": lambda n: [e | {"truncated": {"result": True}} for e in read(n)],
    "stepping a debugger": lambda n: mcp(n, "step_over", f"Paused at app.js:{10 + n % 80}:12"),
    "stepping a debugger in a shell": lambda n: shell(n, "echo n >dbg", f"> app.py({n})main()"),
    "edit and test with changing failures": lambda n: (
        shell(n, "pytest", f"{HEAD}FAILED test_{n}, in 1.{n}s", 1) if n % 2 else edit(n, "+retry")
    ),
    "taking jobs from a queue": lambda n: shell(n, "./next-job", f"Done with {20260000 + n:x}"),
    "batches with a counter in the middle": lambda n: shell(n, "./migrate", f"{HEAD}{n:04}{FOOT}"),
    "a position that reads like a time": lambda n: shell(
        n, "tail log", f"at=00:{n // 60:02}:{n % 60:02}"
    ),
    "a tool that may do new work": lambda n: mcp(n, "process_next", "ok"),
    "that tool, and planning": in_turn(lambda n: mcp(n, "process_next", "ok"), plan),
    "that tool, and a read": in_turn(lambda n: mcp(n, "process_next", "ok"), read),
    "clicking through a form": lambda n: step(n, "computerUse", {"actionCount": 1}),
    "results that the store lacks": in_turn(lambda n: mcp(n, "next_page", ""), failing),
    "reads that came as blobs": lambda n: read(n, ""),
    "new edits, and fewer errors": in_turn(
        lambda n: edit(n, f"+line {n}"), lambda n: shell(n, "tsc", f"Found {500 - n} errors.", 2)
    ),
    "new edits, and a test that passes": in_turn(
        lambda n: edit(n, f"+line {n}"), lambda n: shell(n, "pytest", "1 passed")
    ),
    "planning alone": plan,
}
SUSPECTED = {
    "a download that fails, with less left": lambda n: shell(
        n, "curl -C -", f"{9999 - n} left", 18
    ),
    "a failure at a later time": lambda n: shell(
        n, "ffmpeg", f"time=01:{n // 60:02}:{n % 60:02}", 1
    ),
    "a failure at a later second": lambda n: shell(n, "./resume", f"stopped at {n + 9}s", 1),
    "a count in the middle of a failure": lambda n: shell(n, "make", f"{HEAD}{n:04}{FOOT}", 2),
    "a name in the middle of a success": lambda n: shell(
        n, "./next", f"{HEAD}{chr(97 + n % 26)}{chr(97 + n // 26)}{FOOT}"
    ),
    "a failure at a later millisecond": lambda n: shell(n, "./resume", f"at {2000 + n} ms", 1),
    "a failure at a later date": lambda n: shell(
        n, "./fill", f"up to 2025-03-01 01:{n // 60:02}:{n % 60:02}", 2
    ),
    "a bar in the middle of a failure": lambda n: shell(
        n, "make", f"{HEAD}{'#' * n:.<600}{FOOT}", 2
    ),
    "a temporary name that ends like a time": lambda n: shell(
        n, "make", f"/tmp/tmp{n}a{n % 3 or 'b'}s: gone", 2
    ),
    "an id with no digit": lambda n: shell(n, "curl", f"401 (request id: {'aB' * (n + 1)})", 22),
    "new edits, each read back": in_turn(
        failing, lambda n: edit(n, f"+{n}"), lambda n: read(n, f"{n}")
    ),
    "a request id": lambda n: mcp(n, "deploy", f"403 (req_{n * 7919:06}c)", isError=True),
    "a guessed name": lambda n: shell(
        n, f"cat {'a' * (n + 1)}", f"{'a' * (n + 1)}: No such file", 1
    ),
    "a command with no output": lambda n: shell(n, "./next-job", ""),
    "planning in between": in_turn(failing, plan),
    "new edits, and the same failure": in_turn(failing, lambda n: edit(n, f"+line {n}")),
}
LOOPS = {
    "the same read": read,
    "the same command, with times in its output": lambda n: shell(
        n, "make", f"\x1b[3{n % 8}m12:{n % 60:02}:07 failed in {n}.5s at {n} MB/s", 2
    ),
    "edit and undo with the same failure": lambda n: (
        shell(n, "pytest", "FAILED test_a", 1) if n % 2 else edit(n, "+fix" if n % 4 else "-fix")
    ),
    "edit and undo with a pause": lambda n: (
        shell(n, "sleep 9; pytest", "FAILED", 1) if n % 2 else edit(n, "+fix" if n % 4 else "-fix")
    ),
    "three calls in any order": lambda n: read(n, "abc"[n * n // 3 % 3]),
    "the same failing tool": lambda n: mcp(n, "deploy", "No such service", isError=True),
    "a quick call that is named like a wait": lambda n: shell(n, "cat timeout.py", "sleep(1)"),
    "an edit that changes nothing": lambda n: step(
        n, "edit", {"linesAdded": 0, "linesRemoved": 0}, path="app.py"
    ),
}


def play(store, steps, start, count=120, every=10, first=0, run_id="run-1", takes=0.5):
    """Returns when the last step ended."""
    with store.batch():
        if not first:
            store.start(run_id, start)
        for n in range(first, first + count):
            opened, closed = steps(n)
            at = start + (n - first) * every
            store.add(run_id, at, text(), opened)
            store.add(run_id, at + takes, closed)
    return at + takes


@pytest.fixture
def noon(lab, store):
    holder(lab, store)
    return soon()


def at_each_moment(store, watching, steps, noon, rounds=24):
    """As a daemon sees it, over twenty minutes."""
    for part in range(rounds):
        now = play(store, steps, noon + part * 50, 5, first=part * 5)
        yield watching.at(now)


@pytest.mark.parametrize("steps", HEALTHY.values(), ids=HEALTHY)
def test_a_run_that_gets_somewhere_or_waits_is_never_a_loop(store, watch, noon, steps):
    assert not any(at_each_moment(store, watch(CANCEL), steps, noon))


@pytest.mark.parametrize("steps", LOOPS.values(), ids=LOOPS)
def test_a_loop_is_found_after_its_budget_and_cancelled_after_another(store, watch, noon, steps):
    holds = [
        [(action["name"], action["hold"]) for finding in findings for action in finding["actions"]]
        for findings in at_each_moment(store, watch(CANCEL), steps, noon)
    ]
    held, passed = (
        [("nudge", "not_attached"), ("cancel", h)] for h in ("loop_unproven", "dry_run")
    )
    assert holds[:6] == [[]] * 6 and holds[7:12] == [held] * 5 and holds[13:] == [passed] * 11


@pytest.mark.parametrize("steps", SUSPECTED.values(), ids=SUSPECTED)
def test_a_suspected_loop_may_be_nudged_and_is_never_cancelled(store, watch, noon, steps):
    now = play(store, steps, noon, count=600, every=20)
    assert watch(CANCEL).holds(now) == [("nudge", "not_attached")]


def test_a_cancel_is_called_off_if_the_loop_has_become_only_suspected(store, noon):
    def is_same(now):
        [run] = SqliteSource(str(store.path)).read(now, Interest(HOUR)).runs
        return [is_same_loop(run, noon + 0.5, must_be_sure=sure) for sure in (True, False)]

    now = play(store, lambda n: shell(n, "make", "killed 1", 2), noon)
    assert is_same(now) == [True, True]
    now = play(store, lambda n: shell(n, "make", "killed 2", 2), now + 9, count=1, first=200)
    assert is_same(now) == [False, True]


@pytest.mark.parametrize(
    ("steps", "count", "doing", "why"),
    [
        (failing, 10, "repeating: shell pytest", "It surely .* for another 3m30s"),
        (failing, 40, "looping: shell pytest", "It surely repeats itself: the calls and"),
        (
            SUSPECTED["planning in between"],
            40,
            "may be looping: shell pytest",
            "only suspected.*to-do list",
        ),
        (
            HEALTHY["a tool that may do new work"],
            40,
            "repeating: mcp process_next",
            "slow_call, since its tools",
        ),
        (SUSPECTED["a guessed name"], 40, "may be looping: shell cat", "suspected.*arguments"),
        (SUSPECTED["a request id"], 40, "may be looping: mcp deploy", "suspected.*a number, an id"),
        (SUSPECTED["a command with no output"], 40, "may be looping", "suspected.*prints nothing"),
    ],
)
def test_status_and_explain_say_what_a_run_repeats(lab, store, steps, count, doing, why):
    holder(lab, store)
    play(store, steps, soon() - 10 * count + 10, count)

    [line] = says(lab, "status", "--json", statuses=(1,)).json["runs"]
    cycle, page = says(lab, "explain", "1", "--json").json["cycle"], says(lab, "explain", "1")

    assert line["doing"].startswith(doing) and line["doing"].endswith(cycle["steps"][0])
    assert line["next"]["action"] == "report"
    assert re.search(why, cycle["reason"]) and cycle["sure"] == ("suspected" not in why)
    assert f"Repeats {cycle['steps'][0]} {cycle['reason']}" in " ".join(page.out.split())


def test_its_reason_shows_the_cycle_without_secrets_and_explain_marks_it(lab, store):
    holder(lab, store)
    steps = LOOPS["edit and undo with the same failure"]
    leaky = lambda n: shell(n, "TOKEN=hunter2hunter2 pytest", "F", 1) if n % 2 else steps(n)  # noqa: E731
    play(store, leaky, soon() - 1200 + 30)

    [finding] = scan(lab).json["findings"]
    explained = lab.watchdogd("explain", "1")

    assert finding["reason"] == (
        "It has done nothing new for 19m30s, repeating 3 steps 39 times. "
        "The cycle: shell TOKEN=[hidden] pytest; edit app.py."
    )
    assert explained.status == 0 and "19m30s, 39 rounds" in explained.out
    assert "hunter2" not in explained.out


def test_a_loop_resolves_as_recovered_with_anything_new_even_a_call_that_is_still_open(
    store, watch, noon
):
    watching = watch()
    now = play(store, read, noon)
    assert watching.kinds(now) == [("looping_run", None)]
    store.add("run-1", now, call("half-streamed", "read", path="not"))
    assert watching.kinds(now) == [("looping_run", None)]

    store.add("run-1", now, call("build", "shell", command="make world"))

    assert watching.at(now) == [] and watching.events[-1]["resolution"] == "recovered"


def test_a_few_slow_rounds_are_found_but_not_cancelled_and_one_long_replay_is_no_loop(
    store, watch, noon
):
    now = play(store, LOOPS["an edit that changes nothing"], noon, count=6, every=5 * MINUTE)
    play(store, lambda n: read(n, f"file {n % 20}"), now - 390, count=39, run_id="run-2")

    [finding] = watch(CANCEL).at(now)

    assert finding["run_id"] == "run-1" and "needs 6 steps" in finding["actions"][1]["reason"]


def test_a_loop_that_has_stopped_repeating_is_not_cancelled(store, watch, noon):
    now = play(store, read, noon)
    store.add("run-1", now + MINUTE, text("Here is my answer."))
    assert watch(CANCEL).holds(now + MINUTE)[1] == ("cancel", "loop_unproven")


@pytest.mark.parametrize(
    "poll", ["blocks", "sleeps", "is awaited", "watches a shell", "watches a subagent"]
)
def test_a_poll_has_slow_call(lab, store, watch, poll):
    _, noon = shell_holder(lab, store)
    first = {
        "watches a shell": step(999, "shell", {"exitCode": 0}, command="make world"),
        "watches a subagent": step(999, "task", {"isBackground": True}, description="Audit"),
    }.get(poll, [])
    store.start("run-1", noon, *first)
    every, takes = {"blocks": (30, 28), "sleeps": (10, 3), "is awaited": (30, 0.5)}.get(
        poll, (10, 0.5)
    )
    steps, watching = lambda n: shell(n, "tail build.log", "compiling"), watch()

    now = play(store, steps, noon, int(HOUR / every), every, first=1, takes=takes)
    assert watching.at(now) == []
    now = play(store, steps, now + 5, 3, every, first=500, takes=takes)
    assert watching.kinds(now) == [("looping_run", None)]


def test_reading_a_background_shells_log_is_a_loop_once_that_shell_has_ended(store, watch, noon):
    store.start("run-1", noon + 9, *step(999, "shell", {"exitCode": 0}, command="make world"))
    assert watch().kinds(play(store, read, noon + 10, first=1)) == [("looping_run", None)]


@pytest.mark.parametrize(
    ("action", "sets", "steps"),
    [
        ("cancel", (), []),
        ("resend", (), []),
        ("report", (CANCEL,), []),
        ("resend", (CANCEL,), ["nudge", "cancel"]),
        (None, ("policy.looping=nudge",), ["nudge"]),
    ],
)
def test_only_its_own_policy_acts_on_a_loop_and_never_resends(
    store, watch, noon, action, sets, steps
):
    holds = watch(*sets, action=action).holds(play(store, read, noon))
    assert [name for name, _ in holds] == steps


@pytest.mark.parametrize(("tool", "hold"), [("edit", "dry_run"), ("shell", "loop_unproven")])
def test_the_policy_governs_a_retry_loop_too_unless_a_slow_call_may_be_at_work(
    store, watch, noon, tool, hold
):
    store.start("run-1", noon, call("first", "edit", path="a"))
    for n in range(40):
        store.add("run-1", now := noon + n * MINUTE, call(f"c{n}", tool, path="a"))

    watching = watch(CANCEL)

    assert watching.kinds(now) == [("retry_loop", None)] and watching.holds(now)[1] == (
        "cancel",
        hold,
    )


@given(st.lists(st.integers(0, 70), max_size=200), st.integers(1, 30))
def test_reading_bit_by_bit_equals_reading_afresh_and_the_state_is_bounded(contents, page):
    messages = [m for n, each in enumerate(contents) for m in (text(), *read(n, "x" * each))]
    events = [payloads.event(n, 7.0 * n, payload("run", m)) for n, m in enumerate(messages)]
    trace = Trace()
    for start in range(0, len(events), page):
        trace = trace.extended(events[start : start + page])

    assert trace == Trace().extended(events) and trace.calls == len(contents)
    assert all(
        max(len(each.recent), len(each.cycle)) <= REMEMBERED_STEPS for each in trace.repeats[:3]
    )


def fresh(n):
    return read(n, f"page {n}")


@pytest.mark.parametrize("ceiling", ["budgets.max_duration=30m", "budgets.max_calls=200"])
def test_a_ceiling_counts_along_a_chain_of_resends(lab, store, watch, noon, ceiling):
    now = play(store, fresh, noon)
    sets = (ceiling, "policy.runaway=cancel")
    assert watch(*sets).at(now) == []
    resend = Action(
        "run-0", "agent", str(store.path), ActionName.RESEND, 1, noon, beside_owner=True
    )
    over = {"outcome": Outcome.DONE, "closed_at": noon, "new_run_id": "run-1"}
    so_far = {"seconds_so_far": 15 * MINUTE, "calls_so_far": 100}
    intend(Ledger(str(lab.state), writable=True), resend._replace(**over, **so_far))

    assert watch().at(now) == []
    assert watch(*sets, action="resend").holds(now) == [("cancel", "dry_run")]
    assert watch(*sets, action="report").kinds(now) == [("runaway_run", None)]
    assert watch(*sets, action="report").holds(now) == []


def test_a_finding_that_is_only_reported_hides_none_that_is_acted_on(store, watch, noon):
    now, ceiling = play(store, read, noon), "budgets.max_calls=50"
    assert watch(ceiling).kinds(now) == [("runaway_run", None)]
    assert watch(ceiling, CANCEL).kinds(now) == [("looping_run", None)]
    assert watch(ceiling).kinds(now + HOUR) == [("stuck_run", "silence")]
    cancels = watch(ceiling, "policy.runaway=cancel")
    assert cancels.kinds(now + HOUR) == [("runaway_run", None)]
    resends = watch(ceiling, "policy.runaway=cancel", action="resend")
    assert resends.holds(now + HOUR) == [("cancel", "dry_run"), ("resend", "ceiling")]


def test_tune_says_which_finished_runs_the_rules_would_have_met(lab, store):
    for name, steps, count in (("long", read, 120), ("brief", read, 40), ("well", fresh, 200)):
        store.end(name, play(store, steps, ago(9 * HOUR), count, run_id=name))

    tuned = lab.watchdogd("tune", "--json", "--set", "budgets.max_calls=150")
    shown = lab.watchdogd("tune", "--set", "budgets.max_calls=150")

    assert tuned.status == shown.status == 0
    assert tuned.json["loops"] == {"flagged": 2, "cancelled": 1, "examples": ["long", "brief"]}
    assert tuned.json["runaways"] == {"flagged": 1, "cancelled": 1, "examples": ["well"]}
    assert "Flagged: long, brief." in shown.out and "Flagged: well." in shown.out


@pytest.mark.parametrize("details", [False, True])
def test_a_notification_has_the_cycle_only_with_details_and_as_text(lab, store, webhook, details):
    holder(lab, store)
    play(store, lambda n: shell(n, "say @here", "no", 1), soon() - 1200 + 30)

    scan(lab, "--record", *webhook.flags, "--set", f"notify.details={json.dumps(details)}")

    [sent] = webhook.received
    assert "Looping" in sent["title"] and "nothing new" in sent["message"]
    assert ("say \uff20here" in sent["message"]) == details and "@here" not in sent["message"]


@pytest.mark.parametrize(("every", "status", "kinds"), [(60, 8, []), (20, 0, ["looping_run"])])
def test_a_poll_with_only_the_models_await_between_its_calls_is_not_cancelled(
    store, watch, noon, every, status, kinds
):
    now = play(store, lambda n: shell(n, "gh pr checks", "pending", status), noon, 50, every)
    watching = watch(CANCEL)
    assert [kind for kind, _ in watching.kinds(now)] == kinds
    assert ("cancel", "dry_run") not in watching.holds(now)
