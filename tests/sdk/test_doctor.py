import shutil
import sys

import pytest

from fixtures.builder import text
from tests.support import RECORDED, RESEND, GatedBridge, ago, our_processes, snapshot, unprivileged


def doctor(lab, *arguments, **env):
    done = lab.watchdogd("doctor", "--json", *arguments, **env)
    status = done.status
    failed = {check["name"]: check for check in done.json["checks"] if check["status"] == "fail"}
    assert all(check["remedy"] for check in failed.values())
    return status, failed, done.json["checks"]


def test_a_probe_sends_one_prompt_with_no_tools_and_leaves_nothing(lab, store):
    before = snapshot(lab.root)

    status, failed, checks = doctor(lab, "--probe")

    assert (status, failed, snapshot(lab.root), our_processes(lab)) == (0, {}, before, [])
    names = [
        "config",
        "daemon",
        "stores",
        "permissions",
        "attach",
        "owners",
        "ledger",
        "sdk",
        "bridge",
        "resend",
        "notify",
        "probe",
    ]
    assert list(dict.fromkeys(check["name"] for check in checks)) == names
    [turn] = lab.backend.turns
    assert turn["tool_headers"] == {"x-cursor-agent-allowed-tools": ""}


@pytest.mark.full
def test_a_probe_fails_with_the_error_during_an_outage(lab):
    lab.backend.outage = "protocol-error"
    status, failed, _ = doctor(lab, "--probe")
    assert (status, list(failed)) == (1, ["probe"])
    assert "Protocol error" in failed["probe"]["detail"]


def test_every_fault_is_listed_with_its_remedy(lab, store):
    store.path.write_text("not a database, " * 100)
    lab.state.mkdir(parents=True)
    (lab.state / "ledger.db").write_text("nor is this, " * 100)
    broken = GatedBridge(lab, "echo no node here >&2; exit 1")

    status, failed, _ = doctor(lab, *RESEND, "--set", "resend.api_key_file=nowhere", **broken.env)

    assert (status, set(failed)) == (1, {"stores", "ledger", "bridge", "resend"})
    assert "no node here" in failed["bridge"]["detail"]


def test_a_bad_config_exits_2(lab):
    status, failed, _ = doctor(lab, "--set", "pol=1")
    assert status == 2 and "did you mean poll" in failed["config"]["detail"]


def test_a_read_only_store_fails_only_an_acting_policy(lab, store):
    store.path.chmod(0o444)
    command = (*unprivileged(), sys.executable, "-m", "watchdogd", "doctor")
    reporting, acting = lab.start(*command), lab.start(*command, "--action", "cancel")
    assert (reporting.status, acting.status) == (0, 1)
    assert "fail permissions" in acting.out and "ReadWritePaths" in acting.out


def test_keepalive_is_checked_once_a_run_has_failed_on_a_deadline(lab, store):
    store.start("run-1", ago(1e6), text())
    store.end("run-1", ago(1e6), "ERROR", "bidi_append_deadline_exceeded")
    with open("/proc/sys/net/ipv4/tcp_keepalive_time") as file:
        seconds = int(file.read())

    [check] = [check for check in doctor(lab)[2] if check["name"] == "keepalive"]

    assert check["status"] == ("warn" if seconds > 300 else "ok")
    assert f"{seconds}s" in check["detail"]


@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
def test_a_stores_size_includes_its_checkpoints(lab, kind):
    folder = lab.home / ".cursor/projects/app"
    shutil.copytree(RECORDED / ("finish" if kind == "sqlite" else "stuck-edit-jsonl"), folder)
    name = "agents/agent-1/store.db" if kind == "sqlite" else "checkpoints.ndjson"
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(bytes(20_000_000))
    (folder / "unrelated.log").write_bytes(bytes(5_000_000))

    total = next(check["detail"] for check in doctor(lab)[2] if check["name"] == "stores")

    assert total.startswith("1 store, 20.")
