"""Where a root's index is kept, and whether the root can have one."""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from toolhub import __version__
from toolhub.contracts import Root
from toolhub.guards.sandbox.paths import locate
from toolhub.guards.sandbox.walking import Walk

#: A root with this many files, or this many bytes, gets an index.
LARGE_FILES = 2000
LARGE_BYTES = 30_000_000
#: Raise this whenever the same file would be indexed differently.
_FORMAT = 2
#: These file systems change only through this kernel, and stamp a file at the first write to a mapped page.
_TRUSTED_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "overlay")
MOUNTS = "/proc/self/mountinfo"


@dataclass(frozen=True)
class Location:
    """The index of a root under its present rules. Other rules get another folder, so a change applies at once."""

    root: Root
    folder: Path

    @functools.cached_property
    def current(self) -> Path:
        return self.folder / "current"

    @property
    def progress(self) -> Path:
        return self.folder / "progress"

    @functools.cached_property
    def watcher(self) -> str:
        """Return the name of the watcher's socket and lock. Machines that share a home folder each have their own."""
        return f"watcher-{Path('/proc/sys/kernel/random/boot_id').read_text()[:8]}"

    @contextlib.contextmanager
    def address(self) -> Iterator[str]:
        """Yield a path to the watcher's socket that is short enough however deep the home folder lies."""
        fd = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{fd}/{self.watcher}"
        finally:
            os.close(fd)

    @contextlib.contextmanager
    def locked(self, name: str, *, wait: bool) -> Iterator[None]:
        """Hold a lock. Unless `wait` is set, raise BlockingIOError if another process holds it."""
        with open(self.folder / f"{name}.lock", "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield

    def is_locked(self, name: str) -> bool:
        try:
            with self.locked(name, wait=False):
                return False
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def progress_made(self) -> tuple[int, int] | None:
        """Return how many files a running build has done, and how many there are."""
        try:
            done, total = self.progress.read_text().split()
            return int(done), int(total)
        except (OSError, ValueError):
            return None

    def remove_others(self) -> None:
        """Remove what was indexed of this root under other rules."""
        _remove(set(self.folder.parent.glob("*")) - {self.folder})


@functools.lru_cache(maxsize=1024)
def location_of(tenant_id: int, root: Root) -> Location:
    terms = (_FORMAT, __version__, str(root.path), root.deny, root.extensions, root.max_file_bytes)
    return Location(
        root, _all() / str(tenant_id) / str(root.id) / hashlib.sha256(ascii(terms).encode()).hexdigest()[:16]
    )


def tenant_folder(index_folder: Path) -> Path:
    """The folder that holds this index and all others of its tenant."""
    return index_folder.parent.parent


def stored() -> list[Path]:
    """Return the folder of every index."""
    return list(_all().glob("[0-9]*/[0-9]*/*"))


def remove_indexes(folders: Iterable[Path]) -> None:
    for folder in folders:
        _remove([folder])
        with contextlib.suppress(OSError):
            folder.parent.rmdir()
            folder.parent.parent.rmdir()


def obstacle(root: Root) -> str:
    """Return why changes to the root cannot be followed reliably, or an empty text if they can."""
    if sys.platform != "linux":
        return "Only Linux reports every change to a file."
    if untrusted := [kind for _, kind, _ in mounts_of(root) if kind not in _TRUSTED_FILE_SYSTEMS]:
        return f"Files on {untrusted[0]} can change without notice."
    return ""


def mounts_of(root: Root) -> list[tuple[Path, str, str]]:
    """Return the mount that holds the root, then those inside it. Each is a path, a file system and an id."""
    mounts = []
    for line in os.fsdecode(Path(MOUNTS).read_bytes()).rstrip("\n").split("\n"):
        fields = line.split(" ")
        place = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), fields[4])
        mounts.append((Path(place), fields[fields.index("-") + 1], fields[0]))
    # Of the mounts that could hold the root, the deepest counts, and of those the latest.
    above = sorted((each for each in mounts if root.path.is_relative_to(each[0])), key=lambda each: each[0])
    return (above[-1:] or [(root.path, "an unknown file system", "")]) + [
        each for each in mounts if root.path in each[0].parents
    ]


def is_large(root: Root) -> bool:
    files = size = 0
    with locate(root, "") as place:
        for folder, name, path in Walk(place, gitignore=True).entries():
            if not path.endswith("/"):
                with contextlib.suppress(OSError):
                    files, size = files + 1, size + os.stat(name, dir_fd=folder, follow_symlinks=False).st_size
            if files >= LARGE_FILES or size >= LARGE_BYTES:
                return True
    return False


def _all() -> Path:
    return Path(settings.TOOLHUB_HOME) / "cache" / "indexes"


def _remove(folders: Iterable[Path]) -> None:
    for folder in folders:
        # A watcher that notices the first pass may make its socket anew before the folder has gone.
        for _ in range(2):
            shutil.rmtree(folder, ignore_errors=True)
