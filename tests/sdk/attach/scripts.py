"""Short programs that a test writes out, in Python or TypeScript."""

import textwrap
from pathlib import Path

from tests.support import NEW_TS, PY, TS_35

EVERY_SDK = [PY, TS_35, NEW_TS]
TYPESCRIPT = [TS_35, NEW_TS]
FAILS = "error unauthenticated Authentication error"
"""A play that fails at once, with an error that is worth one resend."""

_TYPESCRIPT = """
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent } from "@cursor/sdk";
const local = { cwd: process.cwd() };
const options = { model: { id: "composer-2.5" }, local };
const where = { runtime: "local", ...local };
const tell = (fields) => console.log(JSON.stringify(fields));
async function waitFor(file) {
  while (!existsSync(file)) await sleep(20);
}
async function read(run) {
  const all = [];
  for await (const message of run.stream()) all.push(message);
  return all;
}
async function readUntil(run, isWanted) {
  for await (const message of run.stream()) if (isWanted(message)) return;
}
"""
_PYTHON = """
import dataclasses, json, os, threading, time
from cursor_sdk import *
local = LocalAgentOptions(cwd=os.getcwd())
options = AgentOptions(model="composer-2.5", local=local)
where = {"runtime": "local", "cwd": os.getcwd()}
def tell(**fields):
    print(json.dumps(fields, default=dataclasses.asdict) + "\\n", end="", flush=True)
def wait_for(file):
    while not os.path.exists(file):
        time.sleep(0.02)
def read_until(run, is_wanted):
    next(filter(is_wanted, run.messages()))
"""


def command(lab, sdk, *, python=None, typescript=None, name="script"):
    """What runs the body in that SDK's language, in the lab's root. Its last word is the file."""
    *interpreter, host, _, _, _ = lab.command("", sdk)
    if sdk.startswith("py-"):
        (file := lab.root / f"{name}.py").write_text(_PYTHON + textwrap.dedent(python))
    else:
        (file := Path(host).with_name(f"{name}.mjs")).write_text(_TYPESCRIPT + typescript)
    return [*interpreter, file]


def start(lab, sdk, **bodies):
    return lab.start(*command(lab, sdk, **bodies))


def told(program, key):
    """Every value that the program has printed under this key so far."""
    return [line[key] for line in program.said if key in line]


def let_go_on(lab, file="go"):
    """Ends a script's wait for that file."""
    (lab.root / file).touch()


def prompts(lab):
    """Of every turn that reached the backend, leaving out the SDK's own retries."""
    first_tries = {turn["request"]: turn for turn in reversed(lab.backend.turns)}
    return [turn["prompt"] for turn in sorted(first_tries.values(), key=lambda turn: turn["at"])]


def queue(lab, sdk, jobs, name="queue"):
    """Takes those prompts one at a time, each on a new agent, and tells how each went."""
    return start(
        lab,
        sdk,
        name=name,
        python=f"""
        for prompt in {jobs!r}:
            with Agent.create(options) as agent:
                run = agent.send(prompt)
                tell(run=run.id)
                for message in run.messages():
                    if message.type == "status" and message.message.startswith("watchdogd"):
                        tell(notice=message.message, at=time.time())
                result = run.wait()
                tell(job=result.status, code=result.error_code, at=time.time())
        """,
        typescript=f"""
        for (const prompt of {jobs!r}) {{
          const agent = await Agent.create(options);
          const run = await agent.send(prompt);
          tell({{ run: run.id }});
          for await (const {{ type, message }} of run.stream()) {{
            const isOurs = type === "status" && message?.startsWith("watchdogd");
            if (isOurs) tell({{ notice: message, at: Date.now() / 1000 }});
          }}
          const result = await run.wait();
          tell({{ job: result.status, code: result.error?.code, at: Date.now() / 1000 }});
          agent.close();
        }}
        """,
    )
