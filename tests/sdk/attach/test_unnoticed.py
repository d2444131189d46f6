"""With watchdogd absent or broken, an attached program runs as a bare one does."""

import json
import shutil
import signal
import socket
import subprocess

import pytest

from fixtures import sdks
from fixtures.lab import kill, until
from tests.sdk.attach.scripts import FAILS
from tests.support import (
    NEW_TS,
    PY,
    TS,
    TS_35,
    hears_action,
    is_held,
    keyless_daemon,
    records,
    scan,
    unprivileged,
)
from watchdogd.modes.attach import FILE, node_flag
from watchdogd.owners.attached import sockets


def outcome(program):
    """All that it printed, but for its ids."""
    return program.status, [line for line in program.said if "run" not in line], program.err


def bare(lab, play, sdk):
    return outcome(lab.start(*lab.command(play, sdk, "bare"), NODE_OPTIONS=""))


@pytest.mark.full
@pytest.mark.parametrize("sdk", [PY, TS, NEW_TS])
@pytest.mark.parametrize("play", ["lost-calls 1", FAILS])
def test_with_no_watchdogd_or_a_dead_one(lab, sdk, play):
    expected = bare(lab, play, sdk)
    assert outcome(lab.program(play, sdk)) == expected

    kill([keyless_daemon(lab, "--set", "lookback=0.001").process])

    assert list((lab.state / "attached").glob("watchdogd-*.sock"))
    assert outcome(lab.program(play, sdk)) == expected


@pytest.mark.full
@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_an_ending_that_is_held_back_is_passed_on_once_watchdogd_has_gone(lab, signum):
    watching = keyless_daemon(lab, "--set", "resend.backoff=5m")
    if signum == signal.SIGSTOP:
        watching.popen.send_signal(signum)
    program = lab.program(FAILS)
    if signum != signal.SIGSTOP:
        hears_action(watching, "resend", "backoff")
        program.reaches("status", 2)
        watching.popen.send_signal(signum)

    status, said, err = outcome(program)
    # Its stream has also been told that we wait, and that we gave up.
    notices = 0 if signum == signal.SIGSTOP else 2
    assert (status, said[notices:], err) == bare(lab, FAILS, PY)


@pytest.mark.needs(TS)
@pytest.mark.parametrize("fault", ["unwritable", "a file", "full"])
def test_with_a_state_folder_that_cannot_be_used(lab, fault):
    lab.state.mkdir(parents=True, mode=0o500 if fault == "unwritable" else 0o700)
    prefix = unprivileged()
    if fault == "a file":
        (lab.state / "attached").touch()
    if fault == "full":
        fill = 'mount -t tmpfs -o size=4k none "$0" && { yes >"$0/fill" 2>&-; exec "$@"; }'
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", fill, lab.state]
        if subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("this machine does not let a test mount a small file system")

    status, said, err = outcome(
        lab.start(*prefix, *lab.command(FAILS, TS, also=[".", "play: finish"]))
    )

    assert (status, said[1:], "") == bare(lab, FAILS, TS)
    assert err.count("\n") == 1 and f"cannot write to {lab.state}" in err
    assert ("the disk is full" in err) == (fault == "full")


@pytest.mark.needs(TS)
def test_garbled_orders_and_answers_change_nothing(lab):
    program = lab.hung(f"paused {FAILS}", TS)
    folder, [record] = str(lab.state / "attached"), records(lab)
    [name] = (file.name for file in (lab.state / "attached").glob("*.sock"))
    run, later = record["runs"][0], 1e12
    orders = [
        *(b"", b"\xff\x00 not JSON", b"null", b"[]", b'"cancel"', b"{" * 100_000),
        {"order": "constructor", "id": 1, "expires": later},
        {"order": "cancel", "run": run, "pulses": None},
        {"order": "cancel", "id": 2, "run": run, "pulses": None, "expires": 1},
        {"order": "cancel", "id": 3, "run": run, "pulses": "many", "expires": later},
        {"order": "cancel", "id": 4, "run": run, "expires": later},
        {"order": "resend", "id": 5, "run": run, "prompt": "again", "expires": later},
        {"order": "free", "id": 6, "run": run, "agent": record["agent"], "expires": later},
    ]
    for order in orders:
        with socket.socket(socket.AF_UNIX) as caller, sockets.address(folder, name) as path:
            caller.connect(path)
            caller.sendall(
                (order if isinstance(order, bytes) else json.dumps(order).encode()) + b"\n"
            )
            assert b'"done"' not in caller.recv(9999)

    with socket.socket(socket.AF_UNIX) as desk, sockets.address(folder, "watchdogd-0.sock") as path:
        desk.bind(path)
        desk.listen()
        lab.backend.woken.set()
        with desk.accept()[0] as asking:
            asking.sendall(b'{"wait": "for ever"\n')
            seen = outcome(program)

    assert seen == bare(lab, f"paused {FAILS}", TS)


