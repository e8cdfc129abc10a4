"""Keeps what tools overwrite or delete, in the home folder, so that an admin can restore it."""

import contextlib
import datetime
import functools
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from toolhub.contracts import ToolError
from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import READ_FOLDER, shown
from toolhub.spelling import quoted

KEEP_DAYS = 30
MAX_VERSION_BYTES = 1_000_000_000
#: Past either of these, a root's oldest versions go early.
MAX_BYTES = 5_000_000_000
MAX_COUNT = 250_000
_TRIM_EVERY_BYTES = 250_000_000
_ID = re.compile(r"(?P<time>\d{19})-[0-9a-f]{8}-(?P<action>[a-z]+)")

_kept_since_trim: dict[Path, int] = {}


@dataclass(frozen=True)
class Version:
    id: str
    #: Where it was, from the root.
    path: str
    #: What ended it: overwritten, edited or deleted.
    action: str
    at: datetime.datetime
    size: int


class Versions:
    """One root's versions. Each is a file named by its id, beside `<id>.path`, a link that spells its path."""

    def __init__(self, tenant_id: int, root_id: int) -> None:
        self.folder = _folder_of(tenant_id, root_id)

    @contextlib.contextmanager
    def opened(self) -> Iterator[int]:
        try:
            fd = os.open(self.folder, READ_FOLDER)
        except FileNotFoundError:
            _top().mkdir(mode=0o700, exist_ok=True)
            self.folder.mkdir(parents=True, exist_ok=True)
            fd = os.open(self.folder, READ_FOLDER)
        try:
            yield fd
        finally:
            os.close(fd)

    def keep(self, folder: int, paths: Mapping[str, str], action: str) -> None:
        """Keep files or links of one folder that are about to be replaced or removed. `paths` are by name."""
        alone, copied, kept = len(paths) == 1, False, _kept_since_trim.get(self.folder, 0)
        with self.opened() as store:
            for name, path in paths.items():
                status, id_ = os.stat(name, dir_fd=folder, follow_symlinks=False), _new_id(action)
                require_keepable(path, status)
                # A link is made in one step, where a small file would need its own wait for the disk.
                os.symlink(path, f"{id_}.path", dir_fd=store)
                if not _linked(folder, name, status, store, id_):
                    drafts.copy_entry(name, folder, id_, store, synced=alone)
                    copied = True
                kept += max(status.st_size, MAX_BYTES // MAX_COUNT)
            if copied:
                (drafts.sync if alone else drafts.sync_all)(store)
        _kept_since_trim[self.folder] = kept
        # Housekeeping alone would let a burst of changes fill the disk.
        if kept > _TRIM_EVERY_BYTES:
            _trim(self.folder)

    def keep_folder(self, folder: Path, name: str) -> None:
        """Take in the folder of a managed root that was removed, so that it expires as a version does."""
        with self.opened() as store, contextlib.suppress(FileNotFoundError):
            os.symlink(name, f"{(id_ := _new_id('removed'))}.path", dir_fd=store)
            os.rename(folder, id_, dst_dir_fd=store)

    def newest_first(self, text: str = "") -> "Listed":
        """Those whose path holds the text, in any case."""
        ids, text = _ids(self.folder), text.casefold()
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
    """Many versions, of which only a slice is read. One that has expired meanwhile is left out."""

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


def expire_versions() -> None:
    """Remove versions older than KEEP_DAYS, and the oldest of any root that has too many."""
    for folder in _top().glob("*/*"):
        _trim(folder)


@functools.lru_cache(maxsize=256)
def _folder_of(tenant_id: int, root_id: int) -> Path:
    return _top() / str(tenant_id) / str(root_id)


def _top() -> Path:
    return Path(settings.TOOLHUB_HOME, "versions")


def _new_id(action: str) -> str:
    return f"{time.time_ns():019}-{secrets.token_hex(4)}-{action}"


def _ids(folder: Path) -> list[str]:
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted((name.removesuffix(".path") for name in names if name.endswith(".path")), reverse=True)


def _trim(folder: Path) -> None:
    _kept_since_trim[folder] = 0
    oldest, room = f"{time.time_ns() - KEEP_DAYS * 86_400 * 10**9:019}", MAX_BYTES
    for count, id_ in enumerate(_ids(folder), 1):
        with contextlib.suppress(FileNotFoundError):
            room -= os.lstat(f"{folder}/{id_}").st_size
        if id_ < oldest or room < 0 or count > MAX_COUNT:
            if id_.endswith("-removed"):
                shutil.rmtree(folder / id_, ignore_errors=True)
            (folder / id_).unlink(missing_ok=True)
            (folder / f"{id_}.path").unlink(missing_ok=True)


def _linked(folder: int, name: str, status: os.stat_result, store: int, id_: str) -> bool:
    """A hard link costs nothing, but needs one file system, and no other name through which it could change."""
    if status.st_nlink == 1:
        with contextlib.suppress(OSError):
            os.link(name, id_, src_dir_fd=folder, dst_dir_fd=store, follow_symlinks=False)
            return True
    return False
