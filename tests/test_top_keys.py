"""`top` in a real terminal, where keys can arrive together."""

import fcntl
import os
import pty
import re
import struct
import sys
import termios
import time
from contextlib import suppress

import pytest

from fixtures.builder import call
from fixtures.lab import until
from tests.support import holder, ledger, says, soon
from watchdogd.cli.top.confirm import APART

REFUSED = "came with other keys"


class Terminal:
    def __init__(self, keyboard):
        self._keyboard, self._typed_at = keyboard, 0.0
        self.output, self._read_up_to = "", 0

    def types(self, keys):
        """In one write, and well apart from the keys before."""
        until(lambda: self._read() and time.monotonic() > self._typed_at + 2 * APART)
        self._read_up_to = len(self.output)
        os.write(self._keyboard, keys.encode())
        self._typed_at = time.monotonic()

    def draws(self, words):
        until(lambda: words in self._read()[self._read_up_to :], lambda: self.output[-3000:])
        self._typed_at = time.monotonic()

    def _read(self):
        with suppress(BlockingIOError):
            while True:
                drawn = os.read(self._keyboard, 1 << 16).decode(errors="replace")
                self.output += re.sub(r"\x1b\[[\d;]*m", "", drawn)
        return self.output


@pytest.fixture
def top(lab, store):
    holder(lab, store)
    store.start("run-1", soon(), call("a", "edit", path="copy.txt"))
    keyboard, screen = pty.openpty()
    os.set_blocking(keyboard, False)
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    adopt = 'exec "$@" <"$0" >"$0" 2>&1'
    command = (sys.executable, "-m", "watchdogd", "top")
    lab.start("sh", "-c", adopt, os.ttyname(screen), *command, TERM="xterm")
    (terminal := Terminal(keyboard)).draws("edit copy.txt")
    yield terminal
    os.close(keyboard)
    os.close(screen)


def test_keys_that_arrive_together_are_text_for_the_filter_and_never_a_yes(lab, top):
    top.types("/copy\r")
    top.draws("The filter shows 1.")
    assert "Cancel run-1" not in top.output

    pasted = "\x1b[200~go on\x1b[201~"
    for together in (["cy"], ["r", "yes"], ["p", "ay"], ["nnot quite\r"], ["n", f"{pasted}\r"]):
        for keys in together:
            top.types(keys)
        top.draws(REFUSED)
        top.types("\x1b")
        top.draws("Cancel")
    assert "Asked to" not in top.output and ledger(lab) == []

    top.types("Py")
    top.draws(REFUSED)
    top.types("y")
    top.draws("Paused")
    assert [
        each["run_id"] for each in says(lab, "status", "--json", statuses=(1,)).json["pauses"]
    ] == [None]


def test_the_help_says_what_the_keys_do_and_takes_none_of_them(top):
    top.types("?")
    top.draws("Red means a problem.")
    top.types("cyq")
    top.draws("edit copy.txt")
    assert "Cancel the run." in top.output and "Cancel run-1" not in top.output
