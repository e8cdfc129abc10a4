"""Lists a folder."""

import contextlib
import os
from dataclasses import dataclass

from toolhub.contracts import CallContext, Root, ToolError
from toolhub.guards.sandbox.paths import MAX_DEPTH, locate, shown
from toolhub.guards.sandbox.walking import Run, Walk
from toolhub.kinds.files.index.narrowing import NarrowedWalk, query_for
from toolhub.kinds.files.replies import MAX_REPLY_CHARACTERS
from toolhub.kinds.files.selection import Glob, ignored_note
from toolhub.wording import some_of

#: A caller that asks for thousands of entries gets room for them, up to what clients take in one message.
_CHARACTERS_FOR_AN_ENTRY = 60
_MAX_CHARACTERS = 900_000


@dataclass(frozen=True, kw_only=True)
class Listing:
    depth: int
    glob: str
    max_results: int
    after: str
    sizes: bool
    include_ignored: bool


def list_files(context: CallContext, root: Root, path: str, wanted: Listing) -> str:
    room = min(max(MAX_REPLY_CHARACTERS, wanted.max_results * _CHARACTERS_FOR_AN_ENTRY), _MAX_CHARACTERS)
    lines: list[str] = []
    with locate(root, path) as place:
        if wanted.after and not wanted.after.startswith(place.prefix):
            raise ToolError("'after' must be a whole path inside 'path', as a cut listing gives it.")
        glob = Glob(wanted.glob, place.prefix) if wanted.glob else None
        walk = Walk(
            place, context.checkpoint, depth=wanted.depth, gitignore=not wanted.include_ignored, after=wanted.after
        )
        if glob and wanted.depth > MAX_DEPTH and not wanted.after:
            walk = NarrowedWalk(context, place, query_for(place, wanted.glob, wanted.include_ignored))
        with contextlib.closing(walk.runs()) as runs:
            for run in runs:
                names = (glob.matching(run.prefix, run.names) if glob else run.names)[: wanted.max_results + 1]
                lines += (added := _lines(run, names, wanted.sizes))
                room -= len("".join(added)) + len(added)
                if room < 0 or len(lines) > wanted.max_results:
                    break
    notes = [f"Could not open: {some_of([shown(each) for each in walk.skipped])}."] if walk.skipped else []
    if room < 0 or len(lines) > wanted.max_results:
        while room < 0 or len(lines) > wanted.max_results:
            room += len(lines.pop()) + 1
        last = lines[-1].partition("\t")[0] if wanted.sizes else lines[-1]
        notes.append(
            f"Cut after {len(lines):,} entries. Go on with after='{last}', raise max_results, or narrow path or glob."
        )
    elif not lines:
        lines = ["Nothing matches." if glob or wanted.after or walk.ignored_any else "The folder is empty."]
        notes.append(ignored_note(walk))
    return "\n".join(lines + [f"[{note}]" for note in notes if note])


def _lines(run: Run, names: list[str], sizes: bool) -> list[str]:
    paths = [run.prefix + name for name in names] if run.prefix else names
    joined = "".join(paths)
    if not joined.isascii() or "\n" in joined or "\r" in joined:
        paths = [shown(path) for path in paths]
    return [path + _size(run.folder, name) for path, name in zip(paths, names, strict=True)] if sizes else paths


def _size(folder: int, name: str) -> str:
    if not name.endswith("/"):
        with contextlib.suppress(OSError):
            return f"\t{os.stat(name, dir_fd=folder, follow_symlinks=False).st_size}"
    return ""
