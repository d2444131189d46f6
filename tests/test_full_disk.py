"""A ledger that cannot be written is told of by its real cause, and never called damaged."""

import shutil
import subprocess
import sys

import pytest

from fixtures.builder import text
from tests.support import HOUR, ago, scan, unprivileged

MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]
WATCHDOGD = f"{sys.executable} -m watchdogd"
needs_mounts = pytest.mark.skipif(
    not shutil.which("unshare")
    or subprocess.run([*MOUNTS, "true"], capture_output=True).returncode,
    reason="this machine allows no mount namespace",
)


def on_a_small_disk(lab, script):
    """It runs with the state folder, `$0`, on a file system of its own that has a ledger."""
    lab.state.mkdir(parents=True)
    start = f"""mount -t tmpfs -o size=256k,nr_inodes=20 none "$0" || exit 9
        {WATCHDOGD} --scan --record --workspace /none >/dev/null"""
    return lab.start(*MOUNTS, "sh", "-c", f"{start}\n{script}", lab.state)


@needs_mounts
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ('cat /dev/zero >"$0/filler"', "the disk is full"),
        ('for n in $(seq 20); do touch "$0/$n"; done', "the disk is full"),
        ('mount -o remount,ro,bind "$0"', "the file system is read-only"),
        ("ulimit -f 1", "a limit on the size of files"),
    ],
    ids=["no space", "no inodes", "read-only", "size limit"],
)
def test_a_finding_that_cannot_be_recorded_names_the_cause(lab, store, fault, cause):
    store.start("run-1", ago(HOUR), text())

    # Through pipes, to which no limit on the size of files applies.
    done = on_a_small_disk(lab, f"({fault} 2>&-; {WATCHDOGD} --scan --record) 2>&1 | cat")

    assert done.status == 0 and f"cannot be used: {cause}" in done.out, str(done)
    assert "damaged" not in done.out and "run-1" in done.out


@pytest.mark.parametrize("locked", ["", "ledger.db"], ids=["folder", "file"])
def test_a_ledger_that_is_not_ours_to_write_is_a_matter_of_permission(lab, store, locked):
    scan(lab, "--record")
    (lab.state / locked).chmod(0o500)

    done = lab.start(*unprivileged(), *WATCHDOGD.split(), "pause")

    assert done.status == 3 and "cannot be used: permission is denied" in done.err, str(done)


@needs_mounts
def test_health_status_and_doctor_name_a_full_disk_and_so_does_a_store_that_needs_a_copy(
    lab, store
):
    store.path.with_name("index.db-wal").write_bytes(bytes(8192))
    script = f"""cat /dev/zero >"$0/filler" 2>&-
        {WATCHDOGD} health; {WATCHDOGD} status; {WATCHDOGD} doctor
        truncate -s -8k "$0/filler"; TMPDIR="$0" {WATCHDOGD} --scan"""

    done = on_a_small_disk(lab, script)

    assert done.status == 3, str(done)
    said = " ".join((done.out + done.err).split())
    for lead in (f"sweeps in {lab.state}:", "be written:", "not writable:", f"{lab.state}, and"):
        assert f"{lead} the disk is full" in said, said
