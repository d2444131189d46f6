"""`watchdogd setup`, as on a Mac, with a stand-in for launchctl. tests/deployment has systemd."""

import os
import plistlib
import pty
import shlex
import subprocess
import sys
import tomllib
from contextlib import suppress

import pytest

from fixtures.lab import until
from tests.support import ROOT, records, says, snapshot
from watchdogd import config
from watchdogd.config.template import template
from watchdogd.modes.setup import config_file, files
from watchdogd.modes.setup.files import Verb
from watchdogd.modes.setup.launchd import Launchd
from watchdogd.system import FORCE_PORTABLE

CONFIG = ".config/watchdogd/config.toml"
PLIST = "Library/LaunchAgents/local.watchdogd.plist"
RECEIVER = 'urls = ["json://127.0.0.1:9"]\n'

# From launchd.plist(5), without those that it calls unsupported or says not to use.
LAUNCHD_KEYS = {
    **dict.fromkeys(("Label", "Program", "RootDirectory", "WorkingDirectory"), str),
    **dict.fromkeys(("StandardInPath", "StandardOutPath", "StandardErrorPath"), str),
    **dict.fromkeys(("Disabled", "RunAtLoad", "StartOnMount", "EnableTransactions"), bool),
    **dict.fromkeys(("ExitTimeOut", "ThrottleInterval", "StartInterval", "Umask"), int),
    **dict.fromkeys(("ProgramArguments", "WatchPaths", "QueueDirectories"), list),
    "KeepAlive": {"SuccessfulExit": bool, "Crashed": bool, "PathState": dict},
    "HardResourceLimits": dict.fromkeys(("Core", "CPU", "Data", "FileSize", "NumberOfFiles"), int),
}


