"""Programs that know nothing of watchdogd come through hangs, errors and outages."""

import json
import os
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from fixtures import sdks
from fixtures.lab import until
from tests.support import (
    NEW_TS,
    OLD_PY,
    PY,
    TS,
    TS_35,
    Watch,
    done,
    endings,
    hears,
    hears_action,
    keyless_daemon,
    ledger,
    records,
    scan,
    stop,
)

HANGS = ("stuck-edit", "silent", "unfinished-answer", "no-output")
PROGRAMS = [(sdk, style) for sdk in (PY, OLD_PY) for style in ("sync", "async")]
PROGRAMS += [(sdk, style) for sdk in (TS, TS_35, NEW_TS) for style in ("import", "require")]
CANCEL, RESEND = ("cancel", "program"), ("resend", "program")
# The SDK does not retry it, so an outage takes no time to show.


@pytest.mark.parametrize(("sdk", "style"), PROGRAMS)
def test_one_wait_returns_finished_after_each_kind_of_hang_and_a_dead_connection(lab, sdk, style):
    watching = keyless_daemon(lab, idle="4s")
    lab.backend.default_play = "use-tool lookup"
    options = {"tools": ["read", "edit", "mcp"], "custom": True, style: True}
    programs = {play: lab.program(play, sdk, play, **options) for play in HANGS}
    for program in programs.values():
        assert program.status == 0, f"{program}\n{watching}"
    stop(watching)
    # The SDK's own retries of a dead connection are silent for longer than that budget.
    watching = keyless_daemon(lab, idle="10m")
    programs["bidi-deadline"] = lab.program("bidi-deadline", sdk, "bidi-deadline", **options)

    for play, program in programs.items():
        assert (program.status, program.err) == (0, ""), f"{play}: {program}\n{watching}"
        assert [line["waited"] for line in program.said if "waited" in line] == ["finished"]
        assert endings(program) == ["FINISHED"] and {"looked_up": True} in program.said
        first, again = lab.turns(program.agent_id)
        assert again["tool_headers"] == first["tool_headers"]
        # 1.0.23 cannot restrict an agent's tools.
        assert bool(first["tool_headers"]) == (sdk != TS)
        had_checkpoint = play not in ("unfinished-answer", "no-output")
        assert again["checkpoint_notes"] == ["read README.md"] * had_checkpoint
        assert (f"play: {play}" in again["prompt"]) != had_checkpoint

        def chain(run_id=program.run_id):
            return [a for a in ledger(lab) if a.run_id == run_id and a.outcome == "done"]

        until(lambda: chain() and chain()[-1].new_run_status == "FINISHED")
        steps = [RESEND] if play == "bidi-deadline" else [CANCEL, RESEND]
        assert [(action.name, action.via) for action in chain()] == steps
        assert chain()[-1].new_run_result == "found"
    assert records(lab) == []
    assert watching.err.count("There is no API key") == 1


def test_the_first_command_of_the_readme_needs_no_config_and_no_edit(lab):
    del lab.env["NODE_OPTIONS"]
    command = ("run", "--attach", "--action", "resend", "--idle", "2s", "--")

    running = lab.watchdogd(*command, *lab.command("stuck-edit"))

    assert running.status == 0 and running.said[-1] == {"waited": "finished"}, str(running)
    assert done(lab) == [CANCEL, RESEND] and "resend.tools" not in running.err
    assert ledger(lab)[-1].new_run_status == "FINISHED"
    assert os.listdir(lab.state / "attached") == []


def test_of_four_agents_in_a_server_the_hung_one_completes_and_the_others_never_notice(lab):
    watching = keyless_daemon(lab, "--set", "policy.blocked_owner=terminate", idle="4s")
    server = lab.start(sys.executable, sdks.HERE / "chat.py", lab.workspace())
    url = f"http://127.0.0.1:{server.hears('port')}"

    def chat(user, play):
        with urllib.request.urlopen(f"{url}/{user}", f"play: {play}".encode(), 90) as answer:
            return json.load(answer)

    def keep_chatting(user):
        answers = [chat(user, "chatty 0.5")]
        while not hung.done():
            answers.append(chat(user, "chatty 0.5"))
        return answers

    chat("ann", "finish")
    before = server.family()
    with ThreadPoolExecutor(4) as users:
        hung = users.submit(chat, "ann", "stuck-edit")
        others = list(users.map(keep_chatting, ("bob", "cy", "dee")))

    assert hung.result()["status"] == "finished"
    for answers in others:
        assert {answer["status"] for answer in answers} == {"finished"}
        assert len(lab.turns(answers[0]["agent"])) == len(answers)
    assert done(lab) == [CANCEL, RESEND] and all(each.is_running() for each in before)
    assert hears(watching, "found", "stuck_run")["finding"]["attached"] is True
    assert hears_action(watching, "resend", "done")["via"] == "program"


