"""Walks a folder in path order, without following links."""

import bisect
import os
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from toolhub.guards.sandbox.ignores import Ignores
from toolhub.guards.sandbox.paths import MAX_DEPTH, Place, open_folder
from toolhub.guards.sandbox.rules import Rules

_SORTED_AT_ONCE = 10_000
#: All of a folder's names, and those that are folders, both sorted.
_Names = tuple[list[str], list[str]]


class Run(NamedTuple):
    """Consecutive entries of one folder, whose descriptor stays open until the walk moves on.

    Only the last name can be a folder's, which ends in a slash. Its contents come next.
    """

    folder: int
    prefix: str
    names: list[str]


class Walk:
    """A walk over what a root's rules allow below a place or, with `everything`, over whatever is there."""

    def __init__(
        self,
        place: Place,
        checkpoint: Callable[[], None] = lambda: None,
        *,
        depth: int = MAX_DEPTH + 1,
        gitignore: bool = False,
        after: str = "",
        everything: bool = False,
    ) -> None:
        self._place = place
        self._checkpoint = checkpoint
        self._depth = depth
        self._gitignore = gitignore
        self._after = after
        self._everything = everything
        #: Whether .gitignore has hidden anything so far.
        self.ignored_any = False
        #: Folders that could not be entered.
        self.skipped: list[str] = []

    def runs(self) -> Generator[Run, None, None]:
        ignores = Ignores.above(self._place) if self._gitignore else None
        yield from self._below(self._place.open_folder(), self._place.prefix, self._depth, ignores)

    def entries(self) -> Iterator[tuple[int, str, str]]:
        """Return each entry's folder, name without a slash, and path."""
        return ((fd, name.removesuffix("/"), prefix + name) for fd, prefix, names in self.runs() for name in names)

    def _below(self, fd: int, prefix: str, depth: int, ignores: Ignores | None) -> Iterator[Run]:
        self._checkpoint()
        rules = self._place.rules
        names, folders = _scan(fd, special_files=True) if self._everything else allowed_names(rules, fd, prefix)
        if ignores:
            ignores = ignores.entering(fd, prefix)
            count, names = len(names), ignores.kept(prefix, names)
            self.ignored_any |= len(names) < count
        start = bisect.bisect_right(names, self._after[len(prefix) :]) if self._after.startswith(prefix) else 0
        for folder in folders:
            end = bisect.bisect_right(names, folder)
            if not end or names[end - 1] != folder:
                continue
            if end > start:
                yield Run(fd, prefix, names[start:end])
                start = end
            elif not self._after.startswith(prefix + folder):
                continue
            if depth > 1:
                yield from self._inside(fd, prefix, folder, depth - 1, ignores)
        if start < len(names):
            yield Run(fd, prefix, names[start:])

    def _inside(self, parent: int, prefix: str, folder: str, depth: int, ignores: Ignores | None) -> Iterator[Run]:
        if prefix.count("/") + 1 >= MAX_DEPTH:
            self.skipped.append(prefix + folder)
            return
        try:
            fd = open_folder(self._place.rules, folder[:-1], parent)
        except OSError:
            self.skipped.append(prefix + folder)
            return
        try:
            yield from self._below(fd, prefix + folder, depth, ignores)
        finally:
            os.close(fd)


def allowed_names(rules: Rules, fd: int, prefix: str) -> _Names:
    names, folders = _scan(fd, special_files=False)
    return rules.allowed(prefix, names), folders


def _scan(fd: int, *, special_files: bool) -> _Names:
    names, folders = [], []
    with os.scandir(fd) as entries:
        for each in entries:
            if each.is_file(follow_symlinks=False):
                names.append(each.name)
            elif each.is_dir(follow_symlinks=False):
                folders.append(f"{each.name}/")
            elif special_files or each.is_symlink():
                names.append(each.name)
    return _sorted(names + folders), _sorted(folders)


def _sorted(names: list[str]) -> list[str]:
    """A sort keeps the interpreter's lock. Merging sorted pieces of a long list keeps it for a fraction of the time."""
    if len(names) > _SORTED_AT_ONCE:
        for start in range(0, len(names), _SORTED_AT_ONCE):
            names[start : start + _SORTED_AT_ONCE] = sorted(names[start : start + _SORTED_AT_ONCE])
    names.sort()
    return names
