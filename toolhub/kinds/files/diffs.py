"""Shows replacements as a unified diff, at a cost that follows their size and not the file's."""

import difflib
from collections.abc import Iterator

import stringzilla  # type: ignore[import-not-found]

_CONTEXT_LINES = 3
_MAX_COMPARED_LINES = 300
_MAX_WIDTH = 500


def hunks(text: bytes, starts: list[int], length: int, new: bytes) -> Iterator[str]:
    """Yield the lines of a diff that puts `new` in place of `length` bytes at each of `starts`."""
    line, counted_to, growth = 1, 0, 0
    for begin, end, inside in _windows(text, starts, length):
        line, counted_to = line + stringzilla.count(text, b"\n", counted_to, begin), begin
        edges = zip([begin, *(start + length for start in inside)], [*inside, end], strict=True)
        before, after = _lines(text[begin:end]), _lines(new.join(text[a:b] for a, b in edges))
        yield f"@@ -{line},{len(before)} +{line + growth},{len(after)} @@"
        growth += len(after) - len(before)
        yield from _compared(before, after)


def _windows(text: bytes, starts: list[int], length: int) -> Iterator[tuple[int, int, list[int]]]:
    """Yield stretches of whole lines around the replacements, joined where they touch."""
    begin, end, inside = 0, 0, list[int]()
    for start in starts:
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


def _compared(before: list[str], after: list[str]) -> Iterator[str]:
    changes = [("replace", 0, len(before), 0, len(after))]
    if len(before) + len(after) <= _MAX_COMPARED_LINES:
        changes = list(difflib.SequenceMatcher(None, before, after).get_opcodes())
    for change, a, b, c, d in changes:
        yield from (_shown(" " if change == "equal" else "-", line) for line in before[a:b])
        yield from (_shown("+", line) for line in after[c:d] if change != "equal")


def _shown(sign: str, line: str) -> str:
    return sign + line[:_MAX_WIDTH] + "…" * (len(line) > _MAX_WIDTH)
