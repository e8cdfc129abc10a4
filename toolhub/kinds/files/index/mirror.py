"""Keeps in memory what a walk of a root would find, and which of its files the index still covers."""

import bisect
import contextlib
import os
import stat
import time
from dataclasses import dataclass

from toolhub.guards.sandbox.ignores import Ignores, holds
from toolhub.guards.sandbox.paths import MAX_DEPTH, Place, open_folder
from toolhub.guards.sandbox.walking import allowed_names
from toolhub.kinds.files.documents import is_document
from toolhub.kinds.files.index.catalog import READ, Catalog, stamp
from toolhub.kinds.files.index.kernel import Events, EventsLost, open_inodes
from toolhub.kinds.files.index.pieces import fingerprint

#: After this many changed entries, watching everything afresh costs less than checking them at each search.
MAX_CHANGES = 2000
#: A document takes about as long to read as this much text.
_DOCUMENT_BYTES = 50_000_000
_CHECKED_AT_ONCE = 500
#: Events are read this often during the first walk, since searches scan meanwhile and their opens must not fill a
#: queue.
_READ_SECONDS = 0.01
_IGNORE_FILE = ".gitignore"


@dataclass(slots=True)
class Folder:
    inode: int
    inherited: Ignores
    ignores: Ignores
    names: list[str]


