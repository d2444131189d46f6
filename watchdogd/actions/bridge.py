"""A bridge of our own, which never outlives its `with`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cursor_sdk import Client, DefaultHttpxClient

from watchdogd.actions import home
from watchdogd.actions.ending import end_leftovers, scratch
from watchdogd.actions.job import Hung, Job, deadline

CLOSE_WITHIN = 8.0


@contextmanager
def launched(workspace: str, home_dir: str, claim: str, timeout: float) -> Iterator[Client]:
    real_home = os.path.expanduser("~")
    client = None
    try:
        os.mkdir(temporary := scratch(claim), 0o700)
        os.environ.update(HOME=home_dir, TMPDIR=temporary)
        with deadline(timeout):
            # No timeout of the client's own: it would break the stream of a quiet, healthy run.
            client = Client.launch_bridge(
                workspace=workspace,
                timeout=timeout + 1,
                client_timeout=None,
                # Our calls carry the API key, and must not go to a proxy.
                http_client=DefaultHttpxClient(trust_env=False),
            )
        # Nor must the call that closes the bridge, for which the SDK makes a client of its own.
        # The bridge has its environment by now, so its own traffic still goes to the proxy.
        os.environ.update(no_proxy="*", NO_PROXY="*")
        yield client
    finally:
        os.environ["HOME"] = real_home
        try:
            with suppress(Exception, Hung), deadline(min(CLOSE_WITHIN, timeout)):
                if client:
                    client.close()
        finally:
            end_leftovers(claim)


@contextmanager
def onto_store(job: Job, workspace: str, *, users_files: bool) -> Iterator[Client]:
    order = job.order
    real_home = os.path.expanduser("~") if users_files else None
    view = home.place(order.state_dir, order.claim)
    try:
        home.build(view, order.store, workspace, real_home)
        with launched(workspace, view, order.claim, order.bridge_timeout) as client:
            yield client
    finally:
        home.remove(view, real_home)
