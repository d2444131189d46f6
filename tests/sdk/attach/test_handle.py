"""The one `Run` that a program holds over a chain, however it loads the SDK and uses the run."""

import json
import signal

import pytest

from fixtures import sdks
from tests.sdk.attach.scripts import FAILS, command, start
from tests.support import NEW_TS, TS, TS_35, is_held, keyless_daemon, ledger
from watchdogd.modes.attach import FILE

NODES = {
    "22.13": sdks.FOLDER / sdks.TOOLS / "node_modules/node/bin/node",
    "24.5": sdks.FOLDER / "py-1.0.31/cursor_sdk/_vendor/bridge/bin/node",
    "newest": sdks.node(),
}
PROMPTS = 'tell({ result: await Agent.prompt("play: stuck-edit", options) });'


def script(lab, sdk, body):
    """Returns Node, and the script."""
    node, _, file = command(lab, sdk, typescript=body)
    return node, file


def program(lab, sdk, body):
    return start(lab, sdk, typescript=body)


@pytest.mark.parametrize("sdk", [TS, TS_35, NEW_TS])
def test_everything_about_the_run_answers_for_the_chain(lab, sdk):
    keyless_daemon(lab)
    body = """
    const agent = await Agent.create(options);
    const seen = { statuses: [], deltas: [], steps: [] };
    const run = await agent.send("play: stuck-after-turn", {
      onDelta: ({ update }) => void seen.deltas.push(update.type),
      onStep: ({ step }) => void seen.steps.push(step.type),
    });
    run.onDidChangeStatus((status) => seen.statuses.push(status));
    const [one, other, result] = await Promise.all([read(run), read(run), run.wait()]);
    const found = await Agent.getRun(run.id, { runtime: "local", ...local });
    tell({ ...seen, id: run.id, messages: [...one, ...other], result, replayed: await read(found),
      found: [found.status, found.result],
      handle: [run.status, run.result, run.usage, run.error ?? null],
      turns: (await run.conversation()).length });
    """
    running = program(lab, sdk, body)
    assert running.status == 0, str(running)

    seen = running.json
    assert seen["statuses"] == ["finished"] and seen["turns"] == 2
    assert (seen["result"]["id"], seen["result"]["status"]) == (seen["id"], "finished")
    assert seen["result"]["usage"]["inputTokens"] == 2400
    assert seen["handle"] == ["finished", "Done.", seen["result"]["usage"], None]
    assert seen["found"] == ["finished", "Done."]
    assert seen["deltas"].count("turn-ended") == seen["steps"].count("assistantMessage") == 2
    for messages in (seen["messages"], seen["replayed"]):
        assert {message["run_id"] for message in messages} == {seen["id"]}
        statuses = [each for each in messages if each["type"] == "status"]
        assert sorted(each["status"] for each in statuses) == ["FINISHED", "RUNNING", "RUNNING"]
        assert sum("watchdogd resent" in each.get("message", "") for each in statuses) == 1


@pytest.mark.needs(TS)
def test_a_stream_that_is_read_by_half_or_never_blocks_nothing(lab):
    keyless_daemon(lab)
    lab.backend.default_play = "flood 2000"
    body = """
    const start = async () => (await Agent.create(options)).send("play: stuck-edit");
    const [never, half] = [await start(), await start()];
    for await (const message of half.stream()) break;
    tell({ waited: [(await never.wait()).status, (await half.wait()).status] });
    """
    running = program(lab, TS, body)
    assert running.status == 0 and running.json == {"waited": ["finished", "finished"]}


@pytest.mark.needs(TS)
@pytest.mark.parametrize(
    "then", ["agent.close()", 'await (await agent.send("play: finish")).wait()']
)
def test_closing_the_agent_or_sending_on_it_ends_a_run_that_is_held_back(lab, then):
    keyless_daemon(lab, "--set", "resend.backoff=5m")
    body = f"""
    const agent = await Agent.create(options);
    const run = await agent.send("play: {FAILS}");
    process.once("SIGUSR2", async () => {{ tell({{ before: run.status }}); {then}; }});
    tell({{ waited: (await run.wait()).status }});
    """
    running = program(lab, TS, body)
    is_held(lab)
    running.popen.send_signal(signal.SIGUSR2)

    assert running.status == 0 and running.said == [{"before": "running"}, {"waited": "error"}]
    assert ledger(lab) == []


