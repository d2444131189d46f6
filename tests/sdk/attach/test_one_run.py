"""However a program reaches its job, it finds one run, a true history, and what we are doing."""

import re
import sqlite3
from contextlib import closing
from datetime import datetime

import psutil
import pytest

from fixtures import plays
from fixtures.lab import until
from tests.sdk.attach.relay import Relay
from tests.sdk.attach.scripts import EVERY_SDK, FAILS, TYPESCRIPT, let_go_on, start, told
from tests.support import (
    NEW_TS,
    PY,
    TS_35,
    hears_action,
    is_held,
    keyless_daemon,
    says,
    sweeps,
)

NOTICE = re.compile(r"watchdogd (waits|resent|gave up)\b")
"""As the manual has it."""


@pytest.mark.parametrize("sdk", TYPESCRIPT)
def test_a_handle_that_was_looked_up_before_the_hang_follows_the_job(lab, sdk):
    keyless_daemon(lab)
    body = """
    const run = await (await Agent.create(options)).send("play: stuck-edit");
    const [listed] = (await Agent.listRuns(run.agentId, where)).items;
    async function follow(handle) {
      const changes = [];
      handle.onDidChangeStatus((status) => changes.push(status));
      const statuses = (await read(handle)).flatMap((m) => (m.type === "status" ? m.status : []));
      const { id, result } = await handle.wait();
      return [id === run.id, result, handle.status, changes, statuses];
    }
    tell({ seen: await Promise.all([run, await Agent.getRun(run.id, where), listed].map(follow)) });
    """

    seen = start(lab, sdk, typescript=body).hears("seen")

    statuses = ["RUNNING", "RUNNING", "FINISHED"]
    assert seen == [[True, "Done.", "finished", ["finished"], statuses]] * 3


@pytest.mark.parametrize("lookup", ["get_run(run.id, where)", "list_runs(run.agent_id, where)"])
def test_a_lookup_does_not_spoil_a_python_programs_own_handle(lab, lookup):
    keyless_daemon(lab)
    body = f"""
    with Agent.create(options) as agent:
        run = agent.send("play: stuck-edit")
        run.client.{lookup}
        answers = [run.client.wait_live_run(run.id).result, run.wait().result]
        conversations = [run.conversation_json()]
        run.client.{lookup}
        answers.append(run.client.wait_live_run(run.id).result)
        tell(answers=answers, conversations=[*conversations, run.conversation_json()])
    """
    program = start(lab, PY, python=body)

    assert program.hears("answers") == ["Done."] * 3
    assert [text.count("Done.") for text in program.hears("conversations")] == [1, 1]


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_the_list_of_runs_is_as_after_a_restart_and_a_lookup_gives_the_whole_job(lab, sdk):
    def listing(agent_id):
        return {
            "python": f"""
        items = agent.client.list_runs({agent_id}, where).items
        tell(listed=[[r.id, r.status, r.result, r.usage and r.usage.input_tokens] for r in items])
        whole = agent.client.get_run(items[0].id, where)
        tell(whole=[whole.status, whole.result, whole.usage and whole.usage.input_tokens])
        """,
            "typescript": f"""
        const {{ items }} = await Agent.listRuns({agent_id}, where);
        tell({{ listed: items.map((r) => [r.id, r.status, r.result, r.usage?.inputTokens]) }});
        const whole = await Agent.getRun(items[0].id, where);
        tell({{ whole: [whole.status, whole.result, whole.usage?.inputTokens] }});
        """,
        }

    def program(python, typescript, agent_id):
        lists = listing(agent_id)
        return start(
            lab, sdk, python=python + lists["python"], typescript=typescript + lists["typescript"]
        )

    keyless_daemon(lab)
    chat = program(
        """
        agent = Agent.create(options)
        for prompt in ("play: stuck-after-turn", "play: finish"):
            id = agent.send(prompt).wait().agent_id
        tell(agent=id)""",
        """
        const agent = await Agent.create(options), id = agent.agentId;
        for (const prompt of ["play: stuck-after-turn", "play: finish"]) {
          await (await agent.send(prompt)).wait();
        }
        tell({ agent: id });""",
        "id",
    )
    assert chat.status == 0, str(chat)
    del lab.env["NODE_OPTIONS"]
    restarted = program("\n        agent = Agent.create(options)", "", repr(chat.hears("agent")))

    assert chat.hears("listed") == restarted.hears("listed")
    assert [status for _, status, *_ in chat.hears("listed")] == ["cancelled", *["finished"] * 2]
    tokens = sum(tokens or 0 for *_, tokens in chat.hears("listed")[:2])
    assert chat.hears("whole") == ["finished", "Done.", tokens]


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_a_live_job_is_found_and_cancelled_by_its_id_after_many_other_failures(lab):
    keyless_daemon(lab)
    lab.backend.default_play = "chatty 200"
    body = """
    const run = await (await Agent.create(options)).send("play: stuck-edit");
    await readUntil(run, (message) => JSON.stringify(message).includes("word "));
    void read(run);
    let failuresLeft = 205;
    async function fail() {
      const agent = await Agent.create(options);
      while (failuresLeft-- > 0) await (await agent.send("play: detailed-error invoice")).wait();
    }
    await Promise.all(Array.from({ length: 16 }, fail));
    const found = (await Agent.getRun(run.id, where)).status;
    await Agent.cancelRun(run.id, where);
    tell({ statuses: [found, (await run.wait()).status] });
    """

    assert start(lab, NEW_TS, typescript=body).hears("statuses") == ["running", "cancelled"]


