"""The guard and its twin, inside real programs."""

import ast
import json
import re
import shutil
import sys
from datetime import datetime

import pytest

from fixtures import sdks
from fixtures.lab import until
from tests.support import (
    NEW_TS,
    OLD_PY,
    PY,
    RESEND,
    ROOT,
    TS,
    daemon,
    events,
    hears_action,
    ledger,
    outcomes,
    scan,
    scan_until_found,
    sweeps,
)
from watchdogd import guard
from watchdogd.core.judging.error_classes import MARKERS

pytestmark = pytest.mark.full

EVERY_KIND = pytest.mark.parametrize(
    ("sdk", "how"),
    [(PY, {}), (PY, {"async": True}), (OLD_PY, {}), (TS, {}), (NEW_TS, {})],
    ids=[PY, f"{PY}-async", OLD_PY, TS, NEW_TS],
)
BOTH = pytest.mark.parametrize("sdk", [PY, TS])


def cancel(lab, *arguments):
    scan_until_found(lab, "--idle", "1s", *arguments)
    return scan(lab, "--idle", "1s", "--action", "cancel", *arguments)


@EVERY_KIND
@pytest.mark.parametrize("play", ["stuck-edit", "unfinished-answer"])
def test_a_guarded_program_returns_from_wait_after_our_cancel(lab, sdk, how, play):
    program = lab.hung(play, sdk, use="guard", **how)

    done = cancel(lab)

    assert (done.status, done.json["findings"][0]["actions"][0]["owner_released"]) == (0, True)
    assert (program.hears("waited"), program.status, program.err) == ("cancelled", 0, "")


@EVERY_KIND
def test_send_finishes_from_its_checkpoint_after_our_cancel_and_we_do_not_resend(lab, sdk, how):
    program = lab.hung("stuck-edit", sdk, use="send", **how)
    watching = daemon(lab, *RESEND, "--idle", "2s")

    assert (program.hears("waited"), program.status) == ("finished", 0)

    sweeps(lab)
    _, second = lab.turns(program.agent_id)
    assert second["checkpoint_notes"] == ["read README.md"]
    assert second["prompt"] == guard.RESUME + "play: stuck-edit"
    assert [action.name for action in ledger(lab)] == ["cancel"]
    assert events(watching, "found", "zombie_run") == []


@EVERY_KIND
def test_send_finishes_from_its_checkpoint_after_a_dead_connection(lab, sdk, how):
    program = lab.program("bidi-deadline", sdk, use="send", **how)
    assert program.hears("waited") == "finished"
    assert [turn["checkpoint_notes"] for turn in lab.turns(program.agent_id)] == [
        [],
        ["read README.md"],
    ]


@BOTH
def test_send_repeats_the_request_after_a_run_that_saved_nothing(lab, sdk):
    program = lab.hung("unfinished-answer", sdk, use="send")
    cancel(lab)
    assert program.hears("waited") == "finished"
    assert lab.turns(program.agent_id)[1]["prompt"].endswith("\n\nplay: unfinished-answer")


@EVERY_KIND
def test_send_never_resends_after_the_programs_own_cancel(lab, sdk, how):
    program = lab.program("stuck-edit", sdk, use="send", cancel_when="thinking", **how)
    assert (program.hears("waited"), program.status) == ("cancelled", 0)
    assert len(lab.turns(program.agent_id)) == 1


@BOTH
@pytest.mark.parametrize(
    ("error", "runs"),
    [
        ("error unauthenticated Invalid API key", 1),
        ("error invalid_argument never seen before", 1),
        ("error unauthenticated Authentication error", 2),
        ("error unauthenticated ECONNRESET", 2),
    ],
)
def test_an_errors_class_limits_what_send_tries(lab, sdk, error, runs):
    lab.backend.default_play = error
    program = lab.program(error, sdk, use="send", **{"with": {"backoff": 0.01}})
    assert program.hears("waited") == "error"
    assert sum("run" in line for line in program.said) == runs


@BOTH
def test_send_stops_at_its_limit_after_growing_waits(lab, sdk):
    lab.backend.default_play = "stuck-edit"
    daemon(lab, "--action", "cancel", "--idle", "1s")
    program = lab.program("stuck-edit", sdk, use="send", **{"with": {"attempts": 2}})

    assert program.hears("waited") == "cancelled"

    first, second, third = (lab.row(line["run"]) for line in program.said if "run" in line)
    for least, before, after in ((0.75, first, second), (1.5, second, third)):
        waited = datetime.fromisoformat(after["created_at"]) - datetime.fromisoformat(
            before["cancelled_at"]
        )
        assert waited.total_seconds() >= least


@pytest.mark.parametrize("sdk", [PY, TS, NEW_TS])
def test_send_does_not_resend_once_someone_else_has(lab, sdk):
    program = lab.hung("stuck-edit", sdk, use="send", **{"with": {"backoff": 8}})
    cancel(lab)
    program.process.suspend()
    assert lab.program("finish", sdk, resume=program.agent_id).hears("waited") == "finished"
    program.process.resume()

    assert program.hears("waited") == "cancelled"
    assert len(lab.turns(program.agent_id)) == 2


