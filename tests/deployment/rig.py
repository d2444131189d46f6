"""Containers, and real SDK programs inside them. All share this process's loopback."""

import json
import os
import socket
import subprocess
import time
import urllib.request
import uuid
from pathlib import Path

ROOT = Path(__file__).parents[2]
IMAGE = "localhost/watchdogd"
PYTHON = "/opt/watchdogd/bin/python"
API_KEY = "stand-in-api-key"
DEADLINE = 90.0


def until(condition, explain=str, seconds=DEADLINE):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting.\n{explain()}"
        time.sleep(0.2)
    return value


def run(*command, check=True, stdin=""):
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=DEADLINE * 2)
    assert not (check and done.returncode), f"{words}\n{done.stdout}{done.stderr}"
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line[:1] + line[-1:] == "{}"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch(port, path):
    """The body of a successful reply, or else None."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=10) as reply:
            return reply.read().decode()
    except OSError:
        return None


def owned_folder(path, uid):
    path.mkdir()
    os.chown(path, uid, uid)
    return path


class Container:
    def __init__(self, *arguments):
        self.name = uuid.uuid4().hex
        fixtures = ("--volume", f"{ROOT / 'fixtures'}:/fixtures:ro")
        options = ("--name", self.name, "--pull=never", "--http-proxy=false", *fixtures)
        run("podman", "create", *options, *arguments)

    def start(self):
        run("podman", "start", self.name)
        return self

    def exec(self, *command, options=(), **keywords):
        return run("podman", "exec", "--interactive", *options, self.name, *command, **keywords)

    def inspect(self, field):
        return run("podman", "inspect", "--format", f"{{{{{field}}}}}", self.name).stdout.strip()

    def log(self):
        done = run("podman", "logs", self.name)
        return done.stdout + done.stderr

    def stop(self):
        """SIGTERM, and its exit status. 137 means that it had to be killed."""
        run("podman", "stop", "--time", 45, self.name)
        return int(self.inspect(".State.ExitCode"))

    def kill(self):
        run("podman", "kill", self.name)
        run("podman", "wait", self.name)

    def remove(self):
        command = ("podman", "rm", "--force", "--volumes", "--time", 0, self.name)
        # podman fails if the container exits by itself just before the kill. It is then stopped.
        if run(*command, check=False).returncode:
            run(*command)


class Program:
    """A running fixtures/host.py. `crash` kills it together with its bridge."""

    def __init__(self, output, crash):
        self.output, self.crash = output, crash

    def _said(self, key):
        return [line[key] for line in json_lines(self.output()) if key in line]

    def says(self, key):
        return until(lambda: self._said(key), self.output)[0]

    def hangs(self):
        """Waits for the last event of the play `stuck-edit`."""
        until(lambda: self._said("type").count("tool_call") >= 4, self.output)
        return self


def host_arguments(workspace, play, options):
    return ["/fixtures/host.py", workspace, f"play: {play}", json.dumps(options)]
