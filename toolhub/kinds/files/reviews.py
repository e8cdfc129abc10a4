"""Shows a change of files to its approver, and later lets it through only if those files are as they were.

A tool calls `Review.confirm` once, with its locks held, just before it changes anything. A preview ends there. So the
preview and the change are the same code, and no other writer comes between the check and the write.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from toolhub.contracts import Preview, ToolError
from toolhub.guards.sandbox.paths import Place, shown
from toolhub.kinds.files import diffs
from toolhub.kinds.files.contents import Contents
from toolhub.kinds.files.replies import BoundedReply
from toolhub.wording import counted

#: A preview holds this many characters, and reads a file of up to as many bytes.
MAX_PREVIEW = 1_000_000


class Previewed(Exception):
    """This carries a preview out of a tool, which has changed nothing."""

    def __init__(self, preview: Preview) -> None:
        self.preview = preview


@dataclass(frozen=True)
class Review:
    previewing: bool = False
    approved_state: str = ""

    def confirm(
        self,
        describe: Callable[[], str],
        *places: Place,
        contents_matter: bool = True,
        inside: Mapping[str, Mapping[str, os.stat_result]] | None = None,
    ) -> None:
        """Raise Previewed, or refuse a change whose places differ from those approved. `inside` lists a folder."""
        if not (self.previewing or self.approved_state):
            return
        root = places[0].root
        facts = [
            (root.id, str(root.path)),
            *((each.path, contents_matter and each.status and version_of(each.status)) for each in places),
            *(
                (prefix + name, version_of(each))
                for prefix, found in (inside or {}).items()
                for name, each in found.items()
            ),
        ]
        state = hashlib.sha256(ascii(sorted(map(ascii, facts))).encode()).hexdigest()
        if self.previewing:
            raise Previewed(Preview(f"In the root {root.name}: {describe()}", state))
        if state != self.approved_state:
            raise ToolError(
                "The files changed while the call waited for approval, so it would not do what its approver was "
                "shown. Nothing was changed. Look at them, and call the tool again to ask anew."
            )


def version_of(status: os.stat_result) -> tuple[int, ...]:
    """Return a value that changes with a file. The device is left out, since a worker may mount it as another."""
    if stat.S_ISDIR(status.st_mode):
        return (status.st_ino,)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def add_whole(diff: BoundedReply, lines: Iterable[str]) -> None:
    """Add to the diff of an edit. Its arguments do not say where it matches, so that diff is never cut."""
    if not all(map(diff.add, lines)):
        raise ToolError("The edit needs approval, and is too large for an admin to see whole. Make it in parts.")


def of_edit(place: Place, count: int, diff: BoundedReply) -> str:
    return f"make {counted(count, 'replacement')} in {shown(place.path)}.\n{diff.text()}"


def of_write(place: Place, data: bytes) -> str:
    size = counted(len(data), "byte")
    what = f"replace all of {_named(place)} with {size}" if place.status else f"create {shown(place.path)} ({size})"
    return _with_diff(what, _text_at(place), _text_of(data))


def of_append(place: Place, content: str) -> str:
    return _with_diff(f"add to the end of {shown(place.path)}", b"", content.encode(errors="replace"))


def of_transfer(verb: str, old: Place, new: Place) -> str:
    """Describe a move or a copy."""
    if new.status is None:
        return f"{verb} {_named(old)} to {shown(new.path)}."
    return _with_diff(f"{verb} {_named(old)} over {_named(new)}", _text_at(new), _text_at(old))


def of_delete(place: Place, paths: list[str]) -> str:
    if not place.is_folder:
        return _with_diff(f"delete {_named(place)}", _text_at(place), b"")
    what = f"delete {_named(place)} with {counted(len(paths), 'item')}"
    return _bounded(what, [f"@@ {shown(place.prefix)} @@", *(f"-{shown(each)}" for each in sorted(paths))])


def _named(place: Place) -> str:
    status, path = place.existing(), shown(place.path)
    if stat.S_ISREG(status.st_mode):
        return f"{path} ({counted(status.st_size, 'byte')})"
    return f"the {'folder' if place.is_folder else 'link' if stat.S_ISLNK(status.st_mode) else 'entry'} {path}"


def _with_diff(what: str, before: bytes | None, after: bytes | None) -> str:
    if before is None or after is None:
        return f"{what}.\n[There is no diff, because a file is not text or has over {MAX_PREVIEW:,} bytes.]"
    return _bounded(what, diffs.between(before, after))


def _bounded(what: str, diff: Iterable[str]) -> str:
    lines = BoundedReply(MAX_PREVIEW)
    left_out = sum(not lines.add(each) for each in diff)
    return f"{what}.\n{lines.text(f'The change goes on for {left_out:,} more lines.' if left_out else '')}".rstrip("\n")


def _text_at(place: Place) -> bytes | None:
    if place.status is None:
        return b""
    with contextlib.suppress(ToolError, OSError):
        return _text_of(os.pread(place.open_file(), MAX_PREVIEW + 1, 0))
    return None


def _text_of(data: bytes) -> bytes | None:
    with contextlib.suppress(ToolError):
        return Contents(data).text if len(data) <= MAX_PREVIEW else None
    return None
