"""Finds the lines of a text that hold a keyword. Every search uses this matcher."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import re2
import stringzilla  # type: ignore[import-not-found]

from toolhub.contracts import ToolError
from toolhub.formats.encodings import spellings
from toolhub.guards.fairness.pacing import paced

SHOWN_AROUND_MATCH = 200
#: A longer line is searched in overlapping stretches.
_MAX_LINE_BYTES = 8_000_000
_OVERLAP_BYTES = 16_000
_SMALL_LETTERS = bytes(range(256)).lower()
_BEYOND_A_LINE = re.compile(rb"\\Q.*?(?:\\E|$)|\\.|\(\?[imsU]*-[isU]*m")
#: Compiling keeps the interpreter's lock, and takes time in the square of an expression's repeats. These limits keep
#: it to about 50 ms. A Unicode class makes a large program at a cost that is only linear, so it is counted apart.
_MAX_OUTLINE_BYTES = 160 * 1024
_MAX_PROGRAM_BYTES = 768 * 1024
_MAX_UNICODE_CLASSES = 50
_ESCAPE = re.compile(rb"(?P<unicode_class>\\[pP](?:\{\^?\w*\}|\w))|\\.")
_Find = Callable[[bytes, bytes, int], int]


class Matcher:
    """Runs in time linear in the text. Literal text is compared under Unicode case folding."""

    def __init__(self, keyword: str, *, case_sensitive: bool, regex: bool) -> None:
        if "\n" in keyword or "\r" in keyword:
            raise ToolError("A search looks at one line at a time. Give a keyword without line breaks.")
        self._needle = keyword.encode(errors="replace")
        # If any spelling folds to ASCII, the composed one does.
        composed = unicodedata.normalize("NFC", keyword).encode(errors="replace")
        self._folded = None if case_sensitive or regex else stringzilla.utf8_uncased_fold(composed)
        self._find: _Find
        if regex:
            self._find = functools.partial(_find_expression, _compiled(self._needle, case_sensitive))
        else:
            self._find = stringzilla.find if case_sensitive else stringzilla.utf8_uncased_search
            if len(forms := [each.encode(errors="replace") for each in spellings(keyword)]) > 1:
                self._find = functools.partial(_find_any, self._find, forms)

    def occurs_in_ascii(self, lines: bytes) -> bool:
        # Search ASCII lines. Lower-casing is all the folding that they need, and is several times as fast.
        if self._folded:
            return bool(stringzilla.contains(stringzilla.translate(lines, _SMALL_LETTERS), self._folded))
        return self._find(lines, self._needle, 0) >= 0

    def hits(self, blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, str]]:
        """Yield the number of each matching line, and the part of it around its first match."""
        held, held_at, reported = b"", 1, 0
        for number, block in blocks:
            if held:
                # A block is searched only when the next has come, since that shows where its last line ends.
                end = block.find(b"\n") + 1
                if not end and len(held) < _MAX_LINE_BYTES:
                    held += block
                    continue
                for hit in self.hits_in(held + block[:end], held_at):
                    if hit[0] > reported:
                        reported = hit[0]
                        yield hit
                if end:
                    number, block = number + 1, block[end:]
                else:
                    block = held[-_OVERLAP_BYTES:].rpartition(b"\n")[2].decode(errors="ignore").encode() + block
            held, held_at = block, number
        yield from (hit for hit in self.hits_in(held, held_at) if hit[0] > reported)

    def hits_in(self, lines: bytes, number: int) -> Iterable[tuple[int, str]]:
        """Like `hits`, but for whole lines, of which the first has this number."""
        if self._folded and lines.isascii() and not self.occurs_in_ascii(lines):
            return ()
        return self._hits_from(at, lines, number) if (at := self._find(lines, self._needle, 0)) >= 0 else ()

    def _hits_from(self, at: int, lines: bytes, number: int) -> Iterator[tuple[int, str]]:
        start = 0
        while start < len(lines) and at >= 0:
            if at == len(lines) and lines.endswith(b"\n"):
                return
            number += lines.count(b"\n", start, at)
            end = lines.find(b"\n", at)
            end = len(lines) if end < 0 else end
            yield number, self._excerpt(lines, lines.rfind(b"\n", 0, at) + 1, at, end)
            number, start = number + 1, end + 1
            at = self._find(lines, self._needle, min(start, len(lines)))

    def _excerpt(self, lines: bytes, start: int, at: int, end: int) -> str:
        width = SHOWN_AROUND_MATCH + len(self._needle)
        before = lines[max(start, at - 4 * SHOWN_AROUND_MATCH - 8) : at].decode(errors="ignore")
        after = lines[at : min(end, at + 4 * width + 8)].decode(errors="ignore")
        if len(before) + len(after) <= SHOWN_AROUND_MATCH + width and end - start == len((before + after).encode()):
            return before + after
        head = "…" * (len(before) > SHOWN_AROUND_MATCH)
        return f"{head}{before[-SHOWN_AROUND_MATCH:]}{after[:width]}{'…' * (len(after) > width)}"


def _compiled(expression: bytes, case_sensitive: bool) -> Any:
    expression = b"(?m)" + _BEYOND_A_LINE.sub(_within_a_line, expression)
    outline = _ESCAPE.sub(lambda escape: rb"\d" if escape["unicode_class"] else escape[0], expression)
    if (
        sum(map(bool, _ESCAPE.findall(expression))) > _MAX_UNICODE_CLASSES
        or _is_larger(outline, case_sensitive, _MAX_OUTLINE_BYTES)
        or _is_larger(expression, case_sensitive, _MAX_PROGRAM_BYTES)
    ):
        raise ToolError(
            r"The regular expression is too large. Use * or + in place of counts such as {0,1000}, or fewer \p classes."
        )
    try:
        return _compile(expression, case_sensitive, re2.Options().max_mem)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")[:200]
        raise ToolError(
            f"The regular expression is not valid: {reason}. The syntax is RE2, without look-around or back-references."
        ) from None


def _is_larger(expression: bytes, case_sensitive: bool, max_bytes: int) -> bool:
    try:
        _compile(expression, case_sensitive, max_bytes)
    except re2.error as error:
        return bool(error.args[0].startswith(b"pattern too large"))
    return False


def _compile(expression: bytes, case_sensitive: bool, max_bytes: int) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_nl = options.never_capture = True
    options.case_sensitive = case_sensitive
    options.max_mem = max_bytes
    with paced():
        compiled = re2.compile(expression, options)
        # The library would keep the last 128 expressions of all tenants, each with up to 8 MB.
        re2.purge()
    return compiled


def _within_a_line(token: re.Match[bytes]) -> bytes:
    """Rewrite an anchor to match within a line. Many lines are searched at once, and their edges must not show."""
    if token[0] == rb"\C" or token[0].startswith(b"("):
        raise ToolError(r"A search looks at one line at a time, so an expression can hold neither \C nor (?-m).")
    return {rb"\A": b"^", rb"\z": b"$"}.get(token[0], token[0])


def _find_any(find: _Find, needles: list[bytes], text: bytes, _: bytes, start: int) -> int:
    return min((at for needle in needles if (at := find(text, needle, start)) >= 0), default=-1)


def _find_expression(expression: Any, text: bytes, _: bytes, start: int) -> int:
    match = expression.search(text, start)
    return int(match.start()) if match else -1
