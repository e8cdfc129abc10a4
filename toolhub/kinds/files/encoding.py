"""Names the encoding of a file's bytes."""

import codecs
import itertools
import unicodedata
from typing import NamedTuple

from toolhub.contracts import ToolError

#: With a NUL in it, a file is one of these or binary.
_WIDE = ("utf-16-le", "utf-16-be")
_USUAL = ("gb18030", "big5hkscs", "cp932", "cp1252")
_OTHERS = (
    *("cp949", "euc_jis_2004", "cp874", "cp866", "koi8-r", "koi8-u", "iso8859-2", "iso8859-5", "iso8859-7"),
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
)
_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")
MARKS = tuple("\ufeff".encode(encoding) for encoding in _MARKED)
_SAMPLE_LINES = 200


class NotText(ToolError):
    """A file that cannot be read as text. `reason` is a word or two for a list of such files."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class Encoding(NamedTuple):
    name: str = "utf-8"
    byte_order_mark: bytes = b""
    #: Another encoding that fits the bytes as well, and reads them differently.
    rival: str = ""

    @property
    def is_wide(self) -> bool:
        """In all others, the bytes of CR and LF mean nothing else."""
        return self.name.startswith(("utf-16", "utf-32"))

    @property
    def doubt(self) -> str:
        return self.rival and f"The file's encoding cannot be told: it is read as {self.name}, but may be {self.rival}."


UTF_8 = Encoding()


def encoding_of(data: bytes) -> Encoding:
    """The encoding of a file that begins with these bytes."""
    for mark, name in zip(MARKS, _MARKED, strict=True):
        if data.startswith(mark):
            return Encoding(name, mark)
    if found := _detect(data, _WIDE) if b"\0" in data else encoding_without_mark(data):
        return found
    raise NotText("This is a binary file, so it has no lines of text.", "binary")


def encoding_without_mark(data: bytes) -> Encoding | None:
    """For any stretch of a file that is not UTF-16. UTF-8 with a few damaged bytes is still UTF-8."""
    if data.isascii():
        return UTF_8
    text = codecs.utf_8_decode(data, "replace", False)[0]
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore")) if "\ufffd" in text else 0
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    # A last byte that is not yet a character may as well be a whole one in Windows-1252.
    if damaged * 6 <= beyond_ascii and not text.isascii():
        return UTF_8
    # Plain lines drown the evidence, and colour codes look binary.
    telling = itertools.filterfalse(bytes.isascii, data.splitlines(keepends=True))
    return _detect(b"".join(itertools.islice(telling, _SAMPLE_LINES)).replace(b"\x1b", b" "), _USUAL + _OTHERS)


def spellings(text: str) -> list[str]:
    """The text as given, then composed and decomposed: an accent looks the same either way."""
    return list(dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]))


def _detect(sample: bytes, candidates: tuple[str, ...]) -> Encoding | None:
    import chardet

    sample = sample[: chardet.DEFAULT_MAX_BYTES + 1]
    ranked = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=candidates, no_match_encoding=None, compat_names=False
    )
    scores = {each["encoding"]: each["confidence"] for each in ranked if each["encoding"]}
    if not scores:
        return None
    # A short text fits many code pages about equally, so a rarer one has to win clearly.
    best = max(scores, key=lambda name: 2 * scores[name] + 0.02 if name in _USUAL else scores[name])
    text = sample.decode(best, "replace")
    rivals = (name for name in scores if scores[name] > scores[best] and sample.decode(name, "replace") != text)
    return Encoding(best, rival=next(rivals, ""))
