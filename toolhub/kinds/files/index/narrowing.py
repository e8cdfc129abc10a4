"""Walks only the part of a folder that a root's watcher says can matter."""

import contextlib
import itertools
import os
import socket
from collections.abc import Callable, Generator, Iterator

from toolhub.contracts import CallContext
from toolhub.guards.sandbox.paths import Place, open_folder
from toolhub.guards.sandbox.walking import Run, Walk
from toolhub.kinds.files.index import catalog
from toolhub.kinds.files.index.location import Location, location_of
from toolhub.kinds.files.index.messages import UNOPENED, Answer, Question, receive, send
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
    """Leaves out entries that cannot match, and walks all that is left whenever the watcher cannot say which.

    `skip` hears, in path order, of each file that has not changed since it was found to have no text.
    """

    def __init__(
        self,
        context: CallContext,
        place: Place,
        question: Question,
        skip: Callable[[str, str], None] = lambda path, reason: None,
    ) -> None:
        super().__init__(place, context.checkpoint, gitignore=not question.include_ignored)
        self._location = location_of(context.principal.tenant_id, place.root)
        self._question = question
        self._skip = skip
        #: The open folders on the way to the latest entry, by prefix.
        self._way: list[tuple[str, int]] = []

    def runs(self) -> Generator[Run, None, None]:
        self._way, had = [(self._place.prefix, self._place.open_folder())], 0
        try:
            while True:
                answer = consult(self._location, self._question._replace(after=self._after, had=had))
                if answer.entries is None:
                    break
                self._checkpoint()
                self.ignored_any = answer.ignored_any
                yield from self._runs_of(answer.entries)
                if not answer.more:
                    return
                self._after, had = answer.entries[-1][0], had + len(answer.entries)
        finally:
            for _, fd in self._way[1:]:
                os.close(fd)
        yield from super().runs()

    def _runs_of(self, entries: list[tuple[str, str]]) -> Iterator[Run]:
        for (prefix, reason), group in itertools.groupby(entries, _folder_and_reason):
            names = self._place.rules.allowed(prefix, [path[len(prefix) :] for path, _ in group])
            if (fd := self._open(prefix)) is None:
                continue
            if reason == UNOPENED:
                self.skipped += [prefix + name for name in names]
            elif reason:
                for name in names:
                    self._skip(prefix + name, reason)
            else:
                yield Run(fd, prefix, names)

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


def _folder_and_reason(entry: tuple[str, str]) -> tuple[str, str]:
    path, reason = entry
    return path[: path.rfind("/", 0, -1) + 1], reason