def watched_by_a_ui(lab, sdk, play, meanwhile=""):
    """`meanwhile` is for TypeScript, and runs once the job is sent."""
    return start(
        lab,
        sdk,
        python=f"""
        def on_delta(update):
            if update.type.startswith("tool-call"):
                tell(delta=[update.call_id, update.type])
        run = Agent.create(options).send("play: {play}", SendOptions(on_delta=on_delta))
        tell(run=run.id)
        for message in run.messages():
            if message.type == "tool_call":
                tell(call=[message.call_id, message.status])
            if message.type == "status":
                tell(status=[message.status, message.message])
        result = run.wait()
        tell(result=[result.status, result.error_code, result.error_message])
        """,
        typescript=f"""
        function onDelta({{ update }}) {{
          if (update.type.startsWith("tool-call")) tell({{ delta: [update.callId, update.type] }});
        }}
        const agent = await Agent.create(options);
        const run = await agent.send("play: {play}", {{ onDelta }});
        tell({{ run: run.id }});
        {meanwhile}
        for await (const message of run.stream()) {{
          const text = message.message ?? "";
          if (message.type === "tool_call") tell({{ call: [message.call_id, message.status] }});
          if (message.type === "status") tell({{ status: [message.status, text] }});
        }}
        const {{ status, error }} = await run.wait();
        tell({{ result: [status, error?.code, error?.message] }});
        """,
    )


def notices(program):
    found = ((status, NOTICE.match(text)) for status, text in told(program, "status"))
    return [(status, notice[1]) for status, notice in found if notice]


def has_no_open_call(program):
    calls, deltas = dict(told(program, "call")), dict(told(program, "delta"))
    assert calls.keys() == deltas.keys() != set()
    return "running" not in calls.values() and set(deltas.values()) == {"tool-call-completed"}


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_resend_closes_the_old_runs_calls_and_says_that_it_was_made(lab, sdk):
    keyless_daemon(lab)
    program = watched_by_a_ui(lab, sdk, "stuck-edit")

    assert program.hears("result") == ["finished", None, None]
    assert has_no_open_call(program) and notices(program) == [("RUNNING", "resent")]


@pytest.mark.parametrize("sdk", EVERY_SDK)
@pytest.mark.parametrize("flag", ["policy.stuck=cancel", "resend.attempts=0"])
def test_a_hang_that_we_give_up_on_does_not_look_like_the_users_own_stop(lab, sdk, flag):
    action = "cancel" if flag.startswith("policy") else "resend"
    keyless_daemon(lab, "--set", flag, action=action)
    program = watched_by_a_ui(lab, sdk, "stuck-edit")

    status, code, message = program.hears("result")

    assert (status, code) == ("cancelled", "watchdogd_gave_up") and NOTICE.match(message)
    assert has_no_open_call(program) and notices(program) == [("CANCELLED", "gave up")]


