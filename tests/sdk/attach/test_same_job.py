"""A resend is the job that the program asked for, with its own options."""

import json
import shutil
import subprocess

import pytest

from fixtures import plays, sdks
from fixtures.lab import API_KEY, until
from tests.sdk.attach.scripts import EVERY_SDK, FAILS, TYPESCRIPT, prompts, start
from tests.support import (
    NEW_TS,
    PY,
    QUICK,
    RESEND,
    ROOT,
    TS,
    TS_35,
    keyless_daemon,
    outcomes,
    records,
    says,
    scan,
)

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501


def modes(lab, agent_id):
    return [turn["mode"] for turn in lab.turns(agent_id)]


@pytest.mark.parametrize("sdk", [PY, TS, TS_35, NEW_TS])
@pytest.mark.parametrize("fault", ["an error", "a crash"])
def test_an_agent_in_plan_mode_is_resent_in_plan_mode(lab, sdk, fault):
    if fault == "a crash":
        program = lab.crashed(sdk=sdk, mode="plan")
        assert scan(lab, *QUICK, *RESEND).status == 0
    else:
        keyless_daemon(lab, idle="10m")
        program = lab.program(FAILS, sdk, mode="plan")
        assert program.hears("waited") == "finished"

    assert modes(lab, program.agent_id) == ["plan", "plan"]


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.full
def test_after_a_crash_a_first_send_is_resent_on_its_own_model_and_not_its_agents(lab, sdk):
    sending = json.dumps({"model": {"id": "default", "params": [{"id": "fast", "value": "true"}]}})
    program = start(
        lab,
        sdk,
        python=f'Agent.create(options).send("play: no-output", {sending}).wait()',
        typescript=f'await (await Agent.create(options)).send("play: no-output", {sending});',
    )
    program.until(lambda: prompts(lab) and records(lab))
    program.crash()

    assert scan(lab, *QUICK, *RESEND).status == 0

    models = [(turn["model"], turn["model_params"]) for turn in lab.backend.turns]
    assert models == [("default", [["fast", "true"]])] * 2


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_a_later_send_is_resent_in_its_own_mode_and_not_in_the_agents_first(lab, sdk):
    keyless_daemon(lab, idle="10m")
    body = f"""
    const agent = await Agent.create({{ ...options, mode: "plan" }});
    await (await agent.send("play: finish")).wait();
    await (await agent.send("play: {FAILS}", {{ mode: "agent" }})).wait();
    await (await agent.send("play: {FAILS}")).wait();
    tell({{ agent: agent.agentId }});
    """

    first, changed, resent, later, resent_later = modes(
        lab, start(lab, sdk, typescript=body).hears("agent")
    )

    assert (first, changed, resent, resent_later) == ("plan", "agent", "agent", later)


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_a_resend_is_of_the_job_as_it_was_sent_though_the_program_changes_its_objects(lab, sdk):
    keyless_daemon(lab, idle="10m")
    lab.backend.default_play = "use-tool whose"
    body = f"""
    const whose = {{ description: "Names the job.", execute: () => "job A" }};
    local.customTools = {{ whose }};
    const images = [{{ data: "{PIXEL}", mimeType: "image/png" }}];
    const message = {{ text: "play: {FAILS}", images }};
    const params = [{{ id: "fast", value: "true" }}];
    const sending = {{ model: {{ id: "composer-2.5", params }} }};
    const run = await (await Agent.create(options)).send(message, sending);
    message.text = "job B";
    message.images.pop();
    sending.model.id = "default";
    sending.model.params[0].value = "false";
    sending.mode = "plan";
    whose.execute = () => "job B";
    local.customTools = {{}};
    local.reportedWorkspacePath = "not even a path";
    local.fs = {{}};
    tell({{ agent: run.agentId, result: (await run.wait()).result }});
    """
    program = start(lab, sdk, typescript=body)

    assert program.hears("result") == "job A"
    first, resent = lab.turns(program.hears("agent"))
    same = ("model", "model_params", "mode", "images", "tool_headers")
    assert [resent[name] for name in same] == [first[name] for name in same]
    assert first["images"] == 1 and resent["prompt"].endswith(f"\n\nplay: {FAILS}")


