"""`doctor` looks where the service will."""

import json

import pytest

from fixtures.lab import API_KEY
from tests.support import RESEND, ago, daemon, says, sweeps


def checks(lab, *arguments, **env):
    found = says(lab, "doctor", "--json", *arguments, statuses=(0, 1), **env).json["checks"]
    return {check["name"]: (check["status"], check["detail"]) for check in reversed(found)}


def test_a_key_in_the_shell_does_not_pass_and_the_documented_file_does(lab):
    assert checks(lab, *RESEND)["resend"][0] == "warn"
    says(lab, "init", "systemd")
    status, detail = checks(lab, *RESEND)["resend"]
    assert status == "fail" and "only in this shell" in detail

    (file := lab.home / ".config/watchdogd/cursor-api-key").parent.mkdir()
    file.write_text(f"{API_KEY}\r\n")
    assert checks(lab, *RESEND, CURSOR_API_KEY="")["resend"] == ("ok", f"The API key is in {file}.")


def test_it_says_whether_a_daemon_runs_and_goes_by_that_ones_key_and_hook(lab):
    assert checks(lab)["daemon"][0] == "warn"
    daemon(lab, *RESEND, "--set", "notify.command=/nowhere/hook", CURSOR_API_KEY="")
    sweeps(lab)

    found = checks(lab)

    assert found["daemon"][0] == "ok" and "running daemon's" in found["config"][1]
    assert found["resend"][0] == "warn" and "daemon has no API key" in found["resend"][1]
    assert found["notify"][0] == "fail" and "/nowhere/hook" in found["notify"][1]


def test_it_tells_of_an_outage_without_failing(lab, store):
    assert "outage" not in checks(lab)
    for name in ("run-1", "run-2", "run-3"):
        store.start(name, ago(30))
        store.end(name, ago(10), "ERROR", "Protocol error")

    status, detail = checks(lab)["outage"]

    assert status == "warn" and "The last 3 runs failed" in detail


@pytest.mark.parametrize("works", [True, False])
def test_notify_sends_a_test_to_each_receiver(lab, webhook, works):
    webhook.refuses = lambda body: not works
    hook = ("--set", """notify.command=["sh", "-c", "cat >event.json"]""")

    done = says(lab, "doctor", "--notify", *webhook.flags, *hook, statuses=(int(not works),))

    assert webhook.titles() == ["test"] * works and ("did not take" in done.out) != works
    assert json.loads((lab.root / "event.json").read_text())["event"] == "test"
