"""Keeps a root's files within its quota, without measuring all of them for each write."""

import os
import struct
import time
import zlib
from pathlib import Path

from toolhub.contracts import Root, ToolError
from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import locate
from toolhub.guards.sandbox.walking import Walk

#: A measurement is good for this many times as long as it took. Other programs' files count from the next one.
_TRUSTED_TIMES = 1000
#: For which folder and quota; the bytes measured, and all growth since; when to measure again.
_TALLY = struct.Struct("<IQd")


def take_room(root: Root, quota: int, growth: int, tally: Path) -> None:
    """Refuse growth that does not fit, or count it. The caller has the root's tally to itself.

    What is freed is not counted, so the tally may be too high. Only a fresh measurement refuses.
    """
    key = zlib.crc32(os.fsencode(f"{root.path} {quota}"))
    fd = os.open(tally, os.O_RDWR | os.O_CREAT, 0o600)
    with open(fd, "r+b", buffering=0) as file:
        kept_for, used, until = _TALLY.unpack(file.read(_TALLY.size).ljust(_TALLY.size, b"\0"))
        if kept_for != key or used + growth > quota or until < time.time():
            began = time.thread_time()
            used = used_bytes(root)
            until = time.time() + (time.thread_time() - began) * _TRUSTED_TIMES
        if used + growth > quota:
            raise ToolError(
                f"This needs {growth:,} more bytes, and the root has {max(0, quota - used):,} left of its quota "
                f"of {quota:,}. Delete files, or ask an admin to raise the quota."
            )
        os.pwrite(fd, _TALLY.pack(key, used + growth, until), 0)


def used_bytes(root: Root) -> int:
    used = 0
    with locate(root, "") as top:
        for folder, _, names in Walk(top, everything=True).runs():
            for name in names:
                if name[-1] != "/" and name != drafts.DRAFT:
                    try:
                        used += os.stat(name, dir_fd=folder, follow_symlinks=False).st_size
                    except FileNotFoundError:
                        continue
    return used
