"""Walks only the part of a folder that a root's watcher says can match."""

import contextlib
import itertools
import os
import socket
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

from toolhub.contracts import CallContext
from toolhub.guards.sandbox.paths import Place, open_folder
from toolhub.guards.sandbox.walking import Run, Walk
from toolhub.kinds.files.index import catalog
from toolhub.kinds.files.index.location import Location, location_of
from toolhub.kinds.files.index.messages import IndexQuery, IndexReply, Reading, receive, send
from toolhub.kinds.files.index.pieces import WHOLE, Piece, fingerprint
from toolhub.kinds.files.index.processes import start_watcher

_TIMEOUT_SECONDS = 2


def ask(location: Location, query: IndexQuery) -> IndexReply | None:
    """Ask the watcher. Return None if none answers."""
    try:
        with location.address() as address, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TIMEOUT_SECONDS)
            connection.connect(address)
            send(connection, query)
            return IndexReply(*receive(connection))
    except (OSError, ValueError):
        return None


def ask_or_start_watcher(location: Location, query: IndexQuery) -> IndexReply:
    """Ask the watcher. If there is an index and no watcher, start one for later searches."""
    if not catalog.exists(location.current):
        return IndexReply(wants_build=True)
    if answer := ask(location, query):
        return answer
    with contextlib.suppress(OSError):
        start_watcher(location)
    return IndexReply()


def query_for(place: Place, glob: str, include_ignored: bool, keyword: str = "", regex: bool = False) -> IndexQuery:
    return IndexQuery(place.prefix, place.existing().st_ino, glob, include_ignored, keyword, regex)


class NarrowedWalk(Walk):
    """A walk that skips entries which cannot match.

    Whenever the watcher cannot say which, it walks all that is left.
    """

    def __init__(self, context: CallContext, place: Place, query: IndexQuery) -> None:
        super().__init__(place, context.checkpoint, gitignore=not query.include_ignored)
        #: Files whose text is missing or cut, with the reasons. This is filled ahead of the walk.
        self.textless: dict[str, str] = {}
        self._location = location_of(context.principal.tenant_id, place.root)
        self._question = query
        self._readings: dict[str, Reading] = {}
        #: The open folders on the way to the latest entry, by prefix.
        self._way: list[tuple[str, int]] = []

    def runs(self) -> Generator[Run, None, None]:
        self._way = [(self._place.prefix, self._place.open_folder())]
        answer = ask_or_start_watcher(self._location, self._question)
        # The watcher works out the next page while this one is read.
        ahead = ThreadPoolExecutor(1)
        try:
            for page in itertools.count(1):
                if answer.runs is None:
                    break
                self._checkpoint()
                self.ignored_any = answer.ignored_any
                self.textless.update(answer.textless)
                # A common word fills its reply early in the first page, and needs no second.
                early = (len(answer.runs) + 1) // 2 if page == 1 else 0
                yield from self._runs_of(answer.runs[:early])
                query = self._question._replace(after=answer.after, page=page)
                following = answer.after and ahead.submit(ask_or_start_watcher, self._location, query)
                yield from self._runs_of(answer.runs[early:])
                if not following:
                    return
                self._after, answer = answer.after, following.result()
        finally:
            ahead.shutdown(wait=False)
            self._readings = {}
            for _, fd in self._way[1:]:
                os.close(fd)
        yield from super().runs()

    def pieces_of(self, path: str, status: os.stat_result) -> list[Piece] | None:
        """Return the pieces that can match in a file of the latest run. None means that it must be read whole."""
        reading = self._readings.get(path[path.rfind("/") + 1 :])
        if isinstance(reading, int):
            return WHOLE if reading == fingerprint(status) else None
        return reading[1] if reading and reading[0] == fingerprint(status) else None

    def _runs_of(self, runs: list[tuple[str, dict[str, Reading] | None]]) -> Iterator[Run]:
        for prefix, readings in runs:
            if readings is None:
                self.skipped += [prefix] * self._place.rules.allows(prefix)
            elif (fd := self._open(prefix)) is not None:
                self._readings = readings
                yield Run(fd, prefix, self._place.rules.allowed(prefix, list(readings)))

    def _open(self, prefix: str) -> int | None:
        """Open a folder by the sandbox's own steps and rules, whatever the watcher said."""
        way, rules = self._way, self._place.rules
        while not prefix.startswith(way[-1][0]):
            os.close(way.pop()[1])
        for name in prefix[len(way[-1][0]) :].split("/")[:-1]:
            above, parent = way[-1]
            if not rules.allowed(above, [f"{name}/"]):
                return None
            try:
                way.append((f"{above}{name}/", open_folder(rules, name, parent)))
            except OSError:
                if f"{above}{name}/" not in self.skipped:
                    self.skipped.append(f"{above}{name}/")
                return None
        return way[-1][1]
