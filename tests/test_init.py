import sys

import pytest

from tests.support import ROOT


def init(lab, *arguments):
    done = lab.watchdogd("init", *arguments)
    assert done.status == 0, str(done)
    return done.out


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        (["config"], ["home/.config/watchdogd/config.toml"]),
        (["attach"], ["attach.cjs"]),
        (["attach", "lib/preload.js"], ["lib/preload.cjs"]),
        (["guard"], ["guard.py"]),
        (["guard", "src/watch.ts"], ["src/watch.mjs", "src/watch.d.mts"]),
        (["guard", "--lang", "JavaScript"], ["guard.mjs", "guard.d.mts"]),
        (["systemd"], ["home/.config/systemd/user/watchdogd.service"]),
        (
            ["systemd", "units", "--system", "--timer"],
            ["units/watchdogd-scan@.service", "units/watchdogd-scan@.timer"],
        ),
    ],
)
def test_init_writes_its_files_and_never_overwrites_one(lab, arguments, files):
    init(lab, *arguments)
    assert {path for path in lab.root.rglob("*") if path.is_file()} == {lab.root / f for f in files}
    (last := lab.root / files[-1]).write_text("mine")

    again = lab.watchdogd("init", *arguments)

    assert again.status == 2 and "exists" in again.err and last.read_text() == "mine"


def test_the_written_config_is_the_one_that_is_read(lab):
    init(lab, "config")
    with open(lab.home / ".config/watchdogd/config.toml", "a") as file:
        file.write("oops = 1\n")
    done = lab.watchdogd("--scan")
    assert done.status == 2 and "a mistake" in done.err and "oops" in done.err


def test_a_unit_has_the_installed_path_and_comes_with_its_commands(lab):
    assert f"\nExecStart={sys.prefix}/bin/watchdogd" in init(lab, "systemd", "-")
    assert "systemctl --user enable --now watchdogd.service" in init(lab, "systemd")
    assert "systemctl enable --now watchdogd@USER.service" in init(
        lab, "systemd", "units", "--system"
    )


def test_the_written_guard_works_with_nothing_installed(lab):
    assert init(lab, "guard", "-") == (ROOT / "watchdogd/guard.py").read_text()
    init(lab, "guard")
    assert lab.start(sys.executable, "-S", "-c", "from guard import guard, send").status == 0
