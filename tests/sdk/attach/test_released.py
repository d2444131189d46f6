"""A copy of the guard or of the attach file that a user took works with today's daemon."""

import json
import socket

import pytest

from fixtures.lab import RELEASED
from tests.sdk.attach.relay import Relay
from tests.sdk.attach.scripts import FAILS, start
from tests.support import (
    NEW_TS,
    PY,
    ROOT,
    TS_35,
    daemon,
    done,
    events,
    hears,
    keyless_daemon,
    records,
    says,
)
from watchdogd.modes.attach import FILE
from watchdogd.owners.attached import sockets

PROTOCOL = set(json.loads((ROOT / "tests/contract.json").read_text())["protocol"])
ATTACH_FILES = {file.parent.name: file for file in sorted(RELEASED.glob("*/attach.cjs"))}
GUARDS = [file.parent.name for file in sorted(RELEASED.glob("*/guard.py"))]


@pytest.mark.parametrize("sdk", [PY, TS_35, NEW_TS])
@pytest.mark.parametrize("release", ATTACH_FILES)
def test_a_released_attach_file_recovers_a_hang_and_an_error(lab, release, sdk):
    lab.attach(ATTACH_FILES[release])
    keyless_daemon(lab, idle="3s")

    hung, failing = lab.program("stuck-edit", sdk), lab.program(FAILS, sdk, "other")

    assert (hung.hears("waited"), failing.hears("waited")) == ("finished", "finished")
    assert sorted(done(lab)) == [("cancel", "program"), *[("resend", "program")] * 2]
    assert lab.turns(hung.agent_id)[1]["checkpoint_notes"] == ["read README.md"]


@pytest.mark.needs(NEW_TS)
@pytest.mark.full
def test_a_program_that_is_slow_to_write_its_record_is_not_called_unprotected(lab):
    lab.attach(ATTACH_FILES["release2"])
    watching = keyless_daemon(lab, "--set", "budgets.first_output=10m")
    body = """
    const { default: fs } = await import("node:fs"), write = fs.writeFileSync;
    const agent = await Agent.create(options);
    fs.writeFileSync = (...given) => {
      fs.writeFileSync = write;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000);
      write(...given);
    };
    tell({ waited: (await (await agent.send("play: finish")).wait()).status });
    """

    assert start(lab, NEW_TS, typescript=body).hears("waited") == "finished"
    assert events(watching, "found") == []


@pytest.mark.parametrize("sdk", [PY, TS_35, NEW_TS])
@pytest.mark.parametrize("release", GUARDS)
def test_a_released_guard_recovers_a_hang(lab, release, sdk):
    del lab.env["NODE_OPTIONS"]
    watching = daemon(lab, "--action", "cancel", "--idle", "3s")

    program = lab.program("stuck-edit", sdk, use="send", release=release)

    assert program.hears("waited") == "finished" and hears(watching, "found", "stuck_run")
    assert done(lab) == [("cancel", "bridge")]
    assert lab.turns(program.hears("agent"))[1]["checkpoint_notes"] == ["read README.md"]


def names_in(message, prefix):
    return {f"{prefix}.{name}" for name in message}


def names_relayed(relay):
    names = set()
    for order, reply in relay.exchanges:
        names |= names_in(order, f"order.{order['order']}")
        names |= names_in(reply, f"reply.{order['order']}")
        names = names.union(
            *(names_in(r, "reply.state.runs") for r in reply.get("runs", {}).values())
        )
    relay.close()
    return names


def names_of_a_recovery(lab):
    """Of a run that is nudged, cancelled and resent."""
    lab.env["_WATCHDOGD_RUN"] = "a-mark"
    program = lab.program("loop deaf", every_option=True, stay=True).reaches("tool_call", 4)
    [record], relay = records(lab), Relay(lab)
    says(lab, "nudge", program.run_id, "Look elsewhere.")
    says(lab, "resend", program.run_id, "--even-if-healthy")
    [own] = (lab.state / "attached").glob("program-*.sock")
    settled = sockets.ask(str(own.parent), own.stem, {"order": "settle", "id": 1}, 60)
    assert program.hears("waited") == "finished"
    program.crash()
    names = names_in(record, "record") | names_in(settled, "reply.settle") | names_relayed(relay)
    own.unlink()
    return names


def names_of_a_restart(lab):
    """Of a program that resumes an agent which a crash has left blocked."""
    crashed = lab.crashed()
    [stale] = (lab.state / "attached").glob("program-*.sock")
    stale.unlink()
    lab.program("finish", resume=crashed.agent_id, unused=True).hears("agent")
    relay = Relay(lab)
    says(lab, "--scan", "--action", "cancel")
    return names_relayed(relay)


def names_of_a_question(lab):
    """We hear a program's question ourselves, and put it to a real daemon."""
    folder = str(lab.state / "attached")
    with socket.socket(socket.AF_UNIX) as desk, sockets.address(folder, "watchdogd-0.sock") as path:
        desk.bind(path)
        desk.listen()
        lab.program(FAILS, name="asking")
        with desk.accept()[0] as asking:
            question = sockets.read_line(asking, 60)
    (lab.state / "attached/watchdogd-0.sock").unlink()
    watching = keyless_daemon(lab, idle="10m")
    [real] = watching.until(lambda: [*(lab.state / "attached").glob("watchdogd-*.sock")])
    answer = sockets.ask(folder, real.stem, question, 60)
    return names_in(question, "question") | names_in(answer, "answer")


@pytest.mark.full
@pytest.mark.parametrize("file", [*ATTACH_FILES.values(), FILE], ids=[*ATTACH_FILES, "today"])
def test_both_sides_still_send_every_name_of_the_protocol(lab, file):
    lab.attach(file)

    names = names_of_a_recovery(lab) | names_of_a_restart(lab) | names_of_a_question(lab)

    assert PROTOCOL - names == set()
