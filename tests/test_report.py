"""`report`, on a made-up night whose every figure is known."""

import itertools
import json
import re
import shutil

import pytest
from markdown_it import MarkdownIt

from fixtures.builder import StoreBuilder, call, step, text
from tests.support import HOUR, MINUTE, ago, holder, in_terminal, intend, says, soon
from watchdogd.core.facts.action_log import Action, ActionName, Outcome
from watchdogd.core.text import iso
from watchdogd.ledger import Ledger
from watchdogd.tools.report.batches import RUNS_AT_ONCE
from watchdogd.tools.report.undone import LOOKED_AT


def end(store, run_id, at, status="FINISHED", error=None, tokens=None):
    store.end(run_id, at, status, error)
    store.set(run_id, usage_json=tokens and json.dumps({"totalTokens": tokens}))


def acted(lab, store, run_id, name, at, **fields):
    action = Action(run_id, "agent", str(store.path), name, 1, at, beside_owner=True, **fields)
    over = action._replace(outcome=Outcome.DONE, closed_at=at, committed=True, told=2)
    intend(Ledger(str(lab.state), writable=True), over)


@pytest.fixture
def night(lab, store, watch):
    """A daemon's sweeps record it, at the times that they are given."""
    dusk, watching = float(int(ago(10 * HOUR))), watch(record=True)

    store.start("run-ancient", dusk - 900 * HOUR, text())
    end(store, "run-ancient", dusk - 900 * HOUR, "ERROR", "ECONNRESET", 7)
    store.start("run-well", dusk, text())
    end(store, "run-well", dusk + 60, tokens=1000)
    store.start("run-meant", dusk, text())
    end(store, "run-meant", dusk + 60, "CANCELLED")

    store.start("run-crash", dusk, call("a", "edit", path="a"), agent="crash")
    watching.at(dusk + MINUTE)
    store.end("run-crash", dusk + MINUTE, "CANCELLED", by_owner=False)
    acted(lab, store, "run-crash", ActionName.CANCEL, dusk + MINUTE, policy_key="orphaned")
    store.start("run-restart", dusk + 5 * MINUTE, text(), agent="crash")
    end(store, "run-restart", dusk + 6 * MINUTE, tokens=200)

    # After a step of the clock, a process of any age may be a run's owner.
    holder(lab, store)
    watching.sweeper.reader.clock_stepped(ago(-1))
    store.start("run-hang", at := dusk + HOUR, call("a", "edit", path="b"), agent="hang")
    store.name("run-hang", "billing")
    watching.at(at + 11 * MINUTE)
    end(store, "run-hang", at + 11 * MINUTE, "CANCELLED", tokens=30)
    acted(lab, store, "run-hang", ActionName.CANCEL, at + 11 * MINUTE, owes_resend=True)
    acted(lab, store, "run-hang", ActionName.RESEND, at + 11 * MINUTE + 1, new_run_id="run-resent")
    store.start("run-resent", at + 12 * MINUTE, text(), agent="hang")
    end(store, "run-resent", at + 13 * MINUTE, tokens=4)

    store.start("run-loop", at := dusk + 2 * HOUR)
    for n in range(61):
        store.add("run-loop", at + 10 * n, *step(n, "read", {"content": "same"}, path="c"))
    watching.at(at + 10 * MINUTE)
    end(store, "run-loop", at + 10 * MINUTE, "CANCELLED", tokens=50_000)
    acted(lab, store, "run-loop", ActionName.CANCEL, at + 10 * MINUTE, policy_key="looping")

    for n in range(4):
        store.start(f"run-down-{n}", at := dusk + 3 * HOUR + n * MINUTE, agent=f"down-{n}")
        end(store, f"run-down-{n}", at, "ERROR", "Protocol error")
        watching.at(at + 1)
    for n in range(1, 4):
        at = dusk + 3 * HOUR + 20 * MINUTE
        acted(lab, store, f"run-down-{n}", ActionName.RESEND, at, new_run_id=f"run-up-{n}")
        store.start(f"run-up-{n}", at, text(), agent=f"down-{n}")
        end(store, f"run-up-{n}", at + 5, tokens=100_000)
    watching.at(at + 6)

    store.start("run-unpaid", at := dusk + 5 * HOUR, text())
    end(store, "run-unpaid", at, "ERROR", "You have an unpaid invoice")
    return dusk


