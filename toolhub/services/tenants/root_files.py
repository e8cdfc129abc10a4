"""Browses and fills managed roots, and restores what tools overwrote or deleted. A root's rules hold here too."""

import contextlib
import datetime
import io
import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from toolhub.contracts import ToolError
from toolhub.guards.sandbox.paths import locate, shown
from toolhub.guards.sandbox.walking import Walk
from toolhub.kinds.files import arranging, quota
from toolhub.kinds.files.storing import Store
from toolhub.kinds.files.versions import KEEP_DAYS, Listed, Version
from toolhub.models import SandboxRoot
from toolhub.services.actors import Actor
from toolhub.services.changes import changing
from toolhub.services.errors import Forbidden, Invalid, NotFound
from toolhub.wording import counted, quoted

#: Versions do not say which deletion made them. Files that went no further apart than this count as one.
_ONE_DELETION = datetime.timedelta(seconds=10)


@dataclass(frozen=True)
class FileEntry:
    #: The path from the root. A folder's ends in a slash.
    path: str
    size: int | None
    changed_at: datetime.datetime


def entries(actor: Actor, root: SandboxRoot, folder: str) -> list[FileEntry]:
    """List a folder, with its subfolders first."""
    found = []
    with _managed(actor, root) as store, locate(store.root, folder) as place:
        for fd, name, path in Walk(place, depth=1).entries():
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(name, dir_fd=fd, follow_symlinks=False)
                changed_at = datetime.datetime.fromtimestamp(status.st_mtime, datetime.UTC)
                found.append(FileEntry(shown(path), None if path.endswith("/") else status.st_size, changed_at))
    return sorted(found, key=lambda entry: entry.size is not None)


def used_bytes(actor: Actor, root: SandboxRoot) -> int:
    with _managed(actor, root) as store:
        return quota.used_bytes(store.root)


def open_file(actor: Actor, root: SandboxRoot, path: str) -> BinaryIO:
    with _managed(actor, root) as store, locate(store.root, path) as place:
        return os.fdopen(os.dup(place.open_file()), "rb")


def upload(actor: Actor, root: SandboxRoot, path: str, pieces: Iterable[bytes], size: int) -> None:
    """Upload a file, even to a root that is read-only for tools. A file that it replaces is kept as a version."""
    with _managed(actor, root) as store, store.file(path) as place:
        store.put(place, pieces, size)
    _record(actor, root, "uploaded", place.path)


def make_folder(actor: Actor, root: SandboxRoot, path: str) -> None:
    with _managed(actor, root) as store:
        arranging.make_folder(store, path)
    _record(actor, root, "created", path)


def delete(actor: Actor, root: SandboxRoot, path: str) -> None:
    with _managed(actor, root) as store:
        arranging.delete(lambda: None, store, path, recursive=True)
    _record(actor, root, "deleted", path)


def versions(actor: Actor, root: SandboxRoot, text: str = "") -> Listed:
    """Return the versions whose path holds the text, newest first. Each is read lazily, so slice the list first."""
    with _opened(actor, root) as store:
        return store.versions.newest_first(text)


def restore(actor: Actor, root: SandboxRoot, version_id: str) -> Version:
    with _opened(actor, root) as store:
        _require_restorer(actor, root)
        version = _version(store, version_id)
        store.restore(version.id, version.path)
    _record(actor, root, "restored", version.path)
    return version


def open_version(actor: Actor, root: SandboxRoot, version_id: str) -> tuple[Version, BinaryIO]:
    """Return a version and its content. The content of a link is its target, which is never followed."""
    with _opened(actor, root) as store:
        if root.path:
            actor.require_platform("read a version of a file in a folder of the server")
        version = _version(store, version_id)
        # This applies the root's present rules to the path.
        with locate(store.root, version.path, follow=False, making="file"):
            kept = store.versions.folder / version.id
            return version, io.BytesIO(os.readlink(bytes(kept))) if kept.is_symlink() else kept.open("rb")


def deleted_folders(actor: Actor, root: SandboxRoot, among: Iterable[Version]) -> list[str]:
    """Return the folders that these versions show to be gone, or to have lost several files."""
    gone, thinned = [], Counter[str]()
    with _opened(actor, root) as store:
        for path in {each.path for each in among if each.action == "deleted" and _is_missing(store, each.path)}:
            folder, missing = posixpath.dirname(path), ""
            while folder and _is_missing(store, folder):
                folder, missing = posixpath.dirname(folder), folder
            if missing:
                gone.append(missing)
            elif folder:
                thinned[folder] += 1
    return sorted(f"{shown(each)}/" for each in {*gone, *(folder for folder in thinned if thinned[folder] > 1)})


def restore_folder(actor: Actor, root: SandboxRoot, folder: str) -> int:
    """Put back the files that the last deletion in a folder took, and count them. No present file is replaced."""
    prefix, restored = f"{folder.strip('/')}/", 0
    with _opened(actor, root) as store:
        _require_restorer(actor, root)
        try:
            for version in _last_deletion(store, prefix):
                if _is_missing(store, version.path):
                    store.restore(version.id, version.path)
                    restored += 1
        except ToolError as error:
            raise Invalid(f"Restored {counted(restored, 'file')}, and then stopped. {error}") from None
        finally:
            if restored:
                _record(actor, root, "restored", prefix)
    if not restored:
        raise Invalid(f"No deleted file of {quoted(prefix)} is left to restore.")
    return restored


def _last_deletion(store: Store, prefix: str) -> Iterator[Version]:
    later = None
    for version in store.versions.newest_first():
        if version.action == "deleted" and shown(version.path).startswith(prefix):
            if later and later.at - version.at > _ONE_DELETION:
                return
            if later or _is_missing(store, version.path):
                yield (later := version)


def _is_missing(store: Store, path: str) -> bool:
    try:
        with locate(store.root, path, follow=False, making="file") as place:
            return place.status is None
    except ToolError:
        return False


def _require_restorer(actor: Actor, root: SandboxRoot) -> None:
    if root.path and not root.writable:
        actor.require_platform("restore a file in a read-only folder of the server")


def _version(store: Store, version_id: str) -> Version:
    if (version := store.versions.get(version_id)) is None:
        raise NotFound(f"There is no such version. Versions are kept for up to {KEEP_DAYS} days.")
    return version


@contextlib.contextmanager
def _opened(actor: Actor, root: SandboxRoot) -> Iterator[Store]:
    actor.require_tenant(root.tenant)
    try:
        yield Store(root.tenant_id, root.as_root())
    except ToolError as error:
        raise Invalid(str(error)) from None


@contextlib.contextmanager
def _managed(actor: Actor, root: SandboxRoot) -> Iterator[Store]:
    with _opened(actor, root) as store:
        if root.path:
            raise Forbidden("This root is a folder on the server. Only those that Toolhub keeps can be browsed here.")
        yield store


def _record(actor: Actor, root: SandboxRoot, action: str, path: str) -> None:
    with changing(actor) as change:
        change.record(action, f"file {quoted(shown(path), 100)} in {root.tenant}/{root}", root.tenant)
