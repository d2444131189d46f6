"""Starting workers, and hearing from them."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from watchdogd.actions.order import Assignment
from watchdogd.config.api_keys import KEY_VARIABLES
from watchdogd.owners.processes import WORKER_MARK

STOP_WITHIN = 25.0
# A resent agent's shell inherits the rest. The last four would point the bridge at another store.
_WITHHELD = (
    *(*KEY_VARIABLES, "WATCHDOG", "NOTIFY_SOCKET", "CREDENTIALS_DIRECTORY"),
    *(
        "CURSOR_SDK_LOCAL_STORE",
        "CURSOR_SDK_STORE_",
        "CURSOR_SDK_BRIDGE_STATE",
        "CURSOR_SDK_BRIDGE_PORT",
    ),
)


def python(module: str) -> list[str]:
    """The command that runs one of our modules, importing nothing from the working directory."""
    installed_in = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    code = f"import sys; sys.path.append(sys.argv[1]); from {module} import main; main()"
    return [sys.executable, "-P", "-c", code, installed_in]


def environment(claim: str) -> dict[str, str]:
    kept = {
        name: value for name, value in os.environ.items() if not name.upper().startswith(_WITHHELD)
    }
    return kept | {WORKER_MARK: claim}


class Launcher:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self.crashes: dict[str, str] = {}
        """By claim: why its worker ended with an outcome left unrecorded."""

    @property
    def running(self) -> set[str]:
        """The claims of the workers."""
        return set(self._running)

    def start(self, assignment: Assignment, claim_lock: int) -> None:
        """The worker inherits the lock."""
        try:
            worker = subprocess.Popen(
                python("watchdogd.actions.worker"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment(assignment.claim),
                cwd="/",
                pass_fds=[claim_lock],
                start_new_session=True,
            )
        except OSError as error:
            self.crashes[assignment.claim] = f"No worker could be started: {error.strerror}."
            self._wake()
            return
        self._running[assignment.claim] = worker
        threading.Thread(target=self._attend, args=(assignment, worker), daemon=True).start()

    def _attend(self, assignment: Assignment, worker: subprocess.Popen[bytes]) -> None:
        """A worker writes a line when it has news, and says in its last why it crashed."""
        assert worker.stdin and worker.stdout
        with suppress(OSError), worker.stdin:
            pickle.dump(assignment, worker.stdin)
        last = ""
        with worker.stdout:
            for line in worker.stdout:
                last = line.decode(errors="replace").strip() or last
                self._wake()
        if worker.wait() > 0:
            self.crashes[assignment.claim] = last
        del self._running[assignment.claim]
        self._wake()

    def stop(self) -> None:
        """Have every worker call its actions off, or cancel its resent run, and wait for that."""
        workers = list(self._running.values())
        for worker in workers:
            worker.terminate()
        deadline = time.monotonic() + STOP_WITHIN
        for worker in workers:
            try:
                worker.wait(max(0.0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                worker.kill()
                worker.wait()
        while self._running and time.monotonic() < deadline + 1:
            time.sleep(0.01)
