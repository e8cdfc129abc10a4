"""Reads a file of any size and encoding as blocks and lines of UTF-8."""

import bisect
import codecs
import functools
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import stringzilla  # type: ignore[import-not-found]

from toolhub.formats.encodings import (
    MARKS,
    UTF_8,
    Encoding,
    damaged_escape,
    encoding_of,
    encoding_without_mark,
    is_ascii_text,
)
from toolhub.guards.sandbox.drafts import identity, is_settled
from toolhub.kinds.files import documents

BLOCK_BYTES = 128 * 1024
MAX_LINE_CHARACTERS = 5000
_BLOCKS_BETWEEN_MARKS = 4
_MAX_PLAIN_BYTES = 4_000_000
_CR, _ESCAPE = b"\r\x1b"


class ResumePoint(NamedTuple):
    """A point from which reading can resume."""

    line: int
    offset: int
    #: This is None until a byte outside ASCII reveals it.
    encoding: Encoding | None


_START = ResumePoint(1, 0, None)


class Text:
    """The text of an open file. Lines end as in an editor, at LF, CRLF or CR; here all three read as LF."""

    __slots__ = ("_checkpoint", "_marks", "_read", "_size", "encoding", "left_out")

    def __init__(self, fd: int, status: os.stat_result, name: str, checkpoint: Callable[[], None]) -> None:
        #: The encoding, as far as the file has been read.
        self.encoding = UTF_8
        #: What a document holds besides this text, as a phrase.
        self.left_out = ""
        self._checkpoint = checkpoint
        self._read: Callable[[int, int], bytes] = functools.partial(os.pread, fd)
        self._size = status.st_size
        self._marks = {1: _START}
        if documents.is_document(name):
            data, self.left_out = documents.text_of(fd, status, name, checkpoint)
            self._read, self._size = lambda count, offset: data[offset : offset + count], len(data)
        elif self._size > BLOCK_BYTES * _BLOCKS_BETWEEN_MARKS and is_settled(status):
            self._marks = _marks_of(identity(status))

    def blocks(self, from_line: int = 1) -> Iterator[tuple[int, bytes]]:
        """Yield blocks, each with the number of the line that it starts in, from at or before the start of
        `from_line`.
        """
        line, offset, encoding = self._mark_before(from_line) if from_line > 1 else _START
        count = 0
        while raw := self._read(min(BLOCK_BYTES, self._size - offset), offset):
            last = offset + len(raw) >= self._size or len(raw) < BLOCK_BYTES
            # The first block, and the first beyond ASCII, have to be decoded: they tell the encoding.
            countable = not last and from_line > line and (encoding.is_skippable if encoding else is_ascii_text(raw))
            ends, used = _line_ends(raw) if offset and countable else (0, 0)
            if not 0 < ends < from_line - line:
                if not encoding and _is_plain(raw) and raw[-1] != _ESCAPE:
                    block, used = raw, len(raw)
                else:
                    block, used, encoding = _decoded(raw, encoding, first=not offset, last=last)
                    self.encoding = encoding or self.encoding
                yield line, block
                if last:
                    return
                ends = stringzilla.count(block, b"\n")
            self._checkpoint()
            line += ends
            offset += used
            if (count := count + 1) % _BLOCKS_BETWEEN_MARKS == 0:
                self._marks.setdefault(line, ResumePoint(line, offset, encoding))

    def lines(self, start: int, skip: int = 0) -> Iterator[str]:
        """Yield lines from `start`, without `skip` characters of the first.

        A line longer than MAX_LINE_CHARACTERS was cut.
        """
        begun, unended = "", False
        for number, block in self.blocks(start):
            if number < start:
                if stringzilla.count(block, b"\n") < start - number:
                    continue
                block = block.split(b"\n", start - number)[-1]
            pieces = block.decode().split("\n")
            unended = bool(pieces[-1]) or (unended and len(pieces) == 1)
            pieces[0], skip = begun + pieces[0][skip:], max(0, skip - len(pieces[0])) if len(pieces) == 1 else 0
            begun = pieces.pop()[: MAX_LINE_CHARACTERS + 1]
            yield from pieces
        if unended:
            yield begun

    def count_lines(self) -> int:
        number, block = 1, b""
        for number, block in self.blocks(self._size + 2):  # noqa: B007
            pass
        return number + block.count(b"\n") - (not block or block.endswith(b"\n"))

    def _mark_before(self, line: int) -> ResumePoint:
        lines = sorted(self._marks)
        return self._marks[lines[bisect.bisect_left(lines, line) - 1]]


def plain_text(fd: int, size: int) -> bytes | None:
    """Return a small ASCII file's bytes if they need no decoding, as with most source files."""
    return raw if size <= _MAX_PLAIN_BYTES and _is_plain(raw := os.pread(fd, size, 0)) else None


def _is_plain(raw: bytes) -> bool:
    return is_ascii_text(raw) and 0 not in raw and _CR not in raw


@functools.lru_cache(maxsize=32)
def _marks_of(identity: tuple[int, ...]) -> dict[int, ResumePoint]:
    """Return a file's marks.

    They are cached, so that paging through a large file does not count its lines each time.
    """
    return {1: _START}


def _line_ends(raw: bytes) -> tuple[int, int]:
    """Return how many lines end in a block up to its last LF, and how many bytes that is."""
    used = raw.rfind(b"\n") + 1
    ends = stringzilla.count(raw, b"\n")
    if _CR in raw:
        ends += stringzilla.count(raw, b"\r", 0, used) - stringzilla.count(raw, b"\r\n", allowoverlap=True)
    return ends, used


def _decoded(raw: bytes, known: Encoding | None, *, first: bool, last: bool) -> tuple[bytes, int, Encoding | None]:
    """Return a block as UTF-8, how many of its bytes that took, and the encoding once it is known."""
    if first and (0 in raw or raw.startswith(MARKS)):
        known = encoding_of(raw)
    elif not known and not is_ascii_text(raw):
        # A few bytes at the end of a block are too little to judge by, so the next block starts at them.
        if not last and is_ascii_text(raw[: BLOCK_BYTES // 2 + 1]):
            return _decoded(raw[: BLOCK_BYTES // 2], None, first=False, last=False)
        known = encoding_of(raw) if first else encoding_without_mark(raw) or UTF_8
    encoding, mark, *_ = current = known or UTF_8
    # No escape is split: a decoder holds back only a few bytes, and the first escape tells the encoding.
    escape = raw.rfind(_ESCAPE, 0 if current.shifts else -1)
    if escape > 0 and not last and not current.is_wide:
        raw, last = raw[:escape], True
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    if current.state is not None:
        decoder.setstate((b"", current.state))
    try:
        text = decoder.decode(raw.removeprefix(mark) if first else raw, last)
    except RuntimeError:
        raise damaged_escape() from None
    pending, state = decoder.getstate()
    used = len(raw) - len(pending)
    if current.shifts:
        known = current._replace(state=state)
    # A last CR is held back, since its LF may begin the next block.
    if not last and text.endswith("\r"):
        text, used = text[:-1], used - len("\r".encode(encoding))
    block = text.encode()
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block, used, known
