"""Spells formatting that carries meaning as plain text, in the same way for every kind of document."""

import re
from collections.abc import Iterable, Iterator, Sequence

#: Unicode keeps this code for a program's own use. It marks a clause number such as the 01 of "1.01".
TWO_DIGITS = "\ufdd0"
_SIGNS = "0123456789+-−–=()"
_RAISED = str.maketrans(_SIGNS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")
_LOWERED = str.maketrans(_SIGNS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")
_SHIFTED_ENDINGS = (*_SIGNS.translate(_RAISED), *_SIGNS.translate(_LOWERED), "</sup>", "</sub>")
#: These mean the same on the line, where a search finds them.
_SAME_WHEN_FLAT = re.compile(r"st|nd|rd|th|[\s®™©°*†‡,.]*")
SYMBOL_FONTS = ("Symbol", "Webdings", "Wingdings", "Wingdings 2", "Wingdings 3")
#: Office programs store a symbol font's characters here, or under their plain byte values.
_PRIVATE_USE = range(0xF020, 0xF100)


def shifted(text: str, shift: float) -> str:
    """Spell text that is raised (a positive shift) or lowered: in Unicode if it is a number, and otherwise in tags."""
    if not shift or _SAME_WHEN_FLAT.fullmatch(text):
        return text
    if not text.strip(f"{_SIGNS}, "):
        return text.translate(_RAISED if shift > 0 else _LOWERED)
    tag = "sup" if shift > 0 else "sub"
    return _wrapped(text, f"<{tag}>", f"</{tag}>")


def padded(line: str) -> str:
    """Give two digits to each number that follows the mark TWO_DIGITS."""
    return re.sub(rf"{TWO_DIGITS}(\d*)", lambda match: match[1] and match[1].zfill(2), line)


def ends_shifted(text: str) -> bool:
    return text.endswith(_SHIFTED_ENDINGS)


def struck(text: str) -> str:
    return _wrapped(text, "~~", "~~")


def in_font(text: str, font: str | None, *, private_use_only: bool = False) -> str:
    """Return the characters that a font shows for this text. In the font Symbol, "m" is "μ"."""
    if font not in SYMBOL_FONTS:
        return text
    from mammoth.docx.dingbats import dingbats

    def shown(code: int) -> int:
        if code in _PRIVATE_USE:
            return dingbats.get((font, code & 0xFF), code)
        return code if private_use_only else dingbats.get((font, code), code)

    return "".join(chr(shown(ord(each))) for each in text)


def comment(author: str | None, text: str) -> str:
    return labelled(f"Comment by {author}" if author else "Comment", text)


def labelled(label: str, text: str) -> str:
    """Set text apart from the document's body, as in "[Footer: Draft]"."""
    return " ".join(f"[{label}: {text.strip()}]".split())


def unsaved_formula(formula: str) -> str:
    return labelled("Formula without a saved value", f"={formula}")


def table(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield a Markdown table, whose header is its first row. Empty rows are skipped."""
    for number, row in enumerate(filter(any, rows)):
        yield "| " + " | ".join([cell.replace("|", "\\|") for cell in row]) + " |"
        if not number:
            yield "|" + " --- |" * len(row)


def _wrapped(text: str, opening: str, closing: str) -> str:
    return text.replace(core, f"{opening}{core}{closing}", 1) if (core := text.strip()) else text