@pytest.mark.needs(NEW_TS)
def test_a_send_that_is_made_while_a_resend_starts_keeps_its_own_tools(lab):
    keyless_daemon(lab, idle="10m")
    lab.backend.default_play = "use-tool whose"
    body = f"""
    const toolsOf = (job) => ({{ whose: {{ description: "Names the job.", execute: () => job }} }});
    local.customTools = toolsOf("job A");
    const agent = await Agent.create(options);
    const first = await agent.send("play: {FAILS}");
    // The SDK asks its store for the resent run early in that send.
    const {{ store }} = agent.platform, create = store.createFollowUpRun.bind(store);
    let second;
    store.createFollowUpRun = (...given) => {{
      local.customTools = toolsOf("job B");
      second ??= agent.send("play: {FAILS}");
      return create(...given);
    }};
    await first.wait();
    tell({{ result: (await (await second).wait()).result }});
    """

    assert start(lab, NEW_TS, typescript=body).hears("result") == "job B"


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize(("play", "images"), [(FAILS, 1), (f"paused {FAILS}", 0)])
def test_the_text_and_images_are_repeated_only_if_no_checkpoint_has_them(lab, sdk, play, images):
    keyless_daemon(lab, idle="10m")
    lab.backend.woken.set()
    message = json.dumps(
        {"text": f"play: {play}", "images": [{"data": PIXEL, "mimeType": "image/png"}]}
    )
    program = start(
        lab,
        sdk,
        python=f"tell(agent=Agent.create(options).send({message}).wait().agent_id)",
        typescript=f"""
        const run = await (await Agent.create(options)).send({message});
        await run.wait();
        tell({{ agent: run.agentId }});
        """,
    )

    first, resent = lab.turns(program.hears("agent"))

    assert (first["images"], resent["images"], resent["prompt"].count(play)) == (1, images, images)


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_options_that_are_class_instances_work_as_they_do_unattached_and_are_resent(lab, sdk):
    lab.backend.default_play = "use-tool secret"
    body = """
    let steps = 0;
    class Tool {
      #answer = "kept private";
      get description() { return "Answers."; }
      execute() { return this.#answer; }
    }
    class Local { get customTools() { return { secret: new Tool() }; } }
    class Model { #id = "default"; get id() { return this.#id; } }
    class Sending {
      #local = new Local();
      onStep() { steps++; }
      get model() { return { id: new Model().id }; }
      get local() { return this.#local; }
    }
    class Message { get text() { return process.env.PROMPT; } }
    const run = await (await Agent.create(options)).send(new Message(), new Sending());
    tell({ seen: [(await run.wait()).result, steps] });
    """

    def seen(play, **env):
        lab.env |= {"PROMPT": f"play: {play}", **env}
        return start(lab, sdk, typescript=body).hears("seen"), lab.backend.turns[-1]["model"]

    keyless_daemon(lab, idle="10m")
    attached, resent = seen("use-tool secret"), seen(FAILS)

    assert attached == resent == seen("use-tool secret", NODE_OPTIONS="")
    assert attached == (["kept private", 2], "default")


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_a_resent_runs_tools_and_callbacks_see_the_async_context_of_the_send(lab, sdk):
    keyless_daemon(lab)
    lab.backend.default_play = "use-tool whoami"
    body = """
    import { AsyncLocalStorage } from "node:async_hooks";
    const user = new AsyncLocalStorage();
    const whoami = { description: "Names the user.", execute: () => String(user.getStore()) };
    async function serve(prompt) {
      const seen = new Set();
      const note = () => void seen.add(String(user.getStore()));
      const customTools = { whoami };
      const agent = await Agent.create({ ...options, local: { ...local, customTools } });
      const { result } = await (await agent.send(prompt, { onStep: note, onDelta: note })).wait();
      return { tool: result, callbacks: [...seen] };
    }
    await user.run("first user", serve, "play: use-tool whoami");
    tell({ saw: await user.run("second user", serve, "play: stuck-edit") });
    """

    saw = start(lab, sdk, typescript=body).hears("saw")

    assert saw == {"tool": "second user", "callbacks": ["second user"]}


SUMMARIZES = """
const agent = await Agent.create(options);
await (await agent.send("play: finish")).wait();
const summary = await agent.summarize();
tell({ run: summary.id });
tell({ waited: (await summary.wait()).status });
"""


@pytest.mark.needs(NEW_TS)
def test_a_summary_that_fails_is_asked_for_again_as_a_summary(lab, play):
    @play
    def fails_once(turn, _):
        lab.backend.default_play = "finish"
        plays.perform(turn, FAILS)

    keyless_daemon(lab, idle="10m")
    lab.backend.default_play = "fails-once"

    assert start(lab, NEW_TS, typescript=SUMMARIZES).hears("waited") == "finished"
    # A request for a summary has no prompt.
    assert prompts(lab) == ["play: finish", "", ""]