def test_an_order_that_is_repeated_is_carried_out_once_and_a_stale_one_not_at_all(lab):
    keyless_daemon(lab, "--set", "resend.backoff=5m", idle="10m")
    program, busy = lab.program(FAILS), lab.program("chatty 60", name="busy").reaches("assistant")
    is_held(lab)
    names = {
        json.loads(f.read_text())["runs"][0]: f.name.split(".")[0]
        for f in lab.state.glob("*/*.json")
    }

    def order(run_id, **fields):
        message = {"id": 1, "expires": 1e12, "run": run_id, **fields}
        return sockets.ask(str(lab.state / "attached"), names[run_id], message, 60)

    lab.backend.default_play = "paused"
    replies = [order(program.run_id, order="resend", prompt="again") for _ in range(2)]

    assert replies[0] == replies[1] and replies[0]["outcome"] == "done"
    assert "woke up" in order(busy.run_id, order="cancel", pulses=0)["reason"]


@pytest.mark.parametrize("record", [b"", b"[]", b'{"protocol": 1}', b'{"protocol": 2}', b"\xff"])
def test_a_record_that_cannot_be_read_is_passed_over(lab, store, record):
    (lab.state / "attached").mkdir(parents=True)
    (lab.state / "attached/program-0.1.json").write_bytes(record)
    assert scan(lab, "--action", "cancel").status == 0


UNKNOWN_SDKS = {
    "no Agent": "export const run = async () => 'ok';",
    "a frozen Agent": """
        export const Agent = Object.freeze({ create() {}, resume() {}, getRun() {} });
        export const run = async () => 'ok';""",
    "other agents": """
        export class Agent { static create = () => 'ok'; static resume() {} static getRun() {} }
        export const run = async () => Agent.create({});""",
    "other runs": """export class Agent {
          static async create() { return { agentId: 'a', send: async () => ({ text: 'ok' }) }; }
          static resume() {} static getRun() {} }
        export const getDefaultSdkStateRoot = () => '/nowhere';
        export const run = async () => (await (await Agent.create({})).send('hi')).text;""",
}


@pytest.mark.parametrize("source", UNKNOWN_SDKS.values(), ids=UNKNOWN_SDKS)
def test_with_an_sdk_of_a_shape_that_we_do_not_know(lab, source):
    (package := lab.root / "node_modules/@cursor/sdk/dist/esm").mkdir(parents=True)
    (package / "index.js").write_text(source)
    manifest = {"type": "module", "exports": "./dist/esm/index.js"}
    (package.parents[1] / "package.json").write_text(json.dumps(manifest))
    script = (
        "import { run } from '@cursor/sdk'; console.log(await run(), await run()); process.exit(7)"
    )

    program = lab.start(sdks.node(), "--input-type=module", "-e", script)

    assert (program.status, program.out) == (7, "ok ok\n")
    assert program.err.count("\n") == 1 and "goes on unattached" in program.err


@pytest.mark.parametrize("sdk", [PY, TS, TS_35, NEW_TS])
@pytest.mark.parametrize("others", ["", "--no-deprecation"])
def test_the_agents_own_node_commands_run_as_without_us(lab, sdk, others):
    (odd := lab.root / 'a "folder"').mkdir()
    lab.env["NODE_OPTIONS"] = f"{others} {node_flag(shutil.copy(FILE, odd))}".strip()
    show = "JSON.stringify([process.env.NODE_OPTIONS ?? null, Object.keys(require.cache)])"

    program = lab.program(f"paused shell {sdks.node()} -p '{show}' >seen.json", sdk)
    until(lambda: records(lab))
    lab.backend.woken.set()

    assert program.status == 0
    assert json.loads((program.workspace / "seen.json").read_text()) == [others or None, []]


def test_our_own_bridge_does_not_attach_to_itself(lab):
    lab.backend.default_play = f"shell cp -r {lab.state}/attached seen; echo $NODE_OPTIONS >options"
    crashed = lab.crashed()

    assert scan(lab, "--action", "resend", "--set", "budgets.orphaned=0").status == 0

    assert len(list((crashed.workspace / "seen").glob("*.json"))) == 1
    assert (crashed.workspace / "options").read_text() == "\n"
