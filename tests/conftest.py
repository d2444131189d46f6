import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import settings

from fixtures import plays, sdks
from fixtures.builder import StoreBuilder
from fixtures.lab import Lab
from tests import selection
from tests.support import Watch

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def tmp_path(tmp_path, tmp_path_factory):
    """A store's path has its workspace's in it, and SQLite opens none of over 512 bytes."""
    return tmp_path if len(str(tmp_path)) < 120 else tmp_path_factory.mktemp("t")


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    """For the code that runs in this process."""
    for name in list(os.environ):
        if name.startswith(("WATCHDOGD_", "XDG_", "CURSOR_", "GROK_BUILD_", "CREDENTIALS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CURSOR_BACKEND_URL", "http://127.0.0.1:9")


@pytest.fixture
def store(lab):
    """An empty store at the default place."""
    return StoreBuilder(
        lab.home / ".cursor/projects/app/sdk-agent-store/0/index.db", lab.workspace()
    )


@pytest.fixture
def play(monkeypatch):
    """A decorator that adds a play for this test alone, named as those in `fixtures.plays` are."""

    def add(script):
        monkeypatch.setitem(plays.SCRIPTS, script.__name__.replace("_", "-"), script)
        return script

    return add


@pytest.fixture
def watch(lab):
    """Makes a sweeper in this process, which reads and decides but never acts."""
    return Watch


@pytest.fixture
def webhook():
    """A receiver on loopback, which can be slow, silent or down."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.tries += 1
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.answering.wait()
            time.sleep(server.takes)
            refuse = server.tries <= server.refusals or server.refuses(body)
            server.received += [] if refuse else [body]
            self.send_response(503 if refuse else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.tries, server.refusals = [], 0, 0
        server.takes, server.refuses = 0, lambda body: False
        server.answering = threading.Event()
        server.answering.set()
        server.flags = ("--set", f"notify.urls=json://127.0.0.1:{server.server_port}")
        server.titles = lambda: [
            body["title"].removeprefix("watchdogd: ") for body in server.received
        ]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="every SDK version, and the long tests")
    parser.addoption(
        "--spread", action="store_true", help="with --full: each case on one of its SDK versions"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        kept = selection.short(items)
    elif config.getoption("--spread"):
        kept = selection.spread(items)
    else:
        return
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def pytest_runtest_setup(item):
    """A test needs the SDKs that it is parametrised with, and those in its `needs` mark."""
    named = [*selection.parameters(item).values()]
    named += [sdk for mark in item.iter_markers("needs") for sdk in mark.args]
    for sdk in named:
        if (
            isinstance(sdk, str)
            and sdk in (*sdks.OTHERS, sdks.TOOLS)
            and not sdks.is_installed(sdk)
        ):
            missing = f"the SDK {sdk} is not installed; install npm and run scripts/test"
            if os.environ.get("CI"):
                pytest.fail(missing)
            pytest.skip(missing)
