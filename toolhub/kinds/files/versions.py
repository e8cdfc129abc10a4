"""Keeps what tools overwrite or delete, in the home folder, so that an admin can restore it."""

import contextlib
import datetime
import functools
import heapq
import logging
import os
import re
import secrets
import shutil
import stat
import struct
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from toolhub.contracts import ToolError
from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import READ_FOLDER, shown
from toolhub.kinds.files.space import BLOCK_BYTES, SPARE_BYTES, Space
from toolhub.wording import quoted

KEEP_DAYS = 30
MAX_VERSION_BYTES = 1_000_000_000
#: Past any of these, a root's oldest versions go early.
TIMES_QUOTA = 5
MAX_BYTES = 5_000_000_000
MAX_COUNT = 250_000
#: The versions may fill this share of their disk space. The rest is for the folder that names them, and its tallies.
_USABLE = 0.95
#: A write that finds the versions full trims them to this share, so that few writes need to list them.
_AFTER_TRIM = 0.9
#: It holds the Space that the versions take.
_TALLY = struct.Struct("<qqq")
_ID = re.compile(r"(?P<time>\d{19})-[0-9a-f]{8}-(?P<action>[a-z]+)")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Version:
    id: str
    #: Where the file was, from the root.
    path: str
    #: What ended it: overwritten, edited or deleted.
    action: str
    at: datetime.datetime
    size: int