@pytest.mark.needs(NEW_TS)
@pytest.mark.parametrize("gives_up", ["agent.close()", "run.cancel()"])
def test_a_job_that_is_given_up_between_our_cancel_and_its_resend_has_no_open_call(lab, gives_up):
    keyless_daemon(lab)
    # The SDK asks its store for the resent run early in that send.
    meanwhile = f"""
    const {{ store }} = agent.platform, create = store.createFollowUpRun.bind(store);
    store.createFollowUpRun = (...given) => ({gives_up}, create(...given));
    """
    program = watched_by_a_ui(lab, NEW_TS, "stuck-edit", meanwhile)

    assert program.hears("result") == ["cancelled", None, None]
    assert has_no_open_call(program) and notices(program) == []


@pytest.mark.parametrize("sdk", EVERY_SDK)
def test_a_wait_says_until_when_and_an_error_that_we_give_up_on_is_still_that_error(lab, sdk):
    lab.backend.default_play = FAILS
    flags = ("--set", "resend.backoff=5m", "--set", "resend.probe=false")
    watching = keyless_daemon(lab, *flags, idle="10m")
    program = watched_by_a_ui(lab, sdk, FAILS)
    lifts_at = datetime.fromisoformat(hears_action(watching, "resend", "backoff")["until"])
    program.until(lambda: notices(program))
    said = re.match(r"watchdogd waits until (\S+): ", told(program, "status")[-1][1])

    says(lab, "resend", program.hears("run"), statuses=(0, 1))

    assert 0 <= (datetime.fromisoformat(said[1]) - lifts_at).total_seconds() <= 1.001
    status, _, message = program.hears("result")
    assert status == "error" and "Authentication error" in message
    assert notices(program) == [("RUNNING", each) for each in ("waits", "resent", "gave up")]


@pytest.mark.parametrize("sdk", [PY, NEW_TS])
def test_a_daemon_that_is_killed_during_a_cancel_and_starts_again_still_resends(lab, sdk):
    # So that nothing depends on how fast a daemon starts, the second is there already: stopped,
    # and without its socket.
    second = keyless_daemon(lab, idle="10m")
    sweeps(lab)
    with closing(sqlite3.connect(lab.state / "ledger.db", timeout=30)) as db:
        # Stopped while it held a lock on the ledger, it would block the first.
        db.execute("BEGIN EXCLUSIVE")
        second.process.suspend()
        until(lambda: second.process.status() == psutil.STATUS_STOPPED)
    for desk in (lab.state / "attached").glob("watchdogd-*.sock"):
        desk.unlink()
    program = lab.hung("stuck-edit", sdk)
    relay, first = Relay(lab, ("cancel", "order")), keyless_daemon(lab)
    until(relay.reached.is_set, first.__str__)
    first.popen.kill()
    first.popen.wait()
    # The daemon's worker outlives it, and so the cancel comes while there is no daemon.
    relay.go_on.set()
    is_held(lab)

    second.process.resume()

    assert program.hears("waited") == "finished"
    relay.close()


CANCELS_DURING_A_CALLBACK = """
const agent = await Agent.create(options);
const run = await agent.send("play: speaks-and-fails", {
  onStep: () => waitFor("return"),
});
const reading = read(run);
tell({ run: run.id });
await waitFor("go");
await run.cancel();
tell({ cancelled: true });
tell({ statuses: (await reading).filter((m) => m.type === "status").map((m) => m.status) });
"""


@pytest.mark.needs(TS_35)
def test_a_failed_run_that_is_cancelled_during_a_callback_has_one_ending(lab, play):
    @play
    def speaks_and_fails(turn, _):
        turn.say("One moment.")
        plays.detailed_error(turn, "invoice")

    program = start(lab, TS_35, typescript=CANCELS_DURING_A_CALLBACK)
    program.hears("run")
    until(lambda: lab._select("""SELECT 1 FROM run_events WHERE payload_json LIKE '%"ERROR"%'"""))

    let_go_on(lab)
    program.hears("cancelled")
    let_go_on(lab, "return")

    assert program.hears("statuses") == ["RUNNING", "CANCELLED"]
