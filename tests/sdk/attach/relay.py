import json
import socket
import threading
from contextlib import suppress

from watchdogd.owners.attached import sockets


class Relay:
    """Stands between watchdogd and a program's socket, and holds up one order, or its reply."""

    def __init__(self, lab, step=None):
        self.reached, self.go_on, self._step = threading.Event(), threading.Event(), step
        self.exchanges = []
        """Each order that has been answered, with its reply."""
        self._folder = str(lab.state / "attached")
        [real] = (lab.state / "attached").glob("program-*.sock")
        real.rename(real.with_name("real"))
        self._listener = socket.socket(socket.AF_UNIX)
        with sockets.address(self._folder, real.name) as path:
            self._listener.bind(path)
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._relay, args=self._listener.accept(), daemon=True
                ).start()

    def _relay(self, caller, _):
        with suppress(OSError, ValueError), caller, socket.socket(socket.AF_UNIX) as program:
            order = caller.makefile("rb").readline()
            name = json.loads(order)["order"]
            self._hold_up((name, "order"))
            with sockets.address(self._folder, "real") as path:
                program.connect(path)
            program.sendall(order)
            reply = program.makefile("rb").readline()
            self.exchanges.append((json.loads(order), json.loads(reply)))
            self._hold_up((name, "reply"))
            caller.sendall(reply)

    def _hold_up(self, step):
        if step == self._step and not self.reached.is_set():
            self.reached.set()
            self.go_on.wait()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.go_on.set()
