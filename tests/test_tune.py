import shutil
from contextlib import closing

import pytest

from fixtures.builder import call, text
from tests.support import HOUR, MINUTE, RECORDED, ago, intend, says
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.ledger import Ledger


def tune(lab, *arguments):
    done = lab.watchdogd("tune", "--json", *arguments)
    assert done.status == 0, str(done)
    return done.json


@pytest.fixture
def history(store):
    start = ago(99 * HOUR)

    def finished(name, before, silence, after):
        store.start(name, start, *before)
        store.add(name, start + silence, *after)
        store.end(name, start + silence + 1)

    with store.batch():
        for number in range(20):
            finished(f"quick-{number}", [text()], 20, [text()])
        for number in range(3):
            finished(f"thinks-{number}", [text()], 14 * MINUTE, [text()])
        finished(
            "builds",
            [call("a", "shell", timeout=1000)],
            14 * MINUTE,
            [call("a", "shell", "completed")],
        )
        finished("delegates", [call("a", "task")], 90 * MINUTE, [call("a", "task", "completed")])
        finished("starts-slowly", [], 9 * MINUTE, [text()])
        store.start("never-finished", start, text())
        store.end("never-finished", start + 9 * HOUR, "CANCELLED")


def test_it_counts_what_the_defaults_would_have_cancelled(lab, history):
    report = tune(lab)

    assert (report["finished_runs"], report["would_have_cancelled"], report["enough_history"]) == (
        26,
        5,
        True,
    )
    assert {silence["key"]: silence["seconds"] for silence in report["longest_silences"]} == {
        "calls.task": 90 * MINUTE,
        "calls.shell": 14 * MINUTE,
        "idle": 14 * MINUTE,
        "first_output": 9 * MINUTE,
    }
    assert 'idle = "21m"' in report["config"]
    assert tune(lab, "--workspace", "/elsewhere")["finished_runs"] == 0


@pytest.mark.parametrize("current", ["", "[[workspace]]\npath = '*'\nbudgets.idle = '1m'\n"])
def test_its_own_suggestion_pasted_back_cancels_none(lab, history, current):
    (file := lab.root / "config.toml").write_text(current)
    shown = lab.watchdogd("tune", "--config", file)
    assert shown.status == 0 and "cancelled 5 of 26" in shown.out

    file.write_text(current + shown.out[shown.out.index("[budgets]") :])

    assert tune(lab, "--config", file)["would_have_cancelled"] == 0


def test_a_suggestion_for_one_tool_does_not_shorten_a_workspaces_own_budget(lab, store, history):
    store.workspace, start = "/srv/slow", ago(99 * HOUR)
    store.start("marathon", start, call("a", "task"))
    store.end("marathon", start + 5 * HOUR)
    (file := lab.root / "config.toml").write_text(
        "[[workspace]]\npath = '/srv/slow'\nbudgets.slow_call = '1d'\n"
    )

    file.write_text(file.read_text() + tune(lab, "--config", file)["config"])

    assert tune(lab, "--config", file)["would_have_cancelled"] == 0


def test_it_says_when_there_is_too_little_history(lab):
    shutil.copytree(RECORDED, lab.home / ".cursor/projects")
    shown = lab.watchdogd("tune")
    assert shown.status == 0 and "Too little history" in shown.out
    assert (tune(lab)["finished_runs"], tune(lab)["enough_history"]) == (4, False)


def test_it_shows_for_each_model_how_many_finished_runs_early_would_have_resent(
    lab, store, history
):
    store.start("other", start := ago(HOUR), call("a", "edit"))
    store.add("other", start + 150, call("a", "edit", "completed"))
    store.end("other", start + 151)
    store.set("other", model="slow-model")

    early = tune(lab)["early"]

    assert [(e["model"], e["finished_runs"], [r["runs"] for r in e["resent"]]) for e in early] == [
        ("composer-2.5", 26, [4, 4, 4, 4]),
        ("slow-model", 1, [1, 1, 0, 0]),
    ]
    assert [resent["minutes"] for resent in early[0]["resent"]] == [1, 2, 3, 5]
    assert "slow-model 1 1 1 0 0" in " ".join(says(lab, "tune").out.split())


@pytest.mark.parametrize("command", ["tune", "report"])
def test_a_program_that_cancels_its_own_silent_runs_is_told_what_to_set(lab, store, command):
    for name, silence in (("timed-out", 3 * MINUTE), ("stopped", 50), ("ours", 2 * MINUTE)):
        store.start(name, ago(HOUR), text())
        store.add(name, at := ago(30 * MINUTE), text())
        store.end(name, at + silence, "CANCELLED")
    cancel = Action("ours", "a", str(store.path), ActionName.CANCEL, 1, at, outcome=Outcome.DONE)
    with closing(Ledger(str(lab.state), writable=True)) as ledger:
        intend(ledger, cancel._replace(closed_at=at))

    found = says(lab, command, "--json").json["gives_up_first"]

    assert (found["run_ids"], found["shortest_silence_seconds"]) == (["timed-out"], 180)
    assert 'budgets.early = "90s"' in " ".join(says(lab, command).out.split())