@pytest.mark.full
def test_a_queue_of_eight_jobs_comes_through_a_hang_an_error_and_an_outage(lab):
    os.mkfifo(pipe := lab.root / "jobs")
    flags = ("--set", "resend.cooldown=2s", "--set", "resend.backoff=0.2", "--idle", "25s")
    command = (sys.executable, sdks.HERE / "jobs.py", lab.workspace(), pipe)
    del lab.env["NODE_OPTIONS"]
    queue = lab.watchdogd("run", "--attach", "--action", "resend", *flags, "--", *command)

    with open(pipe, "w", buffering=1) as jobs:
        jobs.write("play: finish\nplay: stuck-edit\nplay: bidi-deadline\nplay: finish\n")
        queue.until(lambda: len(queue.said) >= 2)
        queue.until(lambda: len(queue.said) >= 4)
        lab.backend.outage = "protocol-error"
        jobs.write("play: finish\n" * 4)
        queue.until(lambda: sum(a.verdict == "fails_alike" for a in ledger(lab)) >= 2)
        lab.backend.outage = None

    assert queue.status == 0, str(queue)
    assert [job["status"] for job in queue.said] == ["finished"] * 8
    for job in queue.said[4:]:
        assert [turn["play"] for turn in lab.turns(job["agent"])].count("finish") == 1


@pytest.mark.needs(NEW_TS)
@pytest.mark.parametrize("kind", ["jsonl", "sqlite"])
def test_a_store_in_any_place_is_found_and_acted_on(lab, kind):
    watching = keyless_daemon(lab)
    program = lab.program("stuck-edit", NEW_TS, store=[kind, str(lab.root / "elsewhere")])

    assert program.hears("waited") == "finished" and done(lab) == [CANCEL, RESEND]
    assert hears(watching, "resolved", "stuck_run")["resolution"] == "superseded"
    until(lambda: ledger(lab)[-1].new_run_status == "FINISHED")


def test_a_scan_resends_through_the_program_and_leaves_the_new_run_to_it(lab):
    lab.backend.default_play = "paused"
    program = lab.hung()
    until(lambda: scan(lab, "--idle", "1s").json["findings"])
    (elsewhere := lab.root / "elsewhere").mkdir()
    assert scan(lab, "--idle", "1s", "--store", elsewhere).json["findings"] == []

    acted = scan(lab, "--idle", "1s", "--action", "resend", "--set", "budgets.first_output=1m")
    lab.backend.woken.set()

    assert [(a["name"], a["via"]) for a in acted.json["findings"][0]["actions"]] == [CANCEL, RESEND]
    assert acted.status == 0 and program.hears("waited") == "finished"


@pytest.mark.parametrize("sdk", [PY, NEW_TS])
def test_a_subagents_progress_is_activity_and_its_absence_shortens_nothing(lab, sdk):
    watching = keyless_daemon(lab, "--set", "budgets.slow_call=4s", action="cancel", idle="2s")
    busy, quiet = lab.program("busy-subagent 9", sdk), lab.program("subagent", sdk, "quiet")

    assert (busy.hears("waited"), quiet.hears("waited")) == ("finished", "cancelled")
    assert hears(watching, "found")["finding"]["budget_seconds"] == 4
    assert [action.run_id for action in ledger(lab)] == [quiet.run_id]


@pytest.mark.full
@pytest.mark.needs(NEW_TS)
def test_the_sdks_reconnecting_is_activity(lab):
    program = lab.program("drop", NEW_TS)
    program.until(lambda: len(lab.backend.turns) >= 4)
    reconnected_at = lab.backend.turns[2]["at"]

    (watching := Watch()).at(time.time())

    run = watching.sweep.judgement.case(program.run_id).run
    assert max(run.updated_at, run.trace.last_at) < reconnected_at < run.last_activity


@pytest.mark.needs(TS_35)
def test_a_program_of_1_0_35_exits_by_itself_after_a_backgrounded_shell(lab):
    program = lab.program("backgrounded-shell 600", TS_35)
    assert program.status == 0 and program.said[-1] == {"waited": "finished"}
