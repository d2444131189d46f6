"""Each command of the guides for a chat and a batch, as it is written."""

import re

from machine import WORKSPACE
from rig import API_KEY, ROOT, until

FAILS = "play: error unauthenticated Authentication error"
ASK = f"""import sys, urllib.request
print(urllib.request.urlopen(f"http://127.0.0.1:{{sys.argv[1]}}/ann", {FAILS.encode()}).read())"""


def blocks(page):
    """Of a block that shows output, only the command."""
    found = re.findall(r"```sh\n(.*?)```|```console\n\$ (.*?)\n", (ROOT / page).read_text(), re.S)
    return ["".join(each) for each in found]


def install(machine, name, program, *arguments):
    """One of the fixtures' programs, under the name that the guide uses."""
    lines = [
        "import runpy, sys",
        f"sys.argv[1:] = {[WORKSPACE, *arguments]}",
        f"runpy.run_path('/fixtures/{program}', run_name='__main__')",
    ]
    machine.write(f"{WORKSPACE}/{name}", "\n".join(lines))


def typed(machine, block):
    exports = f"export CURSOR_API_KEY={API_KEY} CURSOR_BACKEND_URL={machine.backend.url}"
    done = machine.user("sh", "-ec", f"cd {WORKSPACE}\n{exports}\n{block}")
    assert "warning:" not in done.stderr, done.stderr
    return done.stdout


def test_a_chat_server(machine):
    setup, attach, status, tune, undo = blocks("docs/chat.md")
    machine.log_in()
    install(machine, "server.py", "chat.py")

    line = typed(machine, setup).splitlines()[-1].strip()
    assert line.replace("YOUR_COMMAND", "python server.py") == attach.strip()
    machine.spawn("server", WORKSPACE, "sh", "-c", f"PATH=/opt/watchdogd/bin:$PATH exec {attach}")
    [port] = until(lambda: re.findall(r'"port": (\d+)', machine.journal()), machine.journal)

    assert '"finished"' in machine.user("python", "-c", ASK, port).stdout
    assert "resends stuck and failed runs" in typed(machine, status)
    assert "would have cancelled none of 1" in typed(machine, tune)
    typed(machine, undo)
    assert '"error"' in machine.user("python", "-c", ASK, port).stdout


def test_a_queue(machine):
    run, setup, jobs, report, _, with_limit, tune = blocks("docs/batch.md")
    machine.write(f"{WORKSPACE}/jobs.txt", f"play: finish\n{FAILS}\n")
    install(machine, "jobs.py", "jobs.py", "jobs.txt")

    assert typed(machine, run).count('"finished"') == 2
    assert re.findall(r"(job-\d) .*inished", typed(machine, jobs)) == ["job-1", "job-2"]
    assert "still undone: none" in typed(machine, report)
    assert typed(machine, with_limit).count('"finished"') == 2
    assert "would have cancelled none of 4" in typed(machine, tune)
    machine.log_in()
    assert "watchdogd attach -- " in typed(machine, setup)


def test_a_ci_job_and_the_readmes_first_command(machine):
    install(machine, "agent.py", "host.py", FAILS)

    for block in (blocks("README.md")[1], blocks("docs/batch.md")[4]):
        assert '{"waited": "finished"}' in typed(machine, block)

    assert machine.user("cat", f"{WORKSPACE}/report.md").stdout.lower().count("| finished") == 2
