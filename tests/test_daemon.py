"""The daemon as a service: finding stores, signals, reloads, health and metrics."""

import os
import re
import signal
import socket
import sqlite3
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing
from urllib.request import urlopen

import pytest

from fixtures.builder import StoreBuilder, text
from fixtures.lab import until
from tests.support import (
    HOUR,
    QUICK,
    ago,
    daemon,
    events,
    hears,
    hears_action,
    holder,
    ledger,
    snapshot,
    soon,
    stop,
    stuck_store,
    sweeps,
)
from watchdogd.modes.daemon.timer import Chore, Timer
from watchdogd.stores.discovery import CHECKS_PER_LOOK, Discovery
from watchdogd.sweep.wake import Wake


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT])
def test_it_waits_for_stores_says_each_thing_once_and_stops_cleanly(lab, signum):
    watching = daemon(lab)
    sweeps(lab)
    store = stuck_store(lab, "late")
    hears(watching, "found")
    sweeps(lab)
    store.end("run-late", ago(0), "CANCELLED")
    hears(watching, "resolved")
    sweeps(lab)

    watching.popen.send_signal(signum)

    assert watching.status == 0 and "Traceback" not in watching.err
    assert [(e["event"], e.get("resolution")) for e in watching.said] == [
        ("found", None),
        ("resolved", "ended"),
    ]


def test_a_new_workspace_is_heard_of_between_polls(lab):
    (lab.home / ".cursor/projects").mkdir(parents=True)
    watching = daemon(lab, "--set", "poll=1h")
    sweeps(lab, 0)
    made = StoreBuilder(lab.root / "new/sdk-agent-store/0/index.db")
    made.start("run-1", ago(HOUR), text())

    (lab.root / "new").rename(lab.home / ".cursor/projects/new")

    assert hears(watching, "found")["finding"]["run_id"] == "run-1"


def test_a_budget_that_runs_out_between_polls_is_not_left_to_the_next(lab, store):
    store.start("run-1", ago(0), text())
    watching = daemon(lab, "--set", "poll=1h", "--set", "budgets.orphaned=5s")
    assert hears(watching, "found")["finding"]["run_id"] == "run-1"


def test_an_extra_sweep_can_be_replaced_also_after_it_has_come_and_after_a_reload():
    asked, wake = [], Wake()
    timer = Timer(lambda chore: (asked.append(chore), wake.set()), wake)
    timer.repeat(HOUR)
    timer.sweep_in(HOUR)
    timer.repeat(HOUR)

    for sweeps_so_far in (1, 2):
        timer.sweep_in(HOUR)
        timer.sweep_in(0.05)
        timer.wait()
        assert asked == [Chore.SWEEP] * sweeps_so_far


def test_among_many_old_folders_a_new_store_is_found_in_a_bounded_number_of_looks(tmp_path):
    for number in range(3 * CHECKS_PER_LOOK - 1):
        (tmp_path / str(number)).mkdir()
    discovery, later = Discovery((str(tmp_path),)), soon() + HOUR
    discovery.look(later)
    assert not discovery.look(later)

    (tmp_path / "17/index.db").touch()
    for _ in range(3):
        discovery.look(later)
    assert discovery.stores == [str(tmp_path / "17/index.db")]


def test_a_log_line_shows_what_is_stuck_and_a_restart_marks_it_as_standing(lab):
    stuck_store(lab, "a")
    for word in ("found", "still"):
        watching = lab.watchdogd()
        watching.until(lambda w=watching: w.out)
        stop(watching)
        [line] = watching.out.splitlines()
        for part in (
            word,
            "run-a in",
            "Crashed.",
            "edit notes.txt",
            "for 1h",
            "watchdogd cancel run-a",
        ):
            assert part in line


def test_a_finding_that_ended_while_no_daemon_ran_is_resolved_at_the_next_start(lab):
    store = stuck_store(lab, "a")
    hears(first := daemon(lab), "found")
    stop(first)
    store.end("run-a", ago(0), "CANCELLED")
    assert hears(daemon(lab), "resolved")["resolution"] == "ended"


def test_a_dry_run_leaves_nothing_behind(lab):
    stuck_store(lab, "a")
    before = snapshot(lab.root)
    watching = daemon(lab, "--action", "cancel", "--dry-run")
    assert hears(watching, "found")["finding"]["actions"][0]["hold"] == "dry_run"
    stop(watching)
    assert snapshot(lab.root) == before