def test_a_night_with_a_hang_a_crash_a_loop_an_outage_and_a_permanent_error(lab, night):
    report = says(lab, "report", "--json").json

    told = [(each["kind"], each["seconds_lost"], each["tokens"]) for each in report["incidents"]]
    assert told == [
        ("crash", MINUTE, None),
        ("hang", 12 * MINUTE, 34),
        ("loop", 10 * MINUTE, 50_000),
        ("outage", 19 * MINUTE, 300_000),
        ("failure", 0, None),
    ]
    assert report["totals"] == {
        "jobs": {"finished": 6, "cancelled": 3, "failed": 2},
        "runs": {"finished": 6, "cancelled": 4, "error": 5},
        "incidents": dict.fromkeys(("crash", "hang", "loop", "outage", "failure"), 1),
        "endings": {"finished": 4, "moved_on": 1, "undone": 3},
        "actions": {"cancel": 3, "resend": 4},
        "seconds_lost": 42 * MINUTE,
        "tokens": 351_234,
        "uncounted_runs": 7,
        "tokens_in_incidents": 350_034,
    }
    undone = [each["run_id"].removeprefix("run-") for each in report["undone"]]
    assert undone == ["unpaid", "down-0", "loop", "ancient"]
    assert report["recurring_tools"] == [{"name": "edit", "times": 2}]
    assert report["recurring_errors"] == [{"error": "Protocol error", "times": 4}]
    crash, hang = ([step["what"] for step in each["story"]] for each in report["incidents"][:2])
    assert crash[:2] == ["Crashed.", "watchdogd cancelled it."] and "another prompt" in crash[2]
    assert hang == ["Stuck.", "watchdogd cancelled it.", "watchdogd resent it.", "It finished."]


def test_the_period_and_the_workspace_narrow_the_incidents_but_no_period_hides_undone_work(
    lab, night
):
    report = says(lab, "report", "--json", "--since", "9h30m", "--until", "8h30m").json
    assert [each["kind"] for each in report["incidents"]] == ["hang"] and len(report["undone"]) == 4

    elsewhere = says(lab, "report", "--json", "--workspace", lab.workspace("other")).json
    assert elsewhere["incidents"] == elsewhere["undone"] == []
    assert elsewhere["totals"]["actions"] == {}
    assert "is later than" in says(lab, "report", "--until", "2d", statuses=(2,)).err


def test_its_text_starts_with_the_undone_work_and_a_clean_scan_points_to_it(lab, night):
    shown, markdown = says(lab, "report").out, says(lab, "report", "--markdown").out
    assert shown.startswith("Work that is still undone: 4\n- run-unpaid")
    assert re.search(r"(?m)^    watchdogd resend run-ancient .*--set resend.tools=TOOLS$", shown)
    assert (
        "- Hang: `billing` `run-hang` in" in markdown and "- Time lost: at least 42m\n" in markdown
    )
    assert "`watchdogd report` lists it" in says(lab, "--scan").out


def test_with_nothing_at_all_it_says_so_and_an_unreadable_store_is_never_a_quiet_night(lab, store):
    assert "still undone: none" in says(lab, "report").out and not lab.state.exists()
    store.path.write_text("not a database, " * 100)
    assert says(lab, "report", statuses=(3,)).out.startswith("Stores that could not be read")


def test_no_command_that_it_gives_can_do_work_twice(lab, store):
    holder(lab, store)
    for name in ("blocked", "woke"):
        store.start(f"run-{name}", at := soon(), text())
        store.end(f"run-{name}", at, "CANCELLED", by_owner=False)
        acted(lab, store, f"run-{name}", ActionName.CANCEL, at)
    store.add("run-woke", at + 1, text())
    store.start("run-done", ago(2 * HOUR), text(), {"type": "usage"})
    store.end("run-done", ago(2 * HOUR), "ERROR", "ECONNRESET")

    report = says(lab, "report", "--json", "--store", store.path).json

    [blocked] = report["undone"]
    assert "first" in blocked["why"] and "--beside-owner" not in blocked["command"]
    assert f"--store {store.path}" in blocked["command"]
    assert report["totals"]["endings"] == {"stopped": 1}
    refused = ("resend", "done", "--if-unfinished", "--set", "resend.tools=all")
    assert "Not resent: the model had already finished" in says(lab, *refused, statuses=(1,)).out


def report_of(lab, *arguments):
    return says(lab, "report", "--json", *arguments).json


def text_of(lab, *arguments):
    return " ".join(says(lab, "report", *arguments).out.split())


