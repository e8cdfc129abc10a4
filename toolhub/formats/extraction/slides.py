"""Writes into a PowerPoint presentation, as plain text, what anydoc would flatten or drop."""

from lxml import etree

from toolhub.formats.extraction import charts, notation
from toolhub.formats.extraction.omissions import Omissions
from toolhub.formats.extraction.package import Element, Package, attribute, paragraphs_text, relation_id, remove

_SHAPE = """<sp xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"><txBody>
<p xmlns="http://schemas.openxmlformats.org/drawingml/2006/main"><pPr><buNone/></pPr><r><t/></r></p></txBody></sp>"""


def prepare(package: Package, omissions: Omissions) -> None:
    main = package.main_part("ppt/presentation.xml")
    parts = {each.id: each.part for each in package.relations(main)}
    authors = {
        each.get("id"): each.get("name")
        for part in package.related(main, "commentAuthors", "authors")
        for each in package.tree(part)
    }
    for number, entry in enumerate(package.tree(main).iterfind("{*}sldIdLst/{*}sldId"), 1):
        if not (part := parts.get(relation_id(entry) or "")):
            omissions.add("damaged slides", number)
            continue
        slide = package.tree(part)
        for with_text in [part, *package.related(part, "notesSlide")]:
            _spell_runs(package.tree(with_text))
        _show_as_displayed(slide, omissions)
        charts.prepare(package, part, omissions)
        for shapes in slide.iterfind("{*}cSld/{*}spTree"):
            shapes.insert(0, _shape(f"[Slide {number}{', hidden' * (slide.get('show') in ('0', 'false'))}]"))
            for comments in package.related(part, "comments"):
                for each in package.tree(comments).iter("{*}cm", "{*}reply"):
                    text = each.findtext("{*}text") or " ".join(map(paragraphs_text, each.iterfind("{*}txBody")))
                    shapes.append(_shape(notation.comment(authors.get(each.get("authorId")), text)))


def _spell_runs(tree: Element) -> None:
    for run in tree.iter("{*}r"):
        if (properties := run.find("{*}rPr")) is not None and (text := run.find("{*}t")) is not None:
            shown = notation.in_font(text.text or "", attribute(properties.find("{*}latin"), "typeface"))
            shown = notation.in_font(shown, attribute(properties.find("{*}sym"), "typeface"), private_use_only=True)
            text.text = notation.shifted(shown, float(properties.get("baseline", "0").rstrip("%")))


def _show_as_displayed(slide: Element, omissions: Omissions) -> None:
    """Remove hidden shapes, and make footers ordinary shapes, which anydoc reads."""
    for each in list(slide.iter("{*}cNvPr", "{*}ph")):
        if each.get("type") in ("ftr", "dt"):
            remove(each)
        elif each.get("hidden") in ("1", "true"):
            remove(list(each.iterancestors())[1])
            omissions.add("hidden shapes")


def _shape(text: str) -> Element:
    shape = etree.fromstring(_SHAPE)
    next(shape.iter("{*}t")).text = text
    return shape
