"""What Linux reports about changes to files: inotify events, and the files that processes hold open.

A write to a mapped file makes no event, but the file had to be opened for it. So opens and closes are counted, and a
file that is open is not trusted. Another program's search makes three events for each file, which is why they are
read in bulk here and not one by one through a library.
"""

import contextlib
import ctypes
import os
from collections import defaultdict
from pathlib import Path

import numpy as np

_MODIFY, _ATTRIB, _CLOSE_WRITE, _CLOSE_NOWRITE, _OPEN = 0x2, 0x4, 0x8, 0x10, 0x20
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _DELETE_SELF, _MOVE_SELF = 0x40, 0x80, 0x100, 0x200, 0x400, 0x800
_OVERFLOW, _DONT_FOLLOW, _IS_FOLDER = 0x4000, 0x2000000, 0x40000000
#: A file has a watch of its own, since its folder gets no event for a write through a hard link.
_FILE_EVENTS = _MODIFY | _ATTRIB | _CLOSE_WRITE | _CLOSE_NOWRITE | _OPEN | _DELETE_SELF | _MOVE_SELF
#: The kernel merges equal events that follow each other. The folder's event keeps two opens apart.
_FOLDER_EVENTS = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _ATTRIB | _OPEN
#: A queue holds 16,384 events by default, so a large root uses several, to survive a search by another program.
_FILES_FOR_A_QUEUE = 8000
_MAX_QUEUES = 8
_MAX_WATCH = 1 << 24
_MAX_CHANGES = 20_000
_libc = ctypes.CDLL(None, use_errno=True)


class EventsLost(Exception):
    """Events are missing, or too many to be worth following."""


class Queue:
    """One inotify instance. A folder and its files share one."""

    def __init__(self, events: "Events") -> None:
        self.fd = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._events = events
        self._folders: defaultdict[int, set[str]] = defaultdict(set)
        self._files: dict[int, str] = {}
        self._opens = np.zeros(0, np.int64)

    def watch_folder(self, fd: int, prefix: str) -> None:
        # Watch a folder by its descriptor alone, since Toolhub may be allowed to list it but not to enter it.
        self._folders[self.add_watch(f"{fd}", _FOLDER_EVENTS)].add(prefix)

    def watch_file(self, folder: int, name: str, path: str) -> bool:
        """Watch a file. Return False if its changes will not be reported under this path."""
        if self._events.spare_watches <= 0:
            return False
        try:
            return self._files.setdefault(self.add_watch(f"{folder}/{name}", _FILE_EVENTS | _DONT_FOLLOW), path) == path
        except OSError:
            return False

    def open_files(self) -> list[str]:
        return [self._files[each] for each in np.flatnonzero(self._opens).tolist() if each in self._files]

    def read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            # One read takes all that was queued, unless it fills the buffer.
            while self._take(os.read(self.fd, 1 << 18)) > 1 << 17:
                pass

    def add_watch(self, way: str, events: int) -> int:
        watch = _checked(_libc.inotify_add_watch(self.fd, os.fsencode(f"/proc/self/fd/{way}"), events))
        if watch >= _MAX_WATCH:
            raise EventsLost
        self._events.spare_watches -= 1
        return watch

    def _take(self, data: bytes) -> int:
        # Parse events. Each is a row of four words, and its name fills further rows. ¶ A name's rows cannot pass for
        # an event, since a name has nothing but zeros after its first zero byte.
        rows = np.frombuffer(data, np.uint32).reshape(-1, 4)
        watches, masks = rows[:, 0], rows[:, 1]
        if (masks[watches == 0xFFFFFFFF] == _OVERFLOW).any():
            raise EventsLost
        is_event = (watches < _MAX_WATCH) & (masks != 0)
        unnamed = is_event & (rows[:, 3] == 0)
        self._count(watches[unnamed & (masks == _OPEN)], watches[unnamed & (masks == _CLOSE_NOWRITE)])
        for row in np.flatnonzero(is_event & (masks & ~np.uint32(_OPEN | _CLOSE_NOWRITE | _IS_FOLDER) != 0)).tolist():
            watch, _, _, length = rows[row].tolist()
            self._stop_watching(watch)
            name = os.fsdecode(data[16 * row + 16 : 16 * row + 16 + length].rstrip(b"\0"))
            self._events.changed_names.update((prefix, name) for prefix in self._folders.get(watch, ()))
        if len(self._events.changed_names) > _MAX_CHANGES:
            raise EventsLost
        return len(data)

    def _count(self, opened: np.ndarray, closed: np.ndarray) -> None:
        size = max(len(self._opens), int(opened.max(initial=0)) + 1, int(closed.max(initial=0)) + 1)
        opens = np.bincount(opened, minlength=size) - np.bincount(closed, minlength=size)
        opens[: len(self._opens)] += self._opens
        # Such a file was open before it was watched, so its count means nothing.
        for watch in np.flatnonzero(opens < 0).tolist():
            self._stop_watching(watch)
        self._opens = opens.clip(0)

    def _stop_watching(self, watch: int) -> None:
        """Stop watching a file that has changed.

        It is checked at each search, so more events would only be a burden.
        """
        if path := self._files.pop(watch, None):
            self._events.changed_files.add(path)
            # A folder may have taken the file's place just before the watch was set.
            if watch not in self._folders:
                _libc.inotify_rm_watch(self.fd, watch)


class Events:
    """What has happened to watched files and folders since the sets were last emptied."""

    def __init__(self, files: int) -> None:
        self.changed_files: set[str] = set()
        #: Each entry is a folder's prefix and a name in it. An empty name means the folder itself.
        self.changed_names: set[tuple[str, str]] = set()
        #: A quarter of the watches is left for the user's other programs.
        self.spare_watches = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) * 3 // 4
        self.queues = [Queue(self)]
        with contextlib.suppress(OSError):
            for _ in range(min(files // _FILES_FOR_A_QUEUE, _MAX_QUEUES - 1)):
                self.queues.append(Queue(self))

    def queue_for(self, prefix: str) -> Queue:
        return self.queues[hash(prefix) % len(self.queues)]

    def read(self) -> None:
        for queue in self.queues:
            queue.read()

    def open_files(self) -> set[str]:
        return {path for queue in self.queues for path in queue.open_files()}

    def close(self) -> None:
        while self.queues:
            os.close(self.queues.pop().fd)


def open_inodes() -> set[int]:
    """Return the inode numbers of all files that are open or mapped, in the processes that this one may inspect."""
    inodes = set()
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            # A file is mapped before it is closed, so in this order it is seen in one place or the other.
            for fd in os.listdir(f"/proc/{process}/fd"):
                with contextlib.suppress(OSError):
                    inodes.add(os.stat(f"/proc/{process}/fd/{fd}").st_ino)
            with open(f"/proc/{process}/maps", "rb") as maps:
                inodes.update(int(line.split()[4]) for line in maps)
    return inodes


def sync_file_system(path: Path) -> None:
    """Flush the whole file system that holds a path."""
    with contextlib.suppress(PermissionError):
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            _checked(_libc.syncfs(fd))
        finally:
            os.close(fd)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
