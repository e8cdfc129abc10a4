"""A text file held whole, so that part of it can change while every other byte stays."""

import bisect
import contextlib
import itertools
import re
from dataclasses import dataclass

from toolhub.contracts import ToolError
from toolhub.kinds.files.encoding import encoding_of

#: chardet names the widest of a family, but a file's other readers may know only the usual one.
_USUAL = {"gb18030": "gbk", "big5hkscs": "cp950"}


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@dataclass(frozen=True)
class Style:
    """How a file spells its text."""

    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    #: None when the file has no line end to go by.
    line_end: str | None = None

    @classmethod
    def of(cls, data: bytes) -> "Style":
        encoding, mark = encoding_of(data)
        if usual := _USUAL.get(encoding):
            with contextlib.suppress(UnicodeError):
                data.decode(usual)
                encoding = usual
        plain = data.decode(encoding, "replace").encode() if encoding.startswith(("utf-16", "utf-32")) else data
        line_end = "\n" if b"\n" in plain else None
        if b"\r" in plain:
            both = plain.count(b"\r\n")
            counts = {"\r\n": both, "\n": plain.count(b"\n") - both, "\r": plain.count(b"\r") - both}
            line_end = max(counts, key=counts.__getitem__)
        return cls(encoding, data[:mark], line_end)

    def encode(self, text: str) -> bytes:
        """New text, with the file's line ends."""
        try:
            return self.with_line_ends(text).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file's encoding, {self.encoding}, cannot hold {error.object[error.start]!r}. "
                "Nothing was written. Leave that character out, or write a new file, which will be UTF-8."
            ) from None

    def with_line_ends(self, text: str) -> str:
        return with_lf(text).replace("\n", self.line_end) if self.line_end else text


class Contents:
    """`text` has LF for every line end, and offsets are offsets in it."""

    def __init__(self, data: bytes) -> None:
        self.style = Style.of(data)
        # Bytes that are no character survive as lone surrogates.
        self._errors = "surrogatepass" if self.style.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
        self._take(data)

    def replace(self, starts: list[int], length: int, new: str) -> None:
        """Put new text in place of each of several stretches, which are in order and do not overlap."""
        edges = self._exact_offsets([edge for start in starts for edge in (start, start + length)])
        stretches = [self._exact[start:end] for start, end in itertools.pairwise([0, *edges, len(self._exact)])]
        # The old bytes are cut, not encoded again: some encodings have two spellings of one character.
        sizes = (len(each.encode(self.style.encoding, self._errors)) for each in stretches)
        cuts = list(itertools.accumulate(sizes, initial=len(self.style.byte_order_mark)))
        kept = (self.data[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))
        self._take(self.style.byte_order_mark + self.style.encode(new).join(kept))
        if self._exact != self.style.with_line_ends(new).join(stretches[::2]):
            raise ToolError(f"The file's encoding, {self.style.encoding}, cannot hold the new text exactly.")

    def _take(self, data: bytes) -> None:
        try:
            self._exact = data[len(self.style.byte_order_mark) :].decode(self.style.encoding, self._errors)
        except UnicodeDecodeError:
            raise ToolError(f"The file is damaged {self.style.encoding}, so an edit could do more harm.") from None
        self.data, self.text = data, with_lf(self._exact)

    def _exact_offsets(self, offsets: list[int]) -> list[int]:
        if len(self.text) == len(self._exact):
            return offsets
        shortened = [each.start() - count for count, each in enumerate(re.finditer("\r\n", self._exact))]
        return [offset + bisect.bisect_left(shortened, offset) for offset in offsets]
