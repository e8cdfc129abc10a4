"""Reads an XLSX workbook as one Markdown table for each sheet.

anydoc reads the cells and applies their number formats. It holds a sheet's whole rectangle in memory and refuses a
large one, so it is given only the visible cells that have a value, in batches, and they are put back in their columns.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import anydoc
from lxml import etree

from toolhub.formats.extraction import dates, notation, number_formats
from toolhub.formats.extraction.omissions import Omissions
from toolhub.formats.extraction.package import (
    Element,
    Package,
    attribute,
    is_on,
    local_name,
    paragraphs_text,
    relation_id,
    zipped,
)

#: This many cells take about half of the extractor's time, and mostly fill its limit on text.
MAX_CELLS = 1_200_000
_BATCH_CELLS = 150_000
_FIRST_CUSTOM_FORMAT = 164
_TRUE = ("1", "true")
#: These built-in formats are East Asian dates and times, which anydoc would show as day numbers.
_ASIAN_DATES = {str(each) for each in (*range(27, 37), *range(50, 59))}
_SHIFTS = {"superscript": 1, "subscript": -1}
#: Excel stores a control character, such as a carriage return, as `_x000D_`, and a literal underscore as `_x005F_`.
_CONTROL = re.compile(r"_x00(?:5F_|([01][0-9A-F])_ ?)")
#: In a header or footer, these choose a font, a colour or a section, or stand for the page number and the like.
_MARGIN_CODE = re.compile(r'&(?:"[^"]*"|K.{6}|\d+|[A-Z]|(&))')
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])|(?<=&)amp;")
#: anydoc rounds a number to this many digits. A longer whole number may be an id, so it keeps them all.
_DIGITS = 15
_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_WORKBOOK = f"""<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONS}"><workbookPr date1904="{{}}"/>
<sheets><sheet name="batch" sheetId="1" r:id="batch"/></sheets></workbook>"""
_LINK = f"""<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
<Relationship Id="batch" Type="{_RELATIONS}/{{}}" Target="{{}}"/></Relationships>"""


class _Font(NamedTuple):
    """What a font does to the meaning of a text."""

    symbols: str | None = None
    shift: int = 0
    is_struck: bool = False

    def spell(self, text: str) -> str:
        shown = notation.shifted(notation.in_font(text, self.symbols), self.shift)
        return notation.struck(shown) if self.is_struck else shown


@dataclass(slots=True)
class _Row:
    columns: list[int] = field(default_factory=list)
    fonts: dict[int, _Font] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)


def read_lines(package: Package, omissions: Omissions) -> Iterator[str]:
    main = package.main_part("xl/workbook.xml")
    parts, reader = {each.id: each.part for each in package.relations(main)}, _Reader(package, main, omissions)
    sheets = []
    for sheet in package.tree(main).iterfind("{*}sheets/{*}sheet"):
        name, part = sheet.get("name", ""), parts.get(relation_id(sheet) or "")
        if part and sheet.get("state", "visible") == "visible":
            sheets.append((name, part, list(reader.rows(part, name))))
        else:
            omissions.add("hidden sheets" if part else "damaged sheets", name)
    reader.read_batch()
    for name, part, rows in sheets:
        yield f"[Sheet {name}]"
        yield from notation.table(_grid(rows))
        yield from reader.margins.get(name, ())
        yield from _comments_and_drawings(package, part, name, omissions)


def format_numbers(numbers: list[tuple[float, str]], *, from_1904: bool) -> list[str]:
    """Return each number as a cell with its format code would show it."""
    styles = {code: style for style, code in enumerate(dict.fromkeys(code for _, code in numbers))}
    tree = etree.fromstring(f'<styleSheet xmlns="{_MAIN}"><numFmts/><cellXfs/></styleSheet>')
    for code, style in styles.items():
        etree.SubElement(tree[0], f"{{{_MAIN}}}numFmt", numFmtId=str(_FIRST_CUSTOM_FORMAT + style), formatCode=code)
        etree.SubElement(tree[1], f"{{{_MAIN}}}xf", numFmtId=str(_FIRST_CUSTOM_FORMAT + style))
    cells = "".join(f'<row><c s="{styles[code]}"><v>{number}</v></c></row>' for number, code in numbers)
    parts = {
        "workbook.xml": _WORKBOOK.format(int(from_1904)).encode(),
        "xl/styles.xml": etree.tostring(tree),
        "sheet.xml": f'<sheetData xmlns="{_MAIN}">{cells}</sheetData>'.encode(),
    }
    reader = _Reader(Package(zipped(parts)), "workbook.xml", Omissions())
    rows = list(reader.rows("sheet.xml", ""))
    reader.read_batch()
    return [row.texts[0] for row in rows]


class _Reader:
    def __init__(self, package: Package, main: str, omissions: Omissions) -> None:
        self._package = package
        self._omissions = omissions
        self._from_1904 = attribute(package.tree(main).find("{*}workbookPr"), "date1904") in _TRUE
        self._date_styles: dict[str | None, list[str]] = {}
        self._number_styles: set[str] = set()
        self._fonts: dict[str, _Font] = {}
        self._mixed_strings: set[str] = set()
        #: Each sheet's header and footer are here once its rows have been read.
        self.margins: dict[str, list[str]] = {}
        self._cells = self._batch_width = 0
        self._batch: list[tuple[_Row, bytes]] = []
        self._parts = {
            "_rels/.rels": _LINK.format("officeDocument", "xl/workbook.xml").encode(),
            "xl/_rels/workbook.xml.rels": _LINK.format("worksheet", "batch.xml").encode(),
            "xl/workbook.xml": _WORKBOOK.format(int(self._from_1904)).encode(),
        }
        for kind, prepare in (("styles", self._read_styles), ("sharedStrings", self._read_strings)):
            for part in package.related(main, kind) or filter(package.__contains__, [f"xl/{kind}.xml"]):
                prepare(package.tree(part))
                self._parts[f"xl/{kind}.xml"] = etree.tostring(package.tree(part), encoding="utf-8")

    def rows(self, part: str, name: str) -> Iterator[_Row]:
        """Yield a sheet's visible rows. They have their texts once their batch has been read."""
        hidden_columns: set[int] = set()
        tags = ("{*}col", "{*}row", "{*}headerFooter")
        for _, element in etree.iterparse(self._package.open(part), tag=tags, resolve_entities=False):
            if (tag := local_name(element)) == "headerFooter":
                self.margins[name] = list(dict.fromkeys(_margin_lines(element)))
                continue
            is_hidden = element.get("hidden") in _TRUE
            if tag == "col":
                first, last = (min(int(element.get(each, 0)), 16_384) for each in ("min", "max"))
                hidden_columns.update(range(first, last + 1) if is_hidden else ())
                continue
            if self._cells >= MAX_CELLS:
                self._omissions.add(f"the cells after the first {MAX_CELLS:,}", name)
                return
            if is_hidden:
                self._omissions.add("hidden rows", name)
            elif (row := self._packed(element, _Row(), hidden_columns, name)).columns:
                self._queue(row, etree.tostring(element, encoding="utf-8", with_tail=False))
                yield row
            element.clear()

    def read_batch(self) -> None:
        # anydoc trims empty rows and columns at the edges, so the batch stands between two full rows.
        edge = b"<row>%s</row>" % (b"<c><v>1</v></c>" * self._batch_width)
        rows = b"".join([edge, *(xml for _, xml in self._batch), edge])
        sheet = b'<worksheet xmlns="%s"><sheetData>%s</sheetData></worksheet>' % (_MAIN.encode(), rows)
        markdown = anydoc.to_markdown_bytes(zipped(self._parts | {"xl/batch.xml": sheet}), "xlsx")
        # The table begins with a header, a rule and perhaps the first edge, so its rows are counted from the end.
        lines = markdown.rstrip("\n").split("\n")[-1 - len(self._batch) : -1]
        for (row, _), line in zip(self._batch, lines, strict=True):
            row.texts = line[2:-2].split(" | ")[: len(row.columns)]
            if "\\" in line or "&" in line:
                row.texts = [_ESCAPE.sub(r"\1", each) for each in row.texts]
            if "x00" in line:
                row.texts = [_CONTROL.sub(lambda match: " " if match[1] else "_", each).strip() for each in row.texts]
        self._batch, self._batch_width = [], 0

    def _queue(self, row: _Row, xml: bytes) -> None:
        if len(self._batch) * max(self._batch_width, len(row.columns)) > _BATCH_CELLS:
            self.read_batch()
        self._batch.append((row, xml))
        self._batch_width = max(self._batch_width, len(row.columns))
        self._cells += len(row.columns)

    def _packed(self, element: Element, row: _Row, hidden_columns: set[int], name: str) -> _Row:
        """Leave only the cells to be shown in a row's XML, without gaps, and note their columns."""
        element.attrib.clear()
        column = 0
        for cell in list(element):
            reference = cell.attrib.pop("r", None)
            column = _column_number(reference.rstrip("0123456789")) if reference else column + 1
            if not len(cell) or column in hidden_columns:
                if len(cell):
                    self._omissions.add("hidden columns", name)
                element.remove(cell)
                continue
            row.columns.append(column)
            style = cell.get("s", "0")
            if style in self._fonts:
                row.fonts[column] = self._font_of(cell, self._fonts[style])
            first = cell[0]
            if style in self._date_styles or len(first.text or "") > _DIGITS or not str(first.tag).endswith("}v"):
                self._spell_cell(cell, style)
        return row

    def _font_of(self, cell: Element, font: _Font) -> _Font:
        """Return the font for a cell's whole text. Where its runs have their own, the cell's is only the first's."""
        is_mixed = cell.findtext("{*}v") in self._mixed_strings if cell.get("t") == "s" else any(map(_is_mixed, cell))
        return font._replace(symbols=None, shift=0) if is_mixed else font

    def _read_strings(self, tree: Element) -> None:
        _spell_runs(tree)
        if self._fonts:
            self._mixed_strings = {str(number) for number, each in enumerate(tree) if _is_mixed(each)}

    def _spell_cell(self, cell: Element, style: str) -> None:
        value, kind, text = cell.findtext("{*}v"), cell.get("t", "n"), None
        if kind == "inlineStr":
            _spell_runs(cell)
        elif value and kind == "n" and style in self._date_styles:
            text = dates.format_date(float(value), self._date_styles[style], from_1904=self._from_1904)
        elif value and kind == "n" and value.isdigit() and len(value) > _DIGITS and style not in self._number_styles:
            text = value
        elif (value is None or (not value and kind != "str")) and (formula := cell.findtext("{*}f")) is not None:
            text = notation.unsaved_formula(formula)
        if text is not None:
            cell.clear()
            cell.set("t", "str")
            etree.SubElement(cell, f"{{{_MAIN}}}v").text = text

    def _read_styles(self, tree: Element) -> None:
        codes = dates.BUILT_IN_FORMATS | {
            each.get("numFmtId", ""): each.get("formatCode", "") for each in tree.iterfind("{*}numFmts/{*}numFmt")
        }
        fonts = {str(number): _font(each) for number, each in enumerate(tree.iterfind("{*}fonts/*"))}
        number_formats.prepare(tree)
        for number, style in enumerate(tree.iterfind("{*}cellXfs/{*}xf")):
            if tokens := dates.date_tokens(codes.get(format_id := style.get("numFmtId", "0"), "")):
                self._date_styles[str(number)] = tokens
            elif format_id in _ASIAN_DATES and format_id not in codes:
                style.set("numFmtId", "22")
            if codes.get(format_id, format_id) not in ("0", "1", "General"):
                self._number_styles.add(str(number))
            if any(font := fonts.get(style.get("fontId", ""), _Font())):
                self._fonts[str(number)] = font


