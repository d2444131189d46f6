"""`watchdogd setup`, under a real systemd."""

import json
import shlex

import pytest
from machine import CONFIG, HOME, UID, Unit
from rig import DEADLINE, until

EARLY = 120
"""`budgets.early` of the preset chat. The test changes no setting, so it waits that long."""


def in_home(machine):
    """Every file and folder, but for the program's own."""
    listed = machine.user("find", ".", "-mindepth", "1", "-printf", "%P\n").stdout.splitlines()
    return {name for name in listed if name.split("/")[0] not in ("app", ".cursor")}


def service(machine, field):
    command = ("systemctl", "--user", "show", "--value", "-p", field, "watchdogd")
    return machine.user(*command).stdout.strip()


def settings_of(machine, *flags):
    """What the running service uses, as `doctor` tells it."""
    checks = json.loads(machine.user("watchdogd", "doctor", "--json", *flags).stdout)["checks"]
    assert [each for each in checks if each["status"] != "ok" and each["name"] != "owners"] == []
    return checks[0]["detail"]


@pytest.mark.timeout(EARLY + 240)
def test_setup_and_its_line_bring_a_hung_program_through_and_undo_leaves_the_ledger(machine):
    machine.log_in()
    fresh = in_home(machine)

    printed = machine.user("watchdogd", "setup", "--for", "chat").stdout

    assert "running daemon's" in settings_of(machine)
    assert service(machine, "UnitFileState") == "enabled"
    # This machine has no polkit, so only root can turn lingering on.
    assert f"sudo loginctl enable-linger {UID}" in printed
    *line, placeholder = shlex.split(printed.splitlines()[-1])
    assert placeholder == "YOUR_COMMAND"

    program = machine.program("stuck-edit", prefix=line).hangs()
    until(lambda: '"waited"' in program.output(), machine.journal, EARLY + DEADLINE)
    assert program.says("waited") == "finished"
    assert machine.actions()[program.says("run"), "resend"]["via"] == "program"
    assert "warning:" not in machine.journal("--identifier", "watchdogd")

    until(lambda: not machine.root("systemctl", "list-units", "-q", "program-*").stdout)
    machine.user("watchdogd", "setup", "--undo")
    folders = {".local", ".local/state", ".local/state/watchdogd"}
    assert in_home(machine) == fresh | folders | {".local/state/watchdogd/ledger.db"}
    assert (service(machine, "LoadState"), service(machine, "MainPID")) == ("not-found", "0")
    assert machine.history()


def test_setup_takes_over_from_init_and_can_be_run_again_for_another_preset(machine):
    machine.user("watchdogd", "init", "config")
    Unit(machine, "user").enable()

    for preset in ("chat", "chat", "batch"):
        machine.user("watchdogd", "setup", "--for", preset)

    assert "--state-dir" in service(machine, "ExecStart")
    assert service(machine, "NeedDaemonReload") == "no"
    assert "max_wait" not in machine.user("cat", CONFIG).stdout
    assert "running daemon's" in settings_of(machine)


def test_the_service_uses_the_folders_of_this_shell_whatever_their_names(machine):
    machine.log_in()
    config, state = f"{HOME}/my config", f'{HOME}/100% of $HOME\'s "state"'
    setup = ("env", f"XDG_CONFIG_HOME={config}", f"XDG_STATE_HOME={state}", "watchdogd", "setup")
    fresh = in_home(machine)

    line = shlex.split(machine.user(*setup, "--for", "batch").stdout.splitlines()[-1])

    assert line[2:4] == ["--state-dir", f"{state}/watchdogd"]
    assert settings_of(machine, *line[2:4]).startswith(f"{config}/watchdogd/config.toml")
    machine.user(*setup, "--undo")
    assert service(machine, "LoadState") == "not-found"
    assert {name for name in in_home(machine) - fresh if not name.startswith("100%")} == set()


def test_a_service_that_cannot_start_is_an_error_and_can_be_undone(machine):
    setup = ("watchdogd", "setup", "--for", "chat")
    refused = machine.user(*setup, check=False)
    assert refused.returncode == 3 and "run --for chat" in refused.stderr

    machine.log_in()
    drop_in = f"{HOME}/.config/systemd/user/watchdogd.service.d/mine.conf"
    machine.write(drop_in, "[Service]\nEnvironment=WATCHDOGD_POLL=never\n")
    failed = machine.user(*setup, check=False)
    assert failed.returncode == 3 and "journalctl --user -u watchdogd" in failed.stderr

    machine.user("watchdogd", "setup", "--undo")
    assert machine.user("find", f"{HOME}/.config", "!", "-type", "d").stdout == f"{drop_in}\n"
    assert service(machine, "ActiveState") == "inactive"


def test_undo_turns_lingering_off_only_if_setup_turned_it_on_and_nothing_else_needs_it(machine):
    def as_root(*command):
        return machine.root("env", "HOME=/root", "XDG_RUNTIME_DIR=/run/user/0", *command).stdout

    def lingers_after_undo():
        machine.root("systemctl", "start", "user@0")
        for _ in range(2):
            as_root("watchdogd", "setup", "--for", "batch")
        assert machine.root("ls", "/var/lib/systemd/linger").stdout == "root\n"
        as_root("watchdogd", "setup", "--undo")
        return bool(machine.root("ls", "/var/lib/systemd/linger").stdout)

    other = "/root/.config/systemd/user/other.service"
    machine.write(other, "[Service]\nExecStart=true\n[Install]\nWantedBy=default.target\n")
    machine.root("systemctl", "start", "user@0")
    as_root("systemctl", "--user", "enable", "other")
    assert lingers_after_undo()

    as_root("systemctl", "--user", "disable", "other")
    assert lingers_after_undo()

    machine.root("loginctl", "disable-linger", "root")
    until(lambda: machine.root("systemctl", "is-active", "user@0", check=False).returncode)
    assert not lingers_after_undo()