class Versions:
    """One root's versions.

    Each is a file named by its id, beside `<id>.path`, a symbolic link whose target is its path.
    """

    def __init__(self, tenant_id: int, root_id: int, quota: int | None = None) -> None:
        self.folder = _folder_of(tenant_id, root_id)
        most = min(MAX_BYTES, TIMES_QUOTA * quota) if quota else MAX_BYTES
        self._limit = Space(most, int(max(most, SPARE_BYTES) * _USABLE), MAX_COUNT)

    @contextlib.contextmanager
    def opened(self) -> Iterator[int]:
        try:
            fd = os.open(self.folder, READ_FOLDER)
        except FileNotFoundError:
            drafts.make_own_folder(self.folder)
            fd = os.open(self.folder, READ_FOLDER)
        try:
            yield fd
        finally:
            os.close(fd)

    def keep(self, folder: int, paths: Mapping[str, str], action: str, *, synced: bool = True) -> None:
        """Keep files or links of one folder that are about to be replaced or removed. `paths` are by name.

        The oldest versions make room first. Without `synced`, the caller must call `sync` before it reports success.
        """
        alone, copied = len(paths) == 1, False
        with self.opened() as store, self._tally() as tally:
            stored = os.pread(tally, _TALLY.size, 0)
            used = Space(*_TALLY.unpack(stored)) if len(stored) == _TALLY.size else self._trim(self._limit)
            for name, path in paths.items():
                status, id_ = os.stat(name, dir_fd=folder, follow_symlinks=False), _new_id(action)
                require_keepable(path, status)
                space = _space_of(status.st_size)
                if not (used + space).fits(self._limit):
                    used = self._trim(_share(self._limit, _AFTER_TRIM) - space)
                # It is counted first, so that a failure leaves the tally too high. The next trim corrects that.
                _write_tally(tally, used := used + space)
                # A link is made in one step, where a small file would need its own wait for the disk.
                os.symlink(path, f"{id_}.path", dir_fd=store)
                if not _linked(folder, name, status, store, id_):
                    drafts.copy_entry(name, folder, id_, store, synced=alone)
                    copied = True
            if copied and not alone:
                drafts.sync_all(store)
            elif copied or synced:
                drafts.sync(store)

    def sync(self) -> None:
        with self.opened() as store:
            drafts.sync(store)

    def has_room_for(self, sizes: Iterable[int]) -> bool:
        """Whether files of these sizes can be kept together, without the last pushing out the first."""
        space = sum(map(_space_of, sizes), Space())
        return space.entries <= 1 or space.fits(_share(self._limit, _AFTER_TRIM))

    def keep_folder(self, folder: Path, name: str) -> None:
        """Take in the folder of a managed root that was removed, so that it expires as a version does."""
        with self.opened() as store, contextlib.suppress(FileNotFoundError):
            if not _ids(self.folder) and not any(folder.iterdir()):
                folder.rmdir()
                shutil.rmtree(self.folder)
                return
            os.symlink(name, f"{(id_ := _new_id('removed'))}.path", dir_fd=store)
            os.rename(folder, id_, dst_dir_fd=store)
            drafts.sync(store)
            drafts.sync_folder(folder.parent)

    def expire(self) -> None:
        """Remove the versions that are too old, and the oldest of those that no longer fit."""
        with self._tally() as tally:
            _write_tally(tally, self._trim(self._limit, spared=1))

    @contextlib.contextmanager
    def _tally(self) -> Iterator[int]:
        """Open and lock the tally. Writers take this lock last, and also in a root that has no quota."""
        fd = os.open(self.folder / "versions-tally", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            with drafts.locked(fd):
                yield fd
        finally:
            os.close(fd)

    def _trim(self, limit: Space, spared: int = 0) -> Space:
        """Remove the oldest versions until the rest fit, and measure those. The newest `spared` go only by age."""
        ids, sizes, used = _ids(self.folder), {}, Space()
        for id_ in ids:
            try:
                sizes[id_] = os.lstat(f"{self.folder}/{id_}").st_size
            except FileNotFoundError:
                sizes[id_] = 0
            used += _space_of(sizes[id_])
        # Sorting them all would hold the interpreter lock for a tenth of a second.
        heapq.heapify(ids)
        too_old = f"{time.time_ns() - KEEP_DAYS * 86_400 * 10**9:019}"
        while ids and (ids[0] < too_old or (len(ids) > spared and not used.fits(limit))):
            id_ = heapq.heappop(ids)
            if id_.endswith("-removed"):
                # A removed root gets no later version, so nothing else is left.
                shutil.rmtree(self.folder)
                return Space()
            for name in (id_, f"{id_}.path"):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{self.folder}/{name}")
            used -= _space_of(sizes[id_])
        return used

    def newest_first(self, text: str = "") -> "Listed":
        """Return the versions whose path holds the text, ignoring case."""
        ids, text = sorted(_ids(self.folder), reverse=True), text.casefold()
        return Listed(self, [each for each in ids if text in self._path_of(each).casefold()] if text else ids)

    def _path_of(self, id_: str) -> str:
        try:
            return os.readlink(f"{self.folder}/{id_}.path")
        except FileNotFoundError:
            return ""

    def get(self, id_: str) -> Version | None:
        if (parts := _ID.fullmatch(id_)) and (path := self._path_of(id_)):
            with contextlib.suppress(FileNotFoundError):
                at = datetime.datetime.fromtimestamp(int(parts["time"]) / 1e9, datetime.UTC)
                return Version(id_, path, parts["action"], at, os.lstat(f"{self.folder}/{id_}").st_size)
        return None


@dataclass(frozen=True)
class Listed:
    """A lazy list of versions, of which only a slice is read. One that has expired meanwhile is left out."""

    versions: Versions
    ids: list[str]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> list[Version]:
        return list(filter(None, map(self.versions.get, self.ids[part])))

    def __iter__(self) -> Iterator[Version]:
        return iter(self[:])


def require_keepable(path: str, status: os.stat_result) -> None:
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        raise ToolError(f"{quoted(shown(path))} is neither a regular file nor a folder.")
    if status.st_size > MAX_VERSION_BYTES:
        raise ToolError(
            f"{quoted(shown(path))} is over {MAX_VERSION_BYTES:,} bytes, too large to keep a version of, "
            "so tools do not replace or delete it."
        )


def expire_versions(quotas: Mapping[tuple[int, int], int | None] | None = None) -> None:
    """Remove versions older than KEEP_DAYS, and those past a quota that was lowered. `quotas` go by tenant and root."""
    for folder in _top().glob("[0-9]*/[0-9]*"):
        try:
            ids = int(folder.parent.name), int(folder.name)
            Versions(*ids, (quotas or {}).get(ids)).expire()
        except (OSError, ToolError, ValueError) as error:
            logger.error("Cannot expire the versions in %s, and will try again: %s", folder, error)


def count_removed_roots(tenant_id: int, present: Collection[int]) -> int:
    """How many of a tenant's removed roots still have files or versions on the disk."""
    others = (each for each in _top().glob(f"{tenant_id}/*") if each.name not in map(str, present))
    return sum(any(each.glob("*-removed")) for each in others)


@functools.lru_cache(maxsize=256)
def _folder_of(tenant_id: int, root_id: int) -> Path:
    return _top() / str(tenant_id) / str(root_id)


def _top() -> Path:
    return Path(settings.TOOLHUB_HOME, "versions")


def _new_id(action: str) -> str:
    return f"{time.time_ns():019}-{secrets.token_hex(4)}-{action}"


def _ids(folder: Path) -> list[str]:
    names = os.listdir(folder) if folder.is_dir() else []
    return [name.removesuffix(".path") for name in names if name.endswith(".path")]


def _space_of(size: int) -> Space:
    """A version takes its file, and a block for the link that spells its path."""
    return Space.of_file(size) + Space(disk=BLOCK_BYTES)


def _share(space: Space, share: float) -> Space:
    return Space(int(space.size * share), int(space.disk * share), int(space.entries * share))


def _write_tally(fd: int, used: Space) -> None:
    # A full disk must not refuse a deletion. Without a tally, the versions are measured each time.
    with contextlib.suppress(OSError):
        os.pwrite(fd, _TALLY.pack(used.size, used.disk, used.entries), 0)


def _linked(folder: int, name: str, status: os.stat_result, store: int, id_: str) -> bool:
    """Try to keep a version as a hard link.

    That needs one file system, and no other name through which the file could change.
    """
    if status.st_nlink == 1:
        with contextlib.suppress(OSError):
            os.link(name, id_, src_dir_fd=folder, dst_dir_fd=store, follow_symlinks=False)
            return True
    return False
