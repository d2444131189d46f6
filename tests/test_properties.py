"""What must hold for any input. The examples are seeded, so every run draws the same ones."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from fixtures.builder import StoreBuilder, call, payload, text
from tests.support import HOUR, Watch, intend, soon
from watchdogd import config
from watchdogd.actions.resend import started
from watchdogd.config import schema
from watchdogd.core.errors import ConfigError
from watchdogd.core.facts.trace import Trace
from watchdogd.core.text import iso
from watchdogd.ledger import Ledger
from watchdogd.stores import payloads
from watchdogd.stores.source import Interest, of_history
from watchdogd.stores.sqlite import SqliteSource

quick = settings(suppress_health_check=list(HealthCheck))

TOOLS = st.sampled_from(["read", "edit", "shell", "task", "mcp"])
STATES = st.sampled_from(["running", "running", "completed", "error"])
MESSAGES = st.one_of(
    st.just(text()),
    st.builds(call, st.sampled_from("abcd"), TOOLS, STATES, timeout=st.integers(0, 99_000)),
    st.sampled_from(
        [{"type": "thinking"}, {"type": "usage"}, {"type": "status", "status": "ERROR"}]
    ),
)
PAYLOADS = st.one_of(
    MESSAGES.map(lambda message: payload("run-1", message)), st.none(), st.binary(max_size=9)
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=6,
)


@quick
@given(
    steps=st.lists(st.tuples(st.integers(0, 599), PAYLOADS | st.just("checkpoint")), max_size=12),
    budgets=st.lists(st.integers(600, 9999), min_size=4, max_size=4),
)
def test_a_run_with_activity_inside_its_budget_is_never_acted_on(steps, budgets):
    keys = ("idle", "first_output", "orphaned", "slow_call")
    sets = [f"budgets.{key}={value}" for key, value in zip(keys, budgets, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        store, now = StoreBuilder(Path(folder, "index.db"), folder), soon()
        store.start("run-1", now)
        watching = Watch(*sets, "budgets.no_progress=1", action="resend", stores=(folder,))
        for gap, content in steps:
            now += gap
            assert watching.holds(now) == []
            if content == "checkpoint":
                store.set("run-1", updated_at=iso(now))
            else:
                store.add_raw("run-1", iso(now), content)
        assert watching.holds(now + 20_000)[0] == ("cancel", "dry_run")


@quick
@given(
    st.lists(st.tuples(st.sampled_from(["run-1", "run-2"]), PAYLOADS, st.booleans()), max_size=25)
)
def test_reading_incrementally_equals_reading_afresh(steps):
    with tempfile.TemporaryDirectory() as folder:
        store, now = StoreBuilder(Path(folder, "index.db")), soon()
        store.start("run-1", now)
        store.start("run-2", now)
        following = SqliteSource(str(store.path))
        for run_id, content, read_now in steps:
            now += 7
            store.add_raw(run_id, iso(now), content)
            if read_now:
                following.expire()
                following.read(now, Interest(HOUR))
        following.expire()
        afresh = SqliteSource(str(store.path))

        runs = [run._replace(changed_after=0.0) for run in following.read(now, Interest(HOUR)).runs]
        assert runs == list(afresh.read(now, Interest(HOUR)).runs) and len(runs) == 2
        for run in runs:
            every_event = (event for _, event in afresh.events({run.run_id}, of_history(now)))
            assert Trace().extended(every_event) == run.trace


CRASHES = [
    "before the commit",
    "after the commit",
    "after the effect",
    "after recording it",
    "never",
]


@pytest.mark.full
@settings(quick, max_examples=25)
@given(attempts=st.integers(0, 3), crashes=st.lists(st.sampled_from(CRASHES), max_size=8))
def test_attempts_never_pass_their_limit_under_any_order_of_crashes(attempts, crashes):
    """The test plays a worker that dies, and each sweep is by a new watchdogd with no memory."""
    with tempfile.TemporaryDirectory() as folder:
        store, now = StoreBuilder(Path(folder, "store/index.db"), folder), soon()
        ledger, runs = Ledger(folder, writable=True), ["run-0"]

        def fail(run_id):
            store.start(run_id, now, text(), agent="agent")
            store.end(run_id, now, "ERROR", "ECONNRESET")

        def restarted(**how):
            return Watch(f"resend.attempts={attempts}", stores=(folder,), state_dir=folder, **how)

        fail("run-0")
        for crash in [*crashes, *["never"] * 4]:
            now += 100
            restarted(record=True).at(now)
            now += 100
            watching = restarted(action="resend")
            if watching.holds(now) != [("resend", "dry_run")]:
                continue
            [decision] = watching.sweep.decisions
            number = intend(ledger, decision.intent)
            reached = CRASHES.index(crash)
            if reached >= 1:
                ledger.actions.update(number, committed=True)
            if reached >= 2:
                runs.append(f"run-{len(runs)}")
                fail(runs[-1])
            if reached >= 3:
                closed_at = now if crash == "never" else None
                ledger.actions.record(number, started(runs[-1]), closed_at=closed_at)
            assert len(runs) - 1 <= attempts
        ledger.close()
        assert len(runs) - 1 == attempts


def loads_or_refuses(**flags):
    try:
        return config.load(config.Flags(**flags)).poll > 0
    except ConfigError as error:
        return bool(error.mistakes)


KEYS = st.sampled_from(
    [*schema.keys(schema.TOP), *schema.TOP, "workspace", "workspace.path", "budgets.calls.x"]
)
TOML = st.sampled_from(
    [
        "1",
        "-1",
        "nan",
        "inf",
        "1e999",
        "9" * 5000,
        "true",
        "[]",
        "[1]",
        "[[]]",
        "{}",
        "{a=1}",
        '""',
        '"~\\u0000"',
        "'\"'",
        "1979-05-27",
        "07:32:00",
        "[{}]",
        '[{path="*"}]',
        "[{path=1}]",
        '"٣"',
        '"²"',
        "{x={url=1979-05-27}}",
    ]
)


@settings(quick, max_examples=400)
@given(KEYS | st.text(max_size=9), TOML | st.text(max_size=20))
def test_set_raises_only_our_own_error(key, value):
    assert loads_or_refuses(sets=(f"{key}={value}",))


@settings(quick, max_examples=400)
@given(st.binary(max_size=40) | st.builds("{} = {}".format, KEYS, TOML).map(str.encode))
def test_a_config_file_raises_only_our_own_error(content):
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        assert loads_or_refuses(config=file.name)


FIELDS = {
    "type": st.sampled_from(["tool_call", "status"]) | JSON,
    "status": st.sampled_from(["running", "ERROR"]) | JSON,
    "call_id": st.just("a") | JSON,
    "name": st.just("shell") | JSON,
    "args": st.fixed_dictionaries({"timeout": JSON, "command": JSON}) | JSON,
}


@settings(quick, max_examples=400)
@given(st.binary() | JSON | st.fixed_dictionaries({"message": st.fixed_dictionaries(FIELDS)}))
@example(10**400)
@example("0001-01-01T00:00:00+23:59")
def test_the_payload_parsers_never_raise(value):
    event = payloads.event(1, 0.0, value)
    assert event.timeout is None or 0 < event.timeout < float("inf")
    assert (at := payloads.moment(value)) is None or iso(at)
    assert payloads.recorded_owner({"localRunOwner": value}, "run-1") is None
