"""The shipped units, under a real systemd."""

import pytest
from machine import CONFIG, HOME, UID, WORKSPACE, Unit
from rig import API_KEY, PYTHON, ROOT

QUICK = 'poll = "0.3s"\nbudgets.orphaned = "1s"\n'
RESEND = QUICK + 'policy.stuck = "resend"\n'
both_scopes = pytest.mark.parametrize("scope", ["system", "user"])

# Holds a write lease on a new store, so that any other process's open() of it blocks.
BLOCK_A_STORE = """
import fcntl, os, shutil, signal
signal.signal(signal.SIGIO, signal.SIG_IGN)
os.mkdir("new")
shutil.copyfile("/fixtures/stores/finish/index.db", "new/index.db")
fcntl.fcntl(os.open("new/index.db", os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
os.makedirs(".cursor/projects", exist_ok=True)
os.rename("new", ".cursor/projects/blocked")
signal.pause()
"""


def crashed(machine):
    program = machine.program("stuck-edit").hangs()
    program.crash()
    return program


def test_systemd_analyze_has_nothing_to_say_of_any_unit_in_the_wheel(machine):
    machine.root("systemctl", "start", f"user@{UID}")
    for flags in ([], ["--timer"], ["--system"], ["--system", "--timer"]):
        machine.user("watchdogd", "init", "systemd", "units", *flags)
    names = machine.user("ls", "units").stdout.split()
    assert sorted(names) == sorted(path.name for path in (ROOT / "systemd").iterdir())

    def verify(name):
        scope = "--system" if "@" in name else "--user"
        path = f"units/{name.replace('@', '@runner')}"
        done = machine.user("systemd-analyze", scope, "verify", path, check=False)
        return done.returncode, done.stdout + done.stderr

    assert {name: verify(name) for name in names} == dict.fromkeys(names, (0, ""))
    machine.user("sed", "-i", "s/^WatchdogSec/WatchdogSecs/", "units/watchdogd.service")
    assert "WatchdogSecs" in verify("watchdogd.service")[1]


@both_scopes
def test_the_unit_starts_with_no_config_key_or_store_and_cancels_once_told_to(machine, scope):
    unit = Unit(machine, scope).enable()
    assert unit.show("StatusText") == "0 stores, 0 active runs, 0 problems"
    machine.user("watchdogd", "health")
    pid = unit.show("MainPID")

    # The config is unchanged, so only the signal can cause this reload.
    unit.control("reload")
    unit.logs("Reloaded the config")

    machine.write(CONFIG, QUICK + 'policy.stuck = "cancel"')
    program = crashed(machine)
    unit.does("cancel", program.says("run"))
    assert machine.program("finish", resume=program.says("agent")).says("waited") == "finished"
    assert unit.show("MainPID") == pid

    unit.control("stop")
    assert (unit.show("Result"), unit.show("ExecMainStatus")) == ("success", "0")
    assert machine.user("watchdogd", "health", check=False).returncode == 1


@both_scopes
def test_the_unit_resends_a_crashed_run_with_the_key_from_its_credential(machine, scope):
    machine.write(CONFIG, RESEND + 'resend.tools = ["raed"]')
    unit = Unit(machine, scope).enable(check=False)
    # A unit that is to be restarted is `activating`, never `failed`.
    unit.until(lambda: unit.show("ActiveState") == "failed")
    assert (unit.show("ExecMainStatus"), unit.show("NRestarts")) == ("2", "0")
    unit.logs("raed")

    machine.write(CONFIG, RESEND + 'resend.tools = ["read"]')
    machine.write(unit.key_file, API_KEY + "\n", mode="600")
    unit.control("start")
    program = crashed(machine)

    unit.does("cancel", program.says("run"))
    assert unit.does("resend", program.says("run"))["new_run_status"] == "FINISHED"
    assert machine.backend.turns[-1]["agent"] == program.says("agent")
    assert machine.backend.turns[-1]["checkpoint_notes"] == ["read README.md"]
    assert API_KEY not in unit.log()


@both_scopes
def test_with_no_key_the_unit_has_an_attached_program_go_on(machine, scope):
    machine.write(CONFIG, RESEND + 'budgets.idle = "3s"')
    unit = Unit(machine, scope).enable()

    program = machine.program("stuck-edit", prefix=("/opt/watchdogd/bin/watchdogd", "attach", "--"))

    assert program.says("waited") == "finished"
    assert unit.does("resend", program.says("run"))["via"] == "program"


def resending_a_shell(machine, scope, config=""):
    machine.write(CONFIG, RESEND + 'resend.tools = "all"\n' + config)
    machine.backend.default_play = "shell echo resumed > notes.txt"
    unit = Unit(machine, scope)
    machine.write(unit.key_file, API_KEY, mode="600")
    return unit


@both_scopes
def test_a_resent_agent_changes_its_workspace_once_the_unit_allows_it(machine, scope):
    unit = resending_a_shell(machine, scope).enable()
    program = crashed(machine)
    if scope == "system":
        unit.logs("The workspace is read-only here")
        unit.loosen("ReadWritePaths")
        unit.reread().control("restart")

    unit.does("resend", program.says("run"))
    assert machine.user("cat", f"{WORKSPACE}/notes.txt").stdout == "resumed\n"