@pytest.mark.needs(NEW_TS)
@pytest.mark.parametrize(("is_attached", "hold"), [(True, "own_options"), (False, "no_checkpoint")])
def test_a_summary_that_a_crash_cut_short_is_not_resent_as_a_working_turn(
    lab, play, is_attached, hold
):
    @play
    def summarizes(turn, _):
        turn.update({10: {}})
        turn.checkpoint("summarized")
        turn.idle()

    if not is_attached:
        del lab.env["NODE_OPTIONS"]
    lab.backend.default_play = "summarizes"
    program = start(lab, NEW_TS, typescript=SUMMARIZES)
    run_id = program.hears("run")
    started_from = lab.row(run_id)["start_checkpoint_ref_json"]
    until(lambda: lab.row(run_id)["latest_checkpoint_ref_json"] not in (None, started_from))
    until(lambda: lab.has_stored(run_id, "summary", 1))
    program.crash()

    [finding] = scan(lab, *QUICK, *RESEND).json["findings"]

    assert outcomes(finding) == [("cancel", "done"), ("resend", hold)] and len(prompts(lab)) == 2


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.full
def test_an_unattached_turn_that_crashed_before_its_checkpoint_is_held_and_undone(lab, sdk):
    del lab.env["NODE_OPTIONS"]
    first = lab.program("finish", sdk)
    assert first.status == 0
    program = lab.hung("no-output", sdk, resume=first.agent_id)
    until(lambda: len(prompts(lab)) == 2)
    program.crash()

    scanned = scan(lab, *QUICK, *RESEND)

    assert outcomes(scanned.json["findings"][0]) == [
        ("cancel", "done"),
        ("resend", "no_checkpoint"),
    ]
    [undone] = says(lab, "report", "--json").json["undone"]
    assert (undone["run_id"], undone["command"]) == (program.run_id, None)
    assert scanned.status == 1 and len(prompts(lab)) == 2


@pytest.mark.needs(NEW_TS)
def test_subagents_that_were_given_at_a_resume_hold_our_own_resend(lab):
    body = """
    const first = await (await Agent.create(options)).send("play: finish");
    await first.wait();
    const agents = { reviewer: { description: "Reviews.", prompt: "Review." } };
    await (await Agent.resume(first.agentId, { ...options, agents })).send("play: stuck-edit");
    tell({ sent: true });
    """
    program = start(lab, NEW_TS, typescript=body)
    program.hears("sent")
    program.crash()

    [finding] = scan(lab, *QUICK, *RESEND).json["findings"]

    assert outcomes(finding)[1] == ("resend", "own_options")
    assert "has agents" in finding["actions"][1]["reason"]


@pytest.mark.parametrize("variable", ["GROK_BUILD_API_KEY", "grok_build_api_key"])
def test_no_key_of_the_environment_reaches_the_record(lab, variable):
    lab.env[variable] = "another-key-of-the-sdk"

    lab.hung(f"stuck-edit another-key-of-the-sdk {API_KEY}")

    assert [record["request"] for record in records(lab)] == [
        "play: stuck-edit [API key] [API key]"
    ]


def unclassed(types):
    """The names in an SDK's types that attach/sdk/members.ts does not have."""
    typescript = sdks.FOLDER / NEW_TS / "node_modules/typescript"
    checked = subprocess.run(
        [sdks.node(), ROOT / "tests/sdk/attach/unclassed.cjs", typescript, types],
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(checked.stdout)


def types_of(sdk):
    is_python = sdk == PY
    package = sdks.node().parents[1] if is_python else sdks.FOLDER / sdk
    return package / "node_modules/@cursor/sdk/dist/esm"


@pytest.mark.needs(NEW_TS)
@pytest.mark.parametrize("sdk", [PY, TS, TS_35, NEW_TS])
def test_every_member_and_option_of_the_sdk_is_classed(sdk):
    assert unclassed(types_of(sdk)) == []


@pytest.mark.needs(NEW_TS)
def test_a_new_member_or_option_is_noticed(lab):
    newer = shutil.copytree(
        types_of(NEW_TS), lab.root / "newer", ignore=shutil.ignore_patterns("*.js")
    )
    for file, interface, member in (
        ("agent.d.ts", "SDKAgent", "fork(): Promise<Run>;"),
        ("options.d.ts", "LocalSendOptions", "dryRun?: boolean;"),
    ):
        opening = f"export interface {interface} {{"
        (newer / file).write_text((newer / file).read_text().replace(opening, opening + member))

    assert unclassed(newer) == ["SDKAgent.fork", "LocalSendOptions.dryRun"]
