"""A job that its program has closed or cancelled is never resent."""

import json
import signal
import sys

import pytest

from fixtures import sdks
from fixtures.lab import until
from tests.sdk.attach.scripts import (
    EVERY_SDK,
    FAILS,
    TYPESCRIPT,
    command,
    let_go_on,
    prompts,
    start,
)
from tests.support import (
    NEW_TS,
    PY,
    QUICK,
    RESEND,
    TS_35,
    done,
    hears_action,
    keyless_daemon,
    ledger,
    outcomes,
    records,
    says,
    scan,
    sweeps,
)

STUCK = {
    "python": """
    client = Client.launch_bridge(workspace=os.getcwd())
    agent = client.create_agent(options)
    run = agent.send("play: stuck-edit")
    tell(run=run.id)
    wait_for("go")
    """,
    "typescript": """
    const agent = await Agent.create(options);
    const run = await agent.send("play: stuck-edit");
    tell({ run: run.id });
    await waitFor("go");
    """,
}


def stuck_and_then(lab, sdk, *lines):
    """A program that has given up on a stuck run in that way."""
    then = "\n    ".join(lines)
    program = start(lab, sdk, **{language: body + then for language, body in STUCK.items()})
    program.until(lambda: lab.row(program.hears("run"))["latest_checkpoint_ref_json"])
    let_go_on(lab)
    return program


def problems_and_undone(lab):
    shown = says(lab, "status", "--json", *QUICK, statuses=(0, 1)).json["runs"]
    undone = says(lab, "report", "--json", *QUICK).json["undone"]
    return [run["finding"] for run in shown if run["finding"]], [work["why"] for work in undone]


@pytest.mark.parametrize(
    ("sdk", "way"),
    [
        (PY, "agent.close()"),
        (PY, "client.close()"),
        (TS_35, "agent.close()"),
        (NEW_TS, "agent.close()"),
        (NEW_TS, "await agent[Symbol.asyncDispose]()"),
        (NEW_TS, "process.exit(0)"),
    ],
)
def test_a_run_whose_program_closed_up_and_left_is_freed_and_listed_but_not_resent(lab, sdk, way):
    last = ("tell(closed=True)", "wait_for('never')")
    program = stuck_and_then(lab, sdk, way, *(last if sdk == PY else ["process.exit(1)"]))
    if sdk == PY:
        program.hears("closed")
        assert lab.row(program.hears("run"))["status"] == "RUNNING"
        until(lambda: [record.get("given_up") for record in records(lab)] == ["closed"])
        lab.end_all()
    assert program.status is not None

    [finding] = scan(lab, *QUICK, *RESEND).json["findings"]

    assert outcomes(finding) == [("cancel", "done")] and len(prompts(lab)) == 1
    problems, [why] = problems_and_undone(lab)
    assert problems == [] and "closed the agent" in why


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_run_does_not_take_that_for_a_crash(lab, sdk):
    body = STUCK["typescript"] + "agent.close(); process.exit(3);"
    flags = ("--attach", "--action", "resend")
    running = lab.watchdogd("run", *flags, "--", *command(lab, sdk, typescript=body))
    running.until(lambda: lab.row(running.hears("run"))["latest_checkpoint_ref_json"])
    let_go_on(lab)

    assert running.status == 3 and done(lab) == [("cancel", "bridge")] and len(prompts(lab)) == 1


@pytest.mark.full
@pytest.mark.parametrize("sdk", [PY, NEW_TS])
def test_a_program_that_a_signal_ends_has_not_given_up(lab, sdk):
    program = lab.hung(sdk=sdk)
    for process in program.family():
        process.send_signal(signal.SIGTERM)
    until(lambda: not lab.processes())

    assert scan(lab, *QUICK, *RESEND).status == 0 and len(prompts(lab)) == 2


@pytest.mark.parametrize("sdk", TYPESCRIPT)
@pytest.mark.parametrize(("then", "ending"), [("finish", "finished"), (FAILS, "error")])
def test_closing_cancels_nothing_and_keeps_no_ending_back(lab, sdk, then, ending):
    keyless_daemon(lab, idle="10m")
    body = f"""
    const agent = await Agent.create(options);
    const run = await agent.send("play: paused {then}");
    await readUntil(run, (message) => message.status === "completed");
    agent.close();
    tell({{ closed: true }});
    tell({{ waited: (await run.wait()).status }});
    """
    program = start(lab, sdk, typescript=body)
    program.hears("closed")
    lab.backend.woken.set()

    assert program.hears("waited") == ending and program.status == 0
    sweeps(lab)
    assert done(lab) == [] and len(prompts(lab)) == 1


@pytest.mark.parametrize("sdk", [PY, NEW_TS])
def test_taking_another_handle_of_the_agent_rules_nothing_out(lab, sdk):
    keyless_daemon(lab, idle="4s")
    lines = ("client.resume_agent(run.agent_id, options)", "tell(waited=run.wait().status)")
    if sdk == NEW_TS:
        other = "(await Agent.resume(agent.agentId, options)).close();"
        lines = (other, "tell({ waited: (await run.wait()).status });")

    assert stuck_and_then(lab, sdk, *lines).hears("waited") == "finished"


ROUTES = [
    (PY, "run.cancel()"),
    (PY, "run.client.list_runs(run.agent_id, where); run.cancel()"),
    (PY, "run.client.list_runs(run.agent_id, where).items[-1].cancel()"),
    *(
        (sdk, route)
        for sdk in TYPESCRIPT
        for route in (
            "await run.cancel()",
            "await Agent.cancelRun(run.id, where)",
            "await (await Agent.getRun(run.id, where)).cancel()",
            "await (await Agent.listRuns(run.agentId, where)).items[0].cancel()",
        )
    ),
]
MOMENTS = {
    "running": ("stuck-edit", "10m", None),
    "after a failure": (FAILS, "10m", "backoff"),
    "after our cancel": ("stuck-edit", "2s", "max_actions"),
}


