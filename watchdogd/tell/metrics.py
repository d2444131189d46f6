"""`/metrics` and `/healthz`. No label carries a run's id or any other text from a store."""

import socket
import threading
from collections.abc import Callable, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder

from watchdogd.core.errors import UsageError
from watchdogd.core.facts.action_log import ActionName, Outcome
from watchdogd.core.facts.model import ENDED, Status
from watchdogd.core.facts.pauses import Pause
from watchdogd.core.judging.findings import Kind, Level
from watchdogd.core.judging.judgement import Judgement
from watchdogd.core.judging.processes import LEVELS
from watchdogd.core.judging.rules import RULES
from watchdogd.core.telling.reports import Announcement, FindingReport, UnreadableStore

_SERIES = [
    *((rule.kind, level) for rule in RULES.values() for level in rule.levels),
    *LEVELS.items(),
    (Kind.OUTAGE, Level.PROBLEM),
]


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"watchdogd_{name}", meaning, labels, registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"watchdogd_{name}", meaning, labels, registry=registry)

        self._stores = gauge("stores", "Stores being watched.")
        self._store_errors = gauge("store_errors", "Stores that the last sweep could not read.")
        self._ledger_error = gauge("ledger_error", "1 while the ledger cannot be used.")
        self.config_error = gauge("config_error", "1 while the config on disk is refused.")
        self._active = gauge("active_runs", "Runs that are queued, creating or running.")
        self._silence = gauge("longest_silence_seconds", "Longest silence of a started run.")
        self._findings = gauge("findings", "Findings that stand now.", "kind", "level")
        self._pauses = gauge("pauses", "Pauses in force.")
        self._open_pause = gauge("open_pause_seconds", "Age of the oldest pause that has no end.")
        self._swept_at = gauge("last_sweep_timestamp_seconds", "When the last sweep completed.")
        self._actions = counter("actions", "Actions and holds, each once.", "action", "outcome")
        self._resent = counter("resent_runs", "Resent runs that have ended.", "status")
        self._duration = Histogram(
            "watchdogd_sweep_duration_seconds",
            "Time taken by a sweep.",
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )
        # A counter that appears at 1 has no increase for an alert to see.
        for step in ActionName:
            for outcome in Outcome:
                self._actions.labels(step, outcome)
        for status in ENDED:
            self._resent.labels(status.lower())

    def swept(
        self,
        judgement: Judgement,
        reports: Sequence[FindingReport],
        pauses: Sequence[Pause],
        ledger_error: str | None,
        seconds: float,
    ) -> None:
        active = judgement.active_cases
        started = (case for case in active if case.run.status is not Status.QUEUED)
        silent_since = min((case.silent_since for case in started), default=judgement.now)
        self._stores.set(len(judgement.sdk_stores))
        self._store_errors.set(sum(store.error is not None for store in judgement.stores))
        self._ledger_error.set(ledger_error is not None)
        self._active.set(len(active))
        self._silence.set(max(judgement.now - silent_since, 0.0))
        self._pauses.set(len(pauses))
        ages = (judgement.now - pause.at for pause in pauses if pause.until is None)
        self._open_pause.set(max(ages, default=0.0))
        found = [(report.kind, report.level) for report in reports]
        for series in _SERIES:
            self._findings.labels(*series).set(found.count(series))
        self._duration.observe(seconds)
        self._swept_at.set_to_current_time()

    def count(self, told: Announcement | UnreadableStore) -> None:
        if isinstance(told, UnreadableStore):
            return
        for action in told.new_actions:
            self._actions.labels(action.name, action.outcome).inc()
        for action in (*told.new_actions, *told.ended_resends):
            if action.new_run_status:
                self._resent.labels(action.new_run_status.lower()).inc()


def serve(address: tuple[str, int], metrics: Metrics, healthy: Callable[[], bool]) -> int:
    """Answer in the background until the process ends. Returns the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            route, kind = self.path.partition("?")[0], "text/plain; charset=utf-8"
            status, body = HTTPStatus.NOT_FOUND, b"Try /metrics or /healthz.\n"
            if route == "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                status, body = HTTPStatus.OK, encode(metrics.registry)
            elif route == "/healthz" and healthy():
                status, body = HTTPStatus.OK, b"ok\n"
            elif route == "/healthz":
                status, body = HTTPStatus.SERVICE_UNAVAILABLE, b"No sweep has completed lately.\n"
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """A line for every scrape would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        # HTTPServer's own looks the address up in DNS, which can stall a start.
        server_bind = TCPServer.server_bind

        def handle_error(self, request: object, client_address: object) -> None:
            """A client that hangs up is not our fault."""

    try:
        server = Server(address, Handler)
    except (OSError, UnicodeError) as error:
        where = f"{address[0]}:{address[1]}"
        raise UsageError(f"Cannot listen on {where}: {error}. Choose another --listen.") from error
    threading.Thread(target=server.serve_forever, args=(3600,), daemon=True).start()
    return int(server.server_address[1])
