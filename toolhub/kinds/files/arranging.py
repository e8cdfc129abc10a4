"""Makes folders, and moves, copies and deletes files and folders."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Mapping

from toolhub.contracts import ToolError
from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import Place, locate, shown
from toolhub.guards.sandbox.walking import Run, Walk
from toolhub.kinds.files import reviews
from toolhub.kinds.files.space import Space
from toolhub.kinds.files.storing import Store
from toolhub.kinds.files.versions import KEEP_DAYS, require_keepable
from toolhub.wording import counted, quoted

Checkpoint = Callable[[], None]
#: An inventory maps each folder's prefix, outer folders first, to its entries by name.
_Inventory = dict[str, dict[str, os.stat_result]]

#: These limits are for copying or deleting a folder.
MAX_ENTRIES = 100_000
MAX_BYTES = 1_000_000_000


def make_folder(store: Store, path: str) -> str:
    with locate(store.root, path, making="folder") as place, contextlib.ExitStack() as held:
        store.review.confirm(lambda: f"make the folder {shown(place.path)}.", place, contents_matter=False)
        held.enter_context(store.quota_held())
        held.enter_context(store.parents_made(place))
        place.refresh()
        if not place.status:
            with store.counting(Space.of_folders(1)):
                if drafts.make_folder(place.name, place.parent):
                    drafts.sync(place.parent)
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
            for _, prefix, names in _everything_in(checkpoint, old):
                _require_allowed(new, new.prefix + prefix.removeprefix(old.prefix), names)
        store.review.confirm(lambda: reviews.of_transfer("move", old, new), old, new)
        if new.status:
            store.versions.keep(new.parent, {new.name: new.path}, "overwritten")
        try:
            with store.counting(Space() - Space.of_file(new.status.st_size) if new.status else Space()):
                drafts.rename(old.name, old.parent, new)
        except OSError as error:
            if error.errno == errno.EXDEV:
                raise ToolError("The two paths are on different disks. Use copy_file, then delete_file.") from None
            raise
        # The new name goes onto the disk first, so that a power cut in between cannot lose both.
        drafts.sync(new.parent)
        if old.parts[:-1] != new.parts[:-1]:
            drafts.sync(old.parent)
        return f"Moved {shown(old.path)} to {shown(new.path)}."


def copy(checkpoint: Checkpoint, store: Store, source: str, destination: str, overwrite: bool) -> str:
    with _ends(store, source, destination, follow=True) as (old, new):
        if old.is_folder:
            _require_free(old, new, overwrite)
            store.review.confirm(lambda: reviews.of_transfer("copy", old, new), old, new)
            # The lock comes first, so that no tool makes a file larger after it has been counted.
            with store.quota_held():
                count = _copy_folder(checkpoint, store, old, new)
            return f"Copied {shown(old.prefix)} to {shown(new.prefix)} with {counted(count, 'item')}."
        with store.holding(new):
            _require_free(old, new, overwrite)
            fd, status = old.open_file(), old.existing()
            store.review.confirm(lambda: reviews.of_transfer("copy", old, new), old, new)
            store.put(new, drafts.pieces_of(fd, status.st_size), status.st_size, mode=status.st_mode & 0o777)
        return f"Copied {shown(old.path)} to {shown(new.path)}."


def delete(checkpoint: Checkpoint, store: Store, path: str, recursive: bool) -> str:
    with locate(store.root, path, follow=False) as place, store.quota_held():
        place.refresh()
        status = place.existing()
        if not place.parts:
            raise ToolError("The root itself cannot be deleted. Give a path inside it.")
        inventory = _inventory(checkpoint, place) if place.is_folder else {}
        if (count := sum(map(len, inventory.values()))) and not recursive:
            raise ToolError(f"{quoted(path)} holds {counted(count, 'item')}. Set recursive to delete them too.")
        paths = [prefix + name for prefix, entries in inventory.items() for name in entries]
        store.review.confirm(lambda: reviews.of_delete(place, paths), place, inside=inventory)
        for prefix, entries in reversed(inventory.items()):
            checkpoint()
            with _folder_at(store, prefix) as folder:
                _remove(store, folder, prefix, entries, synced=False)
        if inventory:
            store.versions.sync()
        top = {place.name + "/" * place.is_folder: status}
        _remove(store, place.parent, place.path.removesuffix(place.name), top, synced=True)
        drafts.sync(place.parent)
        inside = f" with {counted(count, 'item')}" if count else ""
        done = f"Deleted {shown(place.path)}{inside}."
        sizes = (each.st_size for entries in inventory.values() for name, each in entries.items() if name[-1] != "/")
        if not store.versions.has_room_for(sizes):
            return f"{done} The root's versions have no room for so many files, so only some can be restored."
        return f"{done} Deleted files are kept for up to {KEEP_DAYS} days."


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


def _everything_in(checkpoint: Checkpoint, folder: Place) -> Iterator[Run]:
    """Walk a whole folder, and refuse if any path in it is denied, so that nothing denied is moved or revealed."""
    walk = Walk(folder, checkpoint, everything=True)
    for fd, prefix, found in walk.runs():
        _require_allowed(folder, prefix, names := [name for name in found if name != drafts.DRAFT])
        yield Run(fd, prefix, names)
    if walk.skipped:
        raise ToolError(f"{quoted(folder.given)} holds a folder that cannot be opened, so nothing was changed.")


def _require_allowed(folder: Place, prefix: str, names: list[str]) -> None:
    if len(folder.rules.allowed(prefix, names)) < len(names):
        raise ToolError(
            f"{quoted(folder.given)} holds, or would hold, paths that are denied by this root's rules, "
            "so nothing was changed. Handle its other files one by one."
        )


def _inventory(checkpoint: Checkpoint, folder: Place) -> _Inventory:
    inventory: _Inventory = {}
    count = size = 0
    for fd, prefix, names in _everything_in(checkpoint, folder):
        for name in names:
            status = os.stat(name.removesuffix("/"), dir_fd=fd, follow_symlinks=False)
            inventory.setdefault(prefix, {})[name] = status
            if name[-1] != "/":
                require_keepable(prefix + name, status)
                size += status.st_size
            if (count := count + 1) > MAX_ENTRIES or size > MAX_BYTES:
                raise ToolError(
                    f"{quoted(folder.given)} holds more than {MAX_ENTRIES:,} items or {MAX_BYTES:,} bytes. "
                    "Take it in parts."
                )
    return inventory


@contextlib.contextmanager
def _folder_at(store: Store, prefix: str) -> Iterator[int]:
    """Reopen a folder whose names were checked against the rules."""
    with locate(store.root, prefix) as place:
        if place.prefix != prefix:
            raise drafts.changed_meanwhile(place)
        yield place.open_folder()


def _copy_folder(checkpoint: Checkpoint, store: Store, old: Place, new: Place) -> int:
    inventory, space, done = _inventory(checkpoint, old), Space.of_folders(1), 0
    targets = {prefix: new.prefix + prefix.removeprefix(old.prefix) for prefix in inventory}
    for prefix, entries in inventory.items():
        _require_allowed(new, targets[prefix], list(entries))
        sizes = [status.st_size for name, status in entries.items() if name[-1] != "/"]
        old.require_size(max(sizes, default=0))
        space += _space_of(entries)
    with store.parents_made(new), store.counting(space):
        _copy_entry(old.parent, f"{old.name}/", old.existing(), new.parent, new.name)
        try:
            for prefix, entries in inventory.items():
                with _folder_at(store, prefix) as source, _folder_at(store, targets[prefix]) as target:
                    for name, status in entries.items():
                        checkpoint()
                        _copy_entry(source, name, status, target, name.removesuffix("/"))
                        done += 1
        except ToolError as error:
            raise ToolError(f"{error} The copy stopped after {counted(done, 'item')}.") from None
        drafts.sync_all(new.parent)
    return done


def _copy_entry(source: int, name: str, status: os.stat_result, target: int, new_name: str) -> None:
    if name[-1] == "/":
        # The copy of a private folder is private too.
        os.mkdir(new_name, status.st_mode & 0o777 | 0o700, dir_fd=target)
    else:
        drafts.copy_entry(name, source, new_name, target, synced=False)


def _space_of(entries: Mapping[str, os.stat_result]) -> Space:
    return sum((Space.of_entry(name, status.st_size) for name, status in entries.items()), Space())


def _remove(store: Store, folder: int, prefix: str, entries: Mapping[str, os.stat_result], *, synced: bool) -> None:
    """Remove files, links and empty folders of one folder."""
    with store.counting(Space() - _space_of(entries)):
        for name in (each[:-1] for each in entries if each[-1] == "/"):
            with _folder_at(store, f"{prefix}{name}/") as inner, drafts.locked(inner):
                drafts.clear_draft(inner)
                os.rmdir(name, dir_fd=folder)
        if paths := {name: prefix + name for name in entries if name[-1] != "/"}:
            with drafts.locked(folder):
                if store.review.approved_state:
                    _require_unchanged(folder, paths, entries)
                store.versions.keep(folder, paths, "deleted", synced=synced)
                for name in paths:
                    os.unlink(name, dir_fd=folder)


def _require_unchanged(folder: int, paths: Mapping[str, str], entries: Mapping[str, os.stat_result]) -> None:
    """A deletion locks one folder at a time, so an approved one checks each file again under that lock."""
    for name, path in paths.items():
        now, then = os.stat(name, dir_fd=folder, follow_symlinks=False), entries[name]
        # The time of change is no guide here, since deleting another link to the file moves it.
        if (now.st_ino, now.st_size, now.st_mtime_ns) != (then.st_ino, then.st_size, then.st_mtime_ns):
            raise ToolError(f"{quoted(shown(path))} changed just now, so the deletion stopped before it.")
