"""A text file held whole, so that part of it can change while every other byte stays."""

import bisect
import contextlib
import itertools
import re
from dataclasses import dataclass

from toolhub.contracts import ToolError
from toolhub.kinds.files.encoding import UTF_8, Encoding, encoding_of

#: chardet names the widest of a family, but a file's other readers may know only the usual one.
_NARROWER = {"gb18030": "gbk", "big5hkscs": "cp950", "euc_jis_2004": "euc_jp"}


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@dataclass(frozen=True)
class Style:
    """How a file spells its text."""

    encoding: Encoding = UTF_8
    #: None when the file has no line end to go by.
    line_end: str | None = None
    #: The characters in a file whose encoding is in doubt.
    characters: frozenset[str] = frozenset()

    @classmethod
    def of(cls, data: bytes) -> "Style":
        encoding = encoding_of(data)
        if narrower := _NARROWER.get(encoding.name):
            with contextlib.suppress(UnicodeError):
                data.decode(narrower)
                encoding = encoding._replace(name=narrower)
        plain = data.decode(encoding.name, "replace").encode() if encoding.is_wide else data
        line_end: str | None
        # Beside LF, a lone CR is no line end to copy, however often it comes: progress bars fill logs with them.
        if b"\n" in plain:
            line_end = "\r\n" if b"\r" in plain and 2 * plain.count(b"\r\n") >= plain.count(b"\n") else "\n"
        else:
            line_end = "\r" if b"\r" in plain else None
        return cls(encoding, line_end, frozenset(data.decode(encoding.name, "replace") if encoding.rival else ""))

    def encode(self, text: str) -> bytes:
        """New text, with the file's line ends."""
        name, _, rival = self.encoding
        try:
            data = self.with_line_ends(text).encode(name)
        except UnicodeEncodeError as error:
            raise _refusal(f"The file's encoding, {name}, cannot hold {error.object[error.start]!r}.") from None
        for each in sorted(set(text) - self.characters) if rival else ():
            if each.encode(name).decode(rival, "replace") != each:
                raise _refusal(f"{self.encoding.doubt} The two do not agree on {each!r}.")
        return data

    def with_line_ends(self, text: str) -> str:
        return with_lf(text).replace("\n", self.line_end) if self.line_end else text


def _refusal(reason: str) -> ToolError:
    return ToolError(
        f"{reason} Nothing was written. Leave that character out, or write a new file, which will be UTF-8."
    )


class Contents:
    """`text` has LF for every line end, and offsets are offsets in it."""

    def __init__(self, data: bytes) -> None:
        self.style = Style.of(data)
        self._encoding, self._mark, _ = self.style.encoding
        # Bytes that are no character survive as lone surrogates.
        self._errors = "surrogatepass" if self.style.encoding.is_wide else "surrogateescape"
        self._take(data)

    def replace(self, starts: list[int], length: int, new: str) -> None:
        """Put new text in place of each of several stretches, which are in order and do not overlap."""
        edges = self._exact_offsets([edge for start in starts for edge in (start, start + length)])
        stretches = [self._exact[start:end] for start, end in itertools.pairwise([0, *edges, len(self._exact)])]
        # The old bytes are cut, not encoded again: some encodings have two spellings of one character.
        sizes = (len(each.encode(self._encoding, self._errors)) for each in stretches)
        cuts = list(itertools.accumulate(sizes, initial=len(self._mark)))
        kept = (self.data[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))
        self._take(self._mark + self.style.encode(new).join(kept))
        if self._exact != self.style.with_line_ends(new).join(stretches[::2]):
            raise ToolError(f"The file's encoding, {self._encoding}, cannot hold the new text exactly.")

    def _take(self, data: bytes) -> None:
        try:
            self._exact = data[len(self._mark) :].decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            raise ToolError(f"The file is damaged {self._encoding}, so an edit could do more harm.") from None
        self.data, self.text = data, with_lf(self._exact)

    def _exact_offsets(self, offsets: list[int]) -> list[int]:
        if len(self.text) == len(self._exact):
            return offsets
        shortened = [each.start() - count for count, each in enumerate(re.finditer("\r\n", self._exact))]
        return [offset + bisect.bisect_left(shortened, offset) for offset in offsets]
