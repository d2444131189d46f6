"""A run that waits for a hook, for its program or for the service's queue is left alone."""

import json
import time

import pytest

from fixtures.lab import RELEASED, until
from tests.sdk.attach.relay import Relay
from tests.sdk.attach.scripts import EVERY_SDK, TYPESCRIPT, let_go_on, start, told
from tests.support import (
    PY,
    done,
    events,
    hears,
    hears_action,
    keyless_daemon,
    ledger,
    says,
    scan,
    status_of,
    stays_silent_for,
)

HOW_WATCHED = ["attached", "unattached", "released file"]


def watch_as(lab, how):
    if how == "unattached":
        del lab.env["NODE_OPTIONS"]
    elif how == "released file":
        lab.attach(RELEASED / "release2/attach.cjs")


def waiting_for_approval(lab, sdk, timeout=3600, **options):
    asked, go = lab.root / "asked", lab.root / "go"
    script = f"echo >>{asked}; until [ -e {go} ]; do sleep 0.1; done"
    lab.hook("preToolUse", script, timeout=timeout)
    program = lab.program(f"writes {lab.root / 'notes.txt'}", sdk, settings=["project"], **options)
    program.until(asked.exists)
    return program


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("how", HOW_WATCHED)
def test_a_hook_that_waits_for_a_person_is_shown_and_past_slow_call_is_only_a_notice(lab, sdk, how):
    watch_as(lab, how)
    watching = keyless_daemon(lab, "--set", "budgets.slow_call=5s", idle="3s")
    program = waiting_for_approval(lab, sdk)

    assert hears(watching, "found", "slow_hook")["finding"]["level"] == "notice"
    line = status_of(lab, program.run_id)
    assert (line["waiting_for"], line["doing"][:15]) == ("hook", "in a hook: edit")
    assert "For a hook" in says(lab, "explain", program.run_id).out
    let_go_on(lab)

    assert program.hears("waited") == "finished" and (lab.root / "notes.txt").exists()
    assert (ledger(lab), (lab.root / "asked").read_text()) == ([], "\n")


@pytest.mark.parametrize("sdk", TYPESCRIPT)
@pytest.mark.parametrize("how", HOW_WATCHED)
def test_one_runs_hook_does_not_hide_the_hang_of_another_in_the_same_program(lab, sdk, how):
    watch_as(lab, how)
    lab.hook("preToolUse", f"touch {lab.root}/asked; sleep 600", name=".")
    program = start(
        lab,
        sdk,
        typescript="""
        const settings = { ...options, local: { ...local, settingSources: ["project"] } };
        const hung = await (await Agent.create(settings)).send("play: stuck-edit");
        tell({ hung: hung.id });
        await waitFor("go");
        const asking = await (await Agent.create(settings)).send(`play: writes ${local.cwd}/notes`);
        await asking.wait();
        """,
    )
    hung = program.hears("hung")
    until(lambda: lab.has_stored(hung, "tool_call", 4))
    reporting = keyless_daemon(lab, action="report", idle="3s")
    hears(reporting, "found", "stuck_run")
    let_go_on(lab)
    program.until((lab.root / "asked").exists)

    runs = says(lab, "status", "--json").json["runs"]

    assert {run["run_id"] == hung: run["waiting_for"] for run in runs} == {
        True: "tool",
        False: "hook",
    }
    assert status_of(lab, hung)["finding"] == "stuck_run"


@pytest.mark.parametrize("change", [{"timeout": 1}, {"command": "sh another-hook.sh"}])
def test_from_outside_only_a_configured_hook_within_its_timeout_counts(lab, change):
    watch_as(lab, "unattached")
    program = waiting_for_approval(lab, PY)
    file = lab.workspace() / ".cursor/hooks.json"
    settings = json.loads(file.read_text())
    settings["hooks"]["preToolUse"][0] |= change
    file.write_text(json.dumps(settings))

    watching = keyless_daemon(lab, action="report")

    assert hears(watching, "found", "stuck_run")["finding"]["run_id"] == program.run_id


