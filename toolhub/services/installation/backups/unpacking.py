"""Writes an archive's members below a folder, by descriptors, so that no link is followed and no path is too long."""

import contextlib
import os
import tarfile
from collections.abc import Iterator

from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import READ_FOLDER


class Unpacker:
    """Everything goes to the given owner, even when root unpacks. Set-user-ID bits are dropped."""

    def __init__(self, top: int, owner: os.stat_result) -> None:
        self._top = top
        self._owner = (owner.st_uid, owner.st_gid) if os.geteuid() == 0 and owner.st_uid else None
        self._folders: list[tuple[str, int, float]] = []

    def add(self, member: tarfile.TarInfo, pieces: Iterator[bytes]) -> None:
        with self._parent(member.name) as (folder, name):
            if member.isdir():
                self._make_folder(name, folder)
                self._folders.append((member.name, member.mode, member.mtime))
                return
            if member.issym():
                os.symlink(member.linkname, name, dir_fd=folder)
            elif member.islnk():
                with self._parent(member.linkname) as (source, source_name):
                    os.link(source_name, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
            else:
                drafts.write_new(name, folder, pieces, 0o600, synced=False)
                os.chmod(name, member.mode & 0o777, dir_fd=folder)
            self._give_to_owner(name, folder)
            os.utime(name, (member.mtime, member.mtime), dir_fd=folder, follow_symlinks=False)

    def make_folders(self, path: str) -> None:
        with self._parent(path) as (folder, name):
            self._make_folder(name, folder)

    def finish(self) -> None:
        """Set the folders' modes and times, inner ones first, now that nothing more is put in them."""
        for path, mode, modified in sorted(self._folders, reverse=True):
            with self._parent(path) as (folder, name):
                os.utime(name, (modified, modified), dir_fd=folder)
                os.chmod(name, mode & 0o3777, dir_fd=folder)
        drafts.sync_all(self._top)

    @contextlib.contextmanager
    def _parent(self, path: str) -> Iterator[tuple[int, str]]:
        *above, name = path.split("/")
        folder = os.dup(self._top)
        try:
            for part in above:
                self._make_folder(part, folder)
                folder, outer = os.open(part, READ_FOLDER, dir_fd=folder), folder
                os.close(outer)
            yield folder, name
        finally:
            os.close(folder)

    def _make_folder(self, name: str, folder: int) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=folder)
            self._give_to_owner(name, folder)

    def _give_to_owner(self, name: str, folder: int) -> None:
        if self._owner:
            os.chown(name, *self._owner, dir_fd=folder, follow_symlinks=False)