@pytest.mark.parametrize(("sdk", "route"), ROUTES)
@pytest.mark.parametrize("moment", MOMENTS)
def test_the_programs_cancel_ends_its_wait_and_is_no_problem_and_not_undone(
    lab, sdk, route, moment
):
    play, idle, hold = MOMENTS[moment]
    limits = ("--set", "resend.backoff=5m", "--set", "policy.max_actions=1")
    watching = keyless_daemon(lab, *limits, idle=idle)
    program = start(
        lab,
        sdk,
        python=f"""
        run = Agent.create(options).send("play: {play}")
        wait_for("go")
        {route}
        tell(result=dict(status=run.wait().status, error=run.wait().error_code))
        """,
        typescript=f"""
        const run = await (await Agent.create(options)).send("play: {play}");
        await waitFor("go");
        {route};
        const {{ status, error = null }} = await run.wait();
        tell({{ result: {{ status, error }} }});
        """,
    )
    program.until(lambda: hears_action(watching, "resend", hold) if hold else prompts(lab))

    let_go_on(lab)

    assert program.hears("result") == {"status": "cancelled", "error": None}
    assert program.status == 0 and problems_and_undone(lab) == ([], [])
    assert len(prompts(lab)) == 1


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_a_cancel_that_the_program_did_not_stay_for_is_finished_for_it(lab, sdk):
    program = stuck_and_then(lab, sdk, "void run.cancel();", "process.exit(1);")
    assert program.status == 1 and lab.row(program.hears("run"))["status"] == "RUNNING"
    assert problems_and_undone(lab)[1] == []

    scanned = scan(lab, *QUICK, *RESEND)

    [finding] = scanned.json["findings"]
    assert (finding["level"], outcomes(finding)) == ("notice", [("cancel", "done")])
    assert scanned.status == 0 and problems_and_undone(lab) == ([], [])


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_no_record_is_left_of_an_agent_that_never_sent(lab, sdk):
    crashed, finished = lab.crashed(sdk=sdk, name="."), lab.program("finish", sdk, ".")
    assert finished.status == 0
    program = start(
        lab,
        sdk,
        python=f"""
        unused = [Agent.create(options), Agent.resume("{finished.agent_id}", options)]
        tell(ready=True)
        wait_for("go")
        blocked = Agent.resume("{crashed.agent_id}", options)
        tell(resumed=True)
        wait_for("end")
        """,
        typescript=f"""
        const unused = [await Agent.create(options)];
        unused.push(await Agent.resume("{finished.agent_id}", options));
        tell({{ ready: true }});
        await waitFor("go");
        unused.push(await Agent.resume("{crashed.agent_id}", options));
        tell({{ resumed: true }});
        await waitFor("end");
        """,
    )

    def states():
        return sorted(record["state"] for record in records(lab))

    assert program.hears("ready") and states() == ["running"]
    let_go_on(lab)
    assert program.hears("resumed") and states() == ["resumed", "running"]
    let_go_on(lab, "end")
    assert program.status == 0 and until(lambda: states() == ["running"])


@pytest.mark.needs(NEW_TS)
def test_closing_the_agent_while_its_resend_starts_cancels_that_and_leaves_nothing_open(lab):
    keyless_daemon(lab, idle="10m")
    lab.backend.default_play = "paused"
    server = {"command": sys.executable, "args": [str(sdks.HERE / "mcp_server.py"), str(lab.root)]}
    body = f"""
    const agent = await Agent.create({{ ...options, mcpServers: {{ one: {json.dumps(server)} }} }});
    const run = await agent.send("play: {FAILS}");
    // The SDK asks its store for the resent run early in that send.
    const {{ store }} = agent.platform, create = store.createFollowUpRun.bind(store);
    store.createFollowUpRun = (...given) => (agent.close(), create(...given));
    tell({{ waited: (await run.wait()).status }});
    """
    program = start(lab, NEW_TS, typescript=body)

    assert program.hears("waited") == "error" and program.status == 0
    [resend] = until(lambda: [action for action in ledger(lab) if action.new_run_id])
    assert lab.row(resend.new_run_id)["status"] == "CANCELLED"


CANCELS_DURING_A_HOOK = """
const settingSources = ["project"];
const agent = await Agent.create({ ...options, local: { ...local, settingSources } });
const run = await agent.send("play: shell true");
await waitFor("began");
await run.cancel();
await waitFor("ended");
tell({ next: (await (await agent.send("play: silent 1")).wait()).status });
Promise.reject(new Error("the program's own"));
"""


@pytest.mark.full
@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_a_call_that_fails_after_its_cancel_does_not_end_the_program(lab, sdk):
    # The SDK closes a cancelled call's stream at that call's next heartbeat, within three seconds.
    hook = {"command": "trap '' TERM; touch began; sleep 5; echo {}; touch ended"}
    (lab.root / ".cursor").mkdir()
    hooks = {"version": 1, "hooks": {"beforeShellExecution": [hook]}}
    (lab.root / ".cursor/hooks.json").write_text(json.dumps(hooks))

    program = start(lab, sdk, typescript=CANCELS_DURING_A_HOOK)

    assert program.hears("next") == "finished"
    assert program.status == 1 and "the program's own" in program.err
