"""However a program is started, it either recovers from a hang or is named as unprotected."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from fixtures import sdks
from tests.sdk.attach.scripts import FAILS, command, prompts, told
from tests.sdk.attach.test_in_flight import is_resent_only_after_its_work
from tests.support import NEW_TS, PY, TS_35, done, events, hears, keyless_daemon, ledger, says
from watchdogd.modes.attach import FILE

pytestmark = pytest.mark.needs(NEW_TS, sdks.TOOLS)

JOB = """
Agent.prompt("play: %s", options).then(({ status }) => tell({ waited: status }));
"""
BY_HAND = """
import { execFileSync, spawn } from "node:child_process";
import * as sdk from "@cursor/sdk";
import { attach } from "./attach.cjs";
attach(sdk);
tell({ echoed: String(execFileSync("echo", ["hello"])) });
spawn("true").on("exit", () => tell({ spawned: true }));
"""
OWN_ENVIRONMENT = """
const isNeeded = ([name]) => /^(CURSOR|HOME|PATH|_WATCHDOGD_LAB)/.test(name);
const env = Object.fromEntries(Object.entries(process.env).filter(isNeeded));
(await import("node:child_process")).fork(%s, { env });
"""
REQUIRE = 'const require = (await import("node:module")).createRequire(import.meta.url);'


@pytest.fixture
def lab(lab):
    del lab.env["NODE_OPTIONS"]
    lab.env["PATH"] = f"{sdks.node().parent}:{lab.env['PATH']}"
    lab.env |= {
        "DO_NOT_TRACK": "1",
        "DENO_NO_UPDATE_CHECK": "1",
        "npm_config_update_notifier": "false",
    }
    return lab


def bundled(lab, script, form, *flags):
    shutil.copy(FILE, script.with_name("attach.cjs"))
    bundle = script.with_name(f"bundle.{'mjs' if form == 'esm' else 'cjs'}")
    # What it takes to bundle the SDK at all.
    flags += ("--external:bun:*", *(f"--loader:{end}=empty" for end in (".map", ".txt", ".d.ts")))
    if form == "esm":
        flags += (f"--banner:js={REQUIRE}",)
    else:
        flags += (
            "--define:import.meta.url=OWN_URL",
            "--banner:js=const OWN_URL = 'file://' + __filename;",
        )
    options = ("--bundle", "--platform=node", f"--format={form}", f"--outfile={bundle}", *flags)
    building = lab.start(sdks.tool("esbuild"), script, *options)
    assert building.status == 0, str(building)
    return ["node", bundle]


def launched(lab, how, play):
    """The command that starts a program of that play in that way."""
    body = BY_HAND * ("attach(sdk)" in how) + JOB % play
    script = Path(command(lab, NEW_TS, typescript=body)[-1])

    def starter(code):
        (file := script.with_name("starter.mjs")).write_text(code % json.dumps(str(script)))
        return ["node", file]

    match how:
        case "tsx":
            return [sdks.tool("tsx"), shutil.copy(script, script.with_suffix(".mts"))]
        case "npm run":
            scripts = {"scripts": {"start": f"node {script}"}}
            (lab.root / "package.json").write_text(json.dumps(scripts))
            return ["npm", "run", "--silent", "start"]
        case "a worker thread":
            return starter('new (await import("node:worker_threads")).Worker(%s);')
        case "fork":
            return starter('(await import("node:child_process")).fork(%s);')
        case "a fork with its own environment":
            return starter(OWN_ENVIRONMENT)
        case "a script that sets NODE_OPTIONS":
            return ["sh", "-c", f"NODE_OPTIONS=--max-old-space-size=4096 node {script}"]
        case "esbuild with the SDK external":
            return bundled(lab, script, "esm", "--external:@cursor/sdk")
        case "a bundle" | "an ESM bundle with attach(sdk)":
            return bundled(lab, script, "esm")
        case "a CommonJS bundle with attach(sdk)":
            return bundled(lab, script, "cjs")
        case "Bun":
            return [sdks.tool("bun"), "--no-install", script]
        case "Deno":
            return [sdks.tool("deno"), "run", "-A", "--node-modules-dir=manual", script]


def supervised(lab, typed, *flags):
    return lab.watchdogd("run", "--attach", "--action", "resend", *flags, "--", *typed)


@pytest.mark.parametrize(
    "how",
    [
        "Bun",
        "tsx",
        "npm run",
        "a worker thread",
        "fork",
        "esbuild with the SDK external",
        "an ESM bundle with attach(sdk)",
        "a CommonJS bundle with attach(sdk)",
    ],
)
def test_it_recovers_from_a_hang(lab, how):
    running = supervised(lab, launched(lab, how, "stuck-edit"), "--idle", "3s")

    assert (running.status, told(running, "waited")) == (0, ["finished"]), str(running)
    assert done(lab) == [("cancel", "program"), ("resend", "program")]
    assert "Not attached." not in running.err


@pytest.mark.parametrize("form", ["an ESM", "a CommonJS"])
def test_a_bundle_needs_no_variable_and_can_still_start_processes(lab, form):
    keyless_daemon(lab, idle="3s")

    program = lab.start(*launched(lab, f"{form} bundle with attach(sdk)", "stuck-edit"))

    assert (program.hears("echoed"), program.hears("spawned")) == ("hello\n", True)
    assert program.hears("waited") == "finished" and len(prompts(lab)) == 2


UNPROTECTED = {
    "a script that sets NODE_OPTIONS": "has replaced NODE_OPTIONS",
    "a fork with its own environment": "has replaced NODE_OPTIONS",
    "a bundle": "bundled",
    "Deno": "Deno",
}


@pytest.mark.parametrize("how", UNPROTECTED)
def test_run_says_once_that_it_is_unprotected_and_it_runs_as_the_bare_one_does(lab, how):
    running = supervised(lab, typed := launched(lab, how, "paused"))

    running.until(lambda: "Not attached." in running.err)
    lab.backend.woken.set()

    bare = lab.start(*typed)
    assert (running.status, running.said, ledger(lab)) == (bare.status, bare.said, [])
    assert told(bare, "waited")
    [said] = [line for line in running.err.splitlines() if "Not attached." in line]
    assert UNPROTECTED[how] in said


@pytest.mark.parametrize("how", UNPROTECTED)
def test_a_daemon_status_and_doctor_say_so_too_and_never_advise_attaching(lab, how):
    watching = keyless_daemon(lab, idle="4s", action="report")

    lab.watchdogd("attach", "--", *launched(lab, how, "stuck-edit"))

    assert UNPROTECTED[how] in hears(watching, "found", "unprotected")["finding"]["reason"]
    hears(watching, "found", "stuck_run")
    status, doctor = (" ".join(says(lab, each).out.split()) for each in ("status", "doctor"))
    assert UNPROTECTED[how] in status and UNPROTECTED[how] in doctor
    assert "attach -- COMMAND" not in watching.out + status + doctor
    assert len(events(watching, "found", "unprotected")) == 1


@pytest.mark.full
def test_the_first_advice_for_a_run_with_no_output_knows_that_attaching_failed(lab):
    watching = keyless_daemon(lab, action="report")

    lab.watchdogd("attach", "--", *launched(lab, "a script that sets NODE_OPTIONS", "no-output"))

    found = hears(watching, "found", "stuck_run")["finding"]
    assert found["cause"] == "no_output" and "kept it from being attached" in found["advice"]


@pytest.mark.full
def test_a_program_that_nobody_attached_is_not_called_unprotected(lab):
    watching = keyless_daemon(lab, idle="4s", action="report")
    lab.hung()
    assert "attach -- COMMAND" in hears(watching, "found", "stuck_run")["finding"]["advice"]
    assert events(watching, "found", "unprotected") == []


@pytest.mark.parametrize("sdk", [PY, TS_35, NEW_TS])
def test_a_cloud_agent_is_named_as_unprotected(lab, sdk):
    typed = command(
        lab,
        sdk,
        python="""
        cloud = CloudAgentOptions(repos=[CloudRepository(url="https://example.invalid/a/b")])
        Agent.create(AgentOptions(model="composer-2.5", cloud=cloud)).close()
        """,
        typescript="""
        const cloud = { repos: [{ url: "https://example.invalid/a/b" }] };
        (await Agent.create({ model: options.model, cloud })).close();
        """,
    )
    running = supervised(lab, typed)
    assert running.status == 0 and running.err.count("it uses a cloud agent") == 1, str(running)


@pytest.mark.parametrize("verb", [("attach",), ("run", "--attach")])
@pytest.mark.parametrize("fault", ["state folder", "Deno"])
def test_what_is_known_at_the_start_is_said_then_with_no_daemon(lab, verb, fault):
    (file := lab.root / "file").touch()
    typed, env = [sdks.tool("deno"), "--version"], {}
    if fault == "state folder":
        typed, env = ["true"], {"WATCHDOGD_STATE_DIR": str(file / "state")}

    started = lab.watchdogd(*verb, "--", *typed, **env)

    assert started.status == 0 and "will not be attached" in started.err


def under_bun(lab, play, **options):
    host = lab.command(play, NEW_TS, **options)[2:]
    return lab.watchdogd("attach", "--", sdks.tool("bun"), "--no-install", *host)


@pytest.mark.full
@pytest.mark.parametrize("work", ["shell", "hook", "mcp"])
def test_under_bun_a_resend_waits_for_the_old_runs_work(lab, work):
    watching = keyless_daemon(lab, idle="10m")
    script = f"echo >>{lab.root}/begun; until [ -e {lab.root}/go ]; do sleep 0.1; done"
    if work == "hook":
        lab.hook("preToolUse", script)
    server = {"command": sys.executable, "args": [str(sdks.HERE / "mcp_server.py"), str(lab.root)]}
    begun = {"shell": f"shell {script}", "hook": f"write {lab.root}/notes", "mcp": "mcp ops deploy"}
    program = under_bun(
        lab, f"fails-during {begun[work]}", settings=["project"], mcp={"ops": server}
    )
    program.until((lab.root / "begun").exists)
    lab.backend.woken.set()

    assert is_resent_only_after_its_work(lab, watching, program)


@pytest.mark.full
def test_under_bun_an_outage_is_probed_and_the_agents_commands_are_not_attached(lab):
    lab.backend.outage = FAILS
    lab.backend.default_play = f"shell env >{lab.root}/variables"
    watching = keyless_daemon(lab, "--set", "resend.cooldown=1s", idle="10m")
    program = under_bun(lab, "finish")
    hears(watching, "found", "outage")

    lab.backend.outage = None

    assert program.hears("waited") == "finished"
    assert "attach.cjs" not in (lab.root / "variables").read_text()
