"""Walks only the part of a folder that a root's watcher says can matter."""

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
from toolhub.kinds.files.index.messages import Answer, Question, Reading, receive, send
from toolhub.kinds.files.index.pieces import WHOLE, Piece, fingerprint
from toolhub.kinds.files.index.processes import start_watcher

_PATIENCE_SECONDS = 2


def ask(location: Location, question: Question) -> Answer | None:
    """None when no watcher answers."""
    try:
        with location.address() as address, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE_SECONDS)
            connection.connect(address)
            send(connection, question)
            return Answer(*receive(connection))
    except (OSError, ValueError):
        return None


def consult(location: Location, question: Question) -> Answer:
    """Where there is an index and no watcher, this starts one for later searches."""
    if not catalog.exists(location.current):
        return Answer(wants_build=True)
    if answer := ask(location, question):
        return answer
    with contextlib.suppress(OSError):
        start_watcher(location)
    return Answer()


def question_about(place: Place, glob: str, include_ignored: bool, keyword: str = "", regex: bool = False) -> Question:
    return Question(place.prefix, place.existing().st_ino, glob, include_ignored, keyword, regex)


class NarrowedWalk(Walk):
    """Leaves out entries that cannot match, and walks all that is left whenever the watcher cannot say which."""

    def __init__(self, context: CallContext, place: Place, question: Question) -> None:
        super().__init__(place, context.checkpoint, gitignore=not question.include_ignored)
        #: Files whose text is missing or cut, with the reasons. It runs ahead of the walk.
        self.textless: dict[str, str] = {}
        self._location = location_of(context.principal.tenant_id, place.root)
        self._question = question
        self._readings: dict[str, Reading] = {}
        #: The open folders on the way to the latest entry, by prefix.
        self._way: list[tuple[str, int]] = []

    def runs(self) -> Generator[Run, None, None]:
        self._way = [(self._place.prefix, self._place.open_folder())]
        answer = consult(self._location, self._question)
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
                question = self._question._replace(after=answer.after, page=page)
                following = answer.after and ahead.submit(consult, self._location, question)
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
        """All that can match in a file of the latest run. None means that it must be read whole."""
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
        """By the sandbox's own steps and rules, whatever the watcher said."""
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
