"""Shows replacements as a unified diff, at a cost that follows their size and not the file's."""

import bisect
import difflib
from collections.abc import Iterable, Iterator, Sequence

import stringzilla  # type: ignore[import-not-found]

_CONTEXT_LINES = 3
_MAX_COMPARED_LINES = 300
#: A whole file is compared line by line up to this many lines, not counting those that are the same at either end.
_MAX_COMPARED_IN_FILE = 2000
_MAX_WIDTH = 500
#: An approver sees a line whole up to this width. A longer one loses only stretches that do not change.
_WHOLE_WIDTH = 10_000
_Change = tuple[str, int, int, int, int]


def hunks(text: bytes, starts: list[int], length: int, new: bytes, *, whole: bool = False) -> Iterator[str]:
    """Yield the lines of a diff that puts `new` in place of `length` bytes at each of `starts`.

    Long lines are cut, unless the diff must show the `whole` change.
    """
    line, counted_to, growth = 1, 0, 0
    for begin, end, inside in _windows(text, starts, length):
        line, counted_to = line + stringzilla.count(text, b"\n", counted_to, begin), begin
        edges = zip([begin, *(start + length for start in inside)], [*inside, end], strict=True)
        before, after = _lines(text[begin:end]), _lines(new.join(text[a:b] for a, b in edges))
        yield f"@@ -{line},{len(before)} +{line + growth},{len(after)} @@"
        growth += len(after) - len(before)
        yield from _compared(before, after, whole=whole)


def between(old: bytes, new: bytes) -> Iterator[str]:
    """Yield the lines of a diff of two whole texts, with every change in full."""
    before, after = _lines(old), _lines(new)
    head = _alike_at_start(before, after)
    tail = _alike_at_start(before[head:][::-1], after[head:][::-1])
    start, kept_tail = max(0, head - _CONTEXT_LINES), max(0, tail - _CONTEXT_LINES)
    before, after = before[start : len(before) - kept_tail], after[start : len(after) - kept_tail]
    groups: Iterable[Sequence[_Change]] = [[("replace", 0, len(before), 0, len(after))]]
    if len(before) + len(after) <= _MAX_COMPARED_IN_FILE:
        groups = difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT_LINES)
    for group in groups:
        (_, a, _, c, _), (_, _, b, _, d) = group[0], group[-1]
        yield f"@@ -{start + a + (b > a)},{b - a} +{start + c + (d > c)},{d - c} @@"
        yield from _signed(before, after, group, whole=True)


def _windows(text: bytes, starts: list[int], length: int) -> Iterator[tuple[int, int, list[int]]]:
    """Yield stretches of whole lines around the replacements, joined where they touch."""
    begin, end, inside = 0, 0, list[int]()
    for start in starts:
        # Finding a long line's ends again for each match in it would take quadratic time.
        if inside and text.find(b"\n", inside[-1], start + length) < 0:
            inside.append(start)
            continue
        low, high = _lines_around(text, start, start + length)
        if inside and low > end:
            yield begin, end, inside
            inside = []
        begin, end = begin if inside else low, high
        inside.append(start)
    yield begin, end, inside


def _lines_around(text: bytes, start: int, end: int) -> tuple[int, int]:
    start += 1
    for _ in range(_CONTEXT_LINES + 1):
        start = text.rfind(b"\n", 0, max(start - 1, 0)) + 1
        end = text.find(b"\n", end) + 1 or len(text)
    return start, end


def _lines(text: bytes) -> list[str]:
    return text.decode(errors="replace").removesuffix("\n").split("\n") if text else []


def _compared(before: list[str], after: list[str], *, whole: bool) -> Iterator[str]:
    changes: Sequence[_Change] = [("replace", 0, len(before), 0, len(after))]
    if len(before) + len(after) <= _MAX_COMPARED_LINES:
        changes = difflib.SequenceMatcher(None, before, after).get_opcodes()
    return _signed(before, after, changes, whole=whole)


def _signed(before: list[str], after: list[str], changes: Sequence[_Change], *, whole: bool) -> Iterator[str]:
    for change, a, b, c, d in changes:
        if change == "equal":
            yield from (" " + _cut(line, _WHOLE_WIDTH if whole else _MAX_WIDTH) for line in before[a:b])
            continue
        removed, added = before[a:b], after[c:d]
        if whole and len(removed) == len(added):
            pairs = list(map(_around_change, removed, added))
            removed, added = [each[0] for each in pairs], [each[1] for each in pairs]
        for sign, lines in (("-", removed), ("+", added)):
            yield from (sign + (line if whole else _cut(line, _MAX_WIDTH)) for line in lines)


def _cut(line: str, width: int) -> str:
    return line[:width] + "…" * (len(line) > width)


def _around_change(old: str, new: str) -> tuple[str, str]:
    """Shorten two very long lines by most of what they share at their ends."""
    if max(len(old), len(new)) <= _WHOLE_WIDTH:
        return old, new
    head = _alike_at_start(old, new)
    tail = _alike_at_start(old[head:][::-1], new[head:][::-1])
    head, tail = max(0, head - _MAX_WIDTH), max(0, tail - _MAX_WIDTH)
    opening, ending = "…" * bool(head), "…" * bool(tail)
    return opening + old[head : len(old) - tail] + ending, opening + new[head : len(new) - tail] + ending


def _alike_at_start(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the lines or characters that two begin with. Halving compares them in C, and not one at a time."""
    return bisect.bisect(range(min(len(one), len(other))), False, key=lambda at: one[: at + 1] != other[: at + 1])
