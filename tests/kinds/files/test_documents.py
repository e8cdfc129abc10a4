import zipfile

import docx
import pytest

from tests.support.files import Folder
from toolhub.kinds.files import documents

pytestmark = pytest.mark.once

_SPREADSHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_pdf(path, text):
    stream = f"BT /F1 12 Tf 20 20 Td ({text}) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    path.write_text(f"{body}{table}trailer<</Size 6/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n")


def write_xlsx(path, rows):
    def relation(kind, target):
        return f'<Relationships><Relationship Id="r1" Type="{_RELATIONS}/{kind}" Target="{target}"/></Relationships>'

    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", relation("officeDocument", "xl/workbook.xml"))
        archive.writestr("xl/_rels/workbook.xml.rels", relation("worksheet", "sheet.xml"))
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{_SPREADSHEET}" xmlns:r="{_RELATIONS}">'
            '<sheets><sheet name="Costs" sheetId="1" r:id="r1"/></sheets></workbook>',
        )
        archive.writestr("xl/sheet.xml", f'<worksheet xmlns="{_SPREADSHEET}"><sheetData>{rows}</sheetData></worksheet>')


def test_documents_read_and_search_as_text(files, folder):
    write_pdf(folder / "a.pdf", "The budget grew")
    write_xlsx(folder / "c.xlsx", '<row><c r="A1" t="inlineStr"><is><t>budget</t></is></c><c r="B1"><v>5</v></c></row>')
    document = docx.Document()
    document.add_paragraph("Budget für 2027")
    document.add_table(1, 2).rows[0].cells[1].text = "cell"
    document.save(folder / "b.docx")
    (folder / "d.pdf").write_text("not a document")
    assert files.call("read_file", path="b.docx") == "1: Budget für 2027\n2: \tcell"
    assert files.call("search_in_files", keyword="budget").splitlines() == [
        "a.pdf:2: The budget grew",
        "b.docx:1: Budget für 2027",
        "c.xlsx:2: budget\t5",
        "[Skipped 1 file (unreadable): d.pdf.]",
    ]
    assert "document" in files.error("write_file", path="b.docx", content="text")


def test_a_small_document_that_needs_vast_memory_is_stopped(files, folder):
    write_xlsx(folder / "vast.xlsx", '<row><c r="A1"><v>1</v></c></row><row><c r="CV1000000"><v>1</v></c></row>')
    assert "memory" in files.error("read_file", path="vast.xlsx")


def test_a_slow_document_is_stopped(folder, monkeypatch):
    write_pdf(folder / "a.pdf", "text")
    monkeypatch.setattr(documents, "MAX_SECONDS", 0)
    assert "stopped" in Folder(folder).attempt("read_file", path="a.pdf")


def test_forms_text_boxes_and_footnotes_of_a_docx_are_read(folder):
    def paragraph(text):
        return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"

    document, names = docx.Document(), docx.oxml.ns.nsdecls("w")
    for block in (
        f"<w:sdt {names}><w:sdtContent>{paragraph('in a form')}</w:sdtContent></w:sdt>",
        f"<w:p {names}><w:r><w:t>beside</w:t><w:txbxContent>{paragraph('in a box')}</w:txbxContent></w:r></w:p>",
    ):
        document.element.body.sectPr.addprevious(docx.oxml.parse_xml(block))
    notes = f"<w:footnotes {names}><w:footnote>{paragraph('in a note')}</w:footnote></w:footnotes>".encode()
    part = docx.opc.part.Part(docx.opc.packuri.PackURI("/word/footnotes.xml"), "application/xml", notes)
    document.part.relate_to(part, f"{_RELATIONS}/footnotes")
    document.save(folder / "f.docx")
    assert Folder(folder).call("read_file", path="f.docx") == "1: in a form\n2: beside\n3: in a box\n4: in a note"


def test_a_docx_gives_a_merged_cell_once_and_every_kind_of_header_and_comment(folder):
    document = docx.Document()
    cells = document.add_table(1, 3).rows[0].cells
    cells[0].merge(cells[1]).text, cells[2].text = "total", "5"
    document.sections[0].first_page_header.paragraphs[0].text = "letterhead"
    document.add_comment(cells[2].paragraphs[0].runs, "too low")
    document.save(folder / "f.docx")
    assert Folder(folder).call("read_file", path="f.docx") == "1: total\t\t5\n2: letterhead\n3: too low"


def test_a_sheet_shows_its_errors_and_every_digit_of_a_whole_number(folder):
    write_xlsx(folder / "c.xlsx", '<row><c r="A1" t="e"><v>#DIV/0!</v></c><c r="B1"><v>1234567890123456</v></c></row>')
    assert Folder(folder).call("read_file", path="c.xlsx") == "1: [Sheet Costs]\n2: #DIV/0!\t1234567890123456"


def test_a_cell_merged_down_a_long_table_is_given_in_each_row(folder):
    row = "<w:tr><w:tc><w:tcPr><w:vMerge{}/></w:tcPr><w:p><w:r><w:t>{}</w:t></w:r></w:p></w:tc></w:tr>"
    rows = row.format("", "first") + row.format(' w:val="restart"', "north") + row.format("", "") * 1200
    document = docx.Document()
    document.element.body.sectPr.addprevious(docx.oxml.parse_xml(f"<w:tbl {docx.oxml.ns.nsdecls('w')}>{rows}</w:tbl>"))
    document.save(folder / "f.docx")
    assert Folder(folder).call("read_file", path="f.docx").startswith("1: first\n2: north\n3: north\n")
