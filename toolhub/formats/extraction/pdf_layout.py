"""Arranges the words of a PDF page as lines, headings and tables.

Text keeps the order in which the page draws it, so columns of prose are not interleaved. Distances are measured in
heights of the text.
"""

import bisect
import itertools
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from toolhub.formats.extraction import notation

_CELL_GAP = 0.9
_ROW_GAP = 3.5
_HEADING_HEIGHT = 1.3
#: A line with more words than this in one stretch is prose.
_PROSE_WORDS = 6
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
#: Chinese and Japanese have no spaces, but PDFium puts them between characters that are drawn singly.
_UNSPACED = re.compile("[\u3001-\u30ff\u3400-\u9fff\uff01-\uffef]")
_ROW_END = re.compile(r" \|(  \|)*$")
_LIST_MARK = re.compile(r"[^\w\s#%$€£]|\(?\w{1,2}[.)]|\d+(\.\d+)+\.|\.\d|\[\d+]")


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


@dataclass(slots=True)
class Word:
    text: str
    left: float
    right: float
    baseline: float
    height: float


@dataclass(slots=True)
class _Cell:
    text: str
    left: float
    right: float


@dataclass(slots=True)
class _Line:
    words: list[Word]
    baseline: float
    height: float


_Row = tuple[_Line, list[_Cell]]


def shift_of(word: Word, base: "Word | _Line") -> int:
    """Return 1 if a word is raised above the line of other text, -1 if it is lowered, and otherwise 0."""
    rise = (word.baseline - base.baseline) / (base.height or 1)
    if word.height > 0.9 * base.height or abs(rise) > 0.7:
        return 0
    return 1 if rise > 0.15 else -1 if rise < -0.06 else 0


def laid_out(words: list[Word], notes: list[Word], strokes: list[Box]) -> Iterator[str]:
    """Yield a page's Markdown. Notes are form fields and comments, each of which joins the line that it is beside."""
    lines = _in_reading_order(_with_rows_joined(_lines(words)))
    strokes = sorted(strokes, key=_middle)
    for line in lines if strokes else ():
        _strike(line, strokes)
    for note in notes:
        _place(note, lines)
    body_height = statistics.median(word.height for word in words) if words else 0
    for block in _blocks([(line, _cells(line)) for line in lines]):
        if sum(len(cells) > 1 for _, cells in block) > 1:
            grid = _grid([cells for _, cells in block])
            columns = [list(filter(None, column)) for column in zip(*grid, strict=True)]
            yield from itertools.chain(*columns) if _are_prose(columns) else _table(grid)
            yield ""
            continue
        for line, cells in block:
            is_heading = 0 < _HEADING_HEIGHT * body_height < min(word.height for word in line.words)
            yield "## " * is_heading + " ".join(cell.text for cell in cells)


def _lines(words: list[Word]) -> list[_Line]:
    lines: list[_Line] = []
    for word in words:
        if lines and _is_on(line := lines[-1], word):
            line.words.append(word)
            if word.height > line.height:
                line.baseline, line.height = word.baseline, word.height
        else:
            lines.append(_Line([word], word.baseline, word.height))
    # A footnote's mark or a symbol is often drawn after the rest of its line.
    for line in lines:
        if not _RIGHT_TO_LEFT.search("".join([word.text for word in line.words])):
            line.words.sort(key=lambda word: word.left)
    return lines


def _is_on(line: _Line, word: Word) -> bool:
    """Tell whether a word continues a line. One that goes back to the left must be on the same baseline, or small."""
    first = line.words[0]
    if word.right < line.words[-1].left and word.height > 0.9 * first.height:
        return abs(word.baseline - first.baseline) < 0.3 * first.height
    return abs(word.baseline - line.baseline) < 0.55 * max(word.height, line.height)


def _with_rows_joined(lines: list[_Line]) -> list[_Line]:
    """Join short lines on one baseline, since some programs draw a table by cells or by columns."""
    is_long = [len(line.words) > _PROSE_WORDS and not _has_gap(line) for line in lines]
    joined: list[_Line] = []
    rows: dict[int, _Line] = {}
    for index, line in enumerate(lines):
        beside = (each for each in (index - 1, index, index + 1) if 0 <= each < len(lines) and is_long[each])
        is_prose = any(abs(lines[each].words[0].left - line.words[0].left) < 3 * line.height for each in beside)
        if is_prose or (row := rows.setdefault(round(line.baseline), line)) is line:
            joined.append(line)
        else:
            row.words = row.words + line.words if row.words[0].left < line.words[0].left else line.words + row.words
    return joined


def _in_reading_order(lines: list[_Line]) -> list[_Line]:
    """Move text that is drawn late, as titles often are, ahead of the text that stands below it."""
    placed: list[tuple[_Line, _Cell]] = []
    index = 0
    for line in lines:
        extent = _Cell("", min(word.left for word in line.words), max(word.right for word in line.words))
        if index and line.baseline > placed[index - 1][0].baseline + line.height / 2:
            below = (
                n for n, (each, its) in enumerate(placed) if each.baseline < line.baseline and _gap(its, extent) < 0
            )
            index = next(below, len(placed))
        else:
            while index < len(placed) and placed[index][0].baseline > line.baseline:
                index += 1
        placed.insert(index, (line, extent))
        index += 1
    return [line for line, _ in placed]


def _has_gap(line: _Line) -> bool:
    return any(_gap(before, word) > _CELL_GAP * line.height for before, word in itertools.pairwise(line.words))


def _gap(one: Word | _Cell, other: Word | _Cell) -> float:
    """Return the distance between two stretches, which is negative if they overlap."""
    return other.left - one.right if other.left >= one.left else one.left - other.right


def _middle(stroke: Box) -> float:
    return (stroke.bottom + stroke.top) / 2


