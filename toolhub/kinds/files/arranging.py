"""Makes folders, and moves, copies and deletes files and folders."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator

from toolhub.contracts import ToolError
from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import Place, locate, shown
from toolhub.guards.sandbox.walking import Walk
from toolhub.kinds.files.replies import counted
from toolhub.kinds.files.storing import Store
from toolhub.kinds.files.versions import KEEP_DAYS, require_keepable
from toolhub.spelling import quoted

Checkpoint = Callable[[], None]

#: For copying or deleting a folder.
MAX_ENTRIES = 2000
MAX_BYTES = 1_000_000_000


def make_folder(store: Store, path: str) -> str:
    with locate(store.root, path, making="folder") as place, drafts.parents_made(place):
        if not place.status and drafts.make_folder(place.name, place.parent):
            return f"Created {shown(place.prefix)}"
        place.refresh()
        if not place.is_folder:
            raise ToolError(f"{quoted(path)} is a file. Choose another name for the folder.")
        return f"{shown(place.prefix) or 'The root'} exists already."


def move(checkpoint: Checkpoint, store: Store, source: str, destination: str, overwrite: bool) -> str:
    with _ends(store, source, destination, follow=False) as (old, new), store.holding(old, new):
        old.existing()
        _require_free(old, new, overwrite)
        if old.is_folder:
            for _, _, path in _everything_in(checkpoint, old):
                _require_allowed(new, new.prefix + path.removeprefix(old.prefix))
        if new.status:
            store.versions.keep(new.parent, new.name, new.path, "overwritten")
        try:
            os.rename(old.name, new.name, src_dir_fd=old.parent, dst_dir_fd=new.parent)
        except OSError as error:
            if error.errno == errno.EXDEV:
                raise ToolError("The two paths are on different disks. Use copy_file, then delete_file.") from None
            raise
        os.fsync(new.parent)
        if old.parts[:-1] != new.parts[:-1]:
            os.fsync(old.parent)
        return f"Moved {shown(old.path)} to {shown(new.path)}."


def copy(checkpoint: Checkpoint, store: Store, source: str, destination: str, overwrite: bool) -> str:
    with _ends(store, source, destination, follow=True) as (old, new):
        if not old.is_folder:
            with store.holding(new):
                _require_free(old, new, overwrite)
                _copy_file(store, old, new)
            return f"Copied {shown(old.path)} to {shown(new.path)}."
        _require_free(old, new, overwrite)
        entries = _inventory(checkpoint, old)
        for path, status in entries.items():
            _require_allowed(new, new.prefix + path.removeprefix(old.prefix))
            if not path.endswith("/"):
                old.require_size(status.st_size)
        with store.reserving(_bytes_in(entries)) as reserved:
            make_folder(reserved, new.path)
            for done, path in enumerate(entries):
                checkpoint()
                try:
                    _copy_entry(reserved, path, new.prefix + path.removeprefix(old.prefix))
                except ToolError as error:
                    raise ToolError(f"{error} The copy stopped after {done:,} of {len(entries):,} items.") from None
        return f"Copied {shown(old.prefix)} to {shown(new.prefix)} with {counted(len(entries), 'item')}."


def delete(checkpoint: Checkpoint, store: Store, path: str, recursive: bool) -> str:
    with locate(store.root, path, follow=False) as place:
        place.existing()
        if not place.parts:
            raise ToolError("The root itself cannot be deleted. Give a path inside it.")
        entries = _inventory(checkpoint, place) if place.is_folder else {}
        if entries and not recursive:
            raise ToolError(f"{quoted(path)} holds {counted(len(entries), 'item')}. Set recursive to delete them too.")
        for inner in reversed(entries):
            checkpoint()
            with locate(store.root, inner, follow=False) as entry:
                _remove(store, entry)
        _remove(store, place)
        os.fsync(place.parent)
        inside = f" with {counted(len(entries), 'item')}" if entries else ""
        return f"Deleted {shown(place.path)}{inside}. Deleted files are kept for {KEEP_DAYS} days."


@contextlib.contextmanager
def _ends(store: Store, source: str, destination: str, *, follow: bool) -> Iterator[tuple[Place, Place]]:
    with locate(store.root, source, follow=follow) as old:
        old.existing()
        if destination.endswith("/") and not old.is_folder:
            raise ToolError(f"Give the whole new path, such as {quoted(destination + shown(old.name), 300)}.")
        with locate(store.root, destination, follow=follow, making="folder" if old.is_folder else "file") as new:
            if new.parts[: len(old.parts)] == old.parts:
                raise ToolError("The destination is the source, or inside it. Give another destination.")
            yield old, new


def _require_free(old: Place, new: Place, overwrite: bool) -> None:
    if new.status is None:
        return
    if new.is_folder:
        whole = quoted(shown(new.prefix + old.name), 300)
        raise ToolError(f"{quoted(new.given)} is a folder that exists. Give the whole new path, such as {whole}.")
    if old.is_folder:
        raise ToolError(f"{quoted(new.given)} is a file, which a folder cannot replace.")
    if os.path.samestat(old.existing(), new.status):
        raise ToolError("The source and the destination are one file. Give another destination.")
    if not overwrite:
        raise ToolError(f"{quoted(new.given)} exists. Set overwrite to replace it, or give another destination.")


def _everything_in(checkpoint: Checkpoint, folder: Place) -> Iterator[tuple[int, str, str]]:
    """A folder is handled whole or not at all, so that nothing denied moves with it, or comes to light."""
    walk = Walk(folder, checkpoint, everything=True)
    for fd, name, path in walk.entries():
        if name != drafts.DRAFT:
            _require_allowed(folder, path)
            yield fd, name, path
    if walk.skipped:
        raise ToolError(f"{quoted(folder.given)} holds a folder that cannot be opened, so nothing was changed.")


def _require_allowed(folder: Place, path: str) -> None:
    if not folder.rules.allowed("", [path]):
        raise ToolError(
            f"{quoted(folder.given)} holds, or would hold, paths that are denied by this root's rules, "
            "so nothing was changed. Handle its other files one by one."
        )


def _inventory(checkpoint: Checkpoint, folder: Place) -> dict[str, os.stat_result]:
    entries = {}
    for fd, name, path in _everything_in(checkpoint, folder):
        entries[path] = os.stat(name, dir_fd=fd, follow_symlinks=False)
        if not path.endswith("/"):
            require_keepable(path, entries[path])
        if len(entries) > MAX_ENTRIES:
            break
    if len(entries) > MAX_ENTRIES or _bytes_in(entries) > MAX_BYTES:
        raise ToolError(
            f"{quoted(folder.given)} holds more than {MAX_ENTRIES:,} items or {MAX_BYTES:,} bytes. Take it in parts."
        )
    return entries


def _bytes_in(entries: dict[str, os.stat_result]) -> int:
    return sum(status.st_size for path, status in entries.items() if not path.endswith("/"))


def _copy_file(store: Store, old: Place, new: Place) -> None:
    fd, status = old.open_file(), old.existing()
    store.put(new, drafts.pieces_of(fd, status.st_size), status.st_size, mode=status.st_mode & 0o777)


def _copy_entry(store: Store, source: str, destination: str) -> None:
    if source.endswith("/"):
        make_folder(store, destination)
        return
    with _ends(store, source, destination, follow=False) as (old, new), store.holding(new):
        if old.is_link:
            os.symlink(os.readlink(old.name, dir_fd=old.parent), new.name, dir_fd=new.parent)
        else:
            _copy_file(store, old, new)


def _remove(store: Store, place: Place) -> None:
    if place.is_folder:
        with drafts.locked(folder := place.open_folder()):
            drafts.clear_draft(folder)
            os.rmdir(place.name, dir_fd=place.parent)
        return
    with drafts.locked(place.parent):
        store.versions.keep(place.parent, place.name, place.path, "deleted")
        os.unlink(place.name, dir_fd=place.parent)
