"""Follows a path inside a root, one part at a time."""

import contextlib
import errno
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

from toolhub.contracts import Root, ToolError
from toolhub.guards.sandbox.rules import Rules, denied, rules_of
from toolhub.wording import quoted

MAX_PATH_LENGTH = 4096
MAX_LINKS = 40
MAX_DEPTH = 100
#: No name holds these characters. The other surrogates stand for the bytes of a name that is not UTF-8.
_IN_NO_NAME = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")

# O_NONBLOCK keeps a FIFO from hanging the open.
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
READ_FOLDER = READ | os.O_DIRECTORY
# Toolhub may be allowed to pass through the folders above a root, but not to list them.
_PASS_FOLDER = READ_FOLDER | getattr(os, "O_PATH", 0)


@dataclass(slots=True)
class Place:
    """Where a path leads: a name in an open folder. It is valid until its `with` block ends."""

    root: Root
    rules: Rules
    #: The path as the caller gave it, for messages.
    given: str
    #: The descriptors of the root, and of each folder below it as far as they exist.
    folders: list[int]
    #: The path's parts from the root, with links resolved and names as stored. The root itself has none.
    parts: list[str] = field(default_factory=list)
    #: This is None when nothing is there.
    status: os.stat_result | None = None
    _opened: list[int] = field(default_factory=list)

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def prefix(self) -> str:
        """Return what the paths below this folder begin with."""
        return "".join(f"{part}/" for part in self.parts)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else "."

    @property
    def parent(self) -> int:
        if len(self.folders) < len(self.parts):
            raise FileNotFoundError
        return self.folders[-1]

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)

    def refresh(self) -> None:
        try:
            self.status = os.stat(self.name, dir_fd=self.parent, follow_symlinks=False)
        except FileNotFoundError:
            self.status = None

    def existing(self) -> os.stat_result:
        if self.status is None:
            raise _missing(self.given)
        return self.status

    def open_file(self) -> int:
        """Open a regular file for reading, and bring `status` up to date with what was opened."""
        if self.is_folder:
            raise ToolError(f"{quoted(self.given)} is a folder. Use list_files to see what it holds.")
        if stat.S_ISREG(self.existing().st_mode):
            self._opened.append(os.open(self.name, READ, dir_fd=self.parent))
            self.status = os.fstat(self._opened[-1])
            if stat.S_ISREG(self.status.st_mode):
                self.require_size(self.status.st_size)
                return self._opened[-1]
        raise ToolError(f"{quoted(self.given)} is neither a regular file nor a folder.")

    def open_folder(self) -> int:
        if not stat.S_ISDIR(self.existing().st_mode):
            raise ToolError(f"{quoted(self.given)} is a file. Use read_file to read it.")
        self._opened.append(open_folder(self.rules, self.name, self.parent))
        return self._opened[-1]

    def require_size(self, size: int) -> None:
        if (limit := self.root.max_file_bytes) and size > limit:
            raise ToolError(
                f"{quoted(self.given)} at {size:,} bytes is over this root's size limit of {limit:,} bytes for a file."
            )

    def close(self) -> None:
        for fd in self.folders + self._opened:
            os.close(fd)


@contextlib.contextmanager
def locate(root: Root, path: str, *, follow: bool = True, making: str = "") -> Iterator[Place]:
    """Find where a path leads, whether or not anything is there. An OSError in the block becomes a ToolError.

    Without `follow`, a link at the end is itself the place. `making` is "file" or "folder" when the
    caller will put one there.
    """
    if len(path) > MAX_PATH_LENGTH or _IN_NO_NAME.search(path):
        raise ToolError(f"A path has at most {MAX_PATH_LENGTH} characters, and no NUL or half of a character.")
    if path.startswith("/") and path != "/":
        raise ToolError("An absolute path is outside the root. Give a path relative to the root, such as docs/a.md.")
    folder = _open_root(root)
    try:
        place = Place(root, rules_of(root), shown(path), [folder])
    except BaseException:
        os.close(folder)
        raise
    try:
        _resolve(place, path, follow, making)
        yield place
    except FileNotFoundError:
        raise _missing(place.given) from None
    except OSError as error:
        raise ToolError(f"Cannot use {quoted(place.given)}: {error.strerror}.") from None
    finally:
        place.close()


def open_folder(rules: Rules, name: str, parent: int) -> int:
    fd = os.open(name, READ_FOLDER, dir_fd=parent)
    # The rules know the home folder only by its path. This check recognises it under any mount.
    if os.path.samestat(os.fstat(fd), rules.home):
        os.close(fd)
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    return fd


