"""The portable way, which macOS takes, forced on Linux. `scripts/test-portable` runs much more."""

import re
import socket
import sys

import pytest

from fixtures.builder import text
from fixtures.lab import until
from tests.support import ROOT, holder, keyless_daemon, records, says, scan, soon
from watchdogd.owners.attached import sockets
from watchdogd.system import FORCE_PORTABLE

FLAKY_PSUTIL = """
import itertools, psutil
def flaky(name, error):
    real, calls = getattr(psutil.Process, name), itertools.count()
    def method(self):
        if next(calls) % 2 == 0:
            raise error("as on macOS")
        return real(self)
    setattr(psutil.Process, name, method)
flaky("environ", SystemError), flaky("cmdline", SystemError), flaky("open_files", RuntimeError)
"""
CLOCK_IS_SET = """
import psutil, sys
from watchdogd.owners import processes
before = processes.process(int(sys.argv[1]))
real = psutil.Process.create_time
psutil.Process.create_time = lambda self: real(self) + 3600
after = processes.still(before)
print(after is not None and after.started_at == before.started_at)
"""


@pytest.fixture
def lab(lab):
    lab.env[FORCE_PORTABLE] = "1"
    return lab


def test_only_the_module_for_linux_names_proc():
    sources = [*(ROOT / "watchdogd").rglob("*.py"), *(ROOT / "attach").rglob("*.ts")]
    naming = [
        file for file in sources if re.search(r"/proc\b|(sys|process)\.platform", file.read_text())
    ]
    assert {file.parent.name if file.suffix == ".py" else file.stem for file in naming} == {
        "system"
    }


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
def test_the_switch_forbids_proc_to_our_own_code(lab):
    using = lab.start(sys.executable, "-c", "from watchdogd.system import linux; linux.all_pids()")
    assert using.status == 1 and "used /proc" in using.err


def test_a_socket_with_a_long_path_is_reached(lab):
    lab.env["WATCHDOGD_STATE_DIR"] = str(lab.workspace("x" * 120))
    lab.attach()
    keyless_daemon(lab)
    assert lab.program("stuck-edit").hears("waited") == "finished"


def test_run_survives_the_errors_that_psutil_raises_now_and_then(lab):
    (lab.workspace("site") / "sitecustomize.py").write_text(FLAKY_PSUTIL)
    flags = ("--attach", "--action", "resend", "--idle", "3s")

    running = says(
        lab, "run", *flags, "--", *lab.command("stuck-edit"), PYTHONPATH=str(lab.root / "site")
    )

    assert {"waited": "finished"} in running.said


def test_a_process_is_the_same_after_psutil_has_moved_its_start_time(lab, store):
    owner = holder(lab, store)
    asking = lab.start(sys.executable, "-c", CLOCK_IS_SET, owner.popen.pid)
    assert (asking.status, asking.out) == (0, "True\n"), str(asking)


def test_an_owner_is_found_and_so_is_its_death(lab, store):
    owner = holder(lab, store)
    store.start("run-1", soon(), text())
    assert scan(lab, "--all").json["healthy"][0]["owner"] == "alive"
    owner.crash()
    assert scan(lab, "--all").json["healthy"][0]["owner"] == "gone"


def test_a_socket_that_refuses_does_not_prove_that_a_living_program_has_ended(lab):
    lab.attach()
    program = lab.hung()
    until(lambda: records(lab))
    for process in program.family():
        process.suspend()
    [own] = (lab.state / "attached").glob("program-*.sock")
    own.unlink()
    with socket.socket(socket.AF_UNIX) as full, sockets.address(str(own.parent), own.name) as path:
        full.bind(path)

    assert says(lab, "explain", program.run_id, "--json").json["run"]["owner"] == "alive"
    assert "attached, but does not answer" in " ".join(
        says(lab, "explain", program.run_id).out.split()
    )