@pytest.mark.parametrize("how", ["edit", "configmap"])
def test_a_changed_config_is_loaded_and_a_bad_one_keeps_the_old(lab, store, how):
    holder(lab, store)
    store.start("run-1", soon(), text())
    folder = lab.workspace("config")
    file = folder / "config.toml"

    def write(content):
        if how == "edit":
            return file.write_text(content)
        version = folder / f"..{len(list(folder.iterdir()))}"
        version.mkdir()
        (version / "config.toml").write_text(content)
        (folder / "..data_tmp").symlink_to(version.name)
        (folder / "..data_tmp").rename(folder / "..data")
        return file.is_symlink() or file.symlink_to("..data/config.toml")

    write("budgets.idle = '1h'")
    watching = daemon(lab, "--config", file, "--set", "poll=1h")
    sweeps(lab, 0)
    write("budgets.idle = '0.001s'")
    watching.until(lambda: "Reloaded" in watching.err)
    watching.until(lambda: watching.popen.send_signal(signal.SIGHUP) or events(watching, "found"))

    write("budgets.idle = 'never'")
    watching.until(lambda: "Keeping the old config" in watching.err)
    assert "budgets.idle = 'never'" in watching.err
    assert lab.watchdogd("health", "--config", file).status == 0
    stop(watching)
    assert events(watching, "resolved") == []


def test_a_store_that_is_dropped_from_the_config_is_not_said_to_have_ended(lab, webhook):
    kept, dropped = (stuck_store(lab, name).path for name in "ab")
    (file := lab.root / "config.toml").write_text(f"stores = ['{kept}', '{dropped}']")
    watching = daemon(lab, "--config", file, *webhook.flags)
    watching.until(lambda: len(events(watching, "found")) == 2)

    file.write_text(f"stores = ['{kept}']")

    resolved = hears(watching, "resolved")
    stop(watching)
    assert (resolved["finding"]["run_id"], resolved["resolution"]) == ("run-b", "unwatched")
    assert (webhook.titles()[2:], webhook.received[2]["type"]) == (["No longer watched"], "info")


def test_sighup_reloads_what_no_file_event_shows(lab):
    (key := lab.root / "key").write_text("a-key")
    watching = daemon(
        lab,
        "--action",
        "resend",
        "--set",
        "resend.tools=all",
        "--set",
        f"resend.api_key_file={key}",
    )
    key.unlink()
    watching.popen.send_signal(signal.SIGHUP)
    watching.until(lambda: "api_key_file cannot be read" in watching.err)
    key.write_text("another")
    watching.popen.send_signal(signal.SIGHUP)
    watching.until(lambda: "Reloaded" in watching.err)


_STEPPED_CLOCK = """
import os, time
real = time.time
time.time = lambda: real() + float(os.readlink("step"))
from watchdogd.cli import main
main()
"""


@pytest.mark.parametrize("step", [HOUR, -HOUR])
def test_a_step_of_the_clock_is_noticed_and_cancels_no_live_run(lab, store, step):
    holder(lab, store)
    store.start("run-1", soon(), text())
    (lab.root / "step").symlink_to("0")
    watching = lab.start(
        sys.executable, "-c", _STEPPED_CLOCK, "--json", *QUICK, "--action", "cancel"
    )
    sweeps(lab)

    (lab.root / "next").symlink_to(str(step))
    (lab.root / "next").replace(lab.root / "step")

    watching.until(lambda: "Time jumped" in watching.err)
    sweeps(lab)
    stop(watching)
    assert (watching.said, ledger(lab)) == ([], [])

    if step > 0:
        # The step is no silence, but a budget that is this short has run out without it.
        restarted = lab.start(*watching.popen.args, "--idle", "0.1s")
        finding = hears(restarted, "found")["finding"]
        assert finding["silent_seconds"] < HOUR
        assert [action["hold"] for action in finding["actions"]] == ["clock_step"]


_FAST_CLOCKS = """
import time
from watchdogd.cli.commands.main import main
real, start, epoch = time.monotonic, time.monotonic(), time.time()
time.monotonic = lambda: start + 8 * (real() - start)
time.time = lambda: epoch + 8 * (real() - start)
main()
"""


