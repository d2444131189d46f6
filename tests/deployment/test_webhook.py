"""Notifications from the image, through Apprise, to a real HTTP server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_webhook_hears_found_acted_and_resolved_once_each_across_restarts(pod, webhook):
    def titles_after(action, event):
        url = f"json://127.0.0.1:{webhook.server_port}"
        sidecar = pod.sidecar(
            *("--action", action, "--set", "budgets.orphaned=0.5s"),
            *("--set", f'notify.urls=["{url}"]'),
        )
        if event:
            sidecar.hears(event)
        sidecar.sweeps(5)
        # It delivers all that is waiting before it exits.
        assert sidecar.container.stop() == 0
        return [message["title"].removeprefix("watchdogd: ") for message in webhook.messages]

    program = pod.program("stuck-edit").hangs()
    program.crash()
    whole_story = ["Crashed", "Cancelled", "Ended, and the work is not finished"]

    assert titles_after("report", "found") == whole_story[:1]
    assert titles_after("report", "found") == whole_story[:1]
    assert titles_after("cancel", "resolved") == whole_story
    assert titles_after("cancel", None) == whole_story
    assert all(program.says("run") in message["message"] for message in webhook.messages)
