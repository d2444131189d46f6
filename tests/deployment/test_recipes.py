"""The manual's recipes, as they are written. Each program's first run fails, and must recover."""

import re

from machine import UID, WORKSPACE
from rig import API_KEY, ROOT, until

SERVER, QUEUE, CI = re.findall(
    r"```sh\n(.*?)```", (ROOT / "docs/reference/recipes.md").read_text(), re.S
)
FAILS = "play: error unauthenticated Authentication error"
ASK = f"""import sys, urllib.request
print(urllib.request.urlopen(f"http://127.0.0.1:{{sys.argv[1]}}/ann", {FAILS.encode()}).read())"""


def follow(machine, recipe, name, program, *arguments):
    """With one of the fixtures' programs under the name that the recipe uses."""
    variables = f"CURSOR_API_KEY={API_KEY}\nCURSOR_BACKEND_URL={machine.backend.url}\n"
    machine.write(f"{WORKSPACE}/.env", variables)
    lines = [
        "import runpy, sys",
        f"sys.argv[1:] = {[WORKSPACE, *arguments]}",
        f"runpy.run_path('/fixtures/{program}', run_name='__main__')",
    ]
    machine.write(f"{WORKSPACE}/{name}", "\n".join(lines))
    machine.user("ln", "-s", "/opt/watchdogd", f"{WORKSPACE}/.venv")
    exports = "set -a; . ./.env; set +a" if recipe is CI else ""
    return machine.user("sh", "-ec", f"cd {WORKSPACE}\n{exports}\n{recipe}").stdout


def test_a_long_lived_server(machine):
    machine.root("systemctl", "start", f"user@{UID}")
    printed = follow(machine, SERVER, "server.py", "chat.py")
    assert "ok   daemon" in printed and "stuck resend, orphaned cancel" in printed, printed

    [port] = until(lambda: re.findall(r'"port": (\d+)', machine.journal()), machine.journal)
    assert '"finished"' in machine.user("python", "-c", ASK, port).stdout


def test_a_nightly_queue(machine):
    machine.write(f"{WORKSPACE}/jobs.txt", f"play: finish\n{FAILS}\n")
    printed = follow(machine, QUEUE, "jobs.py", "jobs.py", "jobs.txt")
    assert "would have cancelled none of 2" in printed and "still undone: none" in printed
    assert "Failure: job-2" in printed
    assert machine.user("cat", f"{WORKSPACE}/nightly.log").stdout.count('"finished"') == 2


def test_a_ci_job(machine):
    assert '{"waited": "finished"}' in follow(machine, CI, "agent.py", "host.py", FAILS)
    assert "watchdogd resent it." in machine.user("cat", f"{WORKSPACE}/report.md").stdout
