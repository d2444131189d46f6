"""Making `watchdogd run` invisible between a command and whoever started it."""

import os
import resource
import signal
import subprocess
import threading
from contextlib import suppress
from queue import SimpleQueue
from types import FrameType

STOPS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
_RELAYED = (*STOPS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_SIGNALS_ALL_WITHIN = 0.05
"""systemd signals the processes of a unit one by one."""


class SignalRelay:
    """Passes on a signal that was sent to us alone.

    The command is in our process group, so it gets a signal to the group, such as Ctrl-C, by
    itself. The kernel does not say which kind a signal was, so we keep a witness in the group: a
    process that nobody would signal alone, and that dies of any signal.
    """

    def __init__(self) -> None:
        """Make it before starting the command, so that no signal falls between the two."""
        self.received: list[int] = []
        self._waiting: SimpleQueue[int] = SimpleQueue()
        for signum in _RELAYED:
            # The command inherits one that is ignored, as under nohup.
            if signal.getsignal(signum) is not signal.SIG_IGN:
                signal.signal(signum, self._on_signal)

    @property
    def stopping(self) -> bool:
        return any(signum in STOPS for signum in self.received)

    def _on_signal(self, signum: int, frame: FrameType | None) -> None:
        self.received.append(signum)
        self._waiting.put(signum)

    def relay_to(self, child: subprocess.Popen[bytes]) -> None:
        threading.Thread(target=self._relay, args=(child, _witness()), daemon=True).start()

    def _relay(self, child: subprocess.Popen[bytes], witness: subprocess.Popen[bytes]) -> None:
        while signum := self._waiting.get():
            if _has_died(witness):
                killed_by, witness = -witness.returncode, _witness()
                if killed_by == signum:
                    continue
            child.send_signal(signum)


def _has_died(witness: subprocess.Popen[bytes]) -> bool:
    """However busy the machine is, it takes a signal before it can echo anything."""
    assert witness.stdin and witness.stdout
    with suppress(subprocess.TimeoutExpired):
        witness.wait(_SIGNALS_ALL_WITHIN)
    with suppress(BrokenPipeError):
        witness.stdin.write(b"?")
        if witness.stdout.read(1):
            return False
    witness.communicate()
    return True


def _witness() -> subprocess.Popen[bytes]:
    """It ends with us, when its input does."""
    return subprocess.Popen(
        ["/bin/sh", "-c", "ulimit -c 0; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        stderr=subprocess.DEVNULL,
        env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
    )


def release_inherited_files() -> None:
    """All but stderr, so that a pipe closes when the command closes it."""
    with open(os.devnull, "r+") as nowhere:
        for fd in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if fd != 2 and os.get_inheritable(fd):
                    os.dup2(nowhere.fileno(), fd, inheritable=False)


def die_by(signum: int) -> int:
    """A shell stops its loop or script only if the command died of the signal.

    Process 1 cannot, and gets the status to exit with instead.
    """
    # A core dump would hold the API key.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signum, signal.SIG_DFL)
    signal.raise_signal(signum)
    return 128 + signum