@functools.cache
def _column_number(letters: str) -> int:
    return functools.reduce(lambda number, letter: number * 26 + ord(letter) - ord("A") + 1, letters.upper(), 0)


def _spell_runs(tree: Element) -> None:
    for run in tree.iter("{*}r"):
        if (properties := run.find("{*}rPr")) is not None and (text := run.find("{*}t")) is not None:
            text.text = _font(properties).spell(text.text or "")


def _is_mixed(string: Element) -> bool:
    return string.find("{*}r/{*}rPr") is not None


def _font(properties: Element) -> _Font:
    name = attribute(next(properties.iterchildren("{*}name", "{*}rFont"), None), "val")
    shift = _SHIFTS.get(attribute(properties.find("{*}vertAlign"), "val") or "", 0)
    return _Font(name if name in notation.SYMBOL_FONTS else None, shift, is_on(properties.find("{*}strike")))


def _margin_lines(margins: Element) -> Iterator[str]:
    for each in margins:
        if (text := _MARGIN_CODE.sub(lambda match: match[1] or " ", each.text or "")).strip():
            yield notation.labelled("Header" if local_name(each).endswith("Header") else "Footer", text)


def _grid(rows: list[_Row]) -> Iterator[list[str]]:
    """Yield rows over the columns that hold anything."""
    columns = sorted({column for row in rows for column in row.columns})
    for row in rows:
        if row.columns == columns and not row.fonts:
            yield row.texts
            continue
        texts = dict(zip(row.columns, row.texts, strict=True))
        texts |= {column: font.spell(texts[column]) for column, font in row.fonts.items()}
        yield [texts.get(column, "") for column in columns]


def _comments_and_drawings(package: Package, part: str, name: str, omissions: Omissions) -> Iterator[str]:
    for _, kind, related in package.relations(part):
        if kind == "comments":
            authors = {str(n): each.text for n, each in enumerate(package.tree(related).iter("{*}author"))}
            for each in package.tree(related).iter("{*}comment"):
                text = "".join(piece.text or "" for piece in each.iter("{*}t"))
                yield f"{each.get('ref')}: {notation.comment(authors.get(each.get('authorId', '')), text)}"
        elif kind == "drawing":
            texts = map(paragraphs_text, package.tree(related).iter("{*}txBody"))
            yield from (notation.labelled("Text box", text) for text in texts if text)
            if package.relations(related):
                omissions.add("pictures and charts", name)
        elif kind in ("ctrlProp", "control", "oleObject", "package"):
            omissions.add("form controls and embedded objects", name)
