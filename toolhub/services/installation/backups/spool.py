"""Copies files that others may be writing into one temporary file, and tells whether each copy is whole."""

import contextlib
import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from toolhub.guards.sandbox import drafts

POLL_SECONDS = 0.0002
#: File times are coarse, so a file that is younger than this could change again and keep its time.
_TICK_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Copy:
    """Where a file's bytes lie in the spool."""

    status: os.stat_result
    offset: int
    size: int
    whole: bool


class Spool:
    """Holds the copies for one snapshot. A file that has not changed is copied once, whatever it is called by now."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self._copies: dict[tuple[int, ...], Copy] = {}

    def cached(self, status: os.stat_result) -> Copy | None:
        return self._copies.get(_content_key(status))

    def copy(self, fd: int, deadline: float) -> Copy:
        """Copy a file at a moment when nobody is writing it. After the deadline, copy it as it is."""
        while True:
            late = time.monotonic() > deadline
            with _lease(fd) as leased:
                status = os.fstat(fd)
                idle, age = leased or drafts.is_settled(status), time.time() - status.st_ctime
                if idle or late:
                    offset, size = self.append(fd, status.st_size)
                    whole = idle and _content_key(status) == _content_key(os.fstat(fd))
                    if whole or late:
                        copy = Copy(status, offset, size, whole)
                        if whole and age > _TICK_SECONDS:
                            self._copies[_content_key(status)] = copy
                        return copy
                    self.file.truncate(offset)
            time.sleep(POLL_SECONDS)

    def append(self, fd: int, size: int) -> tuple[int, int]:
        """Add the start of a file. Return its offset and its size, which is smaller if the file has shrunk."""
        offset = self.file.seek(0, os.SEEK_END)
        self.file.writelines(drafts.pieces_of(fd, size))
        return offset, self.file.tell() - offset


def _content_key(status: os.stat_result) -> tuple[int, ...]:
    """The change time is left out, because a move or a new hard link alters it."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def _lease(fd: int) -> Iterator[bool]:
    """Linux grants a read lease only while nobody has the file open for writing, and makes the next writer wait."""
    leased = False
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            # The kernel announces a waiting writer with a signal, and the default one would end this process.
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            leased = True
    try:
        yield leased
    finally:
        if sys.platform == "linux" and leased:
            # The kernel takes the lease away itself once a writer has waited for 45 seconds.
            with contextlib.suppress(BlockingIOError):
                fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
