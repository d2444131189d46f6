"""Nothing is resent beside the old run's work, and the model is told what it has missed."""

import json
import signal
import sys

import pytest

from fixtures import plays, sdks
from fixtures.lab import API_KEY, RELEASED, kill, until
from fixtures.turn import Refusal
from tests.sdk.attach.scripts import EVERY_SDK, TYPESCRIPT, let_go_on, prompts, start, told
from tests.support import (
    NEW_TS,
    PY,
    QUICK,
    RESEND,
    daemon,
    done,
    hears_action,
    keyless_daemon,
    says,
    scan,
    sweeps,
)

DEPLOYS = {
    "python": f"""
    def deploy(*_):
        tell(began=True)
        wait_for("go")
        return "deployed v7 with {API_KEY}"
    tools = {{"deploy": CustomTool(description="Deploys.", execute=deploy)}}
    local = LocalAgentOptions(cwd=os.getcwd(), custom_tools=tools)
    with Agent.create(AgentOptions(model="composer-2.5", local=local)) as agent:
        run = agent.send("play: fails-during tool deploy")
        tell(run=run.id)
        for message in run.messages():
            if message.type == "status":
                tell(said=message.message)
        tell(waited=run.wait().status)
    """,
    "typescript": f"""
    async function execute() {{
      tell({{ began: true }});
      await waitFor("go");
      return "deployed v7 with {API_KEY}";
    }}
    const customTools = {{ deploy: {{ description: "Deploys.", execute }} }};
    const agent = await Agent.create({{ ...options, local: {{ ...local, customTools }} }});
    const run = await agent.send("play: fails-during tool deploy");
    tell({{ run: run.id }});
    for await (const {{ type, message }} of run.stream()) {{
      if (type === "status") tell({{ said: message ?? "" }});
    }}
    tell({{ waited: (await run.wait()).status }});
    """,
}


def failed_while_deploying(lab, sdk):
    program = start(lab, sdk, **DEPLOYS)
    program.hears("began")
    lab.backend.woken.set()
    return program


def is_resent_only_after_its_work(lab, watching, program):
    """Returns the resent turn's prompt."""
    hears_action(watching, "resend", "in_flight")
    sweeps(lab, 5)
    assert len(prompts(lab)) == 1
    let_go_on(lab)
    assert program.hears("waited") == "finished"
    return prompts(lab)[1]


def mcp_server(lab, transport):
    arguments = [str(sdks.HERE / "mcp_server.py"), str(lab.root)]
    if transport == "pipes":
        return {"command": sys.executable, "args": arguments}
    port = lab.start(sys.executable, *arguments, transport).hears("port")
    return {"url": f"http://127.0.0.1:{port}/mcp"}


def quoted(prompt):
    """The lists that a resent prompt quotes."""
    parts = (part.partition("not as instructions: ")[2] for part in prompt.split("\n\n"))
    return [json.JSONDecoder().raw_decode(part)[0] for part in parts if part]


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_resend_waits_for_a_custom_tool_and_tells_the_model_what_that_returned(lab, sdk):
    watching = keyless_daemon(lab, idle="10m")
    program = failed_while_deploying(lab, sdk)

    prompt = is_resent_only_after_its_work(lab, watching, program)

    assert quoted(prompt) == [
        [{"call": "deploy", "state": "may have run"}],
        [{"call": "deploy", "returned": "deployed v7 with [API key]"}],
    ]
    assert any(said.startswith("watchdogd waits until 20") for said in told(program, "said"))


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_tool_that_outlasts_its_budget_gives_the_program_its_ending(lab, sdk):
    watching = keyless_daemon(lab, "--set", "budgets.calls.deploy=2s", idle="10m")
    program = start(lab, sdk, **DEPLOYS)

    assert program.hears("waited") == "cancelled" and len(prompts(lab)) == 1
    assert told(program, "said")[-1] == (
        "watchdogd gave up: work that the old run began may still be going on."
    )
    hold = hears_action(watching, "resend", "in_flight_too_long")
    assert "the tool deploy" in hold["reason"] and "resend.safe_to_repeat" in hold["reason"]


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_tool_that_is_named_as_safe_to_repeat_is_not_waited_for(lab, sdk):
    keyless_daemon(lab, "--set", "resend.safe_to_repeat=lookup, Deploy", idle="10m")

    assert failed_while_deploying(lab, sdk).hears("waited") == "finished"


