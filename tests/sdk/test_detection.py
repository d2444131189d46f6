"""Real programs: the stuck ones are found, and the healthy ones are never cancelled."""

import signal

import pytest

from fixtures.lab import until
from tests.support import NEW_TS, PY, TS, daemon, events, hears, ledger, scan, stop, sweeps

SHORT = ("--idle", "1s", "--set", "budgets.first_output=1s")


@pytest.mark.parametrize("sdk", [PY, TS])
def test_each_hang_is_found_with_its_cause(lab, sdk):
    causes = {
        "stuck-edit": "open_call",
        "silent": "silence",
        "unfinished-answer": "silence",
        "no-output": "no_output",
    }
    programs = {lab.hung(play, sdk, play).run_id: cause for play, cause in causes.items()}

    done = until(lambda: len((s := scan(lab, *SHORT)).json["findings"]) == 4 and s)

    assert done.status == 1
    found = {f["run_id"]: (f["kind"], f["cause"], f["owner"]) for f in done.json["findings"]}
    assert found == {run_id: ("stuck_run", cause, "alive") for run_id, cause in programs.items()}
    calls = [(c["name"], c["summary"]) for f in done.json["findings"] for c in f["open_calls"]]
    assert calls == [("edit", "notes.txt")]


@pytest.mark.full
@pytest.mark.parametrize("sdk", [PY, TS])
def test_a_retry_loop_and_a_dead_connection_are_found_with_their_kind(lab, sdk):
    looping, failing = (
        lab.program("retry-loop 0.5", sdk, "a"),
        lab.program("bidi-deadline", sdk, "b"),
    )
    assert failing.hears("waited") == "error"

    findings = scan(lab, "--idle", "5s", "--set", "budgets.no_progress=5s").json["findings"]

    assert {f["run_id"]: (f["kind"], f["error_class"]) for f in findings} == {
        looping.run_id: ("retry_loop", None),
        failing.run_id: ("failed_run", "transient"),
    }
    assert any("tcp_keepalive_time" in finding["advice"] for finding in findings)


@pytest.mark.full
@pytest.mark.parametrize("sdk", [PY, TS])
def test_healthy_runs_are_never_cancelled_under_a_three_second_budget(lab, sdk):
    watching = daemon(lab, "--action", "cancel", "--idle", "3s")
    unused = lab.program("finish", sdk, "unused", unused=True)
    unused.hears("agent")
    waiting = lab.hung("subagent", sdk, "subagent")
    plays = ("long-shell 8", "lost-calls 8", "chatty 8")
    working = [lab.program(play, sdk, play.split()[0]).reaches("status") for play in plays]

    assert [program.hears("waited") for program in working] == ["finished"] * 3
    hears(watching, "found", "lost_call")
    sweeps(lab)
    stop(watching)

    assert ledger(lab) == []
    assert {event["finding"]["kind"] for event in events(watching, "found")} == {"lost_call"}
    healthy = scan(lab, "--all", "--idle", "3s").json["healthy"]
    assert {run["agent_id"]: run["status"] for run in healthy} == {
        unused.agent_id: "QUEUED",
        waiting.agent_id: "RUNNING",
    }


def test_a_bridge_whose_program_was_killed_is_alive_and_finishes_its_run(lab):
    program = lab.hung("paused")
    program.popen.kill()
    program.popen.wait()

    done = scan(lab, "--all", "--action", "cancel", "--set", "budgets.orphaned=0")
    assert (done.status, done.json["findings"], done.json["healthy"][0]["owner"]) == (
        0,
        [],
        "alive",
    )
    lab.backend.woken.set()
    until(lambda: lab.row(program.run_id)["status"] == "FINISHED")


@pytest.mark.needs(TS)
def test_a_program_that_copied_its_store_and_so_lost_its_locks_is_not_gone(lab):
    program = lab.hung("stuck-edit", TS)
    program.popen.send_signal(signal.SIGUSR2)
    program.hears("copied")

    [finding] = until(lambda: scan(lab, *SHORT, "--action", "cancel").json["findings"])

    assert (finding["owner"], finding["actions"][0]["hold"]) == ("alive", "store_unlocked")


@pytest.mark.needs(NEW_TS)
def test_a_recorded_owner_tells_a_crashed_run_from_its_live_neighbour(lab):
    neighbour, crashed = lab.hung("stuck-edit", NEW_TS), lab.crashed("stuck-edit", NEW_TS)

    findings = until(lambda: len(f := scan(lab, *SHORT).json["findings"]) == 2 and f)

    assert {f["run_id"]: f["owner"] for f in findings} == {
        neighbour.run_id: "alive",
        crashed.run_id: "gone",
    }


@pytest.mark.parametrize("sdk", [TS, NEW_TS])
def test_a_jsonl_store_gives_what_a_sqlite_store_gives_and_is_only_reported(lab, sdk):
    watching = daemon(lab, *SHORT, "--store", lab.root, "--action", "cancel", "--dry-run")
    plays = ("stuck-edit", "unfinished-answer", "no-output")
    for play in plays:
        lab.hung(play, sdk, f"sqlite-{play}")
        lab.hung(play, sdk, f"jsonl-{play}", store=["jsonl", str(lab.root / f"store-{play}")])

    def standing():
        found = scan(lab, *SHORT, "--store", lab.root, "--action", "cancel", "--dry-run").json[
            "findings"
        ]
        return len(found) == 6 and {f["workspace"].rpartition("/")[2]: f for f in found}

    findings = until(standing)
    for play in plays:
        sqlite, jsonl = findings[f"sqlite-{play}"], findings[f"jsonl-{play}"]
        assert (jsonl["kind"], jsonl["cause"]) == (sqlite["kind"], sqlite["cause"])
        assert (len(sqlite["actions"]), jsonl["actions"]) == (1, [])
    ids = {finding["id"] for finding in findings.values()}
    watching.until(lambda: {event["finding"]["id"] for event in events(watching, "found")} == ids)
