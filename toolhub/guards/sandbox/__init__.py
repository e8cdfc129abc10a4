"""Opens paths inside a root, and nowhere else.

The kernel is never given a path of several parts, and never follows a link. Each part is opened
relative to the folder before it, so nothing can be swapped between a check and a use.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

from django.conf import settings

from toolhub.contracts import Root, ToolError
from toolhub.spelling import quoted

MAX_PATH_LENGTH = 4096
MAX_LINKS = 40
MAX_DEPTH = 100

# O_NONBLOCK keeps a FIFO from hanging the open.
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_OPEN_FOLDER = _OPEN | os.O_DIRECTORY


@dataclass(frozen=True)
class Opened:
    """An open file or folder, with its path from the root after links."""

    fd: int
    path: str
    is_folder: bool


@dataclass(slots=True)
class Entry:
    """Something found by a walk. It can be opened only until the walk moves on."""

    folder_fd: int
    name: str
    path: str
    is_folder: bool
    is_link: bool

    def open(self) -> int:
        return os.open(self.name, _OPEN, dir_fd=self.folder_fd)


@contextmanager
def open_path(root: Root, path: str) -> Iterator[Opened]:
    """Open a regular file or a folder for reading."""
    with ExitStack() as descriptors:
        try:
            opened = _resolve(root, path, descriptors)
        except (FileNotFoundError, NotADirectoryError):
            raise ToolError(f"{quoted(path)} does not exist. Use list_files to see what does.") from None
        except OSError as error:
            raise ToolError(f"Cannot open {quoted(path)}: {error.strerror}.") from None
        yield opened


def walk(folder: Opened, *, recursive: bool = True) -> Iterator[Entry]:
    """Files, folders and links below a folder, in path order. Links are not followed."""
    return _walk(folder.fd, folder.path + "/" if folder.path else "", MAX_DEPTH if recursive else 0)


def _walk(fd: int, prefix: str, depth: int) -> Iterator[Entry]:
    with os.scandir(fd) as found:
        entries = [
            Entry(fd, each.name, prefix + each.name, each.is_dir(follow_symlinks=False), each.is_symlink())
            for each in found
            if each.is_file(follow_symlinks=False) or each.is_dir(follow_symlinks=False) or each.is_symlink()
        ]
    for entry in sorted(entries, key=lambda each: each.name + "/" * each.is_folder):
        if not entry.is_folder:
            yield entry
            continue
        try:
            child = _open_folder(entry.name, fd)
        except OSError:
            continue
        try:
            yield entry
            if depth:
                yield from _walk(child, entry.path + "/", depth - 1)
        finally:
            os.close(child)


def _open_folder(name: str, parent: int) -> int:
    fd = os.open(name, _OPEN_FOLDER, dir_fd=parent)
    if os.path.samestat(os.fstat(fd), os.stat(settings.TOOLHUB_HOME)):
        os.close(fd)
        raise FileNotFoundError
    return fd


def _close_all(fds: list[int]) -> None:
    for fd in fds:
        os.close(fd)


def _resolve(root: Root, path: str, descriptors: ExitStack) -> Opened:
    if "\0" in path or len(path) > MAX_PATH_LENGTH:
        raise ToolError(f"A path has at most {MAX_PATH_LENGTH} characters, and no NUL.")
    outside = ToolError(f"{quoted(path)} leads outside the root. Give a path relative to the root.")
    if path.startswith("/") and path != "/":
        raise outside
    try:
        folders = [os.open(root.path, _OPEN_FOLDER)]
    except OSError:
        raise ToolError(f"The root '{root.name}' cannot be opened. An admin must check its folder.") from None
    descriptors.callback(_close_all, folders)
    names: list[str] = []
    pending = path.split("/")[::-1]
    links = 0
    while pending:
        name = pending.pop()
        if name in ("", "."):
            continue
        if name == "..":
            if not names:
                raise outside
            names.pop()
            os.close(folders.pop())
            continue
        mode = os.stat(name, dir_fd=folders[-1], follow_symlinks=False).st_mode
        if stat.S_ISLNK(mode):
            if (links := links + 1) > MAX_LINKS:
                raise OSError(errno.ELOOP, "too many links")
            target = PurePosixPath(os.readlink(name, dir_fd=folders[-1]))
            if target.is_absolute():
                if not target.is_relative_to(root.path):
                    raise outside
                target = PurePosixPath(*[".."] * len(names), target.relative_to(root.path))
            pending.extend(reversed(target.parts))
        elif stat.S_ISDIR(mode) or pending:
            folders.append(_open_folder(name, folders[-1]))
            names.append(name)
        else:
            if stat.S_ISREG(mode):
                fd = os.open(name, _OPEN, dir_fd=folders[-1])
                descriptors.callback(os.close, fd)
                if stat.S_ISREG(os.fstat(fd).st_mode):
                    return Opened(fd, "/".join([*names, name]), is_folder=False)
            raise ToolError(f"{quoted(path)} is neither a regular file nor a folder.")
    return Opened(folders[-1], "/".join(names), is_folder=True)
