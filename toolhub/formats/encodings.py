"""The one way from bytes to text. Valid Unicode is recognised as such, and chardet guesses the rest."""

import codecs
import io
import itertools
import re
import unicodedata
from typing import NamedTuple

from toolhub.contracts import ToolError

_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")
MARKS = tuple("\ufeff".encode(encoding) for encoding in _MARKED)
#: A file that holds a NUL byte is in one of these encodings, or is binary.
_WIDE = ("utf-16-le", "utf-16-be")
#: These encodings write other scripts in ASCII bytes, after an escape sequence.
_SHIFTING = ("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext")
_SHIFT = b"\x1b$"
_USUAL = ("gb18030", "big5hkscs", "cp932", "cp1252")
_CODE_PAGES = (
    *_USUAL,
    *("cp949", "euc_jis_2004", "cp874", "cp866", "koi8-r", "koi8-u", "iso8859-2", "iso8859-5", "iso8859-7"),
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
)
_ASCII = bytes(range(128))
_SAMPLE_LINES = 200
#: The sample is longer than chardet reads, which tells it that the sample may end inside a character.
_SAMPLE_BYTES = 250_000
#: chardet takes colour codes for binary data, and Windows's euro signs for proof against Big5 and GBK.
_MISLEADING = re.compile(rb"\x1b|\xa3\xe1|\x80|([\x81-\xfe][@-\xfe])")
#: Two small accented letters inside a word, as in "Größe".
_ACCENT_PAIR = re.compile(rb"(?<=[A-Za-z])[\xdf-\xfe]{2}(?=[a-z])")
#: Below either of these thresholds chardet is often wrong, however clear its choice is.
_ENOUGH_BYTES = 9
_ENOUGH_CONFIDENCE = 0.02
#: Short text in these languages is also valid Windows-1252, and chardet cannot tell the two apart.
_LATIN_ALPHABETS = (
    ("cp1254", "çğıİöşüâîû"),  # Turkish
    ("cp1257", "ąčęėįšųūž"),  # Lithuanian
    ("cp1257", "āčēģīķļņšūž"),  # Latvian
    ("cp1257", "äõöüšž"),  # Estonian
    ("cp1250", "ąćęłńóśźż"),  # Polish
    ("cp1250", "áčďéěíňóřšťúůýž"),  # Czech
    ("cp1250", "áéíóöőúüű"),  # Hungarian
    ("cp1250", "ăâîşţ"),  # Romanian
    ("cp1250", "čćđšž"),  # Croatian and Slovene
)
#: These spellings are rare in Western languages, and are what the alphabets above turn into, as "ačiū" into "aèiû".
_NOT_WESTERN = re.compile(
    r"[ðþý]|è[aeiou]|[a-z][àì][a-z]|[a-z][âî]\b|[b-df-hj-np-tv-z][ïë]|[cfhjkq-svz]î|ç[b-df-hj-np-tv-z]|[a-z][³¹¿£¥][a-z]",
    re.IGNORECASE,
)
#: These French, Dutch and Danish spellings are rare in those alphabets, which chardet may prefer for a single word.
_SURELY_WESTERN = re.compile(r"aï(?=[cfnqsv])|[ao]î(?=[cnt])|[ao]ë|(?<=[BDFJ-NSTbdfj-nrst])ø(?=[bdgjlmrv])|(?<=[a-z])é")


