"""A bridge of our own, which never outlives its `with`."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from watchdogd.actions import home
from watchdogd.actions.ending import end_leftovers, scratch
from watchdogd.actions.job import CalledOff, Hung, Job, deadline
from watchdogd.actions.keep_open import kept_open

if TYPE_CHECKING:
    from cursor_sdk import Client

CLOSE_WITHIN = 8.0


@contextmanager
def launched(
    workspace: str, home_dir: str, claim: str, timeout: float, stores: Collection[str] = ()
) -> Iterator["Client"]:
    """`stores` are those that it may open."""
    from cursor_sdk import Client, DefaultHttpxClient

    environment = dict(os.environ)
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
        try:
            if client:
                _close(client, stores, min(CLOSE_WITHIN, timeout))
        finally:
            os.environ.clear()
            os.environ.update(environment)
            end_leftovers(claim)


def _close(client: "Client", stores: Collection[str], timeout: float) -> None:
    with ExitStack() as open_files:
        for store in stores:
            with suppress(OSError, sqlite3.Error, CalledOff):
                open_files.enter_context(kept_open(store))
        with suppress(Exception, Hung), deadline(timeout):
            client.close()


@contextmanager
def onto_stores(jobs: Sequence[Job], *, uses_real_home: bool) -> Iterator["Client"]:
    """A bridge finds a store by its workspace, so no workspace may have two among the jobs."""
    assignment = jobs[0].batch.assignment
    stores = {job.order.workspace: job.action.store for job in jobs}
    real_home = os.path.expanduser("~") if uses_real_home else None
    view = home.place(assignment.state_dir, assignment.claim)
    workspace = jobs[0].order.workspace if uses_real_home else view
    try:
        home.build(view, stores, real_home)
        timeout = assignment.bridge_timeout
        with launched(workspace, view, assignment.claim, timeout, {*stores.values()}) as client:
            yield client
    finally:
        home.remove(view, real_home)
