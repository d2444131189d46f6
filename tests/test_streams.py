"""A stdout or stderr that is closed, full or non-blocking."""

import json
import os
import select
import subprocess
import sys

import pytest

from fixtures.lab import until
from tests.support import ago, stuck_store, sweeps


@pytest.mark.parametrize("redirect", [">&-", ">/dev/full", "| true", "<&- >&- 2>&-"])
def test_a_closed_stdout_stops_nothing(lab, redirect):
    store = stuck_store(lab, "a")
    watching = lab.start("sh", "-c", f"{sys.executable} -m watchdogd --set poll=0.1 {redirect}")
    sweeps(lab)
    store.end("run-a", ago(0), "CANCELLED")

    def history():
        done = lab.watchdogd("history", "--json")
        return done.status == 0 and [event["event"] for event in done.json["events"]]

    until(lambda: history() == ["found", "resolved"])
    assert watching.alive and "Traceback" not in watching.err


def test_a_scan_into_a_closed_pipe_keeps_its_status(lab):
    stuck_store(lab, "a")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        command = [sys.executable, "-m", "watchdogd", "--scan"]
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, env=lab.env)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("stream", "command"),
    [("stdout", ("--scan", "--json")), ("stderr", ("run", "--", "x" * 100_000))],
)
def test_nothing_is_lost_to_a_full_pipe_that_a_program_has_made_non_blocking(lab, stream, command):
    for number in range(100):
        stuck_store(lab, str(number))
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    writing = subprocess.Popen(
        [sys.executable, "-m", "watchdogd", *command], env=lab.env, **{stream: writer}
    )

    until(lambda: not select.select([], [writer], [], 0)[1], "The pipe never filled.")
    os.close(writer)
    with open(reader) as pipe:
        written = pipe.read()

    writing.wait()
    if stream == "stdout":
        assert len(json.loads(written)["findings"]) == 100
    else:
        assert command[-1] in written
