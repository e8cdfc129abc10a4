"""Reads a PDF's pages with PDFium: their text, form fields and comments, or their image."""

import contextlib
import ctypes
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from toolhub.formats.extraction import notation
from toolhub.formats.extraction.omissions import HAS_PASSWORD, Omissions, Refusal
from toolhub.formats.extraction.pdf_layout import Box, Word, laid_out
from toolhub.formats.extraction.pdf_words import WordReader
from toolhub.wording import counted

#: A picture that covers less of its page than this is taken for a logo or an ornament.
_LEAST_PICTURE = 0.02
#: A drawn line that is thinner than this, in points, may strike text out.
_THICKEST_STROKE = 3
_RECTANGLE_SEGMENTS = 5
#: PDFium has no font of its own for these scripts, and draws nothing where it finds none.
_CJK = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_FONT_NOTE = (
    "[Chinese, Japanese or Korean text is missing from this image if its font is not in the PDF. "
    "Call read_file without page_image for that text.]"
)
#: A slant of up to this many points is taken for the rounded corner of a box.
_CORNER = 6
_LEAST_WIDTH = 0.01
_TICK_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_NOT_COMMENTS = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)


def read_lines(data: bytes, omissions: Omissions) -> Iterator[str]:
    document = _opened(data)
    if document.count_attachments():
        omissions.add("attached files")
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        omissions.add("the content of an XFA form")
    for number in range(1, len(document) + 1):
        yield f"[Page {number}]"
        try:
            with contextlib.closing(document[number - 1]) as page:
                yield from _page_lines(document, page, number, omissions)
        except pypdfium2.PdfiumError:
            omissions.add("damaged pages", number)


def draw_page(data: bytes, number: int, pixels: int) -> tuple[bytes, str]:
    """Return a page as a JPEG whose longer side has this many pixels, and a note of what it may lack."""
    document = _opened(data)
    if number > len(document):
        raise Refusal(f"The PDF has {counted(len(document), 'page')}. Give a page_image from 1 to {len(document)}.")
    page = document[number - 1]
    page.render(scale=(pixels - 0.5) / max(page.get_size())).to_pil().save(image := io.BytesIO(), "JPEG", quality=80)
    return image.getvalue(), _FONT_NOTE if _CJK.search(page.get_textpage().get_text_range()) else ""


def _opened(data: bytes) -> pypdfium2.PdfDocument:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            raise Refusal(HAS_PASSWORD) from None
        raise
    document.init_forms()
    return document


