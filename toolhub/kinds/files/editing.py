"""Writes, appends to and edits text files."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolhub.contracts import CallContext, ToolError
from toolhub.formats.encodings import NotText, spellings
from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import Place, locate, shown
from toolhub.kinds.files import diffs, documents, reviews
from toolhub.kinds.files.contents import Contents, Style, with_lf
from toolhub.kinds.files.replies import BoundedReply
from toolhub.kinds.files.storing import Store
from toolhub.wording import counted, quoted

MAX_EDITED_BYTES = 200_000_000
MAX_REPLACEMENTS = 100_000
_SHOWN_REPLACEMENTS = 50
_DIFF_CHARACTERS = 10_000


def write(store: Store, path: str, content: str) -> str:
    """Write a file. An existing one keeps its encoding and, unless the content has a CR of its own, its line ends."""
    with store.file(path) as place:
        _refuse_document(place)
        existed, style = place.status is not None, Style()
        if existed:
            with contextlib.suppress(NotText):
                style = _style_of(place)
        if "\r" in content:
            style = dataclasses.replace(style, line_end=None)
        mark = style.encoding.byte_order_mark
        data = mark + style.encode(content.removeprefix("\ufeff") if mark else content)
        store.review.confirm(lambda: reviews.of_write(place, data), place)
        store.put(place, [data], len(data))
        done = f"{'Replaced' if existed else 'Created'} {shown(place.path)} ({counted(len(data), 'byte')})."
        return _with_doubt(done, style)


def append(store: Store, path: str, content: str) -> str:
    with store.file(path) as place:
        _refuse_document(place)
        style = _style_of(place) if place.status else Style()
        data = style.encode(content)
        store.review.confirm(lambda: reviews.of_append(place, content), place, contents_matter=False)
        old = drafts.pieces_of(place.open_file(), place.status.st_size) if place.status else ()
        size = place.status.st_size if place.status else 0
        store.put(place, itertools.chain(old, [data]), size + len(data), action=None)
        return _with_doubt(f"Added {counted(len(data), 'byte')} to {shown(place.path)}.", style)


def edit(context: CallContext, store: Store, path: str, edits: Sequence[Mapping[str, Any]], dry_run: bool) -> str:
    with locate(store.root, path) as place:
        place.existing()
        _refuse_document(place)
        with store.holding(place):
            fd, size = place.open_file(), place.existing().st_size
            if size > MAX_EDITED_BYTES:
                raise ToolError(f"Files are edited up to {MAX_EDITED_BYTES:,} bytes, and this one has {size:,}.")
            if len(original := os.pread(fd, size, 0)) < size:
                raise drafts.changed_meanwhile(place)
            contents, diff, count, whole = Contents(original), BoundedReply(_DIFF_CHARACTERS), 0, True
            for_approver = BoundedReply(reviews.MAX_PREVIEW)
            for number, each in enumerate(edits, 1):
                context.checkpoint()
                old, new = _as_spelled(each["old_text"], contents.text), each["new_text"]
                try:
                    starts = _matches(contents.text, old, bool(each.get("replace_all")))
                    if len(contents.text) + len(starts) * (len(_utf8(new)) - len(old)) > 2 * MAX_EDITED_BYTES:
                        raise ToolError(f"The file would grow past {2 * MAX_EDITED_BYTES:,} bytes.")
                    hunks = diffs.hunks(contents.text, starts[:_SHOWN_REPLACEMENTS], len(old), _utf8(new))
                    whole = whole and all(map(diff.add, hunks)) and len(starts) <= _SHOWN_REPLACEMENTS
                    if store.review.previewing:
                        every_hunk = diffs.hunks(contents.text, starts, len(old), _utf8(new), whole=True)
                        reviews.add_whole(for_approver, every_hunk)
                    contents.replace(starts, len(old), new)
                except ToolError as error:
                    raise ToolError(f"Edit {number} of {len(edits)} failed, so nothing was written. {error}") from None
                count += len(starts)
            if not dry_run:
                store.review.confirm(lambda: reviews.of_edit(place, count, for_approver), place)
            if (data := contents.data()) != original and not dry_run:
                store.put(place, [data], len(data), "edited")
        done = "Dry run, nothing written: would make" if dry_run else "Made"
        cut = "" if whole else "The diff is cut. Use read_file to see the rest."
        shown_diff = diff.text(cut, contents.style.encoding.doubt)
        return f"{done} {counted(count, 'replacement')} in {shown(place.path)}.\n{shown_diff}"


def _with_doubt(answer: str, style: Style) -> str:
    return f"{answer}\n[{style.encoding.doubt}]" if style.encoding.guessed else answer


def _style_of(place: Place) -> Style:
    return Style.of(os.pread(place.open_file(), min(place.existing().st_size, MAX_EDITED_BYTES), 0))


def _refuse_document(place: Place) -> None:
    if documents.is_document(place.name):
        raise ToolError(f"{quoted(place.given)} names a document, which tools can read but not write as text.")


def _utf8(text: str) -> bytes:
    return with_lf(text).encode(errors="surrogatepass")


def _as_spelled(old: str, text: bytes) -> bytes:
    forms = [_utf8(form) for form in spellings(old)]
    return next((form for form in forms if len(forms) > 1 and form in text), forms[0])


def _matches(text: bytes, old: bytes, replace_all: bool) -> list[int]:
    if not old:
        raise ToolError("old_text is empty. Give the exact text to replace, or use write_file to add text.")
    starts = list(itertools.islice(_starts(text, old), MAX_REPLACEMENTS + 1))
    if not starts:
        raise ToolError(f"old_text was not found.{_near_miss(text, old)}")
    if len(starts) > MAX_REPLACEMENTS:
        raise ToolError(f"old_text matches more than {MAX_REPLACEMENTS:,} times. Give more of the text around it.")
    # Two matches that overlap are as ambiguous as any two.
    if len(starts) == 1 and not replace_all and (second := text.find(old, starts[0] + 1, starts[0] + 2 * len(old))) > 0:
        starts.append(second)
    if len(starts) > 1 and not replace_all:
        lines = [str(text.count(b"\n", 0, start) + 1) for start in starts[:10]]
        raise ToolError(
            f"old_text matches {len(starts):,} times, at lines {', '.join(lines)}{' and on' * (len(starts) > 10)}. "
            "Give more of the text around the one you mean, or set replace_all."
        )
    return starts


def _starts(text: bytes, old: bytes) -> Iterator[int]:
    at = text.find(old)
    while at >= 0:
        yield at
        at = text.find(old, at + len(old))


def _near_miss(text: bytes, old: bytes) -> str:
    first = old.strip().partition(b"\n")[0].strip()
    if first and (at := text.find(first)) >= 0:
        line = text.count(b"\n", 0, at) + 1
        return f" Its first line is at line {line}: read from there, and copy the text with its exact indentation."
    return " Read the file, and copy the text exactly, without line numbers."
