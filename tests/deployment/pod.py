"""A program and its sidecar, laid out as container/kubernetes.yaml says, in podman.

Unlike in that pod, each container has a PID namespace of its own, which is the harder case.
"""

import re

import yaml
from rig import (
    API_KEY,
    IMAGE,
    PYTHON,
    ROOT,
    Program,
    fetch,
    host_arguments,
    json_lines,
    owned_folder,
    run,
    until,
)

CONFIG_MAP, POD = yaml.safe_load_all((ROOT / "container/kubernetes.yaml").read_text())
(ATTACH_FILE, SIDECAR), (PROGRAM,) = POD["spec"]["initContainers"], POD["spec"]["containers"]
UID = POD["spec"]["securityContext"]["runAsUser"]
LOCKED_DOWN = (
    *("--read-only", "--read-only-tmpfs=false"),
    *("--cap-drop=all", "--security-opt=no-new-privileges"),
    # podman alone gives an unknown uid an entry, unless this file is mounted.
    "--volume=/usr/share/base-passwd/passwd.master:/etc/passwd:ro",
)


class Pod:
    def __init__(self, containers, backend, folder):
        self._containers, self._backend = containers, backend
        self._left_out = "NODE_OPTIONS"
        names = (volume["name"] for volume in POD["spec"]["volumes"])
        self.volumes = {name: owned_folder(folder / name, UID) for name in names}
        for name, text in CONFIG_MAP["data"].items():
            (self.volumes["config"] / name).write_text(text)

    def _mounts(self, container, read_only=()):
        for mount in container["volumeMounts"]:
            mode = "ro" if mount.get("readOnly") or mount["name"] in read_only else "rw"
            yield f"--volume={self.volumes[mount['name']]}:{mount['mountPath']}:{mode}"

    def attach(self):
        """Runs the pod's first step. Until then, programs are started without the attach file."""
        entrypoint, *arguments = ATTACH_FILE["command"]
        options = (*LOCKED_DOWN, *self._mounts(ATTACH_FILE), f"--entrypoint={entrypoint}")
        container = self._containers(*options, "--no-healthcheck", IMAGE, *arguments)
        assert run("podman", "wait", container.name).stdout == "0\n", container.log()
        self._left_out = None

    def beside(self, *arguments):
        """Python, in a container like the program's."""
        variables = (e for e in PROGRAM["env"] if "value" in e and e["name"] != self._left_out)
        environment = [f"--env={each['name']}={each['value']}" for each in variables]
        return self._containers(
            *self._mounts(PROGRAM),
            *environment,
            *(f"--env=CURSOR_BACKEND_URL={self._backend.url}", f"--env=CURSOR_API_KEY={API_KEY}"),
            *(f"--user={UID}:{UID}", "--no-healthcheck", f"--entrypoint={PYTHON}", IMAGE),
            *arguments,
        )

    def program(self, play, **options):
        container = self.beside(*host_arguments(PROGRAM["workingDir"], play, options))
        return Program(container.log, container.kill)

    def sidecar(self, *arguments, read_only=(), options=()):
        """One at a time, as it takes the pod's port. Waits until the probe passes."""
        probe = SIDECAR["livenessProbe"]["httpGet"]
        container = self._containers(
            *(*LOCKED_DOWN, *self._mounts(SIDECAR, read_only), *options, IMAGE),
            *(*SIDECAR["args"], "--json", "--set", "poll=0.3s", *arguments),
        )
        sidecar = Sidecar(container, probe["port"])
        sidecar.until(lambda: fetch(probe["port"], probe["path"]))
        return sidecar


class Sidecar:
    def __init__(self, container, port):
        self.container, self.port = container, port

    def until(self, condition):
        return until(condition, self.container.log)

    def events(self, kind):
        return [event for event in json_lines(self.container.log()) if event["event"] == kind]

    def hears(self, kind):
        """The finding of the first such event."""
        return self.until(lambda: self.events(kind))[0]["finding"]

    def metric(self, series):
        pattern = f"^watchdogd_{re.escape(series)} (.*)"
        return float(re.search(pattern, fetch(self.port, "/metrics"), re.M)[1])

    def sweeps(self, more):
        wanted = self.metric("sweep_duration_seconds_count") + more
        self.until(lambda: self.metric("sweep_duration_seconds_count") >= wanted)
