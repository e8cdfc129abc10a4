"""Reads lines, images and audio, and describes files."""

import base64
import datetime
import itertools
import os
import stat

from toolhub.contracts import CallContext, Result, Root, ToolError
from toolhub.formats.encodings import NotText, encoding_of
from toolhub.guards.fairness.pacing import paced
from toolhub.guards.sandbox.paths import Place, locate, shown
from toolhub.kinds.files import documents
from toolhub.kinds.files.replies import MAX_REPLY_CHARACTERS, BoundedReply
from toolhub.kinds.files.text import MAX_LINE_CHARACTERS, Text
from toolhub.wording import counted, quoted

DEFAULT_LINES = 200
#: In base64 this is just under the 10 MiB at which hosts built on the TypeScript SDK hang up on a stdio server.
MAX_MEDIA_BYTES = 7_500_000
MEDIA_TYPES = {
    **{ending: f"image/{ending}" for ending in ("png", "jpeg", "gif", "webp", "bmp")},
    **{ending: f"audio/{ending}" for ending in ("wav", "ogg", "flac", "aac")},
    "jpg": "image/jpeg",
    "mp3": "audio/mpeg",
    "m4a": "audio/mp4",
    "opus": "audio/ogg",
}
_MAX_DESCRIBED_BYTES = 100_000
#: Other threads can run between two pieces. A multiple of three needs no padding.
_BASE64_PIECE_BYTES = 3 * 2**15


def read_file(
    context: CallContext, root: Root, path: str, start: int | None, end: int | None, tail: int | None, column: int
) -> Result | str:
    if tail and (start or end):
        raise ToolError("Give either tail, or start_line and end_line.")
    start = start or 1
    if end and end < start:
        raise ToolError("end_line is before start_line. Give an end_line at or after it.")
    with locate(root, path) as place:
        if media_type := media_type_of(place.name):
            return _media(context, place, media_type)
        text = text_at(context, place)
        if tail:
            end = text.count_lines()
            start = max(1, end - tail + 1)
        return _numbered(text, start, end, column, MAX_REPLY_CHARACTERS)


def read_page_image(context: CallContext, root: Root, path: str, page: int) -> Result:
    with locate(root, path) as place:
        if not place.name.lower().endswith(".pdf"):
            raise ToolError("Only a PDF's pages can be shown as images. Leave page_image out.")
        data, note = documents.page_image(place.open_file(), place.existing(), page, context.checkpoint)
    notes = Result.of(note).content if note else []
    return Result([{"type": "image", "data": in_base64(data), "mimeType": "image/jpeg"}, *notes])


def read_files(context: CallContext, root: Root, paths: list[str]) -> Result:
    """Read several files into one reply, whose room they share. One file's failure does not stop the rest."""
    sections, room, failures = [], MAX_REPLY_CHARACTERS, 0
    for index, path in enumerate(paths):
        try:
            with locate(root, path) as place:
                body = _numbered(text_at(context, place), 1, None, 1, room // (len(paths) - index))
        except ToolError as error:
            body, failures = f"[{error}]", failures + 1
        sections.append(f"==> {shown(path[:300])} <==\n{body}")
        room -= len(sections[-1])
    return Result.of("\n\n".join(sections), is_error=failures == len(paths))


def describe(context: CallContext, root: Root, path: str) -> str:
    with locate(root, path) as place:
        status = place.existing()
        facts = {
            "path": shown(place.path) or ".",
            "type": "folder" if place.is_folder else "file" if stat.S_ISREG(status.st_mode) else "special file",
            "size": counted(status.st_size, "byte").replace(",", ""),
            "modified": datetime.datetime.fromtimestamp(status.st_mtime, datetime.UTC).isoformat(timespec="seconds"),
            "permissions": f"{stat.S_IMODE(status.st_mode):o}",
        }
        if facts["type"] == "file" and status.st_size <= (root.max_file_bytes or status.st_size):
            facts |= _content_facts(context, place)
    return "\n".join(f"{name}: {value}" for name, value in facts.items())


def text_at(context: CallContext, place: Place) -> Text:
    return Text(place.open_file(), place.existing(), place.name, context.checkpoint)


def media_type_of(name: str) -> str | None:
    return MEDIA_TYPES.get(os.path.splitext(name)[1][1:].lower())


def in_base64(data: bytes) -> str:
    with paced():
        pieces = (data[start : start + _BASE64_PIECE_BYTES] for start in range(0, len(data), _BASE64_PIECE_BYTES))
        return "".join(base64.b64encode(piece).decode() for piece in pieces)


def _content_facts(context: CallContext, place: Place) -> dict[str, str]:
    if documents.is_document(place.name):
        return {"content": "document"}
    if media_type := media_type_of(place.name):
        return {"content": media_type}
    if place.existing().st_size > _MAX_DESCRIBED_BYTES:
        return {}
    try:
        encoding = encoding_of(os.pread(fd := place.open_file(), place.existing().st_size, 0))
    except NotText:
        return {"content": "binary"}
    lines = Text(fd, place.existing(), place.name, context.checkpoint).count_lines()
    name, mark, guessed, rival, *_ = encoding
    return {"encoding": name + " with BOM" * bool(mark) + f" or {rival or 'another'}" * guessed, "lines": str(lines)}


def _media(context: CallContext, place: Place, media_type: str) -> Result:
    fd, size = place.open_file(), place.existing().st_size
    kind, notes = media_type.partition("/")[0], []
    most = documents.MAX_DOCUMENT_BYTES if kind == "image" else MAX_MEDIA_BYTES
    if not 0 < size <= most:
        raise ToolError(f"{quoted(place.given)} has {size:,} bytes. An {kind} file may have 1 to {most:,}.")
    if size > MAX_MEDIA_BYTES:
        data, media_type = documents.smaller_image(fd, context.checkpoint), "image/jpeg"
        notes = Result.of(f"[The file has {size:,} bytes, so this is a smaller copy.]").content
    else:
        data = os.pread(fd, size, 0)
    return Result([{"type": kind, "data": in_base64(data), "mimeType": media_type}, *notes])


def _numbered(text: Text, start: int, end: int | None, column: int, room: int) -> str:
    reply, lines = BoundedReply(room), text.lines(start, column - 1)
    count = min(end - start + 1, room) if end else DEFAULT_LINES
    number, fitted = start - 1, True
    for number, line in enumerate(itertools.islice(lines, count), start):
        if len(line) > MAX_LINE_CHARACTERS:
            onward = MAX_LINE_CHARACTERS + (column if number == start else 1)
            line = f"{line[:MAX_LINE_CHARACTERS]} [Line cut. Go on with start_line={number}, start_column={onward}.]"
        if not (fitted := reply.add(f"{number}: {line}")):
            break
    if number < start:
        if total := text.count_lines():
            raise ToolError(f"The file has {counted(total, 'line')}. Give a start_line from 1 to {total}.")
        return "The file is empty."
    notes = text.encoding.doubt, text.left_out and f"Left out: {text.left_out}."
    if fitted and (end or next(lines, None) is None):
        return reply.text(*notes)
    last = start + len(reply.lines) - 1
    return reply.text(*notes, f"Cut after line {last}. Go on with read_file and start_line={last + 1}.")
