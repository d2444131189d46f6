"""Every driver must say what it does with every action, and every hold must be in the table."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT
from watchdogd.core.deciding.holds import HOLDS, HoldCode


def test_every_hold_is_in_the_table():
    assert set(HOLDS) == set(HoldCode)


@pytest.mark.full
def test_an_action_that_the_drivers_do_not_handle_fails_mypy(tmp_path):
    shutil.copytree(ROOT / "watchdogd", tmp_path / "watchdogd")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    names = tmp_path / "watchdogd/core/facts/action_log.py"
    last = '    NUDGE = "nudge"\n'
    names.write_text(names.read_text().replace(last, f'{last}    REWIND = "rewind"\n'))

    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "watchdogd"], cwd=tmp_path, capture_output=True, text=True
    )

    errors = [line for line in checked.stdout.splitlines() if ": error:" in line]
    assert checked.returncode == 1 and all("ActionName.REWIND" in line for line in errors)
    files = [line.partition(":")[0].rpartition("/")[2] for line in errors]
    assert files.count("drivers.py") == 4 and {"table.py", "by_program.py"} <= set(files)
