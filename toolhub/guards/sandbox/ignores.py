"""Knows what git would ignore in a folder."""

import codecs
import contextlib
import functools
import os
import re
from dataclasses import dataclass
from typing import NamedTuple

from toolhub.guards.fairness.pacing import paced
from toolhub.guards.sandbox.paths import READ, READ_FOLDER, Place
from toolhub.guards.sandbox.patterns import Patterns

MAX_IGNORE_FILE_BYTES = 100_000
#: Compiling keeps the interpreter's lock, so a file is taken in pieces of whole lines. A longer line is left out.
_PIECE = re.compile(rb"^(?s:.{1,4096})$", re.MULTILINE)


class IgnoreFile(NamedTuple):
    """An ignore file, or one piece of a long one. A later piece overrides an earlier one, as a later line does."""

    content: bytes
    #: The length of its folder's prefix.
    start: int
    #: For a file above the root, the path from its folder down to the root.
    lead: str = ""


@dataclass(frozen=True, slots=True)
class Ignores:
    """The ignore files in force in one folder, outermost first."""

    in_checkout: bool = False
    files: tuple[IgnoreFile, ...] = ()

    @classmethod
    def above(cls, place: Place) -> "Ignores":
        """Return what the folders above a place hand down to it."""
        ignores, prefix = _above_root(place), ""
        for fd, part in zip(place.folders, place.parts, strict=False):
            ignores = ignores.entering(fd, prefix)
            prefix += f"{part}/"
        return ignores

    def entering(self, fd: int, prefix: str) -> "Ignores":
        """Return what is in force inside a folder of this one."""
        files = self.files
        if holds(fd, ".git"):
            files = _read(fd, prefix, ".git", "info", "exclude")
        elif not self.in_checkout:
            return self
        return Ignores(True, files + _read(fd, prefix, ".gitignore"))

    def kept(self, prefix: str, names: list[str]) -> list[str]:
        """Return the names in a folder that are not ignored."""
        ignored: dict[str, bool] = {}
        for content, start, lead in self.files:
            ignored |= _compiled(content).verdicts(lead + prefix[start:], names)
        return [name for name in names if not ignored.get(name)] if ignored else names


def _above_root(place: Place) -> Ignores:
    """Return the ignore files of a checkout that contains the root.

    If they ignore the root itself, they do not count.
    """
    git = next((each for each in place.rules.checkouts_above if os.access(each, os.F_OK)), None)
    if git is None:
        return Ignores()
    ignores, prefix, top = Ignores(), "", os.path.dirname(git)
    for name in place.root.path.relative_to(top).parts:
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            opened.callback(os.close, fd := os.open(os.path.join(top, prefix), READ_FOLDER))
            ignores = ignores.entering(fd, prefix)
        if not ignores.kept(prefix, [f"{name}/"]):
            return Ignores(True)
        prefix += f"{name}/"
    return Ignores(True, tuple(IgnoreFile(each.content, 0, prefix[each.start :]) for each in ignores.files))


def holds(fd: int, name: str) -> bool:
    return os.access(name, os.F_OK, dir_fd=fd, follow_symlinks=False)


def _read(fd: int, prefix: str, *parts: str) -> tuple[IgnoreFile, ...]:
    if holds(fd, parts[0]):
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as opened:
            for part in parts:
                fd = os.open(part, READ if part == parts[-1] else READ_FOLDER, dir_fd=fd)
                opened.callback(os.close, fd)
            content = os.pread(fd, MAX_IGNORE_FILE_BYTES, 0)
            whole_lines = content.rpartition(b"\n")[0] if len(content) == MAX_IGNORE_FILE_BYTES else content
            pieces = _PIECE.findall(whole_lines.removeprefix(codecs.BOM_UTF8))
            # A file whose patterns do not compile counts as none.
            return tuple(IgnoreFile(piece, len(prefix)) for piece in pieces if _compiled(piece))
    return ()


@functools.lru_cache(maxsize=512)
def _compiled(content: bytes) -> Patterns:
    # A lone CR ends no line, since `Icon[<CR>]` is how macOS's icon files are ignored.
    lines = content.decode(errors="replace").split("\n")
    with paced():
        return Patterns((line.removesuffix("\r") for line in lines), as_git=True)
