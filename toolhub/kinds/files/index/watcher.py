"""The one process on a machine that watches a root, and answers index queries for all of Toolhub's processes."""

import contextlib
import errno
import os
import select
import socket
import sys
import time
from pathlib import Path

from toolhub.contracts import ToolError
from toolhub.guards.sandbox.drafts import identity
from toolhub.guards.sandbox.paths import locate
from toolhub.kinds.files.index.answering import QueryResolver
from toolhub.kinds.files.index.catalog import Catalog, discard
from toolhub.kinds.files.index.kernel import Events, EventsLost
from toolhub.kinds.files.index.location import MOUNTS, Location, mounts_of, obstacle
from toolhub.kinds.files.index.messages import IndexQuery, IndexReply, receive, send
from toolhub.kinds.files.index.mirror import Mirror
from toolhub.kinds.files.index.postings import Reader

IDLE_SECONDS = 3600
#: Events are left to gather, so that they do not wake this process one by one. A search of
#: a large folder of small files fills a queue in about 15 ms.
_GATHER_SECONDS = 0.002
_POLL_SECONDS = 0.5
_RETRY_SECONDS = 60
_BUSY_SECONDS = 5
_CLIENT_TIMEOUT_SECONDS = 2


class _Ended(Exception):
    pass


class _Busy(Exception):
    """The root changed too fast to be walked."""


def watch(location: Location) -> None:
    """Watch until the index is removed, nobody has searched for a while, or the process that started this one ends."""
    with contextlib.suppress(BlockingIOError, FileNotFoundError, _Ended), location.locked(location.watcher, wait=False):
        watcher = _Watcher(location)
        while True:
            watcher.watch_afresh()


class _Watcher:
    def __init__(self, location: Location) -> None:
        self._location = location
        # The folder is kept open, so that no new folder can take its inode number and pass for it.
        self._folder = os.fstat(os.open(location.folder, os.O_RDONLY))
        self._asked_at = time.monotonic()
        self._index_files: object = None
        self._mounts: object = None
        self._mount_changes = select.poll()
        self._mount_changes.register(os.open(MOUNTS, os.O_RDONLY), select.POLLPRI)

    def watch_afresh(self) -> None:
        """Load the index, walk the root, and answer queries for as long as both are valid. Searches scan until then."""
        location = self._location
        self._index_files, self._mounts = _identities(location.current), mounts_of(location.root)
        catalog = Catalog.load(location.current)
        if catalog is None:
            # The next search then asks for a build.
            if not location.is_locked("build") and self._index_files == _identities(location.current):
                discard(location.current)
            raise _Ended
        try:
            if problem := obstacle(location.root):
                raise ToolError(problem)
            with contextlib.ExitStack() as held:
                place = held.enter_context(locate(location.root, ""))
                events = held.enter_context(contextlib.closing(Events(len(catalog.numbers))))
                try:
                    mirror = Mirror(place, catalog, events)
                    resolver = QueryResolver(mirror, catalog, Reader(location.current))
                except EventsLost:
                    raise _Busy from None
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    raise ToolError("No inotify watches are left. Raise fs.inotify.max_user_watches.") from None
                self._serve(resolver, mirror, events, place.existing())
        except EventsLost:
            pass
        except _Busy:
            self._refuse("", _BUSY_SECONDS)
        except ToolError as error:
            self._refuse(str(error), _RETRY_SECONDS)

    def _serve(self, resolver: QueryResolver, mirror: Mirror, events: Events, root: os.stat_result) -> None:
        with self._listening() as listener:
            queues, lost, check_at = [queue.fd for queue in events.queues], False, 0.0
            while True:
                connection = self._wait(listener, [] if lost else queues, _POLL_SECONDS)
                if not connection and not lost:
                    try:
                        events.read()
                    except EventsLost:
                        # The next walk waits for a search, since whatever caused the flood may not be done.
                        lost = True
                    connection = self._wait(listener, [], _GATHER_SECONDS)
                if not connection:
                    if time.monotonic() < check_at:
                        continue
                    check_at = time.monotonic() + _POLL_SECONDS
                    mirror.check_some()
                with connection or contextlib.nullcontext():
                    if self._is_outdated(root) or (connection and lost):
                        return
                    if connection:
                        self._answer(connection, resolver)

    def _refuse(self, problem: str, seconds: float) -> None:
        with self._listening() as listener:
            retry_at = time.monotonic() + seconds
            while time.monotonic() < retry_at and self._index_files == _identities(self._location.current):
                if connection := self._wait(listener, [], _POLL_SECONDS):
                    with connection, contextlib.suppress(OSError, ValueError):
                        receive(connection)
                        send(connection, IndexReply(problem=problem))

    def _answer(self, connection: socket.socket, resolver: QueryResolver) -> None:
        try:
            query = IndexQuery(*receive(connection))
        except (OSError, ValueError):
            return
        try:
            answer = resolver.resolve(query)
        except ToolError:
            # The glob is malformed, which the search itself will say.
            answer = IndexReply()
        except OSError:
            raise EventsLost from None
        with contextlib.suppress(OSError):
            send(connection, answer)

    def _is_outdated(self, root: os.stat_result) -> bool:
        location = self._location
        if self._mount_changes.poll(0) and mounts_of(location.root) != self._mounts:
            return True
        return self._index_files != _identities(location.current) or not _is_at(location.root.path, root)

    def _wait(self, listener: socket.socket, queues: list[int], seconds: float) -> socket.socket | None:
        ready, _, _ = select.select([sys.stdin.fileno(), listener.fileno(), *queues], [], [], seconds)
        idle = time.monotonic() - self._asked_at > IDLE_SECONDS
        if idle or sys.stdin.fileno() in ready or not _is_at(self._location.folder, self._folder):
            raise _Ended
        if listener.fileno() not in ready:
            return None
        self._asked_at = time.monotonic()
        connection, _ = listener.accept()
        connection.settimeout(_CLIENT_TIMEOUT_SECONDS)
        return connection

    def _listening(self) -> socket.socket:
        with self._location.address() as address:
            Path(address).unlink(missing_ok=True)
            return socket.create_server(address, family=socket.AF_UNIX)


def _is_at(path: Path, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), status)
    except OSError:
        return False


def _identities(folder: Path) -> dict[str, tuple[int, ...]]:
    """Return the identities of an index's files, without the time of the last status change, which a build's links
    alter.
    """
    try:
        with os.scandir(folder) as entries:
            return {each.name: identity(each.stat())[:-1] for each in entries if not each.name.endswith(".lock")}
    except OSError:
        return {}
