import hashlib
import json
import math
import os
import shlex
import sqlite3
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from fixtures import sdks
from fixtures.builder import StoreBuilder, call
from fixtures.lab import API_KEY, until
from watchdogd import config
from watchdogd.core.telling.report_json import event_json, finding_json, parse_finding
from watchdogd.ledger import Ledger
from watchdogd.owners import processes
from watchdogd.owners.processes import WORKER_MARK
from watchdogd.sweep.scope import Scope
from watchdogd.sweep.sweeper import Sweeper
from watchdogd.tell.outlets import Outlets

ROOT = Path(__file__).parent.parent
RECORDED = ROOT / "fixtures/stores"
FORMAT_1 = ROOT / "fixtures/ledgers/format-1.db"
MINUTE, HOUR = 60, 3600
PY, OLD_PY, TS, TS_35, NEW_TS = sdks.CURRENT, *sdks.OTHERS
QUICK = ("--set", "budgets.orphaned=0", "--set", "poll=0.2")
RESEND = ("--action", "resend", "--set", "resend.tools=all")


def ago(seconds):
    return time.time() - seconds


def soon():
    """A whole second, just after every process that is running now has started."""
    return float(int(time.time()) + 1)


class Watch:
    """Time moves because the test passes a later `now`."""

    def __init__(self, *sets, record=False, **flags):
        self.events, self.warnings = [], []
        # With all that a resend needs, so that a test sees the holds that it is about.
        settings = config.load(config.Flags(sets=("resend.tools=all", *sets), **flags))
        settings = replace(settings, api_keys={None: API_KEY})
        outlets = Outlets(lambda told: self.events.append(event_json(told)), self.warnings.append)
        self.outlets = outlets
        self.scope = Scope(settings, records=record)
        self.sweeper = Sweeper(settings.state_dir, outlets)

    def at(self, now):
        self.sweep = self.sweeper.sweep(self.scope, now)
        self.findings = list(map(finding_json, self.sweep.reports))
        return self.findings

    def kinds(self, now):
        return [(finding["kind"], finding["cause"]) for finding in self.at(now)]

    def holds(self, now):
        """A step that the gate would pass shows as `dry_run`."""
        return [(a["name"], a["hold"]) for finding in self.at(now) for a in finding["actions"]]


_HOLDER = """
import sqlite3, subprocess, sys, threading
path, how = sys.argv[1:]
db = sqlite3.connect(f"file:{path}?mode={'ro' if how == 'reads' else 'rw'}", uri=True)
db.execute("SELECT count(*) FROM runs").fetchall()
if how == "loses its locks":
    open(path).close(), open(path + "-shm").close()
print('{"ready": true}', flush=True)
if how == "runs a shell":
    shell = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print(f'{{"shell": {shell.pid}}}', flush=True)
    shell.wait()
threading.Event().wait()
"""


def holder(lab, store, how="writes", prefix=()):
    """A process that has the store open, as the SDK does."""
    process = lab.start(*prefix, sys.executable, "-c", _HOLDER, store.path, how)
    process.hears("ready")
    return process


def shell_holder(lab, store):
    """A holder with a command running, and a whole second at which a call may have started that."""
    process = holder(lab, store, "runs a shell")
    return process, float(math.floor(processes.process(process.hears("shell")).started_at + 0.95))


def scan(lab, *arguments, **env):
    """A finished `--scan --json`."""
    done = lab.watchdogd("--scan", "--json", *arguments, **env)
    assert done.status in (0, 1, 2, 3) and "Traceback" not in done.err, str(done)
    return done


def scan_until_found(lab, *arguments):
    """Waits out a short budget, by the same clock as the scan that follows."""
    return until(lambda: scan(lab, *arguments, "--action", "report").json["findings"])


def outcomes(finding):
    return [(action["name"], action["hold"] or action["outcome"]) for action in finding["actions"]]


def daemon(lab, *arguments, **env):
    running = lab.watchdogd("--json", *QUICK, *arguments, **env)
    running.until(lambda: "watching" in running.err)
    return running


def events(running, name, kind=None):
    said = [event for event in running.said if event["event"] == name]
    return [event for event in said if kind is None or event["finding"]["kind"] == kind]


def hears(running, name, kind=None):
    return running.until(lambda: events(running, name, kind))[0]


def hears_action(running, name, outcome, run_id=None):
    """Waits for an action with this outcome or hold, and returns it."""

    def matching():
        told = (a for event in running.said for a in event.get("finding", {}).get("actions", ()))
        alike = (a for a in told if (a["name"], a["hold"] or a["outcome"]) == (name, outcome))
        return [action for action in alike if run_id in (None, action["run_id"])]

    return running.until(matching)[0]