class NotText(ToolError):
    """A file that cannot be read as text. `reason` is a word or two for a list of such files."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def damaged_escape() -> NotText:
    """Return the error for a bad escape, at which Python's ISO-2022-JP-2 codec raises RuntimeError whatever its
    `errors`.
    """
    return NotText("The file is damaged ISO-2022-JP, so it is not read as text.", "unreadable")


class Encoding(NamedTuple):
    name: str = "utf-8"
    byte_order_mark: bytes = b""
    #: This is True when the bytes are too few to be sure.
    guessed: bool = False
    #: Another encoding that fits the bytes as well, and reads them differently.
    rival: str = ""
    #: For a stateful encoding, the decoder's state after the bytes that have been read.
    state: int | None = None
    #: This is True for a guess that reads as ordinary Western text, which is far likelier than its rival.
    is_likely: bool = False

    @property
    def is_wide(self) -> bool:
        """Tell whether this is UTF-16 or UTF-32. In all other encodings, the bytes of CR and LF mean nothing else."""
        return self.name.startswith(("utf-16", "utf-32"))

    @property
    def shifts(self) -> bool:
        """Tell whether the meaning of a byte depends on the last escape before it."""
        return self.name.startswith("iso2022")

    @property
    def is_skippable(self) -> bool:
        """Tell whether lines can be counted and skipped without being decoded."""
        return not (self.is_wide or self.shifts)

    @property
    def doubt(self) -> str:
        """Return what a reply says of a guess."""
        other = self.rival or "another, so letters beyond ASCII may be wrong"
        return f"The file's encoding cannot be told: it is read as {self.name}, but may be {other}." * self.guessed


UTF_8 = Encoding()


def encoding_of(data: bytes) -> Encoding:
    """Return the encoding of a file that begins with these bytes."""
    for mark, name in zip(MARKS, _MARKED, strict=True):
        if data.startswith(mark):
            return Encoding(name, mark)
    if found := _detected(data[:_SAMPLE_BYTES], _WIDE) if 0 in data else encoding_without_mark(data):
        return found
    cause = "NUL bytes" if 0 in data else "bytes that fit no encoding"
    raise NotText(f"This is a binary file: it holds {cause}, so it is not read as text.", "binary")


def encoding_without_mark(data: bytes) -> Encoding | None:
    """Return the encoding of any part of a file that is not UTF-16."""
    if is_ascii_text(data):
        return UTF_8
    if data.isascii():
        try:
            return _detected(data[data.find(_SHIFT) :], (*_SHIFTING, "utf-8")) or UTF_8
        except RuntimeError:
            raise damaged_escape() from None
    if _is_utf8(data):
        return UTF_8
    found = _detected(_sample(data), _CODE_PAGES)
    # chardet has one name for all of Big5. Windows's variant has a euro sign, and other punctuation than Hong Kong's.
    if found and found.name == "big5hkscs" and "\ufffd" not in data.decode("cp950", "replace")[:-1]:
        return found._replace(name="cp950")
    return found


def is_ascii_text(data: bytes) -> bool:
    """Tell whether the bytes are plain ASCII, and so say nothing about a file's encoding."""
    return data.isascii() and not (0x1B in data and _SHIFT in data)


def spellings(text: str) -> list[str]:
    """Return the text as given, then composed and decomposed, since an accent looks the same either way."""
    return list(dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]))


def _is_utf8(data: bytes) -> bool:
    """Tell whether the bytes are UTF-8. A few damaged ones, as in a log with cut lines, must not garble the rest."""
    text = codecs.utf_8_decode(data, "replace", False)[0]
    if "\ufffd" not in text:
        # A last byte that is not yet a character may as well be a whole one in Windows-1252.
        return not text.isascii()
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    return damaged * 6 <= len(text) - len(text.encode("ascii", "ignore"))


def _sample(data: bytes) -> bytes:
    """Return the lines that are not ASCII. chardet weighs only the first 16 KB, where plain text would drown the
    evidence.
    """
    lines = itertools.filterfalse(bytes.isascii, io.BytesIO(data))
    sample = b"".join(line[-len(line.lstrip(_ASCII)) - 200 :] for line in itertools.islice(lines, _SAMPLE_LINES))
    cleaned = _MISLEADING.sub(rb"\1", sample[:_SAMPLE_BYTES])
    return sample if cleaned.isascii() else cleaned


def _detected(sample: bytes, candidates: tuple[str, ...]) -> Encoding | None:
    import chardet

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
    rival = next(rivals, "")
    scant = len(sample.translate(None, _ASCII)) < _ENOUGH_BYTES or scores[best] < _ENOUGH_CONFIDENCE
    # Western text never has much to go by: its accents stand among plain letters, where other scripts come in runs.
    western = best == "cp1252" and not re.search(rb"[\xa1-\xfe]{2}", _ACCENT_PAIR.sub(b"", sample))
    guessed = bool(rival) or (scant and not western and best in _CODE_PAGES)
    if best == "cp1252" and not guessed and (latin_rival := _latin_rival(sample)):
        is_likely = not _NOT_WESTERN.search(text)
        if scant or not is_likely:
            return Encoding(best, guessed=True, rival=latin_rival, is_likely=is_likely)
    is_likely = guessed and best == "cp1252" and _SURELY_WESTERN.sub("", text).isascii()
    return Encoding(best, guessed=guessed, rival=rival, is_likely=is_likely)


def _latin_rival(sample: bytes) -> str:
    """Return a code page in which the bytes spell one language's letters, and differ from Windows-1252."""
    beyond_ascii = bytes(set(sample) - set(_ASCII))
    for name, alphabet in _LATIN_ALPHABETS:
        text = beyond_ascii.decode(name, "replace")
        letters = {each for each in text if each.isalpha()}
        differs = letters - set(beyond_ascii.decode("cp1252", "replace"))
        if differs and "\ufffd" not in text and letters <= set(alphabet + alphabet.upper()):
            return name
    return ""
