"""Takes a snapshot of one root and its versions, as they were at one moment.

The files are first copied while writers go on. Then the folders are locked as a writer locks them, and listed again.
Only what changed in between is copied under the locks, and no other root is held.
"""

import contextlib
import fcntl
import fnmatch
import heapq
import os
import resource
import stat
import time
from pathlib import Path

from toolhub.contracts import ToolError
from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import READ_FOLDER
from toolhub.guards.sandbox.rules import DRAFT_PATTERN
from toolhub.services.errors import Conflict
from toolhub.services.installation.backups.scanning import Scan, Snapshot, opened_if_there
from toolhub.services.installation.backups.spool import POLL_SECONDS, Spool

_TIMEOUT_SECONDS = 120
#: Copying is repeated while a pass adds more than this, so that little is left to copy under the locks.
_CATCH_UP_BYTES, _MAX_CATCH_UPS = 16 << 20, 4
_LOCK_WAIT_SECONDS = 0.05
_REMOVED = "-removed"
#: Writers measure the root and its versions afresh when these are missing.
_TALLIES = ("tally", "versions-tally")


class _Busy(Exception):
    """A writer was in the way, so the snapshot must be tried again."""


def snapshot_root(spool: Spool, home: Path, ids: str, *, in_database: bool) -> Snapshot:
    """`ids` is `<tenant>/<root>`. `in_database` says that the backup's database has it as a managed root."""
    root = _Root(spool, home, ids, in_database)
    for _ in range(_MAX_CATCH_UPS):
        before = spool.file.seek(0, os.SEEK_END)
        seen = root.scan(Scan(spool)).entries
        if spool.file.seek(0, os.SEEK_END) - before < _CATCH_UP_BYTES:
            break
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(_Busy, ToolError):
            return root.scan_locked(seen)
        time.sleep(0.1)
        seen = root.scan(Scan(spool)).entries
    raise Conflict(
        f"{home / 'roots' / ids} was being written for {_TIMEOUT_SECONDS} seconds without a break, so there is no "
        "backup. Try again, and stop any other program that writes there."
    )


class _Root:
    def __init__(self, spool: Spool, home: Path, ids: str, in_database: bool) -> None:
        self._spool, self._home, self._in_database = spool, home, in_database
        self._files, self._versions = f"roots/{ids}", f"versions/{ids}"

    def scan_locked(self, seen: Snapshot) -> Snapshot:
        with contextlib.ExitStack() as held:
            # A writer takes the lock of the versions' folder first, and then those of the root's folders.
            if (versions := held.enter_context(opened_if_there(self._home / self._versions))) is not None:
                held.enter_context(drafts.locked(versions))
            locks = _FolderLocks(held, seen)
            self._add_files(Scan(None, on_folder=locks.open_if_recent))
            locks.lock_opened()
            scan = Scan(self._spool, on_folder=locks.lock)
            self._add_files(scan)
            scan.on_folder = lambda fd: None
            self._add_versions(scan)
            # A root's first writer makes that folder, and may be halfway through copying a folder under its lock.
            if versions is None and (self._home / self._versions).exists():
                raise _Busy
            if scan.torn or (locks.unlocked and not locks.unchanged(self._add_files(Scan(None)).entries)):
                raise _Busy
        if scan.unreadable:
            raise PermissionError(None, None, str(self._home / scan.unreadable[0]))
        return _without_half_versions(scan.entries, self._versions)

    def scan(self, scan: Scan) -> Scan:
        return self._add_versions(self._add_files(scan))

    def _add_files(self, scan: Scan) -> Scan:
        scan.skips = lambda path: path.endswith(".draft") and fnmatch.fnmatch(os.path.basename(path), DRAFT_PATTERN)
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(opened_if_there(self._home / self._files))
            if folder is None and self._in_database:
                # The root was removed after the database was copied, which moved its folder among its versions.
                for moved in (self._home / self._versions).glob(f"*{_REMOVED}"):
                    folder = stack.enter_context(opened_if_there(moved))
            if folder is not None:
                scan.add(folder, self._files)
        return scan

    def _add_versions(self, scan: Scan) -> Scan:
        tallies = [f"{self._versions}/{name}" for name in _TALLIES]
        scan.skips = lambda path: path in tallies or (self._in_database and path.endswith(_REMOVED))
        with opened_if_there(self._home / self._versions) as folder:
            if folder is not None:
                scan.add(folder, self._versions)
        return scan


class _FolderLocks:
    """The writers' locks on one root's folders.

    Each lock takes a descriptor. If there are too few, the folders that changed last are locked, and the others are
    checked afterwards.
    """

    def __init__(self, held: contextlib.ExitStack, seen: Snapshot) -> None:
        self._held = held
        self._limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4
        folders = (entry.status for entry in seen.values() if stat.S_ISDIR(entry.status.st_mode))
        self._recent = set(map(_inode, heapq.nlargest(self._limit * 3 // 4, folders, lambda each: each.st_ctime_ns)))
        self._opened: dict[tuple[int, int], int] = {}
        #: The change times of the folders that were listed without a lock.
        self.unlocked: dict[tuple[int, int], int] = {}

    def open_if_recent(self, folder: int) -> None:
        if (inode := _inode(os.fstat(folder))) in self._recent and inode not in self._opened:
            self._open(inode, folder)

    def lock_opened(self) -> None:
        self._held.enter_context(drafts.locked(*self._opened.values()))

    def lock(self, folder: int) -> None:
        """Lock a folder out of the agreed order. Its holder may be waiting for this backup, so the wait is short."""
        if (inode := _inode(status := os.fstat(folder))) in self._opened:
            return
        if len(self._opened) >= self._limit:
            self.unlocked[inode] = status.st_ctime_ns
            return
        fd, deadline = self._open(inode, folder), time.monotonic() + _LOCK_WAIT_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(POLL_SECONDS)
        raise _Busy

    def unchanged(self, folders: Snapshot) -> bool:
        now = {_inode(entry.status): entry.status.st_ctime_ns for entry in folders.values()}
        return self.unlocked.items() <= now.items()

    def _open(self, inode: tuple[int, int], folder: int) -> int:
        self._opened[inode] = fd = os.open(".", READ_FOLDER, dir_fd=folder)
        self._held.callback(os.close, fd)
        return fd


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _without_half_versions(entries: Snapshot, folder: str) -> Snapshot:
    """Versions expire without a lock, so a scan may have seen only the link that holds a version's path."""
    for path in [each for each in entries if each.endswith(".path") and os.path.dirname(each) == folder]:
        if path.removesuffix(".path") not in entries:
            del entries[path]
    return entries
