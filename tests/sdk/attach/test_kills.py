"""SIGKILL of either side at each step of an order: no run twice, and no wait() held for good."""

import json
import socket
import threading
from contextlib import suppress

import pytest

from fixtures.lab import kill, until
from tests.support import daemon, done, keyless_daemon, ledger, our_processes, sweeps
from watchdogd.owners.attached import sockets

pytestmark = pytest.mark.full

STEPS = [(order, leg) for order in ("cancel", "resend") for leg in ("order", "reply")]


class Relay:
    """Stands between watchdogd and a program's socket, and holds up one order, or its reply."""

    def __init__(self, lab, step):
        self.reached, self.go_on, self._step = threading.Event(), threading.Event(), step
        self._folder = str(lab.state / "attached")
        [real] = (lab.state / "attached").glob("program-*.sock")
        real.rename(real.with_name("real"))
        self._listener = socket.socket(socket.AF_UNIX)
        with sockets.address(self._folder, real.name) as path:
            self._listener.bind(path)
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._relay, args=self._listener.accept(), daemon=True
                ).start()

    def _relay(self, caller, _):
        with suppress(OSError, ValueError), caller, socket.socket(socket.AF_UNIX) as program:
            order = caller.makefile("rb").readline()
            name = json.loads(order)["order"]
            self._hold_up((name, "order"))
            with sockets.address(self._folder, "real") as path:
                program.connect(path)
            program.sendall(order)
            reply = program.makefile("rb").readline()
            self._hold_up((name, "reply"))
            caller.sendall(reply)

    def _hold_up(self, step):
        if step == self._step and not self.reached.is_set():
            self.reached.set()
            self.go_on.wait()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.go_on.set()


def at_step(lab, step):
    lab.backend.default_play = "paused"
    program = lab.hung()
    relay, watching = Relay(lab, step), keyless_daemon(lab)
    until(relay.reached.is_set, watching.__str__)
    return program, relay, watching


def is_over(lab, action):
    return not next(each for each in ledger(lab) if each.id == action.id).open


@pytest.mark.parametrize("step", STEPS, ids=" ".join)
def test_when_watchdogd_is_killed_and_comes_back_the_run_is_resent_once(lab, step):
    program, relay, watching = at_step(lab, step)
    cut_off = ledger(lab)[-1]
    # Its successor is there already, so the outcome does not depend on how fast that starts.
    successor = keyless_daemon(lab, idle="10m")
    sweeps(lab)

    kill([watching.process, *our_processes(lab)])
    until(lambda: is_over(lab, cut_off), successor.__str__)
    relay.go_on.set()
    lab.backend.woken.set()
    keyless_daemon(lab, idle="3s")

    assert program.hears("waited") == "finished" and len(lab.turns(program.agent_id)) == 2
    assert done(lab) == [("cancel", "program"), ("resend", "program")]
    relay.close()


@pytest.mark.parametrize("step", STEPS, ids=" ".join)
def test_when_watchdogd_is_killed_for_good_wait_returns(lab, step):
    program, relay, watching = at_step(lab, step)

    kill([watching.process, *our_processes(lab)])
    relay.go_on.set()
    lab.backend.woken.set()

    was_resent = step[0] == "resend"
    assert program.hears("waited") == ("finished" if was_resent else "cancelled")
    assert program.status == 0 and program.err == ""
    relay.close()
    daemon(lab, "--action", "resend", "--set", "resend.tools=all")
    sweeps(lab, 5)
    assert len(done(lab)) == len(lab.turns(program.agent_id)) == 1 + was_resent


@pytest.mark.parametrize("step", STEPS, ids=" ".join)
def test_when_the_program_is_killed_its_work_is_finished_once_by_our_bridge(lab, step):
    program, relay, watching = at_step(lab, step)
    if step == ("resend", "reply"):
        until(lambda: len(lab.turns(program.agent_id)) == 2)

    program.crash()
    lab.backend.default_play = "finish"
    kill([watching.process])
    relay.close()
    watching = daemon(lab, "--action", "resend", "--set", "resend.backoff=0")

    until(lambda: any(each.new_run_status == "FINISHED" for each in ledger(lab)), watching.__str__)
    sweeps(lab)
    plays = [turn["play"] for turn in lab.turns(program.agent_id)]
    assert plays == ["stuck-edit", *["paused"] * (step == ("resend", "reply")), "finish"]


def test_a_persons_cancel_that_meets_a_resend_under_way_ends_the_resent_run(lab):
    program, relay, _ = at_step(lab, ("resend", "order"))
    cancelling = lab.watchdogd("cancel", program.run_id)
    until(lambda: len(list((lab.state / "attached").glob("watchdogd-*.sock"))) == 2)

    relay.go_on.set()

    assert cancelling.status == 0 and program.hears("waited") == "cancelled", str(cancelling)
    relay.close()
