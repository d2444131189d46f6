"""Finding and reading the SDK's stores. Nothing here writes to one."""

import threading

ONE_AT_A_TIME = threading.RLock()
"""Held around every open, probe or copy of a store.

Closing any descriptor of a file drops all of this process's locks on it, and a connection that has
lost its locks returns stale rows with no error.
"""
