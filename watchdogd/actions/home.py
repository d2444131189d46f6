"""The HOME that our bridge is given.

The bridge finds a store only under HOME, by the SHA-256 of its workspace, and renames an MD5 folder
that it meets there, which hides the store from the older program that owns it. So it gets a HOME of
links, in which the real store, wherever it is, already has the expected name.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress

from watchdogd.stores.discovery import BRIDGE_HOMES, STORES_FOLDER, slug


def place(state_dir: str, claim: str) -> str:
    return os.path.join(state_dir, BRIDGE_HOMES, claim)


def build(view: str, stores: Mapping[str, str], real_home: str | None) -> None:
    """`stores` are by workspace. With `real_home`, the view also shows all else that is there."""
    os.makedirs(view, mode=0o700)
    for workspace, store in stores.items():
        route = [name for name in (".cursor", "projects", slug(workspace), STORES_FOLDER) if name]
        # A workspace too long to name a folder fails its own action, when its store is not found.
        with suppress(OSError):
            os.makedirs(os.path.join(view, *route), exist_ok=True)
            expected = os.path.join(view, *route, hashlib.sha256(workspace.encode()).hexdigest())
            os.symlink(os.path.dirname(os.path.realpath(store)), expected)
        if real_home:
            _link_the_rest(view, route, real_home)


def _link_the_rest(view: str, route: list[str], real_home: str) -> None:
    """For a resent agent's shell."""
    for depth, name in enumerate(route):
        folder, real = (os.path.join(top, *route[:depth]) for top in (view, real_home))
        if os.path.isdir(real):
            for entry in set(os.listdir(real)) - {name}:
                os.symlink(os.path.join(real, entry), os.path.join(folder, entry))


def remove(view: str, real_home: str | None) -> None:
    """With `real_home`, what an agent made is moved there. What it replaced stays in the view."""
    if real_home is None:
        shutil.rmtree(view, ignore_errors=True)
    else:
        _move_out(view, real_home)


def _move_out(folder: str, real_folder: str) -> None:
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            real = os.path.join(real_folder, entry.name)
            with suppress(OSError):
                if _is_our_link(entry, real):
                    os.unlink(entry.path)
                elif entry.is_dir(follow_symlinks=False) and _may_hold_our_links(entry.path, real):
                    _move_out(entry.path, real)
                elif not os.path.lexists(real):
                    os.makedirs(real_folder, exist_ok=True)
                    shutil.move(entry.path, real)
        os.rmdir(folder)


def _is_our_link(entry: os.DirEntry[str], real: str) -> bool:
    to_store = os.path.basename(os.path.dirname(entry.path)) == STORES_FOLDER
    return entry.is_symlink() and (to_store or os.readlink(entry.path) == real)


def _may_hold_our_links(folder: str, real: str) -> bool:
    """True of the folders on the way to the store, and of any that the real home has too."""
    on_the_way = rf"/\.cursor(/projects(/[^/]+)?(/{STORES_FOLDER})?)?$"
    return os.path.isdir(real) or bool(re.search(on_the_way, folder))
