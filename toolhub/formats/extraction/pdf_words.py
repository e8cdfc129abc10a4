"""Finds the words of a PDF page and their places, with raised and lowered characters spelled as such."""

import ctypes
import functools
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from pypdfium2 import raw

from toolhub.formats.extraction import notation
from toolhub.formats.extraction.pdf_layout import Word, shift_of

#: PDFium writes this in place of a hyphen and the line break after it.
_BREAK = "\ufffe"
_WORD = re.compile(r"[^\s\0]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PRIVATE_USE = re.compile("[\uf020-\uf0ff]")
_SYMBOL_FONT = re.compile(r"(Symbol|Webdings|Wingdings)[ -]?([23])?")
_VERTICAL_SAMPLE = 50
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
#: One in this many words is checked for characters that the font does not name.
_SAMPLE_STEP = 5
_GARBLED_SHARE = 0.2


class WordReader:
    def __init__(self, text_page: Any) -> None:
        # The object is kept, since pypdfium2 frees the page's text when it is collected.
        self._page, count = text_page, text_page.count_chars()
        self._text: str = text_page.get_text_range() if count > 0 else ""
        if len(self._text) != count:
            # Each character must stand at the index by which PDFium knows it.
            self._text = "".join(chr(min(raw.FPDFText_GetUnicode(self._page, n), 0x10FFFF)) for n in range(count))
        self._text = self._text.replace("\x02", _BREAK)
        self._spans = [match.span() for match in _WORD.finditer(self._text)]
        self._box, self._x, self._y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
        sample = [start for start, _ in self._spans[::_SAMPLE_STEP]]
        self.is_garbled = sum(raw.FPDFText_HasUnicodeMapError(self._page, n) for n in sample) > _GARBLED_SHARE * len(
            sample
        )
        turns = [round(raw.FPDFText_GetCharAngle(self._page, n) / (math.pi / 2)) % 4 for n in sample]
        #: Most of the text is turned clockwise by this many right angles.
        self._turns = max(range(4), key=turns.count)
        if not self._turns and self._is_vertical():
            self._turns = 1

    def words(self) -> Iterator[Word]:
        """Yield the words in the order in which the page draws them."""
        for start, end in self._spans:
            # PDFium gives one rectangle for the characters that were drawn together, which need no closer look.
            is_whole = end - start == 1 or raw.FPDFText_CountRects(self._page, start, end - start) == 1
            for word in (
                [self._word(start, end)] if is_whole or _BREAK in self._text[start:end] else self._split(start, end)
            ):
                if not word.text.isascii():
                    word.text = word.text.translate(_LIGATURES)
                    if _SURROGATE.search(word.text):
                        word.text = word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
                yield word

    def _word(self, start: int, end: int) -> Word:
        word, text = self._character(start), self._text[start:end]
        # A word that is broken over two lines has the place of its first part.
        last = self._character(start + text.index(_BREAK) if _BREAK in text else end - 1)
        word.left, word.right = min(word.left, last.left), max(word.right, last.right)
        word.text = text if text.isascii() else self._with_symbols(text, start)
        if _BREAK in text:
            word.text = self._unbroken(word.text)
        return word

    def _split(self, start: int, end: int) -> Iterator[Word]:
        """Spell raised and lowered characters, and part those that PDFium has joined although they stand apart."""
        groups: list[list[Word]] = []
        for index in range(start, end):
            character = self._character(index)
            character.text = character.text if character.text.isascii() else self._with_symbols(character.text, index)
            if groups and _are_together(groups[-1][-1], character):
                groups[-1].append(character)
            else:
                groups.append([character])
        for group in groups:
            base = max(group, key=lambda each: each.height)
            runs = itertools.groupby(group, functools.partial(shift_of, base=base))
            text = "".join(notation.shifted("".join(each.text for each in run), shift) for shift, run in runs)
            left, right = min(each.left for each in group), max(each.right for each in group)
            yield Word(text, left, right, base.baseline, base.height)

    def _is_vertical(self) -> bool:
        """Tell whether upright characters run down the page, as they may in Chinese and Japanese."""
        starts = [start for start, end in self._spans if end - start > 1 and not self._text[start].isascii()]
        pairs = [(self._character(start), self._character(start + 1)) for start in starts[:_VERTICAL_SAMPLE]]
        descents = sum(one.baseline - other.baseline > abs(one.left - other.left) for one, other in pairs)
        return descents > max(len(pairs), min(len(self._spans) / 4, _VERTICAL_SAMPLE)) / 2

    def _with_symbols(self, text: str, start: int) -> str:
        """Replace the private characters under which Office programs export Symbol and Wingdings."""

        def shown(match: re.Match[str]) -> str:
            name = ctypes.create_string_buffer(256)
            raw.FPDFText_GetFontInfo(self._page, start + match.start(), name, len(name), None)
            font = _SYMBOL_FONT.search(name.value.decode(errors="replace"))
            return notation.in_font(match[0], font and " ".join(filter(None, font.groups())))

        return _PRIVATE_USE.sub(shown, text)

    def _unbroken(self, text: str) -> str:
        """Join a broken word. It keeps its hyphen if it looks like a code, or the rest of the page suggests one."""
        hyphenated, (before, _, after) = text.replace(_BREAK, "-"), text.partition(_BREAK)
        joined = text.replace(_BREAK, "")
        if not (before[-1:].islower() and after[:1].islower()) or hyphenated.rstrip(".,") in self._text:
            return hyphenated
        is_compound = len(before) > 3 and len(after) > 4 and f" {before} " in self._text
        return hyphenated if is_compound and joined.rstrip(".,") not in self._text else joined

    def _character(self, index: int) -> Word:
        """Return a character with its place on the page, turned so that the text is upright."""
        box, text = self._box, self._text[index]
        raw.FPDFText_GetLooseCharBox(self._page, index, box)
        raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        match self._turns:
            case 0:
                return Word(text, box.left, box.right, self._y.value, box.top - box.bottom)
            case 1:
                return Word(text, -box.top, -box.bottom, self._x.value, box.right - box.left)
            case 2:
                return Word(text, -box.right, -box.left, -self._y.value, box.top - box.bottom)
        return Word(text, box.bottom, box.top, -self._x.value, box.right - box.left)


def _are_together(one: Word, other: Word) -> bool:
    height = max(one.height, other.height)
    return not height or (abs(one.baseline - other.baseline) < 0.7 * height and other.left - one.right < height)
