"""A text file held whole, so that part of it can change while every other byte stays."""

import contextlib
import functools
import itertools
from dataclasses import dataclass

from toolhub.contracts import ToolError
from toolhub.formats.encodings import UTF_8, Encoding, encoding_of

#: chardet names the widest of a family, but a file's other readers may know only the usual one.
_NARROWER = {"gb18030": "gbk", "euc_jis_2004": "euc_jp", "iso2022_jp_2": "iso2022_jp"}
_UTF_8 = ("utf-8", "surrogatepass")


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@dataclass(frozen=True)
class Style:
    """A file's encoding and line ends."""

    encoding: Encoding = UTF_8
    #: This is None when the file has no line end to go by.
    line_end: str | None = None
    #: The characters that the file uses. They are noted only when its encoding is in doubt.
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
        # In a file with LF, a lone CR never counts as the line end, since progress bars fill logs with them.
        if b"\n" in plain:
            line_end = "\r\n" if b"\r" in plain and 2 * plain.count(b"\r\n") >= plain.count(b"\n") else "\n"
        else:
            line_end = "\r" if b"\r" in plain else None
        return cls(encoding, line_end, frozenset(data.decode(encoding.name, "replace") if encoding.rival else ""))

    def encode(self, text: str) -> bytes:
        """Encode new text, with the file's line ends."""
        name, rival = self.encoding.name, self.encoding.rival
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
    """A file's content. `text` is UTF-8 with LF for every line end, and all offsets refer to it."""

    def __init__(self, data: bytes) -> None:
        self.style = Style.of(data)
        self._encoding, self._mark, *_ = self.style.encoding
        # Invalid bytes survive as lone surrogates.
        self._errors = "surrogatepass" if self.style.encoding.is_wide else "surrogateescape"
        #: The text as UTF-8, with the file's own line ends.
        self._exact = self._decoded(body := data.removeprefix(self._mark))
        #: Some encodings have two byte sequences for one character. If the file uses the rarer, its bytes are spliced
        #: and not encoded again.
        self._spelled = None if self._encoded(self._exact) == body else body
        if self._spelled and self.style.encoding.shifts:
            raise ToolError(f"The file spells {self._encoding} in a way that an edit could not keep.")

    @functools.cached_property
    def text(self) -> bytes:
        return self._exact.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in self._exact else self._exact

    def replace(self, starts: list[int], length: int, new: str) -> None:
        """Put new text in place of each of several stretches, which are in order and do not overlap."""
        edges = self._exact_offsets([edge for start in starts for edge in (start, start + length)])
        exact, encoded = self._exact, self.style.encode(new)
        stretches = [exact[start:end] for start, end in itertools.pairwise([0, *edges, len(exact)])]
        if (spelled := self._spelled) is not None:
            cuts = list(itertools.accumulate((len(self._encoded(each)) for each in stretches), initial=0))
            self._spelled = encoded.join(spelled[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True))
        del self.text
        self._exact = self.style.with_line_ends(new).encode().join(stretches[::2])

    def data(self) -> bytes:
        body = self._encoded(self._exact) if self._spelled is None else self._spelled
        if self._decoded(body) != self._exact:
            raise _refusal(f"The file's encoding, {self._encoding}, cannot hold the new text exactly.")
        return self._mark + body

    def _decoded(self, body: bytes) -> bytes:
        return self._recoded(body, (self._encoding, self._errors), _UTF_8)

    def _encoded(self, text: bytes) -> bytes:
        return self._recoded(text, _UTF_8, (self._encoding, self._errors))

    def _recoded(self, data: bytes, old: tuple[str, str], new: tuple[str, str]) -> bytes:
        try:
            return data if self._encoding == "utf-8" else data.decode(*old).encode(*new)
        except (UnicodeError, RuntimeError):
            raise ToolError(f"The file is damaged {self._encoding}, so an edit could do more harm.") from None

    def _exact_offsets(self, offsets: list[int]) -> list[int]:
        """Convert offsets in `text` to offsets in the exact text. Each CRLF before an offset moves it on by one."""
        if len(self.text) == len(self._exact):
            return offsets
        found, at = [], 0
        for before, offset in itertools.pairwise([0, *offsets]):
            left = offset - before
            while left:
                at, left = at + left, self._exact.count(b"\r\n", at, at + left + 1)
            found.append(at)
        return found
