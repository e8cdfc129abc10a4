"""Names the encoding of a file's bytes."""

import codecs
import itertools
import unicodedata

from toolhub.contracts import ToolError

#: Among all that it knows, chardet takes a short Windows-1252 text for some other code page.
_CANDIDATES = ("utf-8", "utf-16-le", "utf-16-be", "gb18030", "big5", "cp932", "cp1252", "cp949")
_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")
MARKS = tuple("\ufeff".encode(encoding) for encoding in _MARKED)
_SAMPLE_LINES = 200


class NotText(ToolError):
    """A file that cannot be read as text. `reason` is a word or two for a list of such files."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def encoding_of(data: bytes) -> tuple[str, int]:
    """The encoding of a file that begins with these bytes, and the length of its byte order mark."""
    for mark, encoding in zip(MARKS, _MARKED, strict=True):
        if data.startswith(mark):
            return encoding, len(mark)
    if found := _detect(data) if b"\0" in data else encoding_without_mark(data):
        return found, 0
    raise NotText("This is a binary file, so it has no lines of text.", "binary")


def encoding_without_mark(data: bytes) -> str | None:
    """For any stretch of a file that is not UTF-16. UTF-8 with a few damaged bytes is still UTF-8."""
    if data.isascii():
        return "utf-8"
    text = codecs.utf_8_decode(data, "replace", False)[0]
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore")) if "\ufffd" in text else 0
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    # A last byte that is not yet a character may as well be a whole one in Windows-1252.
    if damaged * 6 <= beyond_ascii and not text.isascii():
        return "utf-8"
    # Plain lines drown the evidence, and colour codes look binary.
    telling = itertools.filterfalse(bytes.isascii, data.splitlines(keepends=True))
    return _detect(b"".join(itertools.islice(telling, _SAMPLE_LINES)).replace(b"\x1b", b" "))


def spellings(text: str) -> list[str]:
    """The text as given, then composed and decomposed: an accent looks the same either way."""
    return list(dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]))


def _detect(sample: bytes) -> str | None:
    import chardet

    return chardet.detect(sample, include_encodings=_CANDIDATES, compat_names=False)["encoding"]