class Mirror:
    """An in-memory copy of a root's tree.

    It raises EventsLost when it can no longer follow the root, and OSError when a folder cannot be watched.
    """

    def __init__(self, place: Place, catalog: Catalog, events: Events) -> None:
        self._place = place
        self._catalog = catalog
        self._events = events
        #: Every entry, in the order of a walk.
        self.paths: list[str] = []
        self.folders: dict[str, Folder] = {}
        self.unopened: set[str] = set()
        #: Folders in which .gitignore hides something.
        self.hiding: set[str] = set()
        #: The numbers of the indexed files that have been watched, with no event, since their stamps were taken.
        self.trusted: dict[str, int] = {}
        self.by_number: dict[int, str] = {}
        self.fingerprints: dict[int, int] = {}
        #: Among the files that were ever trusted, these are the ones whose text is missing or cut, and the documents.
        self.textless: list[str] = []
        self.documents: list[str] = []
        #: Files that the index does not cover, and that a build could read.
        self.uncovered: set[str] = set()
        #: All other files, and unopened folders. A search must consider these whatever the index says.
        self.unusual: set[str] = set()
        #: Trusted files that are open at the moment.
        self.open_files: set[str] = set()
        #: Folders whose ignore files can change without an event.
        self._volatile: set[str] = set()
        self._changes = 0
        self._inodes: dict[str, int] | None = {}
        self._read_at = 0.0
        self._checked = 0
        self._enter(place.folders[0], "", Ignores.above(place), self.paths)
        # Opens are counted from now on. This finds those that came before.
        opened = open_inodes()
        events.changed_files.update(path for path, inode in self._inodes.items() if inode in opened)
        events.read()
        self._distrust()
        self._inodes, self._changes = None, 0

    def catch_up(self) -> None:
        """Apply every change that was finished before now."""
        self._events.read()
        self._distrust()
        self.open_files = self._events.open_files()
        touched: dict[str, set[str]] = {prefix: set() for prefix in self._folders_ruled_by(self.open_files)}
        for prefix, name in self._events.changed_names:
            touched.setdefault(prefix, set()).add(name)
        self._events.changed_names.clear()
        if Ignores.above(self._place) != self.folders[""].inherited:
            raise EventsLost
        for prefix in sorted(touched.keys() | self._volatile):
            if prefix in self.folders:
                self._rescan(prefix, touched.get(prefix, set()))

    def check_some(self) -> None:
        """Check the next few stamps again, in case a program that /proc does not show already had a file mapped."""
        self._checked = self._checked + _CHECKED_AT_ONCE if self._checked < len(self.paths) else _CHECKED_AT_ONCE
        for path in self.paths[self._checked - _CHECKED_AT_ONCE : self._checked]:
            with contextlib.suppress(OSError):
                if path in self.trusted and self._number(path, self._status(path)) != self.trusted[path]:
                    self._events.changed_files.add(path)

    def number_of(self, path: str) -> int | None:
        """Return the number under which the index has the file as it is now."""
        if path in self.trusted and path not in self.open_files:
            return self.trusted[path]
        if path not in self.uncovered:
            with contextlib.suppress(OSError):
                return self._number(path, self._status(path))
        return None

    def cost_of(self, path: str, *, if_still_for: float = 0) -> int:
        """Return what reading a file costs, in bytes of plain text."""
        if is_document(path):
            return _DOCUMENT_BYTES
        try:
            status = self._status(path)
        except OSError:
            return 0
        return status.st_size if abs(time.time() - status.st_mtime) >= if_still_for else 0

    def _status(self, path: str) -> os.stat_result:
        return os.stat(path, dir_fd=self._place.folders[0], follow_symlinks=False)

    def _number(self, path: str, status: os.stat_result) -> int | None:
        if (number := self._catalog.numbers.get(stamp(path, status))) is not None:
            self.fingerprints[number] = fingerprint(status)
        elif os.access(path, os.R_OK, dir_fd=self._place.folders[0], effective_ids=True):
            self.uncovered.add(path)
        return number

    def _distrust(self) -> None:
        changed = self._events.changed_files
        self._volatile |= self._folders_ruled_by(changed)
        for path in changed & self.trusted.keys():
            del self.trusted[path]
            self.unusual.add(path)
            self._count_change()
        changed.clear()

    def _folders_ruled_by(self, files: set[str]) -> set[str]:
        return {path.removesuffix(_IGNORE_FILE) for path in files if path.rpartition("/")[2] == _IGNORE_FILE}

    def _count_change(self) -> None:
        self._changes += 1
        if self._changes > MAX_CHANGES and self._inodes is None:
            raise EventsLost

    def _enter(self, fd: int, prefix: str, inherited: Ignores, paths: list[str]) -> None:
        # Add a folder. Its watch is set before it is listed, so that no change falls between the two.
        self._events.queue_for(prefix).watch_folder(fd, prefix)
        self._watch_ignore_files(fd, prefix)
        folder = self.folders[prefix] = Folder(os.fstat(fd).st_ino, inherited, inherited.entering(fd, prefix), [])
        folder.names = self._names(fd, prefix)
        for name in folder.names:
            self._add(fd, prefix, name, paths)
            if self._inodes is not None and time.monotonic() > self._read_at:
                self._events.read()
                self._read_at = time.monotonic() + _READ_SECONDS

    def _watch_ignore_files(self, fd: int, prefix: str) -> None:
        if holds(fd, ".git") or (
            holds(fd, _IGNORE_FILE) and not self._watched(fd, prefix, _IGNORE_FILE, prefix + _IGNORE_FILE)
        ):
            self._volatile.add(prefix)

    def _watched(self, fd: int, prefix: str, name: str, path: str) -> os.stat_result | None:
        """Watch a file, and return its status if it has no other name. Only the first walk sets such watches."""
        if self._inodes is not None and self._events.queue_for(prefix).watch_file(fd, name, path):
            with contextlib.suppress(OSError):
                status = os.stat(name, dir_fd=fd, follow_symlinks=False)
                self._inodes[path] = status.st_ino
                return status if status.st_nlink == 1 else None
        return None

    def _names(self, fd: int, prefix: str) -> list[str]:
        names, _ = allowed_names(self._place.rules, fd, prefix)
        kept = self.folders[prefix].ignores.kept(prefix, names)
        (self.hiding.add if len(kept) < len(names) else self.hiding.discard)(prefix)
        return kept

    def _add(self, fd: int, prefix: str, name: str, paths: list[str]) -> None:
        self._count_change()
        paths.append(path := prefix + name)
        if name[-1] == "/":
            self._add_folder(fd, prefix, path, paths)
            return
        watched = self._watched(fd, prefix, name, path)
        try:
            status = watched or os.stat(name, dir_fd=fd, follow_symlinks=False)
        except OSError:
            self.unusual.add(path)
            return
        if stat.S_ISREG(status.st_mode):
            number = self._number(path, status)
            if watched and number and self._catalog.reasons.get(number) != READ and number not in self.by_number:
                self._trust(path, number)
            else:
                self.unusual.add(path)

    def _trust(self, path: str, number: int) -> None:
        self.trusted[path], self.by_number[number] = number, path
        if number in self._catalog.reasons:
            self.textless.append(path)
        if is_document(path):
            self.documents.append(path)

    def _add_folder(self, parent: int, prefix: str, path: str, paths: list[str]) -> None:
        fd = None
        if path.count("/") < MAX_DEPTH:
            with contextlib.suppress(OSError):
                fd = open_folder(self._place.rules, path[len(prefix) : -1], parent)
        if fd is None:
            self.unopened.add(path)
            self.unusual.add(path)
            return
        try:
            self._enter(fd, path, self.folders[prefix].ignores, paths)
        finally:
            os.close(fd)

    def _rescan(self, prefix: str, touched: set[str]) -> None:
        folder = self.folders[prefix]
        with contextlib.ExitStack() as opened:
            fd = self._place.folders[0]
            try:
                for part in prefix.split("/")[:-1]:
                    fd = open_folder(self._place.rules, part, fd)
                    opened.callback(os.close, fd)
            except OSError:
                # The folder is being removed, and the next search will learn that from its parent's event.
                self._events.changed_names.add((prefix, ""))
                return
            if touched & {".git", _IGNORE_FILE}:
                self._volatile.add(prefix)
            ignores = folder.inherited.entering(fd, prefix)
            if ignores != folder.ignores or "" in touched:
                folder.ignores, touched = ignores, {"", *(name.removesuffix("/") for name in folder.names)}
            if not touched:
                return
            names = self._names(fd, prefix)
            unchanged = {name for name in set(folder.names).intersection(names) if name.rstrip("/") not in touched}
            if len(folder.names) - len(unchanged) > MAX_CHANGES:
                raise EventsLost
            for name in set(folder.names) - unchanged:
                self._drop(prefix + name)
            for name in set(names) - unchanged:
                added: list[str] = []
                self._add(fd, prefix, name, added)
                at = bisect.bisect_left(self.paths, prefix + name)
                self.paths[at:at] = added
            folder.names = names

    def _drop(self, entry: str) -> None:
        start = bisect.bisect_left(self.paths, entry)
        end = bisect.bisect_left(self.paths, end_of(entry)) if entry[-1] == "/" else start + 1
        for path in self.paths[start:end]:
            for table in (self.folders, self.trusted):
                table.pop(path, None)
            for members in (self.unopened, self.hiding, self.unusual, self.uncovered, self._volatile):
                members.discard(path)
        del self.paths[start:end]


def end_of(prefix: str) -> str:
    """Return what sorts straight after all paths below a folder."""
    return prefix[:-1] + "0" if prefix else "\U0010ffff" * 256