def test_a_dropped_connection_costs_all_the_time_since_the_last_output(lab, store):
    store.start("run-dropped", at := float(int(ago(HOUR))), agent="a")
    store.add("run-dropped", at + 30, text())
    end(store, "run-dropped", at + 430, "ERROR", "Connection failed repeatedly")
    acted(lab, store, "run-dropped", ActionName.RESEND, at + 431, new_run_id="run-again")
    store.start("run-again", at + 433, text(), agent="a")
    end(store, "run-again", at + 440, tokens=1240)

    [incident] = report_of(lab)["incidents"]

    assert (incident["seconds_lost"], incident["may_have_lost_more"]) == (403, False)
    assert (incident["tokens"], incident["uncounted_runs"]) == (1240, 1)
    assert "The job finished. Time lost: 6m43s. Tokens: at least 1,240." in text_of(lab)


def test_a_figure_that_the_store_lacks_is_unknown(lab, store):
    store.queue("run-bare", ago(HOUR))
    store.end("run-bare", ago(MINUTE), "ERROR", "Protocol error", by_owner=False)

    report, shown = report_of(lab), text_of(lab)

    assert report["incidents"][0]["tokens"] is report["totals"]["tokens"] is None
    assert "The job did not finish. Time lost: unknown. Tokens: unknown." in shown
    assert "past hangs, crashes and loops are unknown" in shown


def test_a_run_that_was_at_work_has_lost_no_time(lab, store, watch):
    holder(lab, store)
    watching = watch("budgets.max_duration=30m", record=True)
    watching.sweeper.reader.clock_stepped(ago(-1))
    store.start("run-woke", at := float(int(ago(5 * HOUR))), text())
    store.start("run-long", at - HOUR)
    store.add("run-long", at + 11 * MINUTE, text())
    assert {kind for kind, _ in watching.kinds(at + 11 * MINUTE)} == {"stuck_run", "runaway_run"}
    # No sweep sees the silent run go on.
    store.add("run-woke", at + 12 * MINUTE, text())
    for run_id in ("run-woke", "run-long"):
        end(store, run_id, at + 2 * HOUR)

    lost = {each["kind"]: each["seconds_lost"] for each in report_of(lab)["incidents"]}

    assert lost == {"hang": 12 * MINUTE, "runaway": 0}


def test_an_outage_has_every_job_that_it_killed_although_their_agents_went_on(lab, store, watch):
    watching, at = watch(record=True), float(int(ago(HOUR)))
    store.start("run-cut-off", at - 5, text(), agent="cut-off")
    end(store, "run-cut-off", at - 5, "ERROR", "[unavailable] read ECONNRESET")
    for n in range(3):
        store.start(f"run-killed-{n}", at + n, agent=f"queue-{n}")
        end(store, f"run-killed-{n}", at + n, "ERROR", "Connection failed repeatedly")
    watching.at(at + 5)
    for n in range(3):
        store.start(f"run-next-{n}", at + MINUTE, text(), agent=f"queue-{n}")
        end(store, f"run-next-{n}", at + MINUTE, tokens=5)
    for n in (1, 2):
        acted(lab, store, f"run-killed-{n}", ActionName.RESEND, at, new_run_id=f"run-next-{n}")
    watching.at(at + 2 * MINUTE)

    [outage], shown = report_of(lab)["incidents"], text_of(lab)

    assert [(job["run_id"], job["ending"]) for job in outage["work"]] == [
        ("run-cut-off", "undone"),
        ("run-killed-0", "moved_on"),
        ("run-killed-1", "finished"),
        ("run-killed-2", "finished"),
    ]
    assert "Its jobs: 2 finished, 2 failed." in shown and "Failed: run-killed-0" in shown
    assert "Not listed here: 1 job that did not finish" in shown


def test_an_agent_that_was_never_sent_anything_is_no_job_and_no_undone_work(lab, store):
    for run_id in ("run-closed", "run-left"):
        store.queue(run_id, ago(HOUR))
    store.end("run-closed", ago(HOUR), "CANCELLED", by_owner=False)
    says(lab, "--scan", "--action", "cancel")

    report = report_of(lab, "--jobs")

    assert report["totals"]["actions"] == {"cancel": 1}
    assert report["jobs"] == report["undone"] == []
    assert report["totals"]["tokens"] == 0