@pytest.fixture
def mac(lab):
    (script := lab.workspace("bin") / "launchctl").write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, str(ROOT / "fixtures/launchctl.py")])} "$@"'
    )
    script.chmod(0o755)
    lab.env |= {"PATH": f"{script.parent}:{lab.env['PATH']}", FORCE_PORTABLE: "1"}
    return lab


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def on_terminal(lab, typed, *arguments):
    """Its exit status, and all that the terminal showed."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    child = subprocess.Popen(
        [sys.executable, "-m", "watchdogd", *arguments], env=lab.env, **streams
    )
    os.close(theirs)
    os.write(ours, typed.encode())
    shown = b""
    with open(ours, "rb", 0) as terminal, suppress(OSError):
        while more := terminal.read(4096):
            shown += more
    return child.wait(), shown.decode()


def test_the_plist_has_only_keys_that_launchd_documents():
    def assert_documented(job, documented):
        for key, value in job.items():
            if isinstance(documented[key], dict):
                assert_documented(value, documented[key])
            else:
                assert type(value) is documented[key], key

    command, service = ["/opt/a & b/watchdogd", "--config", "/<c>.toml"], Launchd()
    job = plistlib.loads(service.text(command).encode())

    assert_documented(job, LAUNCHD_KEYS)
    assert (job["ProgramArguments"], f"{job['Label']}.plist") == (command, service.file.name)


def test_the_printed_line_reaches_the_service_and_undo_leaves_only_the_ledger(mac):
    places = {"XDG_CONFIG_HOME": f"{mac.home}/my config", "XDG_STATE_HOME": f"{mac.home}/my state"}
    line = says(mac, "setup", "--for", "chat", **places).out.splitlines()[-1]
    assert "warning:" not in (mac.home / "Library/Logs/watchdogd.log").read_text()

    # Without those variables, as under cron.
    command = shlex.join(mac.command("error unauthenticated Authentication error"))
    program = mac.start("sh", "-c", line.replace("YOUR_COMMAND", command))
    assert (program.hears("waited"), program.status) == ("finished", 0)

    says(mac, "setup", "--undo", **places)
    left = {name for name in files_in(mac.home) if not name.startswith(".cursor/")}
    assert left == {"my state/watchdogd/ledger.db"}
    assert not (mac.home / "my config").exists()
    until(lambda: not mac.processes())


def test_on_a_terminal_it_asks_what_for_and_before_it_replaces_or_removes_a_file(mac):
    own = write(mac.home / CONFIG, 'policy.stuck = "cancel"\n')
    status, shown = on_terminal(mac, "batch\ny\n", "setup")
    assert status == 0, shown
    assert (mac.home / f"{CONFIG}.bak").read_text() == 'policy.stuck = "cancel"\n'
    assert says(mac, "status", "--json").json["policy"]["stuck"] == "resend"

    write(own, own.read_text() + RECEIVER)
    switched = says(mac, "setup", "--for", "chat").out
    assert "max_wait" in switched and RECEIVER.strip() not in switched
    assert len(mac.processes()) == 1

    assert "which you have edited" in says(mac, "setup", "--undo").out
    assert RECEIVER in own.read_text() and not (mac.home / PLIST).exists()
    assert on_terminal(mac, "y\n", "setup", "--undo")[0] == 0
    assert files_in(mac.home / ".config") == {"watchdogd/config.toml.bak"}


@pytest.mark.parametrize("name", [CONFIG, PLIST])
def test_a_file_of_the_users_own_stops_setup_and_outlasts_undo(mac, name):
    write(mac.home / name, 'poll = "1s"\n')
    before = snapshot(mac.home)

    assert "nothing was changed" in says(mac, "setup", "--for", "chat", statuses=(2,)).err
    assert "did not write" in says(mac, "setup", "--undo").out
    assert snapshot(mac.home) == before


def test_a_failing_check_is_shown_and_no_line_is_printed(mac):
    write(mac.home / ".cursor/projects/app/index.db", "not a database, " * 100)
    out = says(mac, "setup", "--for", "batch", statuses=(1,)).out
    assert "fail stores" in out and "YOUR_COMMAND" not in out


def test_nothing_is_written_in_a_dry_run_with_no_terminal_or_with_no_service_manager(lab):
    lab.env["PATH"] = str(lab.workspace("empty"))

    assert 'max_wait = "20s"' in says(lab, "setup", "--for", "chat", "--dry-run").out
    assert "--for chat or --for batch" in says(lab, "setup", statuses=(2,)).err
    assert "run --for batch --" in says(lab, "setup", "--for", "batch", statuses=(3,)).err
    assert snapshot(lab.home) == {}


@pytest.mark.parametrize("preset", ["chat", "batch"])
def test_the_written_config_has_the_settings_of_run_for(tmp_path, preset):
    change = config_file.change(tmp_path / "config.toml", preset)
    files.write(change.path, change.text)

    written = config.load(config.Flags(config=str(change.path)))

    assert written.general == config.load(config.Flags(preset=preset)).general
    assert written.notify.only_when_needed and change.path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("edit", "preset", "verb"),
    [
        (lambda chat: chat, "chat", Verb.KEEP),
        (lambda chat: chat, "batch", Verb.WRITE),
        (lambda chat: template(), "batch", Verb.WRITE),
        (lambda chat: chat.replace('"2m"', '"3m"'), "chat", Verb.KEEP),
        (lambda chat: chat.replace('"2m"', '"3m"'), "batch", Verb.REPLACE),
        (lambda chat: chat[chat.index("[policy]") :], "batch", Verb.KEEP),
        (lambda chat: chat[chat.index("[policy]") :], "chat", Verb.REPLACE),
    ],
)
def test_what_becomes_of_a_config_that_is_there(tmp_path, edit, preset, verb):
    path = tmp_path / "config.toml"
    write(path, edit(config_file.change(path, "chat").text))
    assert config_file.change(path, preset).verb is verb


def test_changing_the_preset_keeps_the_lines_that_a_person_added(tmp_path):
    path = tmp_path / "config.toml"
    write(path, config_file.change(path, "chat").text + RECEIVER)

    change = config_file.change(path, "batch")

    assert change.verb is Verb.WRITE and not files.is_unedited(change.text)
    assert tomllib.loads(change.text).keys() == {"policy", "notify"} and RECEIVER in change.text
    write(path, change.text + "[budgets]\nidle = '15m'\n")
    assert config_file.change(path, "chat").verb is Verb.REPLACE


def test_undo_keeps_the_record_that_stops_a_failed_job_from_being_resent(mac):
    says(mac, "setup", "--for", "chat")
    mac.attach()
    assert mac.program("error unauthenticated Invalid API key").status == 0

    says(mac, "setup", "--undo")

    assert [each["state"] for each in records(mac)] == ["passed_on"]
