"""SIGKILL of either side at each step of an order: no run twice, and no wait() held for good."""

import pytest

from fixtures.lab import kill, until
from tests.sdk.attach.relay import Relay
from tests.sdk.attach.scripts import start
from tests.support import NEW_TS, daemon, done, keyless_daemon, ledger, our_processes, sweeps

pytestmark = pytest.mark.full

STEPS = [(order, leg) for order in ("cancel", "resend") for leg in ("order", "reply")]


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
    lab.backend.default_play = "paused"
    body = """
    const agent = await Agent.create(options);
    const run = await agent.send("play: stuck-edit");
    // A slow send, in which the store has the resent run and the program does not.
    const { store } = agent.platform, create = store.createFollowUpRun.bind(store);
    store.createFollowUpRun = (...given) => create(...given).finally(() => sleep(2000));
    tell({ run: run.id });
    tell({ waited: (await run.wait()).status });
    """
    program = start(lab, NEW_TS, typescript=body)
    run_id = program.hears("run")
    relay, watching = Relay(lab, ("resend", "order")), keyless_daemon(lab)
    until(relay.reached.is_set, watching.__str__)
    cancelling = lab.watchdogd("cancel", run_id)
    until(lambda: len(list((lab.state / "attached").glob("watchdogd-*.sock"))) == 2)

    relay.go_on.set()

    assert cancelling.status == 0 and program.hears("waited") == "cancelled", str(cancelling)
    relay.close()
