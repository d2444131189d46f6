"""Who holds a store, with real processes and real locks."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from fixtures.builder import text
from fixtures.lab import until
from tests.support import HOUR, ago, holder, soon
from watchdogd.owners import locks, processes
from watchdogd.stores.connection import reading
from watchdogd.system import system

CONTAINER = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
in_container = pytest.mark.skipif(
    not shutil.which("unshare")
    or subprocess.run([*CONTAINER, "true"], capture_output=True).returncode,
    reason="this machine allows no PID namespace",
)
sees_everyone = pytest.mark.skipif(not system.sees_every_process(), reason="runs in a container")


def owner(watch, now):
    return watch().at(now + 2 * HOUR)[0]["owner"]


def record_owner(store, run_id, pid, ticks):
    record = {"localRunOwner": {"runId": run_id, "pid": pid, "startTimeTicks": ticks}}
    store.sql("UPDATE agents SET metadata_json = ?", json.dumps(record))


def test_the_owner_is_alive_until_its_process_ends(lab, store, watch):
    process, noon = holder(lab, store), soon()
    store.start("run-1", noon, text())
    watching = watch()

    assert watching.at(noon + HOUR)[0]["owner"] == "alive"
    process.crash()
    assert watching.at(noon + HOUR)[0]["owner"] == "gone"


def test_a_program_that_finishes_and_leaves_during_a_sweep_has_not_crashed(lab, store, watch):
    process, noon = holder(lab, store), soon()
    store.start("run-1", noon, text())
    watching = watch()

    def finish_between_the_read_and_the_look_for_owners(*_):
        if process.alive:
            store.end("run-1", noon + 60)
            process.crash()
        return True

    watching.scope = watching.scope._replace(
        includes=finish_between_the_read_and_the_look_for_owners
    )
    assert watching.at(noon + 60) == []


def test_a_restarted_program_is_not_the_owner(lab, store, watch):
    store.start("run-1", ago(1), text())
    holder(lab, store)
    assert owner(watch, soon()) == "gone"


def test_a_reader_is_not_the_owner(lab, store, watch):
    store.start("run-1", soon() + 10, text())
    holder(lab, store, "reads")
    assert owner(watch, soon()) == "gone"


def test_our_own_reader_never_looks_like_a_writer(store):
    def written(db):
        db.execute("SELECT * FROM runs").fetchall()
        return list(system.written_files(os.getpid(), frozenset({"index.db"})))

    assert reading(str(store.path), written) == []
    with store.batch() as db:
        assert written(db)


def test_an_owner_that_lost_its_locks_is_alive_and_its_store_is_not_touched(lab, store, watch):
    store.start("run-1", soon() + 10, text())
    holder(lab, store, "loses its locks")

    assert locks.lock_holders(str(store.path)) == (None, None)
    assert owner(watch, soon()) == "alive"
    assert watch(action="cancel").holds(soon() + HOUR) == [("cancel", "store_unlocked")]


def test_a_stopped_owner_is_left_alone(lab, store, watch):
    process, noon = holder(lab, store).process, soon()
    store.start("run-1", noon, text())
    watching = watch(action="cancel")
    assert watching.holds(noon + HOUR) == [("cancel", "dry_run")]

    process.suspend()
    until(lambda: process.status() == "stopped")
    assert watching.holds(noon + HOUR) == [("cancel", "owner_stopped")]


def test_a_recorded_owner_that_lives_settles_it(lab, store, watch):
    idle = processes.process(lab.start("sleep", "600").popen.pid)
    store.start("run-1", soon(), text())

    record_owner(store, "run-1", idle.pid, idle.ticks)
    assert owner(watch, soon()) == "alive"
    record_owner(store, "an-earlier-run", idle.pid, idle.ticks)
    assert owner(watch, soon()) == "gone"


@sees_everyone
def test_a_recorded_owner_whose_pid_was_reused_is_gone_beside_another_holder(lab, store, watch):
    earliest = processes.process(holder(lab, store).popen.pid).ticks
    store.start("run-1", soon(), text())

    record_owner(store, "run-1", lab.start("sleep", "600").popen.pid, earliest - 1)
    assert owner(watch, soon()) == "gone"


@pytest.mark.parametrize("ticks", [None, 1])
def test_a_recorded_owner_with_no_start_time_that_we_know_is_alive_while_it_holds(
    lab, store, watch, ticks
):
    process = holder(lab, store)
    store.start("run-1", soon(), text())
    record_owner(store, "run-1", process.popen.pid, ticks)
    assert owner(watch, soon()) == "alive"


def test_an_owner_that_recorded_its_pid_in_a_container_is_known_by_its_start(lab, store, watch):
    inside = processes.process(holder(lab, store).popen.pid)
    store.start("run-1", soon(), text())

    record_owner(store, "run-1", 1, inside.ticks)
    assert owner(watch, soon()) == "alive"


def test_the_kernel_names_the_holder_that_has_held_longest(lab, store):
    first, second, _ = (holder(lab, store) for _ in range(3))
    assert locks.lock_holders(str(store.path)) == (first.popen.pid,) * 2
    first.crash()
    assert locks.lock_holders(str(store.path)) == (second.popen.pid,) * 2


@in_container
@pytest.mark.parametrize("how", ["writes", "loses its locks"])
def test_from_a_container_a_live_owner_is_never_gone(lab, store, how):
    store.start("run-1", ago(HOUR), text())
    process = holder(lab, store, how)
    command = (*CONTAINER, sys.executable, "-m", "watchdogd", "--scan", "--json")

    beside = lab.start(*command)
    assert (beside.status, beside.json["findings"][0]["owner"]) == (1, "unknown")
    process.crash()
    after = lab.start(*command)
    assert (after.status, after.json["findings"][0]["owner"]) == (1, "gone")