@pytest.mark.parametrize("sdk", TYPESCRIPT)
@pytest.mark.parametrize("callback", ["onStep", "onDelta"])
@pytest.mark.parametrize("returns", [True, False])
def test_a_callback_that_has_not_returned_has_slow_call(lab, sdk, callback, returns):
    slow_call = "1h" if returns else "4s"
    watching = keyless_daemon(lab, "--set", f"budgets.slow_call={slow_call}")
    program = start(
        lab,
        sdk,
        typescript=f"""
        async function {callback}({{ step, update }}) {{
          if (!["toolCall", "tool-call-completed"].includes((step ?? update).type)) return;
          tell({{ asking: true }});
          await waitFor("go");
        }}
        const run = await (await Agent.create(options)).send("play: silent 0.1", {{ {callback} }});
        tell({{ run: run.id }});
        tell({{ waited: (await run.wait()).status }});
        """,
    )
    program.hears("asking")
    if not returns:
        assert hears(watching, "found", "stuck_run")["finding"]["budget_seconds"] == 4
        assert program.hears("waited") == "cancelled"
        return
    stays_silent_for(lab, program.hears("run"), 4)
    line = status_of(lab, program.hears("run"))
    let_go_on(lab)

    assert (line["waiting_for"], line["doing"]) == ("program", f"in its program: {callback}")
    assert (program.hears("waited"), ledger(lab)) == ("finished", [])


BUILDS = {
    "python": """
    def build(*_):
        tell(building=True)
        wait_for("go")
        return "built"
    tools = {"build": CustomTool(description="Builds.", execute=build)}
    local = LocalAgentOptions(cwd=os.getcwd(), custom_tools=tools)
    with Agent.create(AgentOptions(model="composer-2.5", local=local)) as agent:
        run = agent.send("play: use-tool build")
        tell(run=run.id)
        tell(waited=run.wait().status)
    """,
    "typescript": """
    async function execute() {
      tell({ building: true });
      await waitFor("go");
      return "built";
    }
    const customTools = { build: { description: "Builds.", execute } };
    const agent = await Agent.create({ ...options, local: { ...local, customTools } });
    const run = await agent.send("play: use-tool build");
    tell({ run: run.id });
    tell({ waited: (await run.wait()).status });
    """,
}


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("how", ["attached", "unattached"])
def test_the_time_for_which_a_program_was_stopped_is_neither_silence_nor_work(lab, sdk, how):
    watch_as(lab, how)
    limits = ("budgets.slow_call=12s", "budgets.max_duration=15s", "policy.runaway=cancel")
    watching = keyless_daemon(lab, *(w for each in limits for w in ("--set", each)), idle="10m")
    program = start(lab, sdk, **BUILDS)
    program.hears("building")
    run_id = program.hears("run")

    program.process.suspend()
    hears_action(watching, "cancel", "owner_stopped")
    stays_silent_for(lab, run_id, 16)
    assert status_of(lab, run_id)["waiting_for"] == "program"
    program.process.resume()
    assert hears(watching, "resolved", "stuck_run")["resolution"] == "recovered"
    let_go_on(lab)

    assert (program.hears("waited"), told(program, "building")) == ("finished", [True])
    assert ledger(lab) == [] and events(watching, "found", "runaway_run") == []


@pytest.mark.full
@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_nudge_that_the_service_has_queued_is_pending(lab, sdk):
    program = lab.program("queues-a-steer", sdk).reaches("tool_call", 2)

    nudging = says(lab, "nudge", program.run_id, "Skip the flaky test.")
    lab.backend.woken.set()

    assert "pending" in nudging.out and done(lab) == [("nudge", "program")]
    assert program.hears("waited") == "finished"


@pytest.mark.full
@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_scan_that_did_not_see_the_stop_is_told_of_it_by_the_program(lab, sdk):
    program = lab.hung("paused", sdk)
    family, stopped_at = program.family(), time.time()
    for process in family:
        process.suspend()
    until(lambda: time.time() > stopped_at + 10)
    for process in family:
        process.resume()
    continued_at = time.time()

    [run] = scan(lab, "--all").json["healthy"]

    assert run["silent_seconds"] < time.time() - continued_at + 8


@pytest.mark.full
@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_cancel_that_was_on_its_way_while_the_program_was_stopped_is_called_off(lab, sdk):
    program = lab.hung("paused", sdk)
    relay, watching = Relay(lab, ("cancel", "order")), keyless_daemon(lab)
    watching.until(relay.reached.is_set)
    family, stopped_at = program.family(), time.time()
    for process in family:
        process.suspend()
    relay.go_on.set()
    until(lambda: time.time() > stopped_at + 4)

    for process in family:
        process.resume()

    replies = until(lambda: [got for sent, got in relay.exchanges if sent["order"] == "cancel"])
    assert replies[0]["outcome"] == "called_off"
    relay.close()
