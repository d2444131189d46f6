"""Starting workers, and hearing from them."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace

from watchdogd.actions.order import Order
from watchdogd.config.settings import Settings
from watchdogd.core.action_log import Action, ActionLog, ActionName
from watchdogd.core.errors import LedgerError
from watchdogd.core.findings import Finding
from watchdogd.core.owners import Owner, Program
from watchdogd.core.report import Json
from watchdogd.ledger import Ledger, claims
from watchdogd.owners.processes import WORKER_MARK

STOP_WITHIN = 25.0
# A resent agent's shell inherits the rest. The last four would point the bridge at another store.
_WITHHELD = (
    *("CURSOR_API_KEY", "WATCHDOG", "NOTIFY_SOCKET", "CREDENTIALS_DIRECTORY"),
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
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    return kept | {WORKER_MARK: claim}


def _described(program: Program) -> Json:
    return {
        "members": [member.identity for member in program.members],
        "mark": program.mark,
        "strangers_runs": list(program.strangers_runs),
    }


class Launcher:
    def __init__(self, ledger: Ledger, wake: Callable[[], None]) -> None:
        self._ledger = ledger
        self._wake = wake
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        self.crashes: dict[int, str] = {}
        """By action: why its worker ended with no outcome recorded."""

    @property
    def running(self) -> set[int]:
        return set(self._running)

    def start(
        self,
        intent: Action,
        finding: Finding,
        shown: Json,
        seen: ActionLog,
        jsonl_stores: list[str],
        settings: Settings,
        *,
        force: bool,
    ) -> int | None:
        """Record the intent, then set a worker on it. None if another watchdogd got in first."""
        claim = os.urandom(12).hex()
        path = self._ledger.claim_path(claim)
        try:
            lock = claims.take(path)
        except OSError as error:
            raise LedgerError(
                f"Cannot write to {self._ledger.state_dir}: {error.strerror}."
            ) from error
        action_id = None
        try:
            action_id = self._ledger.intend(replace(intent, claim=claim), shown, seen)
            if action_id is not None:
                case = finding.case
                resend = case.settings.resend
                is_resend = intent.name is ActionName.RESEND
                order = Order(
                    step=intent.name,
                    action_id=action_id,
                    claim=claim,
                    state_dir=settings.state_dir,
                    store=intent.store,
                    run_id=intent.run_id,
                    bridge_timeout=settings.bridge_timeout,
                    mark=None if force else case.run.fingerprint,
                    owner_gone=case.evidence.owner is Owner.GONE,
                    owner=intent.owner,
                    judged_at=case.now,
                    linger=case.settings.budgets.linger,
                    cwd=case.run.program_cwd,
                    jsonl_stores=jsonl_stores,
                    program=_described(finding.program) if finding.program else None,
                    resend=asdict(resend) if is_resend else {},
                    api_key=settings.api_keys.get(resend.api_key_file, "") if is_resend else "",
                    secrets=list(settings.secrets),
                )
                self._spawn(order, lock)
        finally:
            os.close(lock)
            if action_id is None:
                claims.drop(path)
        return action_id

    def _spawn(self, order: Order, lock: int) -> None:
        try:
            worker = subprocess.Popen(
                python("watchdogd.actions.worker"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment(order.claim),
                cwd="/",
                pass_fds=[lock],
                start_new_session=True,
            )
        except OSError as error:
            self.crashes[order.action_id] = f"No worker could be started: {error.strerror}."
            self._wake()
            return
        self._running[order.action_id] = worker
        threading.Thread(target=self._attend, args=(order, worker), daemon=True).start()

    def _attend(self, order: Order, worker: subprocess.Popen[bytes]) -> None:
        """A worker writes a line whenever it has changed the ledger."""
        assert worker.stdin and worker.stdout
        with suppress(OSError), worker.stdin:
            worker.stdin.write(json.dumps(asdict(order)).encode())
        last = ""
        with worker.stdout:
            for line in worker.stdout:
                last = line.decode(errors="replace").strip() or last
                self._wake()
        if worker.wait() > 0:
            self.crashes[order.action_id] = last
        del self._running[order.action_id]
        self._wake()

    def stop(self) -> None:
        """Have every worker call its action off, or cancel its resent run, and wait for that."""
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