def stuck_store(lab, name):
    store = StoreBuilder(lab.home / f".cursor/projects/{name}/sdk-agent-store/0/index.db")
    store.start(f"run-{name}", ago(HOUR), call("a", "edit", path="notes.txt"))
    return store


def sweeps(lab, count=3):
    """Waits until a daemon has completed this many more sweeps."""
    seen = set()

    def enough():
        seen.update(filter(None, (file.read_text() for file in lab.state.glob("daemon-*.beat"))))
        return len(seen) > count

    until(enough, "The daemon is not sweeping.")


def stop(running):
    running.popen.terminate()
    assert running.status == 0 and "Traceback" not in running.err, str(running)


def ledger(lab):
    """The actions in the lab's ledger."""
    opened = Ledger(str(lab.state), writable=False)
    try:
        return opened.actions.all()
    finally:
        opened.close()


def recorded_finding():
    """Any finding will do, for an action that a test puts in a ledger."""
    with closing(sqlite3.connect(f"{FORMAT_1.as_uri()}?immutable=1", uri=True)) as db:
        return parse_finding(json.loads(db.execute("SELECT finding FROM actions").fetchone()[0]))


def intend(opened, action, seen=None):
    """Returns its id, or None if the ledger refused it."""
    seen = seen or opened.actions.about([])
    recorded = opened.actions.intend([(action, recorded_finding())], seen)
    return recorded and recorded[0].id


def our_processes(lab):
    """Launcher, their bridges, and whatever those started."""
    return lab.processes(WORKER_MARK)


def snapshot(folder):
    """Every name below a folder, with each file's content and time."""
    return {
        path: path.is_file()
        and (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


class GatedBridge:
    """The real bridge behind a launcher that waits until the test lets it start."""

    def __init__(self, lab, instead=None):
        self._asked, self._open = lab.root / "bridge-asked", lab.root / "bridge-open"
        script = lab.root / "bridge"
        real = shlex.quote(str(sdks.node().with_name("cursor-sdk-bridge")))
        wait = f"until [ -e {self._open} ]; do sleep 0.05; done"
        script.write_text(f'#!/bin/sh\necho >>{self._asked}\n{instead or wait}\nexec {real} "$@"\n')
        script.chmod(0o755)
        self.env = {"CURSOR_SDK_BRIDGE_BIN": str(script)}

    @property
    def starts(self):
        return len(self._asked.read_text()) if self._asked.exists() else 0

    def is_asked_for(self, times=1):
        until(lambda: self.starts >= times)

    def open(self):
        self._open.touch()


def unprivileged():
    """A command prefix under which file permissions apply, as they do not to root."""
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def keyless_daemon(lab, *arguments, action="resend", idle="2s"):
    """For attached programs, with budgets that a test can wait for."""
    quick = ("--idle", idle, "--set", "budgets.first_output=6s", "--set", "resend.backoff=0.2")
    return daemon(lab, "--action", action, *quick, *arguments, CURSOR_API_KEY="")


def done(lab):
    """The actions that took effect, once none is under way."""
    until(lambda: not any(action.open for action in ledger(lab)))
    return [(action.name, action.via) for action in ledger(lab) if action.outcome == "done"]


def records(lab):
    """Those of attached programs."""
    found = []
    for file in (lab.state / "attached").glob("*.json"):
        with suppress(FileNotFoundError):
            found.append(json.loads(file.read_text()))
    return found


def is_held(lab):
    """Waits until an attached program keeps a run's ending back."""
    until(lambda: any(record["state"] == "held" for record in records(lab)))


def endings(program):
    """The statuses in its stream that end a run."""
    told = (line["status"] for line in program.said if line.get("type") == "status")
    return [status for status in told if status != "RUNNING"]


def says(lab, *arguments, statuses=(0,), **env):
    """A finished command."""
    finished = lab.watchdogd(*arguments, **env)
    assert finished.status in statuses and "Traceback" not in finished.err, str(finished)
    return finished


def in_terminal(lab, columns, *arguments):
    """The lines that a command prints in a terminal of that width, without colour."""
    terminal = {"FORCE_COLOR": "1", "NO_COLOR": "1", "TERM": "xterm", "COLUMNS": str(columns)}
    return says(lab, *arguments, statuses=(0, 1), **terminal).out.splitlines()


def stays_silent_for(lab, run_id, seconds):
    """Waits until a daemon has swept with the run's store unchanged for that long."""

    def has_passed():
        return (
            time.time()
            > datetime.fromisoformat(lab.row(run_id)["updated_at"]).timestamp() + seconds
        )

    until(has_passed)
    sweeps(lab)


def status_of(lab, run_id):
    """The run's line in `status`."""
    runs = says(lab, "status", "--json", statuses=(0, 1)).json["runs"]
    return next(run for run in runs if run["run_id"] == run_id)
