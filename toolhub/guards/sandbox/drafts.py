"""Puts a file in place whole or not at all, one writer at a time."""

import contextlib
import ctypes
import errno
import fcntl
import os
import socket
import stat
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from toolhub.contracts import ToolError
from toolhub.guards.sandbox.paths import READ, Place, open_folder
from toolhub.guards.sandbox.rules import DRAFT_PATTERN
from toolhub.wording import quoted

LOCK_WAIT_SECONDS = 30
#: File times are coarse, so a file that changed more recently than this could change again and keep its `identity`.
SETTLED_SECONDS = 2
#: One draft name is enough, since a writer holds the folder's lock, and the next write clears what a crash left.
#: Machines that share a network mount may not share its locks, so each has its own name.
DRAFT = DRAFT_PATTERN.replace("*", f"{zlib.crc32(socket.gethostname().encode()):08x}")
_PIECE_BYTES = 1 << 20
_RENAME_NOREPLACE = 1
_libc = ctypes.CDLL(None, use_errno=True)
_renameat2 = getattr(_libc, "renameat2", None)


@contextlib.contextmanager
def locked(*folders: int) -> Iterator[None]:
    """Lock open folders against every Toolhub process, whichever root it came through.

    A killed process releases its locks.
    """
    by_identity = {(status.st_dev, status.st_ino): fd for fd in folders for status in [os.fstat(fd)]}
    with contextlib.ExitStack() as held:
        # Everyone locks in the same order, so that no two writers deadlock.
        for _, fd in sorted(by_identity.items()):
            _lock(fd)
            held.callback(fcntl.flock, fd, fcntl.LOCK_UN)
        yield


def _lock(fd: int) -> None:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.002)
    raise ToolError("Another writer is holding this folder. Nothing was changed; try again.")


@contextlib.contextmanager
def parents_made(place: Place) -> Iterator[None]:
    """Make the folders above a place, and take them away again if the block fails and they are empty."""
    made = []
    try:
        for name in place.parts[len(place.folders) - 1 : -1]:
            if make_folder(name, place.folders[-1]):
                made.append((name, place.folders[-1]))
                sync(place.folders[-1])
            place.folders.append(open_folder(place.rules, name, place.folders[-1]))
        yield
    except BaseException:
        for name, parent in reversed(made):
            with contextlib.suppress(OSError):
                os.rmdir(name, dir_fd=parent)
        raise


def make_folder(name: str, parent: int) -> bool:
    """Make a folder, and return False if the name is taken."""
    try:
        os.mkdir(name, dir_fd=parent)
    except FileExistsError:
        return False
    return True


def make_own_folder(folder: Path) -> None:
    """Make a private folder of Toolhub's own, with its parents, and see their names onto the disk."""
    if not folder.is_dir():
        make_own_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def pieces_of(fd: int, size: int) -> Iterator[bytes]:
    """Return the first `size` bytes of an open file."""
    offset = 0
    while offset < size and (piece := os.pread(fd, min(_PIECE_BYTES, size - offset), offset)):
        offset += len(piece)
        yield piece


def copy_entry(name: str, folder: int, new_name: str, target: int, *, synced: bool) -> None:
    """Copy a file or a link to a name that is free."""
    if stat.S_ISLNK(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
        os.symlink(os.readlink(name, dir_fd=folder), new_name, dir_fd=target)
        return
    fd = os.open(name, READ, dir_fd=folder)
    try:
        status = os.fstat(fd)
        write_new(new_name, target, pieces_of(fd, status.st_size), status.st_mode & 0o777, synced=synced)
    finally:
        os.close(fd)


def write_new(
    name: str, folder: int, pieces: Iterable[bytes], mode: int, like: int | None = None, *, synced: bool = True
) -> None:
    """Make a file, with the owner and permissions of the open file `like`."""
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode if like is None else 0o600, dir_fd=folder)
    try:
        for piece in pieces:
            rest = memoryview(piece)
            while rest:
                rest = rest[os.write(fd, rest) :]
        if like is not None:
            _copy_permissions(like, fd)
        if synced:
            sync(fd)
    except BaseException:
        os.unlink(name, dir_fd=folder)
        raise
    finally:
        os.close(fd)


