"""A `create`, `resume` or `send` is watched before it has a run."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from fixtures.lab import kill, until
from tests.sdk.attach.relay import Relay
from tests.sdk.attach.scripts import EVERY_SDK, let_go_on, prompts, start, told
from tests.support import (
    NEW_TS,
    PY,
    TS_35,
    GatedBridge,
    daemon,
    done,
    events,
    hears,
    hears_action,
    keyless_daemon,
    ledger,
    our_processes,
    records,
    says,
    sweeps,
)

CANCEL, RESEND = ("cancel", "program"), ("resend", "program")
REFUSED_BY_LIMIT = [PY, TS_35]
"""1.5.3 goes on without the list of models."""

CALLS = {
    "python": """
    def attempt(name, call):
        try:
            return call()
        except Exception as error:
            tell(**{name: str(error)})
    if agent := attempt("create_raised", lambda: Agent.create(options)):
        tell(agent=agent.agent_id)
        for file in ("go", "again"):
            wait_for(file)
            if run := attempt("send_raised", lambda: agent.send(f"Job {file}.")):
                tell(waited=run.wait().status)
    """,
    "typescript": """
    const attempt = (name, call) => call().catch((error) => tell({ [name]: error.message }));
    const agent = await attempt("create_raised", () => Agent.create(options));
    if (agent) tell({ agent: agent.agentId });
    for (const file of agent ? ["go", "again"] : []) {
      await waitFor(file);
      const run = await attempt("send_raised", () => agent.send(`Job ${file}.`));
      if (run) tell({ waited: (await run.wait()).status });
    }
    """,
}


def jobs(lab):
    return says(lab, "report", "--jobs", "--json").json["jobs"]


def undone(lab):
    return [each["why"] for each in says(lab, "report", "--json").json["undone"]]


@pytest.mark.parametrize("sdk", REFUSED_BY_LIMIT)
def test_a_create_that_meets_a_rate_limit_is_tried_again_without_the_wait_for_capacity(lab, sdk):
    lab.backend.faults["models"] += ["limit"] * 2
    keyless_daemon(lab, idle="10m")

    program = lab.program("finish", sdk)

    assert program.hears("waited") == "finished" and done(lab) == [RESEND] * 2
    assert undone(lab) == [] and says(lab, "report", "--json").json["totals"]["runs"] == {
        "finished": 1
    }
    until(lambda: [action.new_run_status for action in ledger(lab)] == ["ERROR", "FINISHED"])


@pytest.mark.parametrize("sdk", REFUSED_BY_LIMIT)
@pytest.mark.parametrize(
    "limit", ["resend.attempts=1", "resend.max_wait=1s", "policy.failed=report"]
)
def test_a_create_whose_error_is_passed_on_is_listed_as_undone(lab, sdk, limit):
    lab.backend.faults["models"] += ["limit"] * 99
    action = "report" if "policy" in limit else "resend"
    keyless_daemon(lab, "--set", limit, "--set", "resend.backoff=0.7", idle="10m", action=action)

    program = start(lab, sdk, **CALLS)

    assert "rate limit" in program.hears("create_raised") and program.status == 0
    [why] = undone(lab)
    assert why.startswith("Agent.create failed: You have exceeded the rate limit")


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("call", ["create", "resume"])
@pytest.mark.parametrize("request_for", ["key", "models"])
def test_one_that_hangs_gets_a_new_try_and_the_job_is_done_once(lab, sdk, call, request_for):
    options = {}
    if call == "resume":
        earlier = lab.program("finish", sdk)
        assert earlier.status == 0
        options = {"resume": earlier.agent_id}
    lab.backend.faults[request_for].append("hang")
    watching = keyless_daemon(lab, idle="10m")

    program = lab.program("paused", sdk, **options).reaches("tool_call", 2)
    lab.backend.woken.set()

    assert program.hears("waited") == "finished" and done(lab) == [CANCEL, RESEND]
    assert (
        f"No answer to Agent.{call}" in hears(watching, "found", "stuck_run")["finding"]["reason"]
    )
    assert prompts(lab).count("play: paused") == 1 and undone(lab) == []
    assert len(lab._select("SELECT 1 FROM agents")) == 1


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_under_a_cancel_policy_a_create_that_hangs_raises_an_error_that_says_why(lab, sdk):
    lab.backend.faults["models"].append("hang")
    keyless_daemon(lab, idle="10m", action="cancel")

    program = start(lab, sdk, **CALLS)

    assert "watchdogd gave up: Agent.create had hung." in program.hears("create_raised")
    assert done(lab) == [CANCEL] and undone(lab) == [
        "Agent.create hung, and watchdogd cancelled it"
    ]


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_send_that_hangs_is_not_repeated_and_its_run_is_cancelled(lab, sdk):
    lab.backend.default_play = "silent 2"
    watching = keyless_daemon(lab, idle="10m")
    program = start(lab, sdk, **CALLS)
    program.hears("agent")
    lab.backend.faults["key"].append("hang")
    let_go_on(lab)

    assert "watchdogd gave up: send had hung." in program.hears("send_raised")
    assert done(lab) == [CANCEL] and len(events(watching, "found", "stuck_run")) == 1
    assert undone(lab) == ["send hung, and watchdogd cancelled it"]
    sweeps(lab, 10)
    let_go_on(lab, "again")

    assert program.hears("waited") == "finished" and len(told(program, "send_raised")) == 1
    statuses = lab._select("SELECT status FROM runs ORDER BY turn_number")
    assert [row["status"] for row in statuses] == ["CANCELLED", "FINISHED"]
    assert [job["outcome"] for job in jobs(lab)] == ["cancelled", "finished"]


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_a_run_whose_record_comes_while_we_cancel_it_from_outside_is_left_to_its_program(lab):
    # A sweep can fall between the record of a send and that of its run. This daemon, with a state
    # folder of its own, sees neither until the test copies the second.
    bridge, state = GatedBridge(lab), lab.root / "other-state"
    flags = ("--action", "cancel", "--set", "budgets.first_output=1s", "--state-dir", state)
    watching = daemon(lab, *flags, **bridge.env)
    body = """
    const agent = await Agent.create(options);
    const { platform } = agent, append = platform.appendRunMessage.bind(platform);
    platform.appendRunMessage = async (message) => {
      await append(message);
      if (message.status === "RUNNING") await waitFor("go");
    };
    const run = await agent.send("play: no-output");
    tell({ run: run.id });
    await run.wait();
    """
    program = start(lab, NEW_TS, typescript=body)
    bridge.is_asked_for()
    let_go_on(lab)
    program.hears("run")
    (state / "attached").mkdir(exist_ok=True)
    for record in (lab.state / "attached").glob("*.json"):
        shutil.copy(record, state / "attached")

    bridge.open()

    first = hears(watching, "acted", "stuck_run")["finding"]["actions"][0]
    assert (first["via"], first["outcome"]) == ("bridge", "called_off")


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_the_cancel_of_a_send_that_returns_meanwhile_is_called_off_and_has_not_failed(lab):
    lab.backend.default_play = "paused"
    body = """
    const agent = await Agent.create(options);
    const { platform } = agent, append = platform.appendRunMessage.bind(platform);
    platform.appendRunMessage = (message) => waitFor("go").then(() => append(message));
    const run = await agent.send("Job.");
    tell({ run: run.id });
    await run.wait();
    """
    program = start(lab, NEW_TS, typescript=body)
    until(lambda: any(record.get("call") == "send" for record in records(lab)))
    # In case the worker is stopped only after it has given its order.
    relay = Relay(lab, ("cancel", "order"))
    keyless_daemon(lab, idle="10m")
    worker = until(lambda: our_processes(lab))[0]
    worker.suspend()
    let_go_on(lab)
    program.hears("run")

    worker.resume()
    relay.go_on.set()

    assert done(lab) == [] and [action.outcome for action in ledger(lab)] == ["called_off"]
    relay.close()


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_send_that_fails_before_it_has_a_run_is_made_again_as_it_was(lab, sdk):
    watching = keyless_daemon(lab, "--set", "budgets.first_output=1m", idle="10m")
    says(lab, "pause")
    program = start(lab, sdk, **CALLS)
    program.hears("agent")
    with closing(sqlite3.connect(lab.stores()[0], isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        let_go_on(lab)
        hears_action(watching, "resend", "paused")

    says(lab, "unpause")

    assert program.hears("waited") == "finished" and prompts(lab) == ["Job go."]
    [job] = jobs(lab)
    assert job["outcome"] == "finished" and job["tries"] > 1


def test_python_gets_the_real_error_of_a_call_that_would_wait_past_its_own_timeout(lab):
    lab.backend.faults["models"].append("limit")
    keyless_daemon(lab, idle="10m")
    says(lab, "pause")

    assert "rate limit" in start(lab, PY, **CALLS).hears("create_raised")


def test_a_call_that_python_has_stopped_waiting_for_is_not_made_again(lab):
    lab.backend.faults["models"].append("limit")
    watching = keyless_daemon(lab, idle="10m")
    says(lab, "pause", "--for", "30s")
    program = start(
        lab,
        PY,
        python="""
        client = Client.launch_bridge(workspace=os.getcwd())
        try:
            client.with_options(timeout=4).create_agent(options)
        except Exception as error:
            tell(raised=type(error).__name__)
        wait_for("go")
        """,
    )
    hears_action(watching, "resend", "paused")
    program.hears("raised")
    until(lambda: [record["state"] for record in records(lab)] == ["passed_on"])

    says(lab, "unpause")
    sweeps(lab)

    assert ledger(lab) == [] and lab._select("SELECT 1 FROM agents") == []


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_callers_own_mistake_is_raised_as_it_is_and_is_no_finding(lab, sdk):
    watching = keyless_daemon(lab, idle="10m")

    program = lab.program("finish", sdk, resume="agent-00000000-0000-4000-8000-000000000000")

    assert "not found" in program.hears("raised").lower()
    sweeps(lab)
    assert (events(watching, "found"), undone(lab)) == ([], [])


def test_a_program_that_is_killed_in_a_call_leaves_no_standing_problem(lab):
    lab.backend.faults["models"].append("hang")
    watching = keyless_daemon(lab, idle="10m", action="report")
    program = lab.program("finish")
    hears(watching, "found", "stuck_run")
    assert says(lab, "status", "--json").json["runs"][0]["doing"] == "stuck: in Agent.create"

    # The bridge first, or it would record that its caller has gone.
    kill(program.family()[::-1])

    assert hears(watching, "resolved", "stuck_run")["resolution"] == "ended"
