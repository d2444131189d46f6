"""Finding stores by looking, and then again at little cost.

A folder is listed again only when its time has changed. Each look checks the roots, the folders
that changed lately and a fixed share of the rest, so it costs the same for any number of stores.
"""

import os
import re
import stat
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

INDEX, JSONL_RUNS = "index.db", "runs.ndjson"
STORES_FOLDER = "sdk-agent-store"
BRIDGE_HOMES = "bridge-homes"
"""In our state folder. Its links lead to every store of the user, watched or not."""
MAX_DEPTH = 10
CHECKS_PER_LOOK = 100
_LATELY = 120.0
_SETTLES_IN = 2.0
_NEVER_HOLD_STORES = frozenset(
    {"node_modules", ".git", "__pycache__", "site-packages", "terminals", BRIDGE_HOMES}
)


def slug(workspace: str) -> str:
    """The name of a workspace's folder under ~/.cursor/projects."""
    return re.sub("[^A-Za-z0-9]+", "-", workspace).strip("-")


class _Folder(NamedTuple):
    inode: tuple[int, int]
    changed_ns: int
    settled: bool
    children: tuple[str, ...] = ()
    stores: tuple[str, ...] = ()


class Discovery:
    def __init__(self, roots: tuple[str, ...]) -> None:
        self.roots = roots
        self.stores: list[str] = []
        """Each an index.db, or the folder of a JSONL store."""
        self.errors: dict[str, str] = {}
        """The places that could not be searched."""
        self.empty_roots: list[str] = []
        self._folders: dict[str, _Folder] = {}
        self._rota: deque[str] = deque()
        self._lively: list[str] = []
        self._named: dict[str, bool] = {}
        self._identities: set[object] = set()

    def look(self, now: float, *, everywhere: bool = False) -> bool:
        """Bring `stores` up to date. False if nothing can have changed."""
        self._rota.rotate(-CHECKS_PER_LOOK)
        share = (self._rota[index] for index in range(min(CHECKS_PER_LOOK, len(self._rota))))
        due = self._folders if everywhere else {*self.roots, *self._lively, *share}
        stale = [path for path in due if self._changed(path) and not self._same_inside(path, now)]
        if not stale and not self.errors and len(self._named) == len(set(self.roots)):
            return False
        for path in stale:
            self._folders.pop(path, None)
        self._walk(now)
        return True

    def others_among(self, paths: Iterable[str]) -> list[str]:
        """Those of these stores that exist, and that were not found, under any spelling."""
        others: dict[object, str] = {}
        for path in sorted(filter(os.path.exists, paths)):
            folder, name = (path, JSONL_RUNS) if os.path.isdir(path) else os.path.split(path)
            with suppress(OSError):
                info = os.stat(folder)
                others.setdefault(((info.st_dev, info.st_ino), name), path)
        return [path for identity, path in others.items() if identity not in self._identities]

    def _changed(self, path: str) -> bool:
        known = self._folders.get(path)
        try:
            info = os.stat(path)
        except OSError:
            return known is not None or self._named.get(path, False)
        if known is None:
            return stat.S_ISDIR(info.st_mode) or not self._named.get(path, False)
        same = (info.st_dev, info.st_ino) == known.inode and info.st_ctime_ns == known.changed_ns
        return not (same and known.settled)

    def _same_inside(self, path: str, now: float) -> bool:
        """Most changes are to files that do not matter, and call for no walk of everything."""
        known = self._folders.get(path)
        if known is None or (listed := self._list(path, now)) is None:
            return False
        self._folders[path] = listed
        return listed._replace(changed_ns=known.changed_ns, settled=known.settled) == known

    def _walk(self, now: float) -> None:
        cached, self._folders, self.errors = self._folders, {}, {}
        found: dict[object, str] = {}
        self.empty_roots = []
        for root in self.roots:
            errors = len(self.errors)
            stores = self._under(root, cached, now)
            for identity, path in stores.items():
                found.setdefault(identity, path)
            if not stores and len(self.errors) == errors:
                self.empty_roots.append(root)
        self.stores, self._identities = sorted(found.values()), set(found)
        # A store's own folder changes whenever a program opens it, and its reader watches it.
        searched = {path: f for path, f in self._folders.items() if f.children or not f.stores}
        waiting = [path for path in self._rota if path in searched]
        self._rota = deque([*waiting, *(searched.keys() - set(waiting))])
        lively = [p for p, f in searched.items() if now - f.changed_ns / 1e9 < _LATELY]
        self._lively = sorted(lively, key=lambda p: -searched[p].changed_ns)[:CHECKS_PER_LOOK]

    def _under(self, root: str, cached: dict[str, _Folder], now: float) -> dict[object, str]:
        """The stores under one root, by an identity that is the same however they are reached."""
        self._named[root] = os.path.exists(root)
        if not os.path.isdir(root) and os.path.lexists(root):
            folder, name = os.path.split(os.path.realpath(root))
            is_jsonl = name.endswith(".ndjson")
            info = os.stat(folder if os.path.isdir(folder) else "/")
            identity = ((info.st_dev, info.st_ino), JSONL_RUNS if is_jsonl else name)
            return {identity: folder if is_jsonl else root}
        stores: dict[object, str] = {}
        seen = set()
        waiting = deque([(root, 0)])
        while waiting:
            path, depth = waiting.popleft()
            known = self._folders.get(path) or cached.get(path) or self._list(path, now)
            if known is None or known.inode in seen:
                continue
            seen.add(known.inode)
            self._folders[path] = known
            for name in known.stores:
                stores[known.inode, name] = os.path.join(path, name) if name == INDEX else path
            if depth < MAX_DEPTH:
                waiting.extend((os.path.join(path, child), depth + 1) for child in known.children)
        return stores

    def _list(self, path: str, now: float) -> _Folder | None:
        try:
            info = os.stat(path)
            with os.scandir(path) as scan:
                entries = {entry.name: entry for entry in scan}
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            if not path.endswith("/lost+found"):
                cure = "run watchdogd as its user, or name the stores more narrowly"
                self.errors[path] = f"The folder cannot be searched ({error.strerror}); {cure}."
            return None
        stores = tuple(name for name in (INDEX, JSONL_RUNS) if name in entries)
        names = set(entries) - _NEVER_HOLD_STORES - ({"agents", INDEX} if stores else set())
        children = tuple(sorted(name for name in names if _may_be_folder(entries[name])))
        settled = abs(now - info.st_ctime) > _SETTLES_IN
        return _Folder((info.st_dev, info.st_ino), info.st_ctime_ns, settled, children, stores)


def _may_be_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        # A link that loops or is closed to us: listing it will name the cause.
        return True
