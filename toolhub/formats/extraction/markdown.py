"""Writes anydoc's model of a document as Markdown.

anydoc's own Markdown has escapes and emphasis marks, which would hide a phrase from a search.
"""

import itertools
from collections.abc import Iterator

import anydoc

from toolhub.formats.extraction import notation
from toolhub.formats.extraction.omissions import Omissions

_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl")),
    *((10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)


class Markdown:
    def __init__(self, document: anydoc.Document, omissions: Omissions, *, is_slides: bool) -> None:
        self._document = document
        self._omissions = omissions
        # anydoc gives a slide's notes as a quotation.
        self._quote_mark = "> [Speaker notes] " if is_slides else "> "
        self._note_marks: dict[str | None, str] = {}

    def lines(self) -> Iterator[str]:
        yield from map(notation.padded, self._blocks(self._document.blocks))
        order = {note_id: number for number, note_id in enumerate(self._note_marks)}
        for note in sorted(self._document.notes, key=lambda note: order.get(note.id, len(order))):
            if text := " ".join(self._blocks(note.blocks)):
                yield f"{self._note_mark(note.id)}: {notation.padded(text)}"

    def _blocks(self, blocks: list[anydoc.Block]) -> Iterator[str]:
        for block in blocks:
            match block.kind:
                case "paragraph":
                    yield from filter(None, map(str.strip, self._inlines(block.content or []).split("\n")))
                case "heading":
                    yield "#" * min(block.level or 1, 6) + " " + " ".join(self._inlines(block.content or []).split())
                case "list" if block.list:
                    yield from self._list(block.list)
                case "table" if block.table:
                    yield from self._table(block.table)
                case "block_quote":
                    yield from (self._quote_mark + line for line in self._blocks(block.blocks or []))
                case "code_block":
                    yield from ("```", *(block.text or "").splitlines(), "```")
                case "math":
                    yield f"$${block.text}$$"

    def _list(self, items: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(items.items, items.start):
            first, *others = list(self._blocks(item.blocks)) or [""]
            yield f"{item.marker_label or _marker(items.marker, number)} {first}"
            yield from (f"  {line}" for line in others)

    def _table(self, table: anydoc.Table) -> Iterator[str]:
        """Yield a table. A cell that is merged downwards is repeated, so that each row can be read alone."""
        rows: list[list[str]] = []
        for slots in table.grid:
            rows.append(row := [])
            for column, slot in enumerate(slots):
                if cell := slot.cell:
                    row.append(" ".join(filter(None, self._blocks(cell.blocks))))
                else:
                    row.append(rows[slot.origin_row or 0][column] if slot.origin_col == column else "")
        width = max(map(len, rows), default=0)
        yield from notation.table(row + [""] * (width - len(row)) for row in rows)
        yield ""

    def _inlines(self, inlines: list[anydoc.Inline]) -> str:
        groups = itertools.groupby(inlines, lambda each: bool(each.style and each.style.strike))
        texts = ((is_struck, "".join(map(self._inline, group))) for is_struck, group in groups)
        return "".join(notation.struck(text) if is_struck else text for is_struck, text in texts)

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                text, target = self._inlines(inline.content or []), inline.target
                return (
                    f"[{text}]({target.value})" if target and target.kind != "anchor" and target.value != text else text
                )
            case "image":
                self._omissions.add("pictures")
                return notation.labelled("Picture", inline.alt) if inline.alt else "[Picture]"
            case "note_ref":
                return self._note_mark(inline.note_id)
            case "line_break":
                return "\n"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return "☒ " if inline.checked else "☐ "
        return inline.text or ""

    def _note_mark(self, note_id: str | None) -> str:
        return self._note_marks.setdefault(note_id, f"[^{len(self._note_marks) + 1}]")


def _marker(family: str, number: int) -> str:
    if family == "bullet":
        return "-"
    label = str(number)
    if family.endswith("alpha") and 0 < number < 1000:
        label = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif family.endswith("roman") and 0 < number < 4000:
        label = ""
        for value, letters in _ROMAN:
            count, number = divmod(number, value)
            label += letters * count
    return f"{label.upper() if family.startswith('upper') else label}."
