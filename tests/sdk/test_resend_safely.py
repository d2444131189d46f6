"""A resend goes to the right folder, by the right road, and only where there is work left."""

import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from fixtures.lab import until
from tests.support import (
    NEW_TS,
    PY,
    QUICK,
    RESEND,
    TS_35,
    GatedBridge,
    daemon,
    hears_action,
    ledger,
    outcomes,
    scan,
    stop,
    sweeps,
)

pytestmark = pytest.mark.full

EVERY_SDK = pytest.mark.parametrize("sdk", [PY, TS_35, NEW_TS])
RESUMED = [("cancel", "done"), ("resend", "done")]


@pytest.fixture
def proxy():
    """On loopback. It notes where each request was meant to go, and refuses it."""

    class Handler(BaseHTTPRequestHandler):
        def refuse(self):
            server.asked_for.append(urlsplit(self.path).netloc or self.path)
            self.send_error(http.client.BAD_GATEWAY)

        do_GET = do_POST = do_CONNECT = refuse

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked_for, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@EVERY_SDK
def test_a_proxy_gets_no_call_that_is_meant_for_the_bridge(lab, proxy, sdk):
    lab.crashed(sdk=sdk)
    names = ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY")
    noted = lab.root / "variables"
    bridge = GatedBridge(lab, instead=f"env >{noted}")

    done = scan(lab, *QUICK, *RESEND, **dict.fromkeys(names, proxy.url), **bridge.env)

    assert (done.status, outcomes(done.json["findings"][0])) == (0, RESUMED)
    assert set(proxy.asked_for) <= {urlsplit(lab.backend.url).netloc}
    # The bridge's own traffic is still for the proxy.
    assert f"HTTP_PROXY={proxy.url}" in noted.read_text()
    assert "no_proxy" not in noted.read_text().lower()


@EVERY_SDK
def test_a_relative_workspace_is_learned_from_the_owner_and_kept_across_a_restart(lab, sdk):
    neighbour = lab.hung("paused", sdk, "other", cwd=".")
    program = lab.hung(sdk=sdk, cwd=".")
    watching = daemon(lab)
    sweeps(lab)
    stop(watching)
    lab.backend.woken.set()
    assert neighbour.status == 0
    program.crash()
    lab.backend.queued[program.agent_id] += ["stuck-edit", "shell echo here >made"]

    assert scan(lab, *QUICK, "--workspace", neighbour.workspace).json["findings"] == []
    [found] = scan(lab, *QUICK, "--workspace", program.workspace).json["findings"]
    assert (found["run_id"], found["workspace"]) == (program.run_id, str(program.workspace))
    watching = daemon(lab, *RESEND, "--idle", "3s", "--workspace", program.workspace)

    watching.until(lambda: any(action.new_run_status == "FINISHED" for action in ledger(lab)))
    assert lab.find("made") == [program.workspace / "made"]
    assert lab.turns(program.agent_id)[1]["checkpoint_notes"] == ["read README.md"]


@EVERY_SDK
def test_a_relative_workspace_that_was_never_seen_is_said_to_be_so_and_can_be_supplied(lab, sdk):
    program = lab.crashed(sdk=sdk, cwd=".")
    lab.backend.queued[program.agent_id].append("shell echo here >made")

    narrowed = scan(lab, *QUICK, "--action", "cancel", "--workspace", program.workspace)
    [finding] = narrowed.json["findings"]
    assert (narrowed.status, outcomes(finding)) == (1, [("cancel", "no_workspace")])
    assert "relative" in finding["reason"] and "--cwd DIR" in finding["advice"]
    [finding] = scan(lab, *QUICK, *RESEND).json["findings"]
    assert outcomes(finding) == [("cancel", "done"), ("resend", "no_workspace")]

    by_hand = ("resend", program.run_id, "--set", "resend.tools=all", "--cwd")
    assert lab.watchdogd(*by_hand, "no-such-folder").status == 2
    assert lab.watchdogd(*by_hand, program.workspace.name).status == 0
    assert lab.find("made") == [program.workspace / "made"]


@EVERY_SDK
def test_a_crashed_run_whose_turn_had_ended_is_cancelled_and_not_resent(lab, sdk):
    program = lab.crashed("ended-turn", sdk)
    refused = lab.watchdogd("resend", program.run_id, *QUICK, "--set", "resend.tools=all")
    assert refused.status == 2 and "twice" in refused.err

    done = scan(lab, *QUICK, *RESEND)

    assert (done.status, outcomes(done.json["findings"][0])) == (0, [("cancel", "done")])
    assert (scan(lab, *RESEND).json["findings"], len(lab.turns(program.agent_id))) == ([], 1)


@pytest.mark.needs(NEW_TS)
def test_an_agent_with_a_file_system_of_its_own_is_not_resent(lab):
    lab.crashed(sdk=NEW_TS, fs=True)
    [finding] = scan(lab, *QUICK, *RESEND).json["findings"]
    assert outcomes(finding) == [("cancel", "done"), ("resend", "local_fs")]


def test_a_backlog_under_a_cap_is_finished_run_by_run(lab):
    program = lab.hung("silent", crowd=11)
    until(lambda: len(lab.backend.turns) == 12)
    until(lambda: all(lab.row(run)["latest_checkpoint_ref_json"] for run in program.hears("crowd")))
    program.crash()

    watching = daemon(lab, *RESEND, "--set", "policy.max_actions=8")
    hears_action(watching, "cancel", "max_actions")
    watching.until(lambda: sum(a.new_run_status == "FINISHED" for a in ledger(lab)) == 4)
    sweeps(lab)

    done = sorted(action.name for action in ledger(lab) if action.outcome == "done")
    assert done == ["cancel"] * 4 + ["resend"] * 4


def test_auto_review_and_more_folders_reach_the_resent_agent(lab):
    program, extra = lab.crashed(), lab.workspace("extra")
    lab.backend.queued[program.agent_id].append("describe")
    settings = ("--set", "resend.auto_review=true", "--set", f"resend.dirs={extra}")

    [finding] = scan(lab, *QUICK, *RESEND, *settings).json["findings"]

    assert json.loads(finding["actions"][1]["new_run_result"]) == {
        "folders": [str(program.workspace), str(extra)],
        "auto_review": True,
    }
