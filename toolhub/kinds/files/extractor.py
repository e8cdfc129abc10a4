"""A program that prints the text of the document on its standard input. It imports nothing of Toolhub's."""

import contextlib
import io
import resource
import sys
from collections.abc import Iterator
from typing import Any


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
    # python-docx passes over a content control around paragraphs or cells, as in forms and on cover pages.
    for control in document.element.xpath(".//w:sdt"):
        for inner in control.xpath("*[local-name()='sdtContent']/*"):
            control.addprevious(inner)
    yield from _blocks(document)
    for section in document.sections:
        for margin in (section.header, section.footer):
            if not margin.is_linked_to_previous:
                yield from filter(None, _blocks(margin))
    for relation in document.part.rels.values():
        if relation.reltype.endswith(("/footnotes", "/endnotes")):
            notes = parse_xml(relation.target_part.blob).iter(qn("w:p"))
            yield from filter(None, map(_paragraph, notes))


def _blocks(container: Any) -> Iterator[str]:
    from docx.table import Table

    for block in container.iter_inner_content():
        if isinstance(block, Table):
            yield from (_row([" ".join(_blocks(cell)) for cell in row.cells]) for row in block.rows)
        else:
            yield _paragraph(block._p)
            # Word saves a text box twice, the second time for older programs.
            yield from map(_paragraph, block._p.xpath(".//w:p[not(ancestor::*[local-name()='Fallback'])]"))


def _paragraph(element: Any) -> str:
    """Its own `text` leaves out tracked insertions and fields."""
    runs = element.xpath(".//w:r[not(ancestor::w:moveFrom)]")
    return "".join(run.text for run in runs if next(run.iterancestors(element.tag)) is element)


def _xlsx(file: io.BytesIO) -> Iterator[str]:
    import python_calamine

    workbook = python_calamine.CalamineWorkbook.from_filelike(file)
    for name in workbook.sheet_names:
        yield f"[Sheet {name}]"
        for row in workbook.get_sheet_by_name(name).to_python(skip_empty_area=False):
            yield _row([f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row])


def _row(cells: list[str]) -> str:
    return "\t".join(" ".join(cell.split()) for cell in cells).rstrip("\t")


def main(kind: str, text_bytes: int, memory_bytes: int, seconds: int) -> None:
    # The limit on processor time ends it even if Toolhub is gone.
    for limit, value in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, seconds + 1),
        (resource.RLIMIT_AS, memory_bytes),
    ):
        # macOS has no limit on address space.
        with contextlib.suppress(ValueError):
            resource.setrlimit(limit, (value, value))
    room = text_bytes
    for text in {"pdf": _pdf, "docx": _docx, "xlsx": _xlsx}[kind](io.BytesIO(sys.stdin.buffer.read())):
        data = f"{text}\n".replace("\0", "").encode(errors="replace")
        sys.stdout.buffer.write(data[:room])
        if (room := room - len(data)) < 0:
            sys.stdout.buffer.write(f"\n[The rest is cut: a document is read up to {text_bytes:,} bytes.]\n".encode())
            return


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
