import re
import shutil

from rich.cells import cell_len

from fixtures.builder import call, text
from tests.support import HOUR, ROOT, ago, holder, ledger, scan, shell_holder, soon
from watchdogd.core.text import iso

NOBODY = "No watchdogd is at work with these settings."


def explain(lab, *arguments):
    done = lab.watchdogd("explain", *arguments)
    assert done.status == 0, str(done)
    return done


def test_the_timeline_has_each_call_with_its_fate_and_the_silences(lab, store):
    start = ago(HOUR)
    store.start("run-1", start, call("a", "grep", pattern="TODO"))
    store.add(
        "run-1", start + 10, call("b", "grep", pattern="TODO"), call("b", "grep", "completed")
    )
    store.add("run-1", start + 20, call("c", "shell", command="npm start", timeout=300_000))
    store.add(
        "run-1", start + 320, call("c", "shell", "completed"), *[call("d", "edit", path="x")] * 2
    )

    report, shown = explain(lab, "1", "--json").json, explain(lab, "1").out

    fates = [
        (c["call_id"], c["state"], c["repeats"], c["reports"]) for c in report["timeline"]["calls"]
    ]
    assert fates == [
        ("a", "lost", False, 1),
        ("b", "done", True, 1),
        ("c", "backgrounded", False, 1),
        ("d", "open", False, 2),
    ]
    assert [round(silence["start"]) for silence in report["timeline"]["silences"]][:2] == [320, 20]
    assert (report["budget"]["key"], report["finding"]["kind"]) == ("orphaned", "stuck_run")
    for part in (
        "shell npm start",
        "5m backgrounded",
        "lost",
        "repeat",
        "open x2",
        "no process has",
    ):
        assert part in shown


def test_it_says_what_the_policy_will_do_and_when(lab, store):
    owner, noon = shell_holder(lab, store)
    store.start("run-well", noon, call("a", "shell", timeout=600_000))
    store.set("run-well", updated_at=iso(noon + 50))
    store.start("run-stuck", ago(60), text())

    well = explain(lab, "well", "--json", "--action", "cancel").json
    assert (well["finding"], well["owner"]["pids"]) == (None, [owner.popen.pid])
    assert well["policy"] == [NOBODY, "Would cancel the run if it stays silent for another 1h10m."]
    assert "budgets.slow_call" in well["budget"]["reason"] and "10m" in well["budget"]["reason"]

    def policy(*arguments):
        return explain(lab, "stuck", "--json", *arguments).json["policy"][1:]

    assert policy() == ["It is only reported."]
    assert policy("--action", "resend", "--set", "resend.tools=all") == [
        f"Would {step} the run now." for step in ("cancel", "resend")
    ]
    assert "That wait ends in 5m" in policy("--action", "cancel", "--set", "policy.act_after=5m")[0]


def test_it_shows_the_chain_of_resends(lab, store):
    lab.state.mkdir(parents=True)
    shutil.copy(ROOT / "fixtures/ledgers/format-1.db", lab.state / "ledger.db")
    resend = ledger(lab)[2]
    store.start(resend.new_run_id, ago(99 * HOUR))
    store.end(resend.new_run_id, ago(99 * HOUR))

    shown = explain(lab, resend.new_run_id).out
    assert f"{resend.run_id[:12]} > {resend.new_run_id[:12]}" in shown and "Process ended." in shown


def test_ten_thousand_events_fit_80_columns_and_a_screen(lab, store):
    start = ago(3 * HOUR)
    with store.batch():
        store.start("run-1", start)
        for number in range(1000):
            tool, at = f"工具-{number % 9}", start + number * 5
            store.add("run-1", at, *[text()] * 8, call(str(number), tool, path="長い" * 20))
            store.add(
                "run-1", at + 2, call(str(number), tool, "completed" if number % 50 else "running")
            )

    lines = explain(lab, "run-1").out.splitlines()

    assert max(map(cell_len, lines)) <= 80 and len(lines) <= 38
    assert any("10,002 events" in line for line in lines)


def test_it_shows_an_open_call_in_full(lab, store):
    command = " && ".join(f"make target-{number}" for number in range(40))
    store.start("run-1", ago(60), call("a", "shell", command=command))

    assert command in " ".join(explain(lab, "1").out.split())
    assert explain(lab, "1", "--json").json["open_calls"] == [
        {"name": "shell", "text": command, "moved_past": False}
    ]


def test_it_agrees_with_a_dry_run_on_when_a_finding_has_stood_long_enough(lab, store, watch):
    store.start("run-1", ago(HOUR), text())
    watch(record=True).at(ago(600))

    def both(act_after):
        policy = ("--action", "cancel", "--set", f"policy.act_after={act_after}")
        explained = explain(lab, "1", "--json", *policy).json
        [dry] = scan(lab, "--dry-run", *policy).json["findings"]
        assert explained["finding"]["actions"] == dry["actions"]
        return explained["policy"][1:]

    assert both("5m") == ["Would cancel the run now."]
    assert re.search(r"That wait ends in (20m|19m)", both("30m")[0])


def test_the_forecast_for_a_healthy_run_comes_from_the_gate(lab, store):
    store.start("run-1", soon() + 50, text())
    before = store.path.read_bytes()
    holder(lab, store)
    cancel = ("1", "--json", "--action", "cancel", "--idle", "1h")

    [_, waiting] = explain(lab, *cancel, "--set", "policy.act_after=2h").json["policy"]
    assert waiting == "Would cancel the run if it stays silent for another 3h."
    (copy := store.path.with_name("copy.db")).write_bytes(before)
    [_, never] = explain(lab, *cancel, "--store", copy).json["policy"]
    assert "not cancelled: this kind of store cannot be changed safely (unsupported_store)" in never
