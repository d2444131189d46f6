"""The files in which the SDK follows background shells, one folder of them for each workspace."""

import os
import re
from contextlib import suppress

from watchdogd.core.facts.shells import Terminal
from watchdogd.core.text import LONGEST_TEXT
from watchdogd.core.tools import summary
from watchdogd.stores import payloads
from watchdogd.stores.discovery import STORES_FOLDER, slug

_HEADER_BYTES = 8 * LONGEST_TEXT
_FOOTER_BYTES = 4096
_FOOTER = re.compile(rb"\nended_at: \S+\n---\n\Z")


def read_terminals(store: str, workspace: str, since: float) -> list[Terminal]:
    """Those written since then. What cannot be read is left out, and so proves no end."""
    terminals = []
    with suppress(OSError), os.scandir(_folder(store, workspace)) as entries:
        for entry in entries:
            with suppress(OSError):
                written_at = entry.stat().st_mtime
                if entry.is_file() and written_at >= since and (found := _read(entry.path)):
                    terminals.append(found)
    return terminals


def _folder(store: str, workspace: str) -> str:
    """Beside a store in its usual place, wherever that is mounted; or else under our own home."""
    stores = os.path.dirname(os.path.dirname(store))
    if os.path.basename(stores) == STORES_FOLDER:
        return os.path.join(os.path.dirname(stores), "terminals")
    return os.path.join(os.path.expanduser("~/.cursor/projects"), slug(workspace), "terminals")


def _read(path: str) -> Terminal | None:
    """None for a file with no start time, such as the Cursor editor keeps in the same folder."""
    with open(path, "rb") as file:
        header = file.read(_HEADER_BYTES).partition(b"\n---\n")[0].decode(errors="replace")
        file.seek(max(0, os.fstat(file.fileno()).st_size - _FOOTER_BYTES))
        ended = bool(_FOOTER.search(file.read(_FOOTER_BYTES)))
        written_at = os.fstat(file.fileno()).st_mtime
    fields = dict(re.findall(r"(?m)^(\w+): (.*)", header))
    if (started_at := payloads.moment(fields.get("started_at"))) is None:
        return None
    pid = int(fields["pid"]) if re.fullmatch("[0-9]{1,9}", fields.get("pid", "")) else None
    # The command is quoted as in JSON.
    arguments = payloads.table(f'{{"command": {fields.get("command")}}}') or {}
    return Terminal(pid, summary("shell", arguments), started_at, written_at, ended)