@pytest.mark.full
def test_a_slow_sweep_is_not_taken_for_a_step_of_the_clock_and_a_pause_is(lab):
    """The daemon's clocks run eight times too fast, so ten seconds are over a minute."""
    watching = lab.start(sys.executable, "-c", _FAST_CLOCKS, *QUICK, "--listen", "0")
    sweeps(lab)

    # A sweep waits five seconds for a locked ledger, and more than once if it has a finding.
    store = StoreBuilder(lab.home / ".cursor/projects/a/index.db")
    with closing(sqlite3.connect(lab.state / "ledger.db")) as db:
        db.execute("BEGIN EXCLUSIVE")
        with store.batch():
            for name in "ab":
                store.start(name, soon() - HOUR, text())
        watching.until(lambda: watching.out.count("Crashed.") == 2)
    sweeps(lab)
    port = re.search(r":(\d+)\.", watching.err)[1]
    with urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        took = re.search(r"sweep_duration_seconds_sum (\S+)", answer.read().decode())[1]
    assert float(took) > 70 and "Time jumped" not in watching.err

    watching.popen.send_signal(signal.SIGSTOP)
    stopped_at = time.monotonic()
    until(lambda: 8 * (time.monotonic() - stopped_at) > 70)
    watching.popen.send_signal(signal.SIGCONT)
    watching.until(lambda: "Time jumped" in watching.err)


def test_with_report_on_bad_config_it_starts_and_only_reports_until_the_config_is_mended(
    lab, store
):
    store.start("run-1", soon() - HOUR, text())
    file = lab.root / "config.toml"
    file.write_text('[policy]\nstuck = "cancel"\nact_aftre = "1h"\n')

    watching = daemon(lab, "--config", file, "--report-on-bad-config")

    assert hears(watching, "found")["finding"]["actions"] == []
    sweeps(lab, 0)
    assert "act_aftre" in watching.err and lab.watchdogd("health", "--config", file).status == 0
    file.write_text(file.read_text().replace("aftre", "after"))
    hears_action(watching, "cancel", "act_after")
    assert ledger(lab) == []


def test_health_follows_the_daemon(lab):
    assert lab.watchdogd("health").status == 1
    watching = daemon(lab)
    sweeps(lab, 0)
    healthy = lab.watchdogd("health", "--json")
    assert (healthy.status, healthy.json["healthy"]) == (0, True)
    watching.crash()
    assert lab.watchdogd("health").status == 1


def test_systemd_hears_of_readiness_sweeps_and_the_stop(lab):
    stuck_store(lab, "a")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"watchdogd-test-{os.urandom(8).hex()}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        watching = daemon(lab, "--set", "poll=1h", NOTIFY_SOCKET=f"@{name}", WATCHDOG_USEC="900000")
        heard = [systemd.recv(999).decode() for _ in range(2)]
        stop(watching)
        while heard[-1] != "STOPPING=1":
            heard.append(systemd.recv(999).decode())
    # Ready only with a sweep behind it: until then, `status` and `health` see no daemon.
    assert heard[:2] == ["READY=1\nWATCHDOG=1\nSTATUS=1 store, 1 active run, 1 problem"] * 2


def test_metrics_count_what_is_there_and_name_no_run(lab):
    stuck_store(lab, "a")
    stuck_store(lab, "b").path.write_text("broken" * 100)
    watching = daemon(lab, "--listen", "0", "--action", "cancel", "--set", "policy.act_after=1h")
    sweeps(lab)
    base = "http://" + re.search(r"on (127\.0\.0\.1:\d+)", watching.err)[1]

    def get(route):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            base + route
        ) as reply:
            return reply.read().decode()

    page = get("/metrics")
    samples = dict(
        line.rsplit(" ", 1) for line in page.splitlines() if line.startswith("watchdogd_")
    )
    for name in (
        "active_runs",
        "store_errors",
        'findings{kind="stuck_run",level="problem"}',
        'actions_total{action="cancel",outcome="held"}',
    ):
        assert samples[f"watchdogd_{name}"] == "1.0"
    assert float(samples["watchdogd_longest_silence_seconds"]) >= HOUR
    assert float(samples["watchdogd_sweep_duration_seconds_count"]) >= 3
    assert "run-a" not in page and get("/healthz") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get("/")
    second = lab.watchdogd("--listen", base.removeprefix("http://"))
    assert second.status == 2 and "Choose another --listen" in second.err


def test_nothing_listens_by_default(lab):
    watching = daemon(lab)
    sweeps(lab, 0)
    assert watching.process.net_connections() == []


def test_threads_and_descriptors_do_not_grow_with_stores(lab):
    stuck_store(lab, "first")
    watching = daemon(lab)
    sweeps(lab)
    threads, descriptors = watching.process.num_threads(), watching.process.num_fds()
    for number in range(50):
        stuck_store(lab, str(number))
    watching.until(lambda: len(events(watching, "found")) == 51)
    until(
        lambda: (
            watching.process.num_threads() <= threads and watching.process.num_fds() <= descriptors
        )
    )