@both_scopes
def test_the_sdks_own_sandbox_works_with_the_lines_that_the_unit_offers(machine, scope):
    unit = resending_a_shell(machine, scope, "resend.sandbox = true")
    unit.loosen("ReadWritePaths", "Restrict[A-Za-z]+", "SystemCallFilter")

    unit.enable().does("resend", crashed(machine).says("run"))
    assert machine.user("cat", f"{WORKSPACE}/notes.txt").stdout == "resumed\n"


def test_the_system_unit_can_write_only_the_stores_and_its_state(machine):
    unit = Unit(machine, "system").enable()
    ours = [f"{HOME}/.cursor/projects", f"{HOME}/.local/state/watchdogd"]
    others = [HOME, f"{HOME}/.cursor", "/srv"]
    machine.root("chown", "runner", "/srv")

    def writable(root):
        tried = {f: machine.user("touch", f"{root}{f}/new", check=False) for f in ours + others}
        return [folder for folder, done in tried.items() if done.returncode == 0]

    assert writable("") == ours + others
    assert writable(f"/proc/{unit.show('MainPID')}/root") == ours


@both_scopes
def test_the_unit_ends_a_program_that_stays_blocked(machine, scope):
    policy = 'policy = { stuck = "cancel", blocked_owner = "terminate" }'
    machine.write(CONFIG, QUICK + 'budgets.idle = "3s"\n' + policy)
    unit = Unit(machine, scope).enable()
    program = machine.program("stuck-edit").hangs()

    unit.does("terminate", program.says("run"))
    assert program.says("raised").startswith("NetworkError")


def test_stopping_the_unit_cancels_its_resent_run_and_the_next_start_resends_it(machine):
    machine.write(CONFIG, RESEND + 'resend.tools = ["read"]')
    unit = Unit(machine, "system")
    machine.write(unit.key_file, API_KEY, mode="600")
    program = machine.program("stuck-edit").hangs()
    machine.backend.queued[program.says("agent")].append("silent")
    program.crash()
    unit.enable().until(lambda: machine.backend.turns[-1]["play"] == "silent")

    unit.control("stop")
    resent = unit.does("resend", program.says("run"))
    assert (unit.show("Result"), resent["new_run_status"]) == ("success", "CANCELLED")

    unit.control("start")
    assert unit.does("resend", resent["new_run_id"])["new_run_status"] == "FINISHED"


@both_scopes
def test_the_unit_is_restarted_when_its_sweeps_hang_and_not_before(machine, scope):
    unit = Unit(machine, scope)
    machine.user("mkdir", "-p", ".cursor/projects")
    unit.enable()
    assert unit.show("WatchdogUSec") == "2min"
    unit.override("sooner", "WatchdogSec=8s", "RestartSec=1s")
    unit.reread().control("restart")
    pid, started = unit.show("MainPID"), int(unit.show("ActiveEnterTimestampMonotonic"))
    unit.until(lambda: int(unit.show("WatchdogTimestampMonotonic")) > started + 10e6)
    assert (unit.show("MainPID"), unit.show("NRestarts")) == (pid, "0")

    machine.spawn("blocker", HOME, PYTHON, "-c", BLOCK_A_STORE)
    unit.until(lambda: "Failed with result 'watchdog'" in machine.journal())
    unit.logs("in _sweep")

    machine.root("systemctl", "stop", "blocker")
    unit.until(lambda: unit.show("StatusText") == "1 store, 0 active runs, 0 problems")
    assert unit.show("ActiveState") == "active"
    assert unit.show("MainPID") != pid


@both_scopes
def test_the_unit_has_not_started_while_its_first_sweep_hangs(machine, scope):
    unit = Unit(machine, scope)
    unit.override("sooner", "TimeoutStartSec=10s", "Restart=no")
    machine.spawn("blocker", HOME, PYTHON, "-c", BLOCK_A_STORE)
    blocked = f"{HOME}/.cursor/projects/blocked"
    unit.until(lambda: machine.user("test", "-d", blocked, check=False).returncode == 0)

    unit.enable(check=False)
    assert (unit.show("ActiveState"), unit.show("Result")) == ("failed", "timeout")
    unit.logs("in _sweep")

    machine.root("systemctl", "stop", "blocker")
    unit.control("start")
    assert machine.user("watchdogd", "status", check=False).returncode == 0


@both_scopes
def test_the_timer_scans_again_and_again_and_a_standing_problem_is_no_failure(machine, scope):
    machine.write(CONFIG, 'budgets.orphaned = "0.1s"')
    program = crashed(machine)
    unit = Unit(machine, scope, timer=True)
    unit.override("sooner", "OnUnitInactiveSec=1s", section="Timer")
    unit.enable()

    unit.until(lambda: machine.journal().count(f"Finished {unit.name}") >= 2)
    assert [(e["event"], e["finding"]["run_id"]) for e in machine.history()] == [
        ("found", program.says("run"))
    ]

    machine.write(unit.key_file, API_KEY, mode="600")
    machine.write(CONFIG, RESEND + 'resend.tools = ["read"]')
    assert unit.does("resend", program.says("run"))["new_run_status"] == "FINISHED"
