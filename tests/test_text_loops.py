"""A model that writes or thinks for ever, and makes no call."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.builder import call, payload, text
from tests.support import HOUR, MINUTE, RECORDED, ago, holder, says, soon
from watchdogd.core.facts.prose import Prose, Words
from watchdogd.core.text import iso
from watchdogd.stores.source import Interest
from watchdogd.stores.sqlite import SqliteSource

CANCEL = "policy.looping=cancel"
LOOPS = {
    "one sentence": lambda n: text("I will now fix it. "),
    "thinking, word by word": lambda n: {"type": "thinking", "text": ["Wait, ", "no. "][n % 2]},
    "a paragraph with a list": lambda n: text("My plan:\n1. Read it.\n2. Fix it.\nHere I go.\n\n"),
    "a sentence about code": lambda n: text("Wait, if x = 1 then ls | head fails. "),
    "slowly, with no space after a full stop": lambda n: text("I will fix it."),
    "no full stop": lambda n: text("and so on " * 9),
    "no space": lambda n: text("ha" * 50),
    "Chinese": lambda n: text("我现在就修好它。"),
    "after code": lambda n: text("That is all. " if n else "```\nx = 1\n```\n"),
}
HEALTHY = {
    "a long answer": lambda n: text(f"Row {n} is valid. "),
    "a refrain": lambda n: text(f"Verse {n}.\n" if n % 9 == 0 else "Row the boat.\n"),
    "a table": lambda n: text("| pending | not known |\n"),
    "a table without edges": lambda n: text("pending | not known\n"),
    "a list": lambda n: text("- Not checked. Ask the owner.\n"),
    "a numbered list": lambda n: text(f"{n}. Not checked. Ask the owner.\n"),
    "code in a fence that comes in pieces": lambda n: text(
        ["`", "``py\n"][n] if n < 2 else "pass\n"
    ),
    "a fence in a fence": lambda n: text("A line.\n" if n else "````md\n```\n"),
    "indented code": lambda n: text("    return None\n"),
    "code with no marks": lambda n: text("step();\n"),
    "numbers": lambda n: text("0, 0, 0, 0, "),
}


def stream(store, pieces, start, seconds, first=0):
    """One piece every two seconds. Returns when the last came."""
    with store.batch():
        if not first:
            store.start("run-1", start)
        for n in range(first, first + int(seconds / 2)):
            store.add("run-1", at := start + 2 * (n - first), pieces(n))
    return at


@pytest.mark.parametrize("pieces", LOOPS.values(), ids=LOOPS)
def test_text_that_repeats_is_found_after_its_budget_and_cancelled_after_another(
    lab, store, watch, pieces
):
    holder(lab, store)
    watching, now, holds = watch(CANCEL), soon(), []
    for part in range(3):
        now = stream(store, pieces, now + 2, 4 * MINUTE, first=120 * part)
        holds.append(dict(watching.holds(now)).get("cancel"))
    assert holds == [None, "loop_unproven", "dry_run"]


@pytest.mark.parametrize("pieces", HEALTHY.values(), ids=HEALTHY)
def test_new_text_tables_lists_and_code_are_healthy(lab, store, watch, pieces):
    holder(lab, store)
    assert watch(CANCEL).at(stream(store, pieces, soon(), 20 * MINUTE)) == []


@pytest.mark.parametrize("then", [call("a", "read"), text("The cause is a typo. ")])
def test_a_call_or_a_new_sentence_ends_it(lab, store, watch, then):
    holder(lab, store)
    watching, now = watch(), stream(store, LOOPS["one sentence"], soon(), 6 * MINUTE)
    assert watching.at(now)[0]["reason"].endswith("The cycle: text I will now fix it.")
    store.add("run-1", now, then)
    assert watching.at(now) == []


def test_text_is_read_only_once_it_has_streamed_for_the_budget_with_no_call(store):
    source, interest = SqliteSource(str(store.path)), Interest(HOUR, text_after=5 * MINUTE)

    def is_read(now):
        return source.read(now, interest).runs[0].trace.prose is not None

    now = stream(store, LOOPS["one sentence"], soon(), 4 * MINUTE)
    assert not is_read(now)
    store.add("run-1", now, call("a", "read", "completed"))
    now = stream(store, LOOPS["one sentence"], now, 4 * MINUTE, first=1)
    assert not is_read(now)
    assert is_read(stream(store, LOOPS["one sentence"], now, 2 * MINUTE, first=1))


def test_it_is_found_in_a_jsonl_store_too(lab, watch):
    folder = shutil.copytree(RECORDED / "stuck-edit-jsonl", lab.home / ".cursor/projects/jsonl")
    run_id, watching = json.loads((folder / "runs.ndjson").read_text())["runId"], watch()
    said, now = json.loads(payload(run_id, text("Again. "))), soon()

    def says_for(seconds):
        nonlocal now
        with open(folder / "run_events.ndjson", "a") as file:
            for _ in range(seconds):
                event = {"runId": run_id, "payload": said, "createdAt": iso(now := now + 1)}
                print(json.dumps(event), file=file)
        return ("looping_run", None) in watching.kinds(now)

    assert (says_for(290), says_for(20)) == (False, True)


def test_tune_counts_it(lab, store):
    store.end("run-1", stream(store, LOOPS["one sentence"], ago(HOUR), 11 * MINUTE))
    loops = says(lab, "tune", "--json").json["loops"]
    assert (loops["flagged"], loops["cancelled"]) == (1, 1)


@given(
    st.lists(st.sampled_from(["a", "bc ", ". ", "\n", "```", "- ", "x" * 150])), st.integers(1, 9)
)
def test_where_the_pieces_are_cut_changes_nothing_and_the_state_is_bounded(parts, size):
    whole = "".join(parts)
    pieces = [Words(1, 0.0, whole[at : at + size]) for at in range(0, len(whole), size)]

    prose = Prose(0, 1).extended(pieces)

    assert prose == Prose(0, 1).extended([Words(1, 0.0, whole)]) and len(prose.unfinished) <= 202