@pytest.mark.parametrize("sdk", [TS, TS_35, NEW_TS])
def test_agent_prompt_is_attached_too(lab, sdk):
    keyless_daemon(lab)
    assert program(lab, sdk, PROMPTS).hears("result")["status"] == "finished"


@pytest.mark.full
@pytest.mark.needs(TS, sdks.TOOLS)
@pytest.mark.parametrize("how", ["npm start", "tsx", "a forked worker", "a thread"])
@pytest.mark.parametrize("node_version", NODES)
def test_it_reaches_the_program_however_that_is_started(lab, how, node_version):
    keyless_daemon(lab)
    node = NODES[node_version]
    _, file = script(lab, TS, PROMPTS)
    file = file.rename(file.with_suffix(".mts")) if how == "tsx" else file
    tools, quoted = sdks.FOLDER / sdks.TOOLS / "node_modules", json.dumps(str(file))
    (file.parent / "package.json").write_text(json.dumps({"scripts": {"start": f"{node} {file}"}}))
    parent = 'require("@cursor/sdk"); '
    started_by = {
        "npm start": ("npm", "start", "--silent", "--prefix", file.parent),
        "tsx": (node, tools / "tsx/dist/cli.mjs", file),
        "a forked worker": (node, file.with_name("parent.cjs")),
        "a thread": (node, "-e", f"new (require('worker_threads').Worker)({quoted})"),
    }[how]
    file.with_name("parent.cjs").write_text(f'{parent}require("child_process").fork({quoted});')

    running = lab.start(*started_by, npm_config_update_notifier="false")

    assert running.hears("result")["status"] == "finished" and running.status == 0


@pytest.mark.needs(NEW_TS)
def test_a_program_can_attach_an_sdk_that_no_hook_sees(lab):
    keyless_daemon(lab)
    del lab.env["NODE_OPTIONS"]
    body = f"""
    import * as sdk from "@cursor/sdk";
    import {{ attach }} from {json.dumps(FILE)};
    attach(sdk);
    {PROMPTS}
    """
    assert program(lab, NEW_TS, body).hears("result")["status"] == "finished"


@pytest.mark.needs(TS, sdks.TOOLS)
@pytest.mark.parametrize("node_version", NODES)
def test_the_programs_own_timers_and_modules_are_as_without_us(lab, node_version):
    body = """
    import loaded from "./library.cjs";
    let timer;
    const onStep = () => void (timer ??= setTimeout(() => {}, 86_400_000));
    await (await (await Agent.create(options)).send("play: finish", { onStep })).wait();
    tell({ seen: [timer.hasRef(), import.meta.resolve("@cursor/sdk").slice(0, 5), loaded] });
    clearTimeout(timer);
    """
    _, file = script(lab, TS, body)
    file.with_name("library.cjs").write_text("module.exports = typeof require.cache;")
    running = lab.start(NODES[node_version], file)
    assert running.hears("seen") == [True, "file:", "object"]


@pytest.mark.needs(TS)
def test_a_cancel_through_a_handle_that_was_looked_up_early_is_final(lab):
    keyless_daemon(lab, "--set", "resend.backoff=5m", idle="10m")
    body = f"""
    const run = await (await Agent.create(options)).send("play: paused {FAILS}");
    const found = await Agent.getRun(run.id, {{ runtime: "local", ...local }});
    process.once("SIGUSR2", () => found.cancel());
    tell({{ found: found.status }});
    tell({{ waited: (await run.wait()).status }});
    """
    running = program(lab, TS, body)
    running.hears("found")
    lab.backend.woken.set()
    is_held(lab)

    running.popen.send_signal(signal.SIGUSR2)

    assert running.hears("waited") == "cancelled"


@pytest.mark.needs(TS)
def test_a_program_that_is_busy_just_as_it_asks_whether_to_wait_still_gets_its_resend(lab):
    keyless_daemon(lab, idle="10m")
    body = f"""
    const {{ subscribe }} = await import("node:diagnostics_channel");
    let wasBusy = false;
    // As a tool of another agent would, after the connection and before the question.
    subscribe("net.client.socket", ({{ socket }}) => process.nextTick(() => {{
      if (wasBusy || socket._handle?.constructor.name !== "Pipe") return;
      wasBusy = true;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 7000);
    }}));
    const {{ status }} = await Agent.prompt("play: {FAILS}", options);
    tell({{ status, wasBusy }});
    """
    running = program(lab, TS, body)
    assert running.status == 0 and running.json == {"status": "finished", "wasBusy": True}
