"""Lists a folder that may be changing, by descriptors, so that no link is followed and no path is too long."""

import contextlib
import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from toolhub.guards.sandbox.paths import READ, READ_FOLDER
from toolhub.services.installation.backups import databases
from toolhub.services.installation.backups.spool import Copy, Spool

#: These mean that a name was removed, or given to another type of file, after it was listed.
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.EINVAL)
_MAX_LISTINGS = 50
#: One scan waits this long in all for files that are being written.
_WRITE_WAIT_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class ScannedEntry:
    """A folder, a file with its copy, or a link with its target."""

    status: os.stat_result
    copy: Copy | None = None
    target: str = ""


#: Entries by their path in the archive. A folder comes before what it holds.
Snapshot = dict[str, ScannedEntry]


@dataclass
class Scan:
    """One pass over some folders. FIFOs, sockets and devices hold no data, and are left out."""

    #: Without a spool, only folders are listed.
    spool: Spool | None
    skips: Callable[[str], bool] = lambda path: False
    #: This is called with each open folder, before it is listed.
    on_folder: Callable[[int], None] = lambda fd: None
    #: The SQLite databases copied so far, by inode. With None, they are copied like other files.
    databases: dict[int, dict[str, Copy]] | None = None
    entries: Snapshot = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    _database_files: set[str] = field(default_factory=set)
    _deadline: float = field(default_factory=lambda: time.monotonic() + _WRITE_WAIT_SECONDS)

    @property
    def torn(self) -> list[str]:
        return [path for path, entry in self.entries.items() if entry.copy and not entry.copy.whole]

    def add(self, folder: int, path: str) -> None:
        """Add an open folder and all below it. Moves can nest folders deeper than Python may recurse."""
        stack = [self._list(os.open(".", READ_FOLDER, dir_fd=folder), path)]
        while stack:
            if inner := next(stack[-1], None):
                stack.append(self._list(*inner))
            else:
                stack.pop()

    def _list(self, folder: int, path: str) -> Iterator[tuple[int, str]]:
        """Add what one folder holds, yield its subfolders, and close it."""
        try:
            self.on_folder(folder)
            self.entries[path] = ScannedEntry(os.fstat(folder))
            # A name that has vanished may have been renamed, so the folder is then listed again.
            for _ in range(_MAX_LISTINGS):
                vanished = False
                for name in self._names(folder):
                    inner = f"{path}/{name}".removeprefix("./")
                    if inner in self.entries or inner in self._database_files or self.skips(inner):
                        continue
                    try:
                        if (subfolder := self._add_entry(folder, name, inner)) is not None:
                            yield subfolder, inner
                    except PermissionError:
                        self.unreadable.append(inner)
                    except OSError as error:
                        if error.errno not in _GONE:
                            raise
                        vanished = True
                if not vanished:
                    break
        finally:
            os.close(folder)

    def _names(self, folder: int) -> list[str]:
        """The order puts a database before its log."""
        with os.scandir(folder) as found:
            return sorted(each.name for each in found if self.spool or each.is_dir(follow_symlinks=False))

    def _add_entry(self, folder: int, name: str, path: str) -> int | None:
        """Add a file or a link, or open a subfolder."""
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            return os.open(name, READ_FOLDER, dir_fd=folder)
        if stat.S_ISLNK(status.st_mode):
            self.entries[path] = ScannedEntry(status, target=os.readlink(name, dir_fd=folder))
        elif stat.S_ISREG(status.st_mode) and self.spool:
            if copy := self.spool.cached(status):
                self.entries[path] = ScannedEntry(status, copy)
            else:
                self._add_file(self.spool, folder, name, path)
        return None

    def _add_file(self, spool: Spool, folder: int, name: str, path: str) -> None:
        fd = os.open(name, READ, dir_fd=folder)
        try:
            if not stat.S_ISREG((status := os.fstat(fd)).st_mode):
                return
            copies = None
            if self.databases is not None and databases.is_database(fd):
                copies = self.databases.get(status.st_ino) or databases.copy_database(spool, folder, name, fd)
                if copies:
                    self.databases[status.st_ino] = copies
                    self._database_files.update(path + suffix for suffix in databases.COMPANIONS)
            for suffix, copy in (copies or {"": spool.copy(fd, self._deadline)}).items():
                self.entries[path + suffix] = ScannedEntry(copy.status, copy)
        finally:
            os.close(fd)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[int]:
    """Open one of Toolhub's own folders. An admin may have linked it to another disk."""
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield fd
    finally:
        os.close(fd)


@contextlib.contextmanager
def opened_if_there(path: Path) -> Iterator[int | None]:
    with contextlib.ExitStack() as stack:
        fd = None
        with contextlib.suppress(FileNotFoundError):
            fd = stack.enter_context(opened(path))
        yield fd