@BOTH
def test_a_guard_that_cannot_read_the_store_warns_once_and_breaks_nothing(lab, sdk):
    program = lab.hung(
        "paused lost-calls 3", sdk, use="send", **{"with": {"cwd": "/no/such/place"}}
    )
    program.until(lambda: program.err)
    lab.backend.woken.set()

    assert (program.hears("waited"), program.status) == ("finished", 0)
    [warning] = program.err.splitlines()
    assert "/no/such/place" in warning and "unguarded" in warning


@pytest.mark.needs(TS)
def test_a_guard_reads_a_store_in_another_place(lab):
    program = lab.hung("stuck-edit", TS, use="guard", store=["sqlite", str(lab.root / "custom")])
    assert cancel(lab, "--store", lab.root / "custom").status == 0
    assert program.hears("waited") == "cancelled"


def test_the_python_guard_takes_a_store_too(lab):
    assert lab.program("finish").status == 0
    place = {"cwd": "/no/such/place", "store": str(lab.stores()[0].parent)}
    program = lab.hung("stuck-edit", use="guard", **{"with": place})
    assert cancel(lab).status == 0
    assert (program.hears("waited"), program.err) == ("cancelled", "")


@BOTH
def test_a_guarded_owner_that_stays_is_resent_beside_only_if_allowed(lab, sdk):
    program = lab.hung("stuck-edit", sdk, use="guard", stay=True)
    scan_until_found(lab, "--idle", "1s")

    held = scan(lab, *RESEND, "--idle", "1s")
    assert (held.status, outcomes(held.json["findings"][0])) == (
        1,
        [("cancel", "done"), ("resend", "owner_alive")],
    )

    watching = daemon(lab, *RESEND, "--set", "resend.beside_owner=true", "--set", "resend.wait=1s")
    hears_action(watching, "resend", "done")
    until(lambda: ledger(lab)[-1].new_run_status == "FINISHED")
    assert program.alive


def test_the_guards_error_classes_equal_the_daemons():
    source = (ROOT / "watchdogd/guard.mjs").read_text()
    twin = json.loads(re.search(r"const ERROR_CLASSES = (\{.*?\});", source, re.S)[1])
    ours = [(name, list(markers)) for name, markers in MARKERS.items()]

    assert list(twin.items()) == ours
    assert [(name, list(markers)) for name, markers in guard._ERROR_CLASSES.items()] == ours


def test_the_python_guard_needs_only_the_standard_library():
    nodes = list(ast.walk(ast.parse((ROOT / "watchdogd/guard.py").read_text())))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    ]
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names


@pytest.mark.parametrize("sdk", [PY, TS])
def test_at_capacity_send_spreads_its_attempts_over_backoff_times_half_an_hour(lab, sdk):
    lab.backend.default_play = "detailed-error load"
    program = lab.program("detailed-error load", sdk, use="send", **{"with": {"backoff": 0.004}})

    assert program.hears("waited") == "error"

    times = [turn["at"] for turn in lab.turns(program.agent_id)]
    assert len(times) == 4 and times[-1] - times[0] > 0.75 * 0.004 * 1800


@pytest.mark.needs(NEW_TS)
def test_the_twins_types_compile_for_es2022_without_nodes(lab):
    """The SDK's own types are not our concern, so only the errors in our file count."""
    modules = sdks.FOLDER / NEW_TS / "node_modules"
    shutil.copytree(
        modules / "@cursor/sdk",
        lab.root / "node_modules/@cursor/sdk",
        ignore=shutil.ignore_patterns("*.js"),
    )
    assert lab.watchdogd("init", "guard", "guard.mjs").status == 0
    options = ("--noEmit", "--strict", "--target", "es2022", "--lib", "es2022,dom")
    options += ("--module", "esnext", "--moduleResolution", "bundler")

    done = lab.start(
        sdks.node(), modules / "typescript/bin/tsc", *options, "--listFiles", "guard.d.mts"
    )

    assert done.status in (0, 2) and "guard.d.mts" in done.out.splitlines()
    assert "/@types/node/" not in done.out
    assert [line for line in done.out.splitlines() if line.startswith("guard.d.mts(")] == []


@pytest.mark.parametrize("sdk", [PY, TS, NEW_TS])
def test_among_many_guards_those_whose_runs_are_cancelled_let_go_and_no_other(lab, sdk):
    program = lab.hung("silent", sdk, use="guard", crowd=19, stay=True)
    crowd = program.hears("crowd")

    for run_id in (crowd[0], program.run_id):
        done = lab.watchdogd("cancel", run_id, "--even-if-healthy", "--json")
        assert done.status == 0 and done.json["findings"][0]["actions"][0]["owner_released"]
        assert {lab.row(other)["status"] for other in crowd[1:]} == {"RUNNING"}

    assert program.hears("waited") == "cancelled"
