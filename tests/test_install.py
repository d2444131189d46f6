"""The package as users get it, away from this checkout."""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT

PACKAGED = ["watchdogd", "systemd", "pyproject.toml", "README.md", "fixtures"]


def run(*command, **how):
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, **how)


@pytest.mark.timeout(500)
@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_finds_the_recorded_stuck_runs(lab, source):
    copy, bin_dir = lab.root / "copy", lab.root / "venv/bin"
    shutil.copytree(
        ROOT,
        copy,
        symlinks=True,
        ignore=lambda at, names: [
            name
            for name in names
            if name == "__pycache__" or (at == str(ROOT) and name not in PACKAGED)
        ],
    )
    run(sys.executable, "-m", "venv", "--without-pip", bin_dir.parent)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", lab.root, copy)
        [wanted] = lab.root.glob("*.whl")
        names = zipfile.ZipFile(wanted).namelist()
        assert {name.partition("/")[0].partition("-")[0] for name in names} == {"watchdogd"}
    else:
        run("git", "init", cwd=copy)
        run("git", "add", ".", cwd=copy)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@localhost",
            "commit",
            "-m.",
            cwd=copy,
        )
        wanted = f"git+{copy.as_uri()}"
    pip = (sys.executable, "-m", "pip", "--python", bin_dir / "python")
    run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", wanted)
    shutil.copytree(ROOT / "fixtures", lab.root / "fixtures")
    shutil.rmtree(copy)

    done = lab.start(bin_dir / "watchdogd", "--scan", "--store", "fixtures", "--json")

    assert done.status == 1
    found = {
        f["workspace"].rpartition("/")[2] for f in done.json["findings"] if f["kind"] == "stuck_run"
    }
    assert found >= {"stuck-edit", "stuck-edit-md5", "silent", "unfinished-answer", "no-output"}
    for what in (["config"], ["systemd", "--timer"], ["guard"], ["guard", "g.mjs"]):
        assert lab.start(bin_dir / "watchdogd", "init", *what).status == 0
    cancelled = lab.start(
        bin_dir / "watchdogd", "--scan", "--store", "fixtures/stores/silent", "--action", "cancel"
    )
    assert cancelled.status == 0 and "Cancelled. " in cancelled.out
    shutil.rmtree(bin_dir.parent)


def test_no_floor_is_below_what_another_dependency_needs():
    floors = {}
    for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        wanted = Requirement(line)
        floors[wanted.name] = next(s.version for s in wanted.specifier if s.operator == ">=")
    needs = [Requirement(line) for name in floors for line in metadata.requires(name) or ()]
    shared = [need for need in needs if need.name in floors and not need.marker]

    assert shared and [need for need in shared if floors[need.name] not in need.specifier] == []