def shown(path: str) -> str:
    """Return a path as one line of valid Unicode. A caller can pass it back in this form."""
    if path.isprintable():
        return path
    return os.fsencode(path).decode(errors="replace").replace("\n", "\ufffd").replace("\r", "\ufffd")


def _open_root(root: Root) -> int:
    """A root may lie in a folder that someone else can write, so no link is followed on the way to it."""
    try:
        if root.managed:
            return os.open(root.path, READ_FOLDER)
        *above, name = root.path.parts
        fd = None
        try:
            for part in above:
                fd, passed = os.open(part, _PASS_FOLDER, dir_fd=fd), fd
                if passed is not None:
                    os.close(passed)
            return os.open(name, READ_FOLDER, dir_fd=fd)
        finally:
            if fd is not None:
                os.close(fd)
    except OSError:
        raise ToolError(f"The root '{root.name}' cannot be opened. An admin must check its folder.") from None


def _resolve(place: Place, path: str, follow: bool, making: str) -> None:
    parts, folders = place.parts, place.folders
    # This holds the parts that are left to follow, last first, and whether each came from a link.
    pending = [(name, False) for name in reversed(path.split("/")) if name not in ("", ".")]
    links = 0
    while pending:
        name, from_link = pending.pop()
        if name == "..":
            if not parts:
                raise _outside(place)
            parts.pop()
            os.close(folders.pop())
            continue
        if len(parts) >= MAX_DEPTH:
            raise ToolError(f"A path has at most {MAX_DEPTH} parts.")
        # Making x².txt must not replace x2.txt.
        name, status = _look_up(name, folders[-1], "NFC" if making and not pending else "NFKC")
        if status is None:
            _add_missing(place, [name, *(each for each, _ in reversed(pending))], making)
            if from_link:
                raise ToolError(f"{quoted(place.given)} goes through a link whose target does not exist.")
            return
        is_link = stat.S_ISLNK(status.st_mode)
        path = "/".join([*parts, name]) + "/" * stat.S_ISDIR(status.st_mode)
        place.rules.require(path, place.given, is_link=is_link and (follow or bool(pending)))
        if is_link and (follow or pending):
            if (links := links + 1) > MAX_LINKS:
                raise OSError(errno.ELOOP, "too many links")
            pending += [(each, True) for each in reversed(_link_target(place, name))]
            continue
        parts.append(name)
        if not pending:
            place.status = status
            return
        folders.append(open_folder(place.rules, name, folders[-1]))
    if parts:
        os.close(folders.pop())
    place.refresh()


def _look_up(name: str, folder: int, form: Literal["NFC", "NFKC"]) -> tuple[str, os.stat_result | None]:
    """Look up a name. If it does not exist, use the one name that equals it under this Unicode normalisation."""
    with contextlib.suppress(FileNotFoundError):
        return name, os.stat(name, dir_fd=folder, follow_symlinks=False)
    if form == "NFC" and name.isascii():
        return name, None
    wanted = unicodedata.normalize(form, name)
    names = (each for each in os.listdir(folder) if each == wanted or not (each.isascii() and each.isprintable()))
    alike = [each for each in names if unicodedata.normalize(form, shown(each)) == wanted]
    if len(alike) > 1:
        raise ToolError(f"{len(alike)} names look like {quoted(name)}. Copy one exactly from list_files.")
    return (alike[0], os.stat(alike[0], dir_fd=folder, follow_symlinks=False)) if alike else (name, None)


def _add_missing(place: Place, names: list[str], making: str) -> None:
    if ".." in names:
        raise _missing(place.given)
    place.parts += names
    if len(place.parts) > MAX_DEPTH:
        raise ToolError(f"A path has at most {MAX_DEPTH} parts.")
    if making and not all(name == shown(name) and len(os.fsencode(name)) <= 255 for name in names):
        raise ToolError("A new name must be one line of at most 255 bytes.")
    path = place.prefix if making == "folder" else place.path
    # A denied path gets the same error whether or not it exists.
    place.rules.require(path, place.given, is_link=not making)
    if not place.rules.allows(path if making else place.prefix):
        raise denied(place.given)


def _link_target(place: Place, name: str) -> tuple[str, ...]:
    target = PurePosixPath(os.readlink(name, dir_fd=place.folders[-1]))
    if not target.is_absolute():
        return target.parts
    if not target.is_relative_to(place.root.path):
        raise _outside(place)
    return ("..",) * len(place.parts) + target.relative_to(place.root.path).parts


def _outside(place: Place) -> ToolError:
    return ToolError(f"{quoted(place.given)} leads outside the root. Give a path relative to the root.")


def _missing(given: str) -> ToolError:
    return ToolError(f"{quoted(given)} does not exist. Use list_files to see what does.")
