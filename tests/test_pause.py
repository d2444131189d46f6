import re
import urllib.request

from fixtures.builder import text
from tests.support import HOUR, MINUTE, ago, daemon, intend, says, soon, sweeps
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.ledger import Ledger


def held(watching, now):
    return {each["run_id"]: each["actions"][0]["hold"] for each in watching.at(now)}


def test_a_pause_holds_one_run_or_everything_until_it_ends_or_is_lifted(lab, store, watch):
    store.start("run-a", ago(HOUR), text())
    store.start("run-b", ago(HOUR), text())
    watching = watch(action="cancel")

    says(lab, "pause", "a", "--reason", "a slow\nbuild, TOKEN=hunter2hunter2")
    assert held(watching, soon()) == {"run-a": "paused", "run-b": "dry_run"}
    assert "a slow build, TOKEN=[hidden]" in watching.findings[0]["actions"][0]["reason"]

    says(lab, "pause", "--for", "30m")
    assert held(watching, soon()) == {"run-a": "paused", "run-b": "paused"}
    assert held(watching, soon() + 31 * MINUTE) == {"run-a": "paused", "run-b": "dry_run"}

    assert "Still paused: run-a" in says(lab, "unpause").out
    assert "no pause on everything" in says(lab, "unpause").out
    says(lab, "unpause", "a")
    assert held(watching, soon()) == {"run-a": "dry_run", "run-b": "dry_run"}


def test_a_pause_on_a_run_covers_its_resends_and_is_lifted_by_any_of_their_ids(lab, store, watch):
    store.start("run-a", ago(2 * HOUR), text(), agent="one")
    store.end("run-a", ago(2 * HOUR), "CANCELLED")
    says(lab, "pause", "a")
    store.start("run-b", ago(HOUR), text(), agent="one")
    resend = Action("run-a", "one", str(store.path), ActionName.RESEND, 1, ago(HOUR))
    over = {"outcome": Outcome.DONE, "closed_at": ago(HOUR), "new_run_id": "run-b"}
    intend(Ledger(str(lab.state), writable=True), resend._replace(**over))

    assert held(watch(action="cancel"), soon()) == {"run-b": "paused"}
    assert "Lifted the pause on run-a" in says(lab, "unpause", "b").out


def test_bad_input_pauses_nothing(lab, store):
    for words in (["nobody"], ["--for", "soon"], ["--for", "0"], [""]):
        says(lab, "pause", *words, statuses=(2,))
    assert says(lab, "unpause", "--json").json["pauses"] == [] and not lab.state.exists()


def test_the_metrics_show_a_pause_with_no_end_but_not_one_whose_run_is_over(lab, store):
    store.start("run-a", ago(9), text())
    store.end("run-a", ago(9))
    says(lab, "pause", "a")
    watching = daemon(lab, "--listen", "0")
    port = re.search(r"127.0.0.1:(\d+)", watching.err)[1]

    def metrics():
        sweeps(lab)
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            found = dict(re.findall(r"(?m)^watchdogd_(\w*pause\w*) (.*)", page.read().decode()))
        return float(found["pauses"]), float(found["open_pause_seconds"]) > 0

    assert metrics() == (0, False)
    says(lab, "pause", "--for", "1h")
    assert metrics() == (1, False)
    says(lab, "pause")
    assert metrics() == (1, True)
