"""A program that prints the text of the document on its standard input, or a smaller copy of the image.

It imports nothing of Toolhub's.
"""

import contextlib
import io
import os
import resource
import sys
from collections.abc import Iterator
from typing import Any

#: Models see no more detail than this.
_IMAGE_PIXELS = 2048


def _pdf(file: io.BytesIO) -> Iterator[str]:
    import pypdf

    for number, page in enumerate(pypdf.PdfReader(file).pages, 1):
        if text := page.extract_text().strip():
            yield f"[Page {number}]\n{text}"


def _docx(file: io.BytesIO) -> Iterator[str]:
    import docx
    from docx.oxml.ns import qn
    from docx.oxml.parser import parse_xml

    document = docx.Document(file)
    # python-docx skips a content control around paragraphs or cells, as in forms and on cover pages.
    for control in document.element.xpath(".//w:sdt"):
        for inner in control.xpath("*[local-name()='sdtContent']/*"):
            control.addprevious(inner)
    yield from _blocks(document)
    for relation in document.part.rels.values():
        if relation.reltype.endswith(("/header", "/footer", "/footnotes", "/endnotes", "/comments")):
            paragraphs = parse_xml(relation.target_part.blob).iter(qn("w:p"))
            yield from filter(None, map(_paragraph, filter(_is_shown, paragraphs)))


def _blocks(container: Any) -> Iterator[str]:
    from docx.table import Table

    for block in container.iter_inner_content():
        if isinstance(block, Table):
            yield from _table_rows(block)
        else:
            yield _paragraph(block._p)
            yield from map(_paragraph, filter(_is_shown, block._p.xpath(".//w:p")))


def _table_rows(table: Any) -> Iterator[str]:
    """Yield a table's rows. python-docx's own `cells` follows a merge by recursion, which fails in a long table."""
    from docx.table import _Cell

    by_column: dict[int, str] = {}
    for row in table.rows:
        texts = [""] * row.grid_cols_before
        for cell in row._tr.tc_lst:
            if cell.vMerge != "continue" or len(texts) not in by_column:
                by_column[len(texts)] = " ".join(_blocks(_Cell(cell, table)))
            texts += [by_column[len(texts)], *[""] * (cell.grid_span - 1)]
        yield _row(texts)


def _is_shown(paragraph: Any) -> bool:
    """Tell whether a paragraph is shown. Word saves a text box twice, the second time for older programs."""
    return not paragraph.xpath("ancestor::*[local-name()='Fallback']")


def _paragraph(element: Any) -> str:
    """Return a paragraph's text. python-docx's own `text` leaves out tracked insertions and fields."""
    runs = element.xpath(".//w:r[not(ancestor::w:moveFrom)]")
    return "".join(run.text for run in runs if next(run.iterancestors(element.tag)) is element)


def _xlsx(file: io.BytesIO) -> Iterator[str]:
    import python_calamine

    workbook = python_calamine.CalamineWorkbook.from_filelike(file)
    for name in workbook.sheet_names:
        yield f"[Sheet {name}]"
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True):
            yield _row(list(map(_cell, row)))


def _cell(value: object) -> str:
    """Format a cell.

    A fraction gets the 15 digits that Excel shows. A whole number may be an id, so it keeps them all.
    """
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) <= 2**53 else f"{value:.15g}"
    return str(value)


def _row(cells: list[str]) -> str:
    return "\t".join(" ".join(cell.split()) for cell in cells).rstrip("\t")


def _smaller(file: io.BytesIO) -> bytes:
    from PIL import Image, ImageOps

    image = Image.open(file, formats=("JPEG", "PNG", "GIF", "WEBP", "BMP"))
    image.thumbnail((_IMAGE_PIXELS, _IMAGE_PIXELS))
    upright = ImageOps.exif_transpose(image)
    if upright.mode == "I;16":
        # Converting would clip these shades, not scale them.
        upright = upright.point(lambda shade: shade / 256)
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    on_white.convert("RGB").save(copy := io.BytesIO(), "JPEG", quality=85)
    return copy.getvalue()


def main(kind: str, text_bytes: int, memory_bytes: int, seconds: int, niceness: int) -> None:
    os.nice(niceness)
    # The limit on processor time ends it even if Toolhub is gone.
    for limit, values in (
        (resource.RLIMIT_CORE, (0, 0)),
        (resource.RLIMIT_CPU, (seconds, seconds + 1)),
        (resource.RLIMIT_AS, (memory_bytes, memory_bytes)),
    ):
        # macOS has no limit on address space.
        with contextlib.suppress(ValueError):
            resource.setrlimit(limit, values)
    file, room = io.BytesIO(sys.stdin.buffer.read()), text_bytes
    if kind == "image":
        sys.stdout.buffer.write(_smaller(file))
        return
    for text in {"pdf": _pdf, "docx": _docx, "xlsx": _xlsx}[kind](file):
        data = f"{text}\n".replace("\0", "").encode(errors="replace")
        sys.stdout.buffer.write(data[:room])
        if (room := room - len(data)) < 0:
            sys.stdout.buffer.write(f"\n[The rest is cut: a document is read up to {text_bytes:,} bytes.]\n".encode())
            return


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