def test_each_job_has_a_row_and_the_rows_add_up_to_the_totals(lab, night):
    report = report_of(lab, "--jobs")

    fields = ("outcome", "tries", "seconds", "tokens")
    rows = {job["run_id"][len("run-") :]: tuple(map(job.get, fields)) for job in report["jobs"]}
    assert rows == {
        "well": ("finished", 1, 60, 1000),
        "meant": ("cancelled", 1, 60, None),
        "crash": ("cancelled", 1, 60, None),
        "restart": ("finished", 1, 60, 200),
        "hang": ("finished", 2, 13 * MINUTE, 34),
        "loop": ("cancelled", 1, 10 * MINUTE, 50_000),
        "down-0": ("failed", 1, 0, None),
        **{f"down-{n}": ("finished", 2, (20 - n) * MINUTE + 5, 100_000) for n in (1, 2, 3)},
        "unpaid": ("failed", 1, 0, None),
    }
    assert sum(job["tokens"] or 0 for job in report["jobs"]) == report["totals"]["tokens"]
    shown = says(lab, "report", "--jobs").out
    assert re.search(r"(?m)^billing +finished +2 +13m +34 .* run-resent$", shown)
    assert re.search(r"(?m)^crash \(1 of 2\) +cancelled +1 +1m +unknown .*process died", shown)
    assert "Jobs: 6 finished, 2 failed, 3 cancelled" in shown

    # Its first try ended before this period began.
    since = iso(night + HOUR + 12 * MINUTE + 30)
    [job] = report_of(lab, "--jobs", "--since", since, "--until", "8h30m")["jobs"]
    assert (job["run_ids"], job["tokens"]) == (["run-hang", "run-resent"], 34)


def test_a_row_says_what_became_of_a_job_whatever_its_status_says(lab, store):
    store.start("run-crashed", ago(HOUR), call("a", "edit"))
    store.start("run-answered", ago(HOUR), text(), {"type": "usage"})
    live = StoreBuilder(lab.home / ".cursor/projects/live/sdk-agent-store/0/index.db")
    holder(lab, live)
    live.start("run-live", ago(0), text())

    jobs = report_of(lab, "--jobs")["jobs"]

    assert [(job["outcome"], job["why"], job["ended_at"] is None) for job in jobs] == [
        ("stuck", "its process died", True),
        ("work_done", "its process died", False),
        ("running", None, True),
    ]
    shown = " ".join(says(lab, "report", "--jobs").out.split())
    assert "1 done but not delivered, 1 still running, 1 crashed" in shown and "stuck" not in shown


def test_a_name_stays_text_in_its_own_cell_of_the_table(lab, store):
    name = "a | `b` \\| <i>@all</i>\x1b[2J"
    store.start("run-1", ago(HOUR), text())
    store.name("run-1", name)
    end(store, "run-1", ago(MINUTE))

    markdown = says(lab, "report", "--jobs", "--markdown").out

    html = MarkdownIt().enable("table").render(markdown)
    cells = re.findall(r"<td[^>]*>(.*)</td>", html)
    assert cells[:2] == ["<code>a | `b` \\| &lt;i&gt;@all&lt;/i&gt;\\x1b[2J</code>", "finished"]
    assert "\x1b" not in says(lab, "report", "--jobs").out


def test_a_job_counts_once_in_a_copy_of_a_large_store_too(lab, store):
    with store.batch():
        for n in range(RUNS_AT_ONCE):
            store.queue(f"run-{n}", ago(HOUR))
        store.sql("""UPDATE runs SET status = 'FINISHED', usage_json = '{"totalTokens": 3}'""")
    shutil.copytree(store.path.parent, store.path.parent.with_name("copy"))

    totals = report_of(lab)["totals"]

    assert (totals["jobs"], totals["tokens"]) == ({"finished": RUNS_AT_ONCE}, 3 * RUNS_AT_ONCE)


def test_work_that_was_done_is_not_listed_however_many_jobs_failed_after_it(lab, store):
    with store.batch():
        store.start("run-answered", ago(9 * HOUR), text(), {"type": "usage"})
        store.end("run-answered", ago(9 * HOUR), "ERROR", "ECONNRESET")
        for n in range(LOOKED_AT):
            store.start(f"run-{n}", ago(8 * HOUR), text())
            store.end(f"run-{n}", ago(8 * HOUR), "ERROR", "ECONNRESET")

    report = report_of(lab)

    assert report["totals"]["jobs"] == {"work_done": 1, "failed": LOOKED_AT}
    assert len(report["undone"]) == LOOKED_AT


def test_in_a_narrow_terminal_only_a_job_with_a_note_takes_a_second_line(lab, store):
    for name, ending in (("well", ()), ("broken", ("ERROR", "Invalid API key"))):
        store.start(f"run-{name}", ago(60), text())
        store.end(f"run-{name}", ago(50), *ending)

    lines = itertools.takewhile(str.strip, in_terminal(lab, 70, "report", "--jobs"))
    _, _, *rows = lines

    assert len(rows) == 3 and sum("Invalid API key" in row for row in rows) == 1
