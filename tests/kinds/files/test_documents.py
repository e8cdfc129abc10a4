import base64
import io

import pytest
from PIL import Image

from tests.support.documents import PICTURE, docx, paragraph, pdf, run, words, xlsx
from tests.support.files import Folder, make_files
from toolhub.kinds.files import documents

pytestmark = pytest.mark.once


def test_documents_read_and_search_as_text(files, folder):
    cells = '<row><c r="A1" t="inlineStr"><is><t>budget</t></is></c><c r="B1"><v>5</v></c></row>'
    make_files(
        folder,
        {
            "a.pdf": pdf(words((72, 700, "The budget grew"))),
            "b.docx": docx(paragraph(run("Bud", "<w:b/>"), "get für [2027]")),
            "c.xlsx": xlsx({"Costs": cells}),
            "d.pdf": "not a document",
            "e.xls": "budget\t5\r\n",
        },
    )
    assert files.call("read_file", path="b.docx") == "1: Budget für [2027]"
    assert files.call("search_in_files", keyword="budget").splitlines() == [
        "a.pdf:2: The budget grew",
        "b.docx:1: Budget für [2027]",
        "c.xlsx:2: | budget | 5 |",
        "e.xls:1: budget\t5",
        "[Skipped 1 file (unreadable): d.pdf.]",
    ]
    assert "document" in files.error("write_file", path="b.docx", content="text")


def test_pages_without_text_are_named_in_every_read_and_search_and_can_be_seen(folder):
    make_files(folder, {"a.pdf": pdf(words((72, 700, "Cover")), PICTURE, PICTURE, PICTURE), "a.txt": "text"})
    files = Folder(folder)
    assert files.call("read_file", path="a.pdf", end_line=1) == "1: [Page 1]\n[Left out: pages without text (2-4).]"
    assert files.call("search_in_files", keyword="invoice") == (
        "No matches.\n[Skipped pages without text (2-4) in 1 document: a.pdf.]"
    )
    [block] = files.call("read_file", path="a.pdf", page_image=2).content
    image = Image.open(io.BytesIO(base64.b64decode(block["data"])))
    assert (block["mimeType"], image.height, image.getpixel((500, 500))) == ("image/jpeg", 2048, (64, 64, 64))
    assert "has 4 pages" in files.attempt("read_file", path="a.pdf", page_image=5)
    assert "Only a PDF" in files.attempt("read_file", path="a.txt", page_image=1)


def test_the_image_of_a_page_whose_font_may_be_missing_says_so(folder):
    font = (
        "<</Type/Font/Subtype/Type0/BaseFont/Mincho/Encoding/Identity-H/DescendantFonts[<</Type/Font"
        "/Subtype/CIDFontType0/BaseFont/Mincho/CIDSystemInfo<</Registry(Adobe)/Ordering(Japan1)/Supplement 2>>>>]>>"
    )
    make_files(folder, {"a.pdf": pdf("BT /F 12 Tf 72 700 Td <03510353> Tj ET", font=font)})
    image, note = Folder(folder).call("read_file", path="a.pdf", page_image=1).content
    assert Image.open(io.BytesIO(base64.b64decode(image["data"]))).format == "JPEG"
    assert "Call read_file without page_image" in note["text"]


def test_a_document_that_needs_more_memory_than_it_may_have_is_stopped(folder, monkeypatch):
    make_files(folder, {"small.docx": docx(paragraph("a")), "vast.docx": docx("<w:p/>" * 1_900_000)})
    monkeypatch.setattr(documents, "MAX_MEMORY_BYTES", 200_000_000)
    assert Folder(folder).call("read_file", path="small.docx") == "1: a"
    assert "memory" in Folder(folder).attempt("read_file", path="vast.docx")


def test_a_slow_document_is_stopped(folder, monkeypatch):
    make_files(folder, {"a.pdf": pdf(words((72, 700, "text")))})
    monkeypatch.setattr(documents, "MAX_SECONDS", 0)
    assert "stopped" in Folder(folder).attempt("read_file", path="a.pdf")
