"""Answers an index query from a root's mirror and its postings."""

import bisect
import functools
import itertools
from collections.abc import Iterable

from toolhub.kinds.files.documents import is_searched
from toolhub.kinds.files.index.catalog import READ, Catalog
from toolhub.kinds.files.index.messages import IndexQuery, IndexReply, Reading
from toolhub.kinds.files.index.mirror import Mirror, end_of
from toolhub.kinds.files.index.needs import Need, need_of
from toolhub.kinds.files.index.pieces import WHOLE
from toolhub.kinds.files.index.postings import Reader
from toolhub.kinds.files.selection import Glob

#: The index is updated once searches must read this much that it does not cover.
BEHIND_FILES = 200
BEHIND_BYTES = 5_000_000
#: A file that was written within this time does not count, or a growing log would outdate each build at once.
_STILL_SECONDS = 60
#: Up to this many matching pieces are listed at once. A commoner word tends to fill its reply from the first two
#: pages, so it is looked up only for later pages, one at a time.
_FEW = 5000
#: A search becomes a job if it may read more bytes of documents and changed files, or more pieces, than this. For a
#: regular expression, the limit on pieces is _FEW.
_QUICK_BYTES = 50_000_000
_QUICK_PIECES = 200_000
_PIECES_AT_ONCE = 8
_FIRST_PAGE = 64
_LARGEST_PAGE = 4096
_glob = functools.lru_cache(maxsize=16)(Glob)


class QueryResolver:
    def __init__(self, mirror: Mirror, catalog: Catalog, reader: Reader) -> None:
        self._mirror = mirror
        self._catalog = catalog
        self._reader = reader
        # These are cached because a search asks several times: for an estimate, and for each page.
        self._count = functools.lru_cache(maxsize=16)(reader.count)
        self._found = functools.lru_cache(maxsize=8)(lambda need: reader.find(need, self._count(need)))

    def resolve(self, query: IndexQuery) -> IndexReply:
        mirror = self._mirror
        mirror.catch_up()
        behind = query.estimate and self._is_behind()
        folder = mirror.folders.get(query.prefix)
        ignored_any = any(each.startswith(query.prefix) for each in mirror.hiding)
        helps = query.glob or len(mirror.uncovered) < len(mirror.paths) / 2
        if not folder or folder.inode != query.inode or (ignored_any and query.include_ignored) or not helps:
            return IndexReply(wants_build=behind)
        need = need_of(query.keyword, query.regex)
        if query.estimate:
            return IndexReply(quick=self._is_quick(query, need), wants_build=behind)
        few = need and self._count(need) <= _FEW and len(mirror.unusual) <= _FEW
        size = _LARGEST_PAGE if few else min(_FIRST_PAGE << 2 * query.page, _LARGEST_PAGE)
        pool = mirror.paths
        if need and few:
            pool = self._pool(query, self._found(need), _within(mirror.textless, query, size))
        page = _within(pool, query, size)
        wanted = _globbed(page, query)
        readings, textless = self._readings(query, wanted, need) if query.keyword else (dict.fromkeys(wanted), {})
        runs = _runs(readings, mirror.unopened.intersection(page))
        return IndexReply(runs, textless, page[-1] if len(page) == size else "", ignored_any)

    def _is_behind(self) -> bool:
        uncovered = self._mirror.uncovered
        costs = (self._mirror.cost_of(path, if_still_for=_STILL_SECONDS) for path in uncovered)
        return len(uncovered) >= BEHIND_FILES or sum(costs) >= BEHIND_BYTES

    def _is_quick(self, query: IndexQuery, need: Need | None) -> bool:
        mirror = self._mirror
        if not need or len(mirror.unusual) > _FEW or self._count(need) > (_FEW if query.regex else _QUICK_PIECES):
            return False
        documents = mirror.documents
        if self._count(need) > _FEW and not query.glob:
            # Such a common word fills its reply before the search reaches any later document.
            early = _within(mirror.paths, query, _LARGEST_PAGE)
            documents = documents[: bisect.bisect_right(documents, early[-1])] if early else []
        pool = self._pool(query, [], documents)
        readings, _ = self._readings(query, _globbed(_within(pool, query, len(pool)), query), need)
        return sum(mirror.cost_of(path) for path, reading in readings.items() if not reading) < _QUICK_BYTES

    def _pool(self, query: IndexQuery, numbers: Iterable[int], more: list[str]) -> list[str]:
        """Return, in order, these files and all those whose content the index cannot vouch for."""
        mirror = self._mirror
        named = filter(None, map(mirror.by_number.get, [*numbers, *self._doubted(query)]))
        return list(dict.fromkeys(sorted([*more, *named, *mirror.unusual, *mirror.open_files])))

    def _doubted(self, query: IndexQuery) -> set[int]:
        """Return the files whose encoding is a guess, if the keyword has a letter that they may hold misread."""
        return set() if query.keyword.isascii() else self._catalog.guessed

    def _readings(
        self, query: IndexQuery, paths: list[str], need: Need | None
    ) -> tuple[dict[str, Reading], dict[str, str]]:
        """Return what to read of each file that may match, and the reason for each that has text which is not
        searched.
        """
        mirror, reasons = self._mirror, self._catalog.reasons
        numbers = {
            path: mirror.number_of(path)
            for path in paths
            if path in mirror.trusted or (path in mirror.unusual and path[-1] != "/")
        }
        found = None
        if need and self._count(need) <= _FEW:
            found = self._found(need)
        elif need and query.page > 1 and numbers:
            found = self._reader.find(need, self._count(need), among=list(filter(None, numbers.values())))
        readings: dict[str, Reading] = {}
        textless, doubted = {}, self._doubted(query)
        for path, number in numbers.items():
            if number is None or number in doubted or (reason := reasons.get(number)) == READ:
                readings[path] = None
                continue
            if reason:
                textless[path] = reason
            if is_searched(reason) and (found is None or number in found):
                readings[path] = self._reading(number, found[number] if found else None)
        return readings, textless

    def _reading(self, number: int, places: list[int] | None) -> Reading:
        pieces, fingerprint = self._catalog.pieces.get(number, WHOLE), self._mirror.fingerprints[number]
        if not pieces:
            return None
        if places and len(places) < len(pieces):
            return fingerprint, [pieces[place] for place in places]
        return fingerprint if len(pieces) <= _PIECES_AT_ONCE else (fingerprint, pieces)


def _within(paths: list[str], query: IndexQuery, most: int) -> list[str]:
    start = bisect.bisect_right(paths, max(query.prefix, query.after))
    return paths[start : min(start + most, bisect.bisect_left(paths, end_of(query.prefix)))]


def _globbed(paths: list[str], query: IndexQuery) -> list[str]:
    if not query.glob:
        return paths
    prefix = query.prefix
    names = _glob(query.glob, prefix).matching(prefix, [path[len(prefix) :] for path in paths])
    return [prefix + name for name in names]


def _runs(readings: dict[str, Reading], unopened: set[str]) -> list[tuple[str, dict[str, Reading] | None]]:
    runs: list[tuple[str, dict[str, Reading] | None]] = []
    # A name that no file can have stands for the content of an unopened folder.
    paths = sorted([*readings, *(f"{each}\0" for each in unopened)])
    for prefix, group in itertools.groupby(paths, lambda path: path[: path.rfind("/", 0, -1) + 1]):
        runs.append((prefix, None if prefix in unopened else {path[len(prefix) :]: readings[path] for path in group}))
    return runs
