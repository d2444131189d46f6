"""The plain scripts that watchdogd is measured against. Each runs as a process of its own."""

# Only the RUNNING runs, their last event and their open calls.
BARE_SCAN = """
import json, sqlite3, sys
db = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro&immutable=1", uri=True)
found = []
for (run,) in db.execute("SELECT run_id FROM runs WHERE status = 'RUNNING'").fetchall():
    last = db.execute(
        "SELECT created_at FROM run_events WHERE run_id = ? ORDER BY seq DESC LIMIT 1", (run,)
    ).fetchone()
    calls = {}
    for (payload,) in db.execute(
        "SELECT payload_json FROM run_events WHERE run_id = ? "
        "AND instr(payload_json, '\\"tool_call\\"') ORDER BY seq", (run,)
    ):
        message = json.loads(payload)["message"]
        calls[message["call_id"]] = message["status"]
    found.append([run, last, [call for call, status in calls.items() if status == "running"]])
print(json.dumps({"findings": found}))
"""

# The usual home-made script, which parses every event.
HOME_MADE_SCAN = """
import json, sqlite3, sys
db = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro&immutable=1", uri=True)
calls = {}
for run, payload in db.execute("SELECT run_id, payload_json FROM run_events"):
    message = json.loads(payload)["message"]
    if message["type"] == "tool_call":
        calls[run, message["call_id"]] = message["status"]
print(json.dumps({"findings": [call for call, status in calls.items() if status == "running"]}))
"""

# The least that can tell whether a store has changed: the times of the database and its WAL.
BARE_POLL = """
import glob, os, sys, time
stores = glob.glob(sys.argv[1] + "/*/*/*/index.db")
files = [store + suffix for store in stores for suffix in ("", "-wal")]
while True:
    for file in files:
        try:
            os.stat(file)
        except FileNotFoundError:
            pass
    time.sleep(float(sys.argv[2]))
"""

# The same question, answered inside SQLite.
BARE_SQL_SCAN = """
import json, sqlite3, sys
db = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro&immutable=1", uri=True)
found = []
for (run,) in db.execute("SELECT run_id FROM runs WHERE status = 'RUNNING'").fetchall():
    last = db.execute(
        "SELECT created_at FROM run_events WHERE run_id = ? ORDER BY seq DESC LIMIT 1", (run,)
    ).fetchone()
    calls = db.execute(
        "SELECT payload_json ->> '$.message.call_id' FROM run_events WHERE run_id = ? "
        "AND instr(payload_json, '\\"tool_call\\"') GROUP BY 1 "
        "HAVING sum(payload_json ->> '$.message.status' != 'running') = 0", (run,)
    ).fetchall()
    found.append([run, last, calls])
print(json.dumps({"findings": found}))
"""

# Cancels every RUNNING run with one bridge. It looks at no owner, and records nothing.
BARE_CANCEL = """
import glob, sqlite3, sys
from cursor_sdk import Client
with Client.launch_bridge(workspace=sys.argv[1]) as client:
    for store in glob.glob(sys.argv[1] + "/.cursor/projects/*/*/*/index.db"):
        db = sqlite3.connect(f"file:{store}?mode=ro&immutable=1", uri=True)
        query = "SELECT run_id, workspace_ref FROM runs r JOIN agents USING (agent_id) "
        for run, cwd in db.execute(query + "WHERE r.status = 'RUNNING'").fetchall():
            client.get_run(run, {"runtime": "local", "cwd": cwd}).cancel()
        db.close()
"""