def _strike(line: _Line, strokes: list[Box]) -> None:
    """Mark the words that a stroke crosses. One that reaches beyond the line is a rule, and does not count."""
    low, high = (bisect.bisect(strokes, line.baseline + share * line.height, key=_middle) for share in (0.12, 0.45))
    left, right = line.words[0].left - line.height / 2, line.words[-1].right + line.height / 2
    if crossing := [each for each in strokes[low:high] if left <= each.left and each.right <= right]:
        for word in line.words:
            if any(each.left < (word.left + word.right) / 2 < each.right for each in crossing):
                word.text = notation.struck(word.text)


def _place(note: Word, lines: list[_Line]) -> None:
    bottom, top = note.baseline, note.baseline + note.height
    beside = [line for line in lines if bottom - 2 <= line.baseline <= top]
    if line := min(beside, key=lambda each: min(_gap(word, note) for word in each.words), default=None):
        note.baseline, note.height = line.baseline, line.height
        line.words.insert(sum(word.left < note.left for word in line.words), note)
    else:
        note.height = 0
        below = next((index for index, line in enumerate(lines) if line.baseline < bottom), len(lines))
        lines.insert(below, _Line([note], bottom, 0))


def _cells(line: _Line) -> list[_Cell]:
    """Split a line at its wide gaps."""
    groups: list[list[Word]] = []
    for before, word in zip([None, *line.words], line.words, strict=False):
        follows_list_mark = before is line.words[0] and _LIST_MARK.fullmatch(before.text)
        if before and _gap(before, word) <= (3 if follows_list_mark else _CELL_GAP) * line.height:
            groups[-1].append(word)
        else:
            groups.append([word])
    return [_Cell(_text(each), min(w.left for w in each), max(w.right for w in each)) for each in groups]


def _text(words: list[Word]) -> str:
    base = max(words, key=lambda word: word.height)
    text, before, was_shifted = "", None, False
    for word in words:
        shift = shift_of(word, base) if word.height < base.height else 0
        is_unspaced = _UNSPACED.match(word.text) and _UNSPACED.match(text[-1:])
        is_between_digits = word.text[:1].isdigit() and text[-1:].isdigit()
        least_space = (0.2 if is_between_digits else 0.75) if is_unspaced else 0.12 if shift or was_shifted else None
        is_attached = not before or (least_space and _gap(before, word) < least_space * base.height)
        text += ("" if is_attached else " ") + (notation.shifted(word.text, shift) if shift else word.text)
        before, was_shifted = word, bool(shift) or notation.ends_shifted(word.text)
    return text.replace("~~ ~~", " ")


def _blocks(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Group lines that may form a table. Every other line is a block of its own."""
    block: list[_Row] = []
    for index, (line, cells) in enumerate(rows):
        if block and not _continues(block, rows[index : index + 3]):
            yield block
            block = []
        if block or len(cells) > 1:
            block.append((line, cells))
        else:
            yield [(line, cells)]
    yield block


def _continues(block: list[_Row], coming: list[_Row]) -> bool:
    (line, cells), (above, _), header = coming[0], block[-1], block[0][1]
    if not -line.height < above.baseline - line.baseline < _ROW_GAP * max(line.height, above.height):
        return False
    if len(cells) > 1:
        return True
    # A remark that is indented between two full rows does not end the table.
    if cells[0].left > header[0].right and any(len(later) == len(header) for _, later in coming[1:2]):
        return True
    # Another lone cell must keep within one column, and be either indented or followed by more rows.
    is_narrow = sum(_gap(cells[0], each) < 0 for each in header) <= 1 and line.height < 1.1 * block[0][0].height
    return is_narrow and (cells[0].left > header[0].right or any(len(later) > 1 for _, later in coming))


def _grid(rows: list[list[_Cell]]) -> list[list[str]]:
    """Put cells in columns. The fullest rows decide where those are, since the others may have cells that span two."""
    columns: list[_Cell] = []
    for cell in (cell for cells in sorted(rows, key=len, reverse=True) for cell in cells):
        match [column for column in columns if _gap(column, cell) < 0]:
            case []:
                bisect.insort(columns, _Cell("", cell.left, cell.right), key=lambda column: column.left)
            case [column]:
                column.left, column.right = min(column.left, cell.left), max(column.right, cell.right)
    grid = [[""] * len(columns) for _ in rows]
    for texts, cells in zip(grid, rows, strict=True):
        for cell in cells:
            index = next((n for n, column in enumerate(columns) if _gap(column, cell) < 0), None)
            index = min(range(len(columns)), key=lambda n: _gap(columns[n], cell)) if index is None else index
            texts[index] = f"{texts[index]} {cell.text}".lstrip()
    # A heading at the left of its column may not overlap the numbers at the right.
    for index in reversed(range(len(columns) - 1)):
        if grid[0][index] and not grid[0][index + 1] and not any(texts[index] for texts in grid[1:]):
            for texts in grid:
                texts[index] += texts.pop(index + 1)
    return grid


def _table(grid: list[list[str]]) -> Iterator[str]:
    """Yield a table whose rows end at their last value, as Markdown allows, since forms have many empty columns."""
    header, rule, *rows = notation.table(grid)
    yield from (header, rule, *(_ROW_END.sub("", row) for row in rows))


def _are_prose(columns: list[list[str]]) -> bool:
    """Tell whether these are columns of running text, which the page draws a row at a time."""
    lines = list(itertools.chain(*columns))
    long_columns = [each for each in columns if len(each) > len(lines) / 10]
    is_wordy = all(statistics.median(line.count(" ") for line in each) >= 3 for each in long_columns)
    return is_wordy and len(long_columns) > 1 and sum(line[0].islower() for line in lines) > max(len(lines) / 3, 3)