@contextlib.contextmanager
def replacing(place: Place, pieces: Iterable[bytes], mode: int, like: int | None) -> Iterator[None]:
    """Write a draft, run the block, then put the draft in the place. The caller holds the folder's lock."""
    clear_draft(place.parent)
    write_new(DRAFT, place.parent, pieces, mode, like)
    try:
        before = place.status and identity(place.status)
        place.refresh()
        if before != (place.status and identity(place.status)):
            raise changed_meanwhile(place)
        yield
        rename(DRAFT, place.parent, place)
    except BaseException:
        clear_draft(place.parent)
        raise
    sync(place.parent)


def rename(name: str, folder: int, place: Place) -> None:
    """Move an entry to a place.

    If that was empty when last seen, nothing that another program has since put there is replaced.
    """
    try:
        if place.status or not (_renamed_if_free(name, folder, place) or _relinked(name, folder, place)):
            os.rename(name, place.name, src_dir_fd=folder, dst_dir_fd=place.parent)
    except FileExistsError:
        raise changed_meanwhile(place) from None


def _renamed_if_free(name: str, folder: int, place: Place) -> bool:
    """Rename without replacing. Return False where the system cannot do that, as on NFS and macOS."""
    if not _renameat2:
        return False
    failed = _renameat2(folder, os.fsencode(name), place.parent, os.fsencode(place.name), _RENAME_NOREPLACE)
    if failed and (number := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS):
        raise OSError(number, os.strerror(number))
    return not failed


def _relinked(name: str, folder: int, place: Place) -> bool:
    """Move by linking and unlinking. Return False if no hard link can be made, as for a folder."""
    try:
        os.link(name, place.name, src_dir_fd=folder, dst_dir_fd=place.parent, follow_symlinks=False)
    except FileExistsError:
        raise
    except OSError:
        return False
    try:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
    except OSError:
        os.unlink(place.name, dir_fd=place.parent)
        raise
    return True


def sync(fd: int) -> None:
    """Flush a file, or a folder's entries, to the disk."""
    if sys.platform == "darwin":
        # On macOS, fsync stops at the drive's cache. Not every file system supports the full flush.
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    try:
        os.fsync(fd)
    except OSError as error:
        # Some network and shared mounts cannot sync a folder.
        if error.errno != errno.EINVAL:
            raise


def sync_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync(fd)
    finally:
        os.close(fd)


def sync_all(fd: int) -> None:
    """Flush a whole file system, which for many files is far quicker than flushing each."""
    if sys.platform != "linux":
        os.sync()
    elif _libc.syncfs(fd):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    sync(fd)


def changed_meanwhile(place: Place) -> ToolError:
    return ToolError(f"Another program changed {quoted(place.given)} meanwhile. Read it and try again.")


def clear_draft(folder: int) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(DRAFT, dir_fd=folder)


def identity(status: os.stat_result) -> tuple[int, ...]:
    """Return a value that changes whenever the file does."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_settled(status: os.stat_result) -> bool:
    """Tell whether the file is old enough for its content to be cached under its `identity`."""
    return time.time() - status.st_ctime > SETTLED_SECONDS


def _copy_permissions(source: int, target: int) -> None:
    old, new = os.fstat(source), os.fstat(target)
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.fchown(target, old.st_uid, old.st_gid)
        except PermissionError:
            raise OSError(errno.EPERM, "it belongs to another user or group, which a write could not keep") from None
    # Like the kernel, a write drops set-user-ID and set-group-ID.
    mode = stat.S_IMODE(old.st_mode) & ~(stat.S_ISUID | stat.S_ISGID)
    # Some mounts give all files one mode, and refuse to set it.
    if mode != stat.S_IMODE(new.st_mode):
        os.fchmod(target, mode)
    if sys.platform == "linux":
        # Access lists are extended attributes, which not every file system has. The new file may have inherited one.
        with _where_possible():
            os.removexattr(target, "system.posix_acl_access")
        with _where_possible():
            for name in set(os.listxattr(source)) - {"security.capability"}:
                with _where_possible():
                    os.setxattr(target, name, os.getxattr(source, name))


@contextlib.contextmanager
def _where_possible() -> Iterator[None]:
    """Ignore unsupported operations, but not a full or failing disk.

    Without its access list, a file is open to its group.
    """
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise
