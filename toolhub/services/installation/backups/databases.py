"""Copies a hosted program's SQLite database while the program writes to it.

SQLite itself is not used, since it opens files by name and the program could put a link in their place. This takes the
locks that a reader takes (https://sqlite.org/walformat.html), and copies the bytes. SQLite replays the log when the
restored database is first opened.
"""

import contextlib
import fcntl
import os
import stat
import time

from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import READ
from toolhub.services.installation.backups.spool import POLL_SECONDS, Copy, Spool

COMPANIONS = ("-wal", "-shm", "-journal")
_MAGIC = b"SQLite format 3\0"
#: Lengths and offsets. The first keeps writers out of the main file in rollback mode. In the `-shm` file, the second
#: keeps a checkpoint from changing the main file and the log from starting over, while writers go on appending.
_SHARED_LOCK, _READ_MARKS = (510, 0x40000002), (2, 123)
_LOCK_WAIT_SECONDS = 2


def is_database(fd: int) -> bool:
    return os.pread(fd, len(_MAGIC), 0) == _MAGIC


def copy_database(spool: Spool, folder: int, name: str, fd: int) -> dict[str, Copy] | None:
    """Return the copies by the suffix of their names, or None if the program never lets a reader in.

    Closing `fd` releases the lock.
    """
    if not _lock(fd, *_SHARED_LOCK):
        return None
    with contextlib.ExitStack() as opened:
        index = _open(opened, folder, f"{name}-shm")
        if index is not None and not _lock(index, *_READ_MARKS):
            return None
        copies = {}
        for suffix in ("", "-wal", "-journal"):
            if (each := _open(opened, folder, name + suffix) if suffix else fd) is not None:
                status = os.fstat(each)
                copies[suffix] = Copy(status, *spool.append(each, status.st_size), whole=True)
        if index is not None or _open(opened, folder, f"{name}-shm") is None:
            return copies
    # The program opened the database meanwhile, so its log was not locked.
    return copy_database(spool, folder, name, fd)


def _open(opened: contextlib.ExitStack, folder: int, name: str) -> int | None:
    try:
        fd = os.open(name, READ, dir_fd=folder)
    except OSError:
        return None
    opened.callback(os.close, fd)
    return fd if stat.S_ISREG(os.fstat(fd).st_mode) else None


def _lock(fd: int, length: int, offset: int) -> bool:
    # Some programs keep an exclusive lock while they are idle, and waiting for those would be in vain.
    deadline = time.monotonic() + (0.1 if drafts.is_settled(os.fstat(fd)) else _LOCK_WAIT_SECONDS)
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError, PermissionError):
            fcntl.lockf(fd, fcntl.LOCK_SH | fcntl.LOCK_NB, length, offset)
            return True
        time.sleep(POLL_SECONDS)
    return False
