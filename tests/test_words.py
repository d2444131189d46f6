"""People are shown plain phrases. Codes are for the JSON, and stand beside them in `explain`."""

import re

import pytest

from fixtures.builder import call, text
from tests.support import HOUR, MINUTE, ago, holder, says, soon
from watchdogd.core.deciding.holds import HOLDS, HoldCode
from watchdogd.core.facts.action_log import ActionName
from watchdogd.core.judging.findings import Kind
from watchdogd.core.telling import words
from watchdogd.core.telling.reports import Resolution

CODES = {code for enum in (Kind, HoldCode) for code in enum if "_" in code} | {
    *(Resolution.SUPERSEDED, Resolution.AGED_OUT, "called_off", "held")
}


@pytest.fixture
def troubled(lab, store):
    holder(lab, store)
    store.start("run-well", soon(), text())
    store.start("run-crashed", ago(HOUR), call("a", "edit", path="notes.txt"))
    store.start("run-failed", ago(MINUTE), text())
    store.end("run-failed", ago(MINUTE), "ERROR", "Invalid API key")
    return ("--action", "resend", "--set", "policy.act_after=1h")


def test_everything_has_a_phrase_of_its_own():
    assert words.FINDINGS.keys() == set(Kind) and HOLDS.keys() == set(HoldCode)
    assert words.DONE.keys() == words.NOT_DONE.keys() == words.TO_DO.keys() == set(ActionName)
    phrases = [*words.FINDINGS.values(), *(about.words for about in HOLDS.values())]
    assert len(set(phrases)) == len(phrases) and not any("_" in phrase for phrase in phrases)


def test_no_code_is_shown_to_people_but_in_explain(lab, troubled):
    commands = (("--scan", *troubled), ("status", *troubled), ("history",), ("report",))
    scan, status, history, report = (says(lab, *each, statuses=(0, 1)).out for each in commands)

    for shown in (scan, status, history, report):
        assert not CODES.intersection(re.findall(r"[\w.]*\w", shown)), shown
    assert "Crashed" in scan and "Not cancelled yet: the problem is too new to act on" in history
    assert "not resent: a resend would not help with this error" in status
    assert re.search(r"cancel in \w+ if silent", status)
    explained = " ".join(says(lab, "explain", "failed", *troubled).out.split())
    assert "Failed (failed_run)" in explained and "with this error (error_class)" in explained


def test_with_no_daemon_nothing_says_that_watchdogd_will_act(lab, troubled):
    explained = says(lab, "explain", "crashed", *troubled).out
    scanned = says(lab, "--scan", *troubled, statuses=(1,)).out

    assert "No watchdogd is at work" in explained
    assert "watchdogd will" not in explained + scanned
