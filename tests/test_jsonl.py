import json
import shutil

import pytest

from fixtures.builder import call, payload, text
from tests.support import HOUR, MINUTE, RECORDED, outcomes, soon
from watchdogd.core.text import iso


@pytest.fixture
def folder(lab):
    return shutil.copytree(RECORDED / "stuck-edit-jsonl", lab.home / ".cursor/projects/jsonl")


def line(folder, at, message):
    run_id = json.loads((folder / "runs.ndjson").read_text())["runId"]
    event = {"runId": run_id, "payload": json.loads(payload(run_id, message)), "createdAt": iso(at)}
    return json.dumps(event, separators=(",", ":")) + "\n"


def append(folder, content):
    with open(folder / "run_events.ndjson", "a") as file:
        file.write(content)


def calls(watching, now):
    return [each["name"] for finding in watching.at(now) for each in finding["open_calls"]]


def test_a_half_written_last_line_waits_for_its_other_half(folder, watch):
    watching, noon = watch(), soon() + 2 * HOUR
    whole = line(folder, noon, call("b", "task"))

    append(folder, whole[:150])
    assert calls(watching, noon) == ["edit"]
    append(folder, whole[150:])
    assert calls(watching, noon + 2 * HOUR) == ["edit", "task"]


@pytest.mark.parametrize("length", [0, 1, 200])
def test_a_rewritten_file_is_read_afresh(folder, watch, length):
    watching, noon = watch(), soon() + HOUR
    assert calls(watching, noon) == ["edit"]
    (folder / "run_events.ndjson").write_text(line(folder, noon, text()) * length)
    assert watching.kinds(noon + HOUR) == [("stuck_run", "silence" if length else "no_output")]


def test_only_new_lines_are_read(folder, watch):
    watching, noon = watch(), soon() + HOUR
    append(folder, line(folder, noon, text()) * 5)
    watching.at(noon)
    events = folder / "run_events.ndjson"
    events.write_bytes(events.read_bytes().replace(b'"edit"', b'"grep"'))
    append(folder, line(folder, noon, call("b", "ls")))

    assert calls(watching, noon + HOUR) == ["edit", "ls"]
    assert calls(watch(), noon + HOUR) == ["grep", "ls"]


def test_a_bom_crlf_blank_lines_and_no_last_newline_change_nothing(folder, watch):
    noon = soon() + HOUR
    before = watch().at(noon)
    for file in folder.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().strip().replace(b"\n", b"\r\n\r\n"))
    assert watch().at(noon) == before != []


def test_a_broken_event_line_is_activity_and_a_huge_one_still_opens_its_call(folder, watch):
    noon = soon()
    append(folder, "{garbage\n")
    assert "stuck_run" not in dict(watch().kinds(noon + 9 * MINUTE))
    append(folder, line(folder, noon, call("b", "shell", command="x" * 3_000_000, timeout=5000)))
    assert watch().at(noon + 2 * HOUR)[0]["budget_seconds"] == HOUR + 5


def test_a_broken_line_among_the_runs_is_an_error_that_hides_no_other_run(folder, watch):
    with open(folder / "runs.ndjson", "a") as file:
        file.write('{"runId": "run-half')
    watching = watch()
    assert watching.kinds(soon() + HOUR) == [("stuck_run", "open_call")]
    assert "Line 2 of runs.ndjson" in watching.sweep.judgement.stores[0].error


def test_not_even_a_person_can_cancel_in_it(lab, folder):
    run_id = json.loads((folder / "runs.ndjson").read_text())["runId"]
    done = lab.watchdogd("cancel", run_id, "--even-if-healthy", "--json")
    assert (done.status, outcomes(done.json["findings"][0])) == (
        1,
        [("cancel", "unsupported_store")],
    )
    shown = lab.watchdogd("explain", run_id)
    assert shown.status == 0 and "edit notes.txt" in shown.out