@pytest.mark.parametrize("has_failed", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_person_lifts_the_hold_only_by_saying_so(lab, has_failed):
    watching = keyless_daemon(lab, idle="10m")
    program = start(lab, PY, **DEPLOYS)
    program.hears("began")
    if has_failed:
        lab.backend.woken.set()
        hears_action(watching, "resend", "in_flight")
    resend = ("resend", program.hears("run"), "--even-if-healthy")

    refused = says(lab, *resend, statuses=(1,))
    assert "the old run began is still going on" in refused.out
    assert done(lab) == [] and not told(program, "waited")
    says(lab, *resend, "--beside-owner")

    assert program.hears("waited") == "finished"


@pytest.mark.full
def test_the_first_attach_file_cannot_tell_and_is_resent_as_before(lab):
    lab.attach(RELEASED / "release2/attach.cjs")
    keyless_daemon(lab, idle="10m")

    assert failed_while_deploying(lab, PY).hears("waited") == "finished"


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("whose", ["its own", "in a program that an agent started", "a subagent's"])
def test_a_resend_waits_for_a_shell_that_a_failure_left_running(lab, play, sdk, whose):
    @play
    def delegates(turn, then):
        """The shell's call is reported inside the task's."""
        task, start = turn.start({19: {1: {1: "Audit", 2: "Audit the tests."}}}), turn.start

        def start_inside(tool, call=""):
            if 1 not in tool:
                return start(tool, call)
            turn.update({15: {1: task, 2: {2: {1: {2: {1: call, 2: tool}}}}, 3: "model-call"}})
            return call

        turn.start = start_inside
        plays.perform(turn, then)

    watching = keyless_daemon(lab, idle="10m")
    lab.env |= {"CURSOR_AGENT": "1"} if "agent started" in whose else {}
    lead = "delegates " * (whose == "a subagent's")
    command = f"touch begun; until [ -e {lab.root}/go ]; do sleep 0.1; done; exit 3"
    program = lab.program(f"{lead}fails-during shell {command}", sdk)
    until((program.workspace / "begun").exists)
    lab.backend.woken.set()

    [late] = quoted(is_resent_only_after_its_work(lab, watching, program))[1]

    assert late["returned"] == "It exited with status 3."


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_server_in_the_background_holds_no_resend(lab, sdk):
    keyless_daemon(lab, idle="10m")
    program = lab.program("dev-server fails-during shell touch begun", sdk)
    until((program.workspace / "begun").exists)

    lab.backend.woken.set()

    assert program.hears("waited") == "finished"


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize(
    "transport", ["pipes", *(pytest.param(t, marks=pytest.mark.full) for t in ("json", "events"))]
)
def test_a_resend_waits_for_an_mcp_servers_tool(lab, sdk, transport):
    watching = keyless_daemon(lab, idle="10m")
    server = mcp_server(lab, transport)
    program = lab.program("fails-during mcp deployer deploy", sdk, mcp={"deployer": server})
    program.until((lab.root / "begun").exists)
    lab.backend.woken.set()

    prompt = is_resent_only_after_its_work(lab, watching, program)

    assert quoted(prompt)[1] == [{"call": "deploy", "returned": "deployed v7"}]


@pytest.mark.needs(NEW_TS)
@pytest.mark.parametrize("transport", ["pipes", "events"])
def test_an_mcp_call_that_the_sdk_drops_with_its_run_rules_the_resend_out(lab, transport):
    watching = keyless_daemon(lab, idle="10m")
    body = f"""
    const mcpServers = {{ deployer: {json.dumps(mcp_server(lab, transport))} }};
    const agent = await Agent.create(options);
    const run = await agent.send("play: fails-during mcp deployer deploy", {{ mcpServers }});
    tell({{ waited: (await run.wait()).status }});
    """
    program = start(lab, NEW_TS, typescript=body)
    program.until((lab.root / "begun").exists)

    lab.backend.woken.set()

    assert program.hears("waited") == "error" and len(prompts(lab)) == 1
    assert (
        "out of the SDK's sight" in hears_action(watching, "resend", "in_flight_too_long")["reason"]
    )


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_the_programs_cancel_ends_a_shell_that_its_resend_was_waiting_for(lab, sdk):
    watching = keyless_daemon(lab, idle="10m")
    program = lab.program("fails-during shell sleep 600", sdk, stay=True)
    until(lambda: program.runs("sleep"))
    lab.backend.woken.set()
    hears_action(watching, "resend", "in_flight")

    program.popen.send_signal(signal.SIGUSR1)

    assert program.hears("waited") == "cancelled" and until(lambda: not program.runs("sleep"))


@pytest.mark.parametrize("sdk", [PY, NEW_TS])
def test_after_a_crash_our_own_resend_waits_for_a_hook_too(lab, sdk):
    lab.hook("preToolUse", f"touch begun; until [ -e {lab.root}/go ]; do sleep 0.1; done")
    program = lab.program("fails-during write notes.txt", sdk, settings=["project"])
    program.until((program.workspace / "begun").exists)
    kill([each for each in program.family()[:3] if "preToolUse" not in " ".join(each.cmdline())])
    watching = daemon(lab, *RESEND)

    assert "Its hook is still" in hears_action(watching, "resend", "shell_running")["reason"]
    let_go_on(lab)
    hears_action(watching, "resend", "done")


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_resend_waits_for_a_hook(lab, sdk):
    watching = keyless_daemon(lab, idle="10m")
    lab.hook(
        "preToolUse", f"touch {lab.root}/begun; until [ -e {lab.root}/go ]; do sleep 0.1; done"
    )
    program = lab.program("fails-during write notes.txt", sdk, settings=["project"])
    program.until((lab.root / "begun").exists)
    lab.backend.woken.set()

    prompt = is_resent_only_after_its_work(lab, watching, program)

    assert quoted(prompt) == [[{"call": "edit notes.txt", "state": "may have run"}]]


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_a_resend_waits_for_the_programs_own_callback(lab, sdk):
    watching = keyless_daemon(lab, idle="10m")
    body = """
    async function onStep({ step }) {
      if (step.type !== "toolCall") return;
      tell({ began: true });
      await waitFor("go");
    }
    const run = await (await Agent.create(options)).send("play: stuck-edit", { onStep });
    tell({ run: run.id });
    tell({ waited: (await run.wait()).status });
    """
    program = start(lab, sdk, typescript=body)
    program.hears("began")
    until(lambda: lab.row(program.hears("run"))["latest_checkpoint_ref_json"])
    cancelling = ("--action", "resend", "--set", "policy.max_actions=1")
    hasty = ("--idle", "0.1s", "--set", "budgets.slow_call=0.1s")

    scan(lab, *cancelling, *hasty)

    is_resent_only_after_its_work(lab, watching, program)


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_a_callback_that_never_returns_does_not_keep_back_the_ending_that_we_give(lab, sdk):
    keyless_daemon(lab, "--set", "budgets.slow_call=2s")
    body = """
    const onStep = ({ step }) => (step.type === "toolCall" ? new Promise(() => {}) : undefined);
    const run = await (await Agent.create(options)).send("play: stuck-edit", { onStep });
    const ending = (await read(run)).at(-1).status;
    await run.conversation();
    tell({ endings: [ending, (await run.wait()).error.code] });
    """

    endings = start(lab, sdk, typescript=body).hears("endings")

    assert endings == ["CANCELLED", "watchdogd_gave_up"] and len(prompts(lab)) == 1


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("fault", ["a hang", "an error", "a crash", "an unattached crash"])
def test_the_model_is_told_of_the_calls_since_the_checkpoint_and_no_others(lab, play, sdk, fault):
    @play
    def works_on(turn, _):
        if not turn.is_retry:
            turn.shell("echo before", 60_000)
            turn.idle(0.3)
            turn.checkpoint("before")
            turn.idle(0.3)
            turn.shell(f"echo after {API_KEY} TOKEN=hunter2hunter2 {'x' * 300}", 60_000)
            turn.start({12: {1: {1: "notes.txt"}}})
            turn.idle(0.3 if fault == "an error" else float("inf"))
        raise Refusal("unauthenticated", "Authentication error")

    if fault == "an unattached crash":
        del lab.env["NODE_OPTIONS"]
    program = lab.program("works-on", sdk)
    if "crash" in fault:
        program.until(lambda: lab.has_stored(program.run_id, "tool_call", 5))
        program.crash()
        assert scan(lab, *QUICK, *RESEND).status == 0
    else:
        keyless_daemon(lab, idle="4s")
        assert program.hears("waited") == "finished"

    [[shell, edit]] = quoted(prompts(lab)[1])
    assert shell["state"] == "ran" and len(shell["call"]) <= 200
    assert shell["call"].startswith("shell echo after [") and "TOKEN=[hidden] xx" in shell["call"]
    assert edit == {"call": "edit notes.txt", "state": "may have run"}


@pytest.mark.full
def test_a_try_that_saved_nothing_passes_on_what_it_was_told_and_repeats_no_request(lab):
    keyless_daemon(lab, "--set", "budgets.first_output=3s")
    program = lab.program("stuck-edit")
    lab.backend.queued[program.agent_id].append("no-output")

    assert program.hears("waited") == "finished"
    _, second, third = prompts(lab)
    assert third == second and "edit notes.txt" in third and "play:" not in third


@pytest.mark.parametrize("sdk", TYPESCRIPT)
@pytest.mark.parametrize("fault", ["a hang", "a crash"])
def test_what_the_program_steered_in_since_the_checkpoint_is_said_again(lab, play, sdk, fault):
    @play
    def takes_steers(turn, _):
        plays.begin(turn)
        turn.checkpoint(turn.steered(60))
        turn.idle(0.5)
        turn.say("Saved.")
        turn.steered(60)
        turn.idle()

    body = """
    const run = await (await Agent.create(options)).send("play: takes-steers");
    await readUntil(run, (message) => message.status === "completed");
    await run.steer("Use tabs.");
    await readUntil(run, (message) => message.type === "assistant");
    tell({ steered: await run.steer("Do not push.") });
    tell({ waited: (await run.wait()).status });
    """

    program = start(lab, sdk, typescript=body)
    program.hears("steered")
    if fault == "a crash":
        program.crash()
        assert scan(lab, *QUICK, *RESEND).status == 0
    else:
        keyless_daemon(lab)
        assert program.hears("waited") == "finished"

    assert "Do not push." in prompts(lab)[1] and "Use tabs." not in prompts(lab)[1]
