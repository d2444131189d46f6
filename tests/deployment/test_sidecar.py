"""The image, beside real SDK programs in other containers."""

import json

import pytest
from pod import PROGRAM, SIDECAR, UID
from rig import API_KEY, IMAGE, json_lines, run, until

OPEN_WITHOUT_LOCKS = """
import glob, os, signal
(store,) = glob.glob(os.path.expanduser("~/.cursor/projects/*/*/*/index.db"))
held = os.open(store, os.O_RDWR)
print("open", flush=True)
signal.pause()
"""
# Far longer than any test, so that only `orphaned` can make a finding.
ONLY_ORPHANS = ("--idle", "1h", "--set", "budgets.orphaned=0.5s")


def test_it_starts_before_the_store_and_reports_from_a_read_only_volume(pod):
    sidecar = pod.sidecar("--action", "report", "--idle", "2s", read_only=["stores"])
    assert sidecar.metric("stores") == 0

    program = pod.program("stuck-edit").hangs()

    finding = sidecar.hears("found")
    assert (finding["kind"], finding["run_id"]) == ("stuck_run", program.says("run"))
    assert [call["name"] for call in finding["open_calls"]] == ["edit"]


def test_it_says_why_it_cannot_cancel_on_a_read_only_volume(pod):
    pod.program("stuck-edit").hangs().crash()
    sidecar = pod.sidecar(*ONLY_ORPHANS, read_only=["stores"])

    (action,) = sidecar.hears("found")["actions"]
    assert (action["name"], action["hold"]) == ("cancel", "read_only")


def test_its_cancel_releases_a_guarded_program_in_another_container(pod):
    sidecar = pod.sidecar("--action", "cancel", "--idle", "3s")
    program = pod.program("stuck-edit", use="guard").hangs()

    assert program.says("waited") == "cancelled"
    (action,) = sidecar.hears("acted")["actions"]
    assert (action["name"], action["outcome"]) == ("cancel", "done")


@pytest.mark.parametrize(
    "play", ["stuck-edit", "silent", "unfinished-answer", "no-output", "bidi-deadline"]
)
def test_with_no_key_it_has_an_attached_program_in_another_container_go_on(pod, backend, play):
    pod.attach()
    backend.default_play = "use-tool lookup"
    idle = "10m" if play == "bidi-deadline" else "3s"
    sidecar = pod.sidecar("--idle", idle, "--set", "budgets.first_output=10s")

    program = pod.program(play, tools=["read", "edit", "mcp"], custom=True)

    assert program.says("waited") == "finished" and program.says("looked_up")
    statuses = [
        line["status"] for line in json_lines(program.output()) if line.get("type") == "status"
    ]
    assert [status for status in statuses if status != "RUNNING"] == ["FINISHED"]
    first, again = backend.turns[0], backend.turns[-1]
    had_checkpoint = play not in ("unfinished-answer", "no-output")
    assert again["checkpoint_notes"] == ["read README.md"] * had_checkpoint
    assert again["tool_headers"] == first["tool_headers"] != {}
    sidecar.until(lambda: sidecar.metric('resent_runs_total{status="finished"}'))
    explained = sidecar.container.exec("watchdogd", "explain", "--json", program.says("run"))
    link, _ = json.loads(explained.stdout)["chain"]
    steps = ["resend"] if play == "bidi-deadline" else ["cancel", "resend"]
    assert [(each["name"], each["via"]) for each in link["actions"]] == [
        (s, "program") for s in steps
    ]


def test_an_attached_program_that_restarts_in_its_container_can_send_at_once(pod):
    pod.attach()
    pod.sidecar("--set", "budgets.orphaned=1h")
    (program := pod.program("stuck-edit").hangs()).crash()

    assert pod.program("finish", resume=program.says("agent")).says("waited") == "finished"


def test_a_live_program_in_another_pid_namespace_is_gone_only_once_it_is_killed(pod):
    sidecar = pod.sidecar(*ONLY_ORPHANS)
    program = pod.program("stuck-edit").hangs()
    sidecar.until(lambda: sidecar.metric("longest_silence_seconds") > 3)
    sidecar.sweeps(5)
    assert sidecar.events("found") == []

    program.crash()

    assert sidecar.hears("found")["owner"] == "gone"
    sidecar.hears("resolved")
    assert pod.program("finish", resume=program.says("agent")).says("waited") == "finished"


@pytest.mark.parametrize("read_only", [[], ["stores"]], ids=["writable", "read-only"])
def test_so_is_a_process_that_has_the_store_open_without_its_locks(pod, read_only):
    program = pod.program("stuck-edit").hangs()
    holder = pod.beside("-c", OPEN_WITHOUT_LOCKS)
    until(lambda: "open\n" in holder.log(), holder.log)
    program.crash()
    sidecar = pod.sidecar(*ONLY_ORPHANS, read_only=read_only)
    sidecar.until(lambda: sidecar.metric("longest_silence_seconds") > 3)
    sidecar.sweeps(5)
    assert sidecar.events("found") == []

    holder.kill()

    assert sidecar.hears("found")["owner"] == "gone"


def test_it_runs_unprivileged_passes_its_health_check_and_stops_on_sigterm(pod):
    container = pod.sidecar().container
    status = container.exec("cat", "/proc/1/status").stdout
    assert f"Uid:\t{UID}\t" in status
    assert "CapBnd:\t0000000000000000" in status
    assert "Read-only" in container.exec("touch", "/home/watchdogd/new", check=False).stderr

    assert run("podman", "healthcheck", "run", container.name).returncode == 0
    assert container.stop() == 0
    assert "Stopped." in container.log()


def test_its_health_check_fails_where_no_daemon_sweeps(containers):
    idle = containers("--entrypoint=sleep", IMAGE, "infinity")

    assert run("podman", "healthcheck", "run", idle.name, check=False).stdout == "unhealthy\n"


def test_it_reaps_orphans(pod):
    container = pod.sidecar().container
    orphan = container.exec("sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!").stdout.strip()
    assert "PPid:\t1\n" in container.exec("cat", f"/proc/{orphan}/status").stdout

    container.exec("sh", "-c", f"kill {orphan}")

    until(lambda: container.exec("test", "-e", f"/proc/{orphan}", check=False).returncode)


def test_it_resends_once_it_has_the_workspace_and_a_key(pod, backend):
    pod.program("stuck-edit").hangs().crash()
    backend.default_play = "shell echo resumed > notes.txt"
    sidecar = pod.sidecar(
        *(*ONLY_ORPHANS, "--action", "resend", "--set", "resend.tools=all"),
        options=[
            f"--volume={pod.volumes['workspace']}:{PROGRAM['workingDir']}",
            *(f"--env=CURSOR_API_KEY={API_KEY}", f"--env=CURSOR_BACKEND_URL={backend.url}"),
        ],
    )

    sidecar.until(lambda: sidecar.metric('resent_runs_total{status="finished"}'))
    assert (pod.volumes["workspace"] / "notes.txt").read_text() == "resumed\n"


@pytest.mark.parametrize("typo", ['[policy]\nstuk = "cancel"', "[policy"])
def test_a_typo_in_its_config_does_not_end_it_and_so_holds_no_program_back(pod, typo):
    (pod.volumes["config"] / "config.toml").write_text(typo)

    sidecar = pod.sidecar()

    assert sidecar.metric("config_error") == 1
    assert not SIDECAR.keys() & {"startupProbe", "readinessProbe"}
