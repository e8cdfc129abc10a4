"""Walks a folder in path order, without following links."""

import bisect
import os
import time
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from toolhub.guards.sandbox.drafts import SETTLED_SECONDS, identity
from toolhub.guards.sandbox.ignores import Ignores
from toolhub.guards.sandbox.paths import MAX_DEPTH, Place, open_folder
from toolhub.guards.sandbox.rules import Rules

#: All of a folder's names, and those that are folders, each in order.
_Names = tuple[list[str], list[str]]
_REMEMBERED_SIZES = range(2000, 50_000)
_REMEMBERED_FOLDERS = 4
_large_folders: dict[object, _Names] = {}


class Run(NamedTuple):
    """Neighbouring entries of one folder, whose descriptor is open until the walk moves on.

    Only the last name can be a folder's, which ends in a slash. Its contents come next.
    """

    folder: int
    prefix: str
    names: list[str]


class Walk:
    """What a root's rules allow below a place, or with `everything` whatever is there."""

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
        """Each entry's folder, name without a slash, and path."""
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
    """A large folder is remembered until it changes, so that paging through it does not scan it for each page."""
    status = os.fstat(fd)
    key = (rules, prefix, identity(status))
    if found := _large_folders.get(key):
        return found
    # Only a local disk is sure to stamp a folder at each change, and its stamps are coarse.
    trusted = os.major(status.st_dev) and time.time() - status.st_ctime > SETTLED_SECONDS
    names, folders = _scan(fd, special_files=False)
    found = rules.allowed(prefix, names), folders
    if trusted and len(names) in _REMEMBERED_SIZES:
        if len(_large_folders) >= _REMEMBERED_FOLDERS:
            _large_folders.clear()
        _large_folders[key] = found
    return found


def _scan(fd: int, *, special_files: bool) -> _Names:
    names, folders = [], []
    with os.scandir(fd) as entries:
        for each in entries:
            if each.is_symlink() or each.is_file():
                names.append(each.name)
            elif each.is_dir():
                folders.append(f"{each.name}/")
            elif special_files:
                names.append(each.name)
    return sorted(names + folders), sorted(folders)