def _page_lines(document: pypdfium2.PdfDocument, page: Any, number: int, omissions: Omissions) -> Iterator[str]:
    picture_area, strokes = _graphics(page)
    reader = WordReader(page.get_textpage())
    words, notes = list(reader.words()), []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if annotation and not raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
            if text := _annotation_text(document, annotation):
                bottom, top = sorted((rect.bottom, rect.top))
                notes.append(Word(text, rect.left, rect.right, bottom, top - bottom))
            strokes += _struck_by(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
    yield from laid_out(words, notes, strokes)
    hint = f"Call read_file with page_image={number} to see it."
    if not words:
        omissions.add("pages without text", number)
        yield f"[Page {number} has no text, and may be a scan. {hint}]"
    elif reader.is_garbled:
        omissions.add("text in fonts that cannot be decoded, on pages", number)
        yield f"[The text of this page may be garbled. {hint}]"
    elif picture_area > _LEAST_PICTURE * page.get_width() * page.get_height():
        omissions.add("pictures on pages", number)
        yield f"[This page has pictures. {hint}]"


def _graphics(page: Any) -> tuple[float, list[Box]]:
    """Return the area of a page's pictures and its thin horizontal lines, and give a width to text that has none."""
    area, strokes, sides = 0.0, [], [ctypes.c_float() for _ in Box._fields]
    for index in range(raw.FPDFPage_CountObjects(page)):
        outer, has_picture = raw.FPDFPage_GetObject(page.raw, index), False
        for kind, drawn in _objects_in(outer):
            is_drawing = kind == raw.FPDF_PAGEOBJ_PATH and _is_drawing(drawn)
            has_picture |= is_drawing or kind == raw.FPDF_PAGEOBJ_IMAGE
            raw.FPDFPageObj_GetBounds(drawn, *sides)
            width, height = sides[2].value - sides[0].value, sides[3].value - sides[1].value
            if kind == raw.FPDF_PAGEOBJ_TEXT and width < _LEAST_WIDTH:
                _widen(drawn)
            elif kind == raw.FPDF_PAGEOBJ_PATH and drawn is outer and height < _THICKEST_STROKE < width:
                strokes.append(Box(*(side.value for side in sides)))
        if has_picture and raw.FPDFPageObj_GetBounds(outer, *sides):
            area += (sides[2].value - sides[0].value) * (sides[3].value - sides[1].value)
    return area, strokes


def _is_drawing(path: Any) -> bool:
    """Tell whether a path has a slanted or curved stretch early on, as charts do and the rules of tables do not."""
    if (count := raw.FPDFPath_CountSegments(path)) <= _RECTANGLE_SEGMENTS:
        return False
    x, y, before = ctypes.c_float(), ctypes.c_float(), (0.0, 0.0)
    for index in range(min(count, 2 * _RECTANGLE_SEGMENTS)):
        raw.FPDFPathSegment_GetPoint(segment := raw.FPDFPath_GetPathSegment(path, index), x, y)
        is_move = raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_MOVETO
        if not is_move and min(abs(x.value - before[0]), abs(y.value - before[1])) > _CORNER:
            return True
        before = x.value, y.value
    return False


def _objects_in(drawn: Any) -> Iterator[tuple[int, Any]]:
    """Yield an object with its type or, if it is a group, its members."""
    if (kind := raw.FPDFPageObj_GetType(drawn)) != raw.FPDF_PAGEOBJ_FORM:
        yield kind, drawn
        return
    for index in range(raw.FPDFFormObj_CountObjects(drawn)):
        yield from _objects_in(raw.FPDFFormObj_GetObject(drawn, index))


def _widen(text: Any) -> None:
    """Outline a piece of text, which gives it a width.

    PDFium skips text without one, and that is most text in a font which is neither in the file nor on this machine.
    """
    raw.FPDFTextObj_SetTextRenderMode(text, raw.FPDF_TEXTRENDERMODE_STROKE)
    raw.FPDFPageObj_SetStrokeWidth(text, 1)
    # PDFium measures an object again when it is transformed.
    raw.FPDFPageObj_Transform(text, 1, 0, 0, 1, 0, 0)


def _annotation_text(document: pypdfium2.PdfDocument, annotation: Any) -> str:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind == raw.FPDF_ANNOT_WIDGET:
        return _field_text(document.formenv, annotation)
    if kind in _NOT_COMMENTS or not (text := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")):
        return ""
    return notation.comment(_string(raw.FPDFAnnot_GetStringValue, annotation, b"T"), text)


def _field_text(form: Any, widget: Any) -> str:
    # A PDF that lost its list of fields when it was merged or split still shows the values of its widgets.
    if not form or (kind := raw.FPDFAnnot_GetFormFieldType(form, widget)) < 0:
        name, value = (_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"V"))
        return value and notation.labelled(f"Field {name}", value)
    name = _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind in _TICK_BOXES:
        value = "☒" if raw.FPDFAnnot_IsChecked(form, widget) else "☐"
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
            value += " " + _string(raw.FPDFAnnot_GetFormFieldExportValue, form, widget)
    elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = [each for each in options if raw.FPDFAnnot_IsOptionSelected(form, widget, each)]
        value = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, each) for each in chosen) or value
    elif raw.FPDFAnnot_GetFormFieldFlags(form, widget) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        value = "*" * len(value)
    return value and notation.labelled(f"Field {name}", value)


def _struck_by(annotation: Any) -> Iterator[Box]:
    if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
        for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
            raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad := raw.FS_QUADPOINTSF())
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            yield Box(min(xs), min(ys), max(xs), max(ys))


def _string(function: Callable[..., int], *arguments: object) -> str:
    """Call one of PDFium's functions that fill a buffer with UTF-16."""
    buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
