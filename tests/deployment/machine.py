"""A machine whose PID 1 is systemd, with one user who runs agents."""

import json
import re
import uuid

from rig import API_KEY, PYTHON, Program, host_arguments, until

USER, UID = "runner", 1500
HOME = f"/home/{USER}"
WORKSPACE = f"{HOME}/app"
CONFIG = f"{HOME}/.config/watchdogd/config.toml"
AS_USER = (
    *("--user", USER, "--workdir", HOME),
    *("--env", f"HOME={HOME}", "--env", f"XDG_RUNTIME_DIR=/run/user/{UID}"),
)


class Machine:
    def __init__(self, container, backend):
        self.root, self.backend = container.exec, backend
        until(
            lambda: self.root("systemctl", "is-system-running", check=False).stdout == "running\n",
            lambda: self.root("systemctl", "--failed", check=False),
        )
        # As on any real machine. Without it a unit cannot read its credentials.
        self.root("mount", "--make-rshared", "/")

    def user(self, *command, **keywords):
        return self.root(*command, options=AS_USER, **keywords)

    def log_in(self):
        """Starts the user's own systemd, as a login would."""
        self.root("systemctl", "start", f"user@{UID}")

    def write(self, path, text, mode="644"):
        """As the user if it is in their home, and otherwise as root."""
        script = f'mkdir -p "${{0%/*}}" && cat >"$0" && chmod {mode} "$0"'
        (self.user if path.startswith(HOME) else self.root)("sh", "-c", script, path, stdin=text)

    def journal(self, *matches):
        return self.root("journalctl", "--all", "--output=cat", *matches).stdout

    def spawn(self, name, folder, *command):
        """As the user, in a unit of its own, so that stopping that kills all that it started."""
        self.root(
            *("systemd-run", "--unit", name, "--uid", USER, "--working-directory", folder),
            *("--setenv", f"CURSOR_BACKEND_URL={self.backend.url}"),
            *("--setenv", f"CURSOR_API_KEY={API_KEY}", "--property", "KillSignal=SIGKILL"),
            *command,
        )

    def program(self, play, prefix=(), **options):
        name = f"program-{uuid.uuid4().hex}"
        self.user("mkdir", "-p", WORKSPACE)
        self.spawn(name, WORKSPACE, *prefix, PYTHON, *host_arguments(WORKSPACE, play, options))
        return Program(
            output=lambda: self.journal("--unit", name),
            crash=lambda: self.root("systemctl", "stop", name),
        )

    def history(self):
        """With no flags, so it is empty unless the user shares the service's ledger."""
        return json.loads(self.user("watchdogd", "history", "--json").stdout)["events"]

    def actions(self):
        """The latest word on each action that was taken."""
        told = (action for event in self.history() for action in event["finding"]["actions"])
        return {(a["run_id"], a["name"]): a for a in told if a["outcome"] != "held"}


class Unit:
    """A shipped service, installed by `watchdogd init systemd`."""

    def __init__(self, machine, scope, *, timer=False):
        self.machine, self.scope = machine, scope
        stem = "watchdogd" + "-scan" * timer
        if scope == "system":
            self._run, self.name = machine.root, f"{stem}@{USER}.service"
            self._file = f"/etc/systemd/system/{stem}@.service"
            self.key_file = f"/etc/watchdogd/{USER}/cursor-api-key"
        else:
            self._run, self.name = machine.user, f"{stem}.service"
            self._file = f"{HOME}/.config/systemd/user/{self.name}"
            self.key_file = f"{HOME}/.config/watchdogd/cursor-api-key"
            machine.log_in()
        flags = ["--system"] * (scope == "system") + ["--timer"] * timer
        self._printed = self._run("watchdogd", "init", "systemd", *flags).stdout
        self.override("backend", f"Environment=CURSOR_BACKEND_URL={machine.backend.url}")

    def override(self, name, *lines, section="Service"):
        file = f"{self._file.removesuffix('service')}{section.lower()}.d/{name}.conf"
        self.machine.write(file, "\n".join([f"[{section}]", *lines, ""]))

    def reread(self):
        self._run("systemctl", f"--{self.scope}", "daemon-reload")
        return self

    def loosen(self, *settings):
        """Apply the unit's commented-out lines for these settings."""
        text = self._run("cat", self._file).stdout
        self.override("loose", *re.findall(f"^#((?:{'|'.join(settings)})=.*)", text, re.M))

    def enable(self, check=True):
        """With the commands that `init` printed."""
        for line in re.findall("^ +(systemctl .*)", self._printed, re.M):
            done = self._run(*line.replace("USER", USER).split(), check=False)
            assert not (check and done.returncode), done.stderr + self.machine.journal("-n", 40)
        return self

    def control(self, verb, **keywords):
        return self._run("systemctl", f"--{self.scope}", verb, self.name, **keywords)

    def show(self, field):
        command = ("systemctl", f"--{self.scope}", "show", "--value", "-p", field, self.name)
        return self._run(*command).stdout.strip()

    def log(self):
        return self.machine.journal("--identifier", "watchdogd")

    def until(self, condition):
        return until(condition, lambda: self.machine.journal("-n", 60))

    def logs(self, text):
        self.until(lambda: text in self.log())

    def does(self, name, run_id):
        """Waits for that action, and for a resent run's end."""

        def ended():
            action = self.machine.actions().get((run_id, name))
            under_way = action and action.get("new_run_id") and "new_run_status" not in action
            return None if under_way else action

        action = self.until(ended)
        assert action["outcome"] == "done", action
        return action
