"""Answers a search's question from a root's mirror and its postings."""

import bisect
import functools
import heapq
import itertools
from collections.abc import Iterable, Iterator

from toolhub.kinds.files.documents import is_document
from toolhub.kinds.files.index.catalog import READ, Catalog
from toolhub.kinds.files.index.messages import UNOPENED, Answer, Question
from toolhub.kinds.files.index.mirror import Mirror, end_of
from toolhub.kinds.files.index.needs import Need, need_of
from toolhub.kinds.files.index.postings import Reader
from toolhub.kinds.files.selection import Glob

#: The index is brought up to date once searches must read this much that it does not cover.
BEHIND_FILES = 200
BEHIND_BYTES = 5_000_000
#: A search that may read more than this is a job.
_QUICK_FILES = 5000
_QUICK_BYTES = 50_000_000
#: Naming the files of this many pieces takes about as long as reading one file.
_PIECES_FOR_A_FILE = 12
_FIRST_PAGE = 256
_LARGEST_PAGE = 8192
_GLOB_BATCH = 128


class Answers:
    def __init__(self, mirror: Mirror, catalog: Catalog, reader: Reader) -> None:
        self._mirror = mirror
        self._catalog = catalog
        self._reader = reader
        # A search asks several times: for an estimate, and for each page.
        self._count = functools.lru_cache(maxsize=16)(reader.count)
        self._found = functools.lru_cache(maxsize=8)(self._look_up)

    def to(self, question: Question) -> Answer:
        mirror = self._mirror
        mirror.catch_up()
        behind = len(mirror.uncovered) >= BEHIND_FILES or sum(mirror.uncovered.values()) >= BEHIND_BYTES
        folder = mirror.folders.get(question.prefix)
        ignored_any = any(each.startswith(question.prefix) for each in mirror.hiding)
        need = need_of(question.keyword, question.regex)
        narrows = question.glob or (need and len(mirror.uncovered) < len(mirror.paths) / 2)
        if not folder or folder.inode != question.inode or (ignored_any and question.include_ignored) or not narrows:
            return Answer(wants_build=behind)
        if question.estimate:
            return Answer(quick=self._is_quick(question, need), wants_build=behind)
        size = min(_FIRST_PAGE + question.had, _LARGEST_PAGE)
        # A common word fills its reply from the first files, sooner than all its files could be named.
        if need and self._count(need) > _QUICK_FILES + _PIECES_FOR_A_FILE * question.had:
            need = None
        entries = list(itertools.islice(self._entries(question, need), size))
        # A folder and word that it is unopened have one path, and the next page begins after that path.
        if len(entries) == size and entries[-1][0] in mirror.unopened and entries[-1][1] != UNOPENED:
            entries.append((entries[-1][0], UNOPENED))
        return Answer(entries, len(entries) >= size, ignored_any, wants_build=behind)

    def _is_quick(self, question: Question, need: Need | None) -> bool:
        if not need or max(self._count(need), len(self._mirror.unusual)) > _QUICK_FILES:
            return False
        cost = 0
        for count, path in enumerate(path for path, reason in self._entries(question, need) if reason == READ):
            if path in self._mirror.unusual or is_document(path):
                cost += self._mirror.cost_of(path)
            if count > _QUICK_FILES or cost >= _QUICK_BYTES:
                return False
        return True

    def _entries(self, question: Question, need: Need | None) -> Iterator[tuple[str, str]]:
        mirror = self._mirror
        numbers, matching = self._found(need) if need else (None, mirror.paths)
        paths: Iterable[str] = _within(matching, question)
        if need:
            others = sorted(mirror.unusual | (mirror.open_files & mirror.trusted.keys()))
            quiet = (path for path in paths if path in mirror.trusted and path not in mirror.open_files)
            paths = heapq.merge(quiet, _within(others, question))
        for path, wanted in self._globbed(iter(paths), question):
            if wanted and not question.keyword:
                yield path, READ
            elif wanted and path[-1] != "/" and (path in mirror.trusted or path in mirror.unusual):
                number = mirror.number_of(path)
                if number in self._catalog.reasons:
                    yield path, self._catalog.reasons[number]
                elif number is None or numbers is None or number in numbers:
                    yield path, READ
            if path in mirror.unopened:
                yield path, UNOPENED

    def _look_up(self, need: Need) -> tuple[set[int], list[str]]:
        numbers = self._reader.files(need, self._count(need))
        return numbers, sorted(filter(None, map(self._mirror.by_number.get, numbers)))

    def _globbed(self, paths: Iterator[str], question: Question) -> Iterator[tuple[str, bool]]:
        """The paths that the glob wants, and unopened folders whether it does or not."""
        if not question.glob:
            yield from zip(paths, itertools.repeat(True))
            return
        glob, start, unopened = Glob(question.glob, question.prefix), len(question.prefix), self._mirror.unopened
        while batch := list(itertools.islice(paths, _GLOB_BATCH)):
            names = [path[start:] for path in batch] if start else batch
            wanted = {question.prefix + name for name in glob.matching(question.prefix, names)}
            yield from ((path, path in wanted) for path in sorted(wanted | unopened.intersection(batch)))


def _within(paths: list[str], question: Question) -> list[str]:
    start = bisect.bisect_right(paths, max(question.prefix, question.after))
    return paths[start : bisect.bisect_left(paths, end_of(question.prefix))]
