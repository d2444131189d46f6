"""Naming files, and asking who has locked them."""

import fcntl
import os
import struct
import sys

NETWORKED = ("nfs", "cifs", "smb", "9p", "ceph", "afs", "lustre", "gpfs", "virtiofs", "fuse")

FileId = tuple[int, int]


def file_id(path: str) -> FileId:
    info = os.stat(path)
    return info.st_dev, info.st_ino


def lock_on(fd: int, start: int, length: int) -> tuple[int, int]:
    """The kind of lock that another process has on those bytes, and its pid.

    The order of the fields is the kernel's, so no test can force the other one.
    """
    if sys.platform == "linux":
        asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
        kind, *_, pid = struct.unpack("hhqqi4x", fcntl.fcntl(fd, fcntl.F_GETLK, asked))
    else:
        asked = struct.pack("qqihh", start, length, 0, fcntl.F_WRLCK, os.SEEK_SET)
        _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(fd, fcntl.F_GETLK, asked))
    return kind, pid
