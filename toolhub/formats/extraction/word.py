"""Writes into a Word document, as plain text, what anydoc would flatten or drop."""

from lxml import etree

from toolhub.formats.extraction import charts, notation
from toolhub.formats.extraction.omissions import Omissions
from toolhub.formats.extraction.package import Element, Package, attribute, is_on, local_name, paragraphs_text, remove

_SHIFTS = {"superscript": 1, "subscript": -1}
#: Text that is moved off the line by hand is a superscript or subscript if it is this short, and is otherwise layout.
_MAX_MOVED_CHARACTERS = 3
#: anydoc limits the number of elements in a part, and in a long document most are these, which it does not read.
_DECORATION = tuple(
    f"{{*}}{name}"
    for name in ("rFonts", "sz", "szCs", "lang", "color", "spacing", "ind", "shd", "proofErr", "tcBorders")
)
_Properties = dict[str, Element]


def prepare(package: Package, omissions: Omissions) -> None:
    main = package.main_part("word/document.xml")
    styles = _run_properties_by_style([package.tree(part) for part in package.related(main, "styles")])
    for part in [main, *package.related(main, "footnotes", "endnotes", "comments", "header", "footer")]:
        _spell_runs(package.tree(part), styles, omissions)
        _spell_controls(package.tree(part), omissions)
        etree.strip_elements(package.tree(part), *_DECORATION)
    charts.prepare(package, main, omissions)
    for part in package.related(main, "numbering"):
        _mark_two_digit_numbers(package.tree(part))
    comments = {
        attribute(each, "id"): notation.comment(attribute(each, "author"), paragraphs_text(each))
        for part in package.related(main, "comments")
        for each in package.tree(part)
    }
    for part in [main, *package.related(main, "footnotes", "endnotes")]:
        for mark in list(package.tree(part).iter("{*}commentReference")):
            _turn_into_text(mark, f" {comments.pop(attribute(mark, 'id'), '')}")
    closing_lines = [
        notation.labelled(kind.title(), text)
        for kind in ("header", "footer")
        for part in package.related(main, kind)
        if (text := _margin_text(package.tree(part), omissions))
    ]
    for body in package.tree(main).iterfind("{*}body"):
        for line in dict.fromkeys([*closing_lines, *comments.values()]):
            run = etree.SubElement(etree.SubElement(body, _tag(body, "p")), _tag(body, "r"))
            etree.SubElement(run, _tag(body, "t")).text = line


def _mark_two_digit_numbers(numbering: Element) -> None:
    """Mark the numbers that have a leading zero. anydoc would give the clause 1.01 as 1.1."""
    for style in numbering.iter("{*}numFmt"):
        level, name = style.getparent(), _tag(numbering, "val")
        if style.get(name) == "decimalZero" and level is not None and (depth := attribute(level, "ilvl")):
            number = f"%{int(depth) + 1}"
            for label in level.iterfind("../{*}lvl/{*}lvlText"):
                label.set(name, label.get(name, "").replace(number, notation.TWO_DIGITS + number))


def _run_properties_by_style(trees: list[Element]) -> dict[str | None, _Properties]:
    """Return each style's run properties, with those that it inherits."""
    styles = {attribute(each, "styleId"): each for tree in trees for each in tree.iterfind("{*}style")}
    resolved: dict[str | None, _Properties] = {}

    def resolve(name: str | None) -> _Properties:
        if name and name in styles and name not in resolved:
            # The empty entry ends a cycle of styles that are based on each other.
            resolved[name] = {}
            resolved[name] = resolve(attribute(styles[name].find("{*}basedOn"), "val")) | _properties(styles[name])
        return resolved.get(name, {})

    return {name: resolve(name) for name in styles}


def _properties(owner: Element) -> _Properties:
    return {local_name(each): each for properties in owner.iterchildren("{*}rPr") for each in properties}


def _spell_runs(tree: Element, styles: dict[str | None, _Properties], omissions: Omissions) -> None:
    for run in list(tree.iter(_tag(tree, "r"))):
        own, paragraph = _properties(run), next(run.iterancestors("{*}p"), run)
        paragraph_style = paragraph[0].find(_tag(tree, "pStyle")) if len(paragraph) else None
        inherited = styles.get(attribute(paragraph_style, "val"), {})
        properties = inherited | styles.get(attribute(own.get("rStyle"), "val"), {}) | own
        is_hidden, font = is_on(properties.get("vanish")), attribute(properties.get("rFonts"), "ascii")
        for child in list(run.iterchildren("{*}t", "{*}sym", "{*}noBreakHyphen")):
            text = _shown(child, font)
            if is_hidden and text.strip():
                omissions.add("hidden text")
            _turn_into_text(child, "" if is_hidden else notation.shifted(text, _shift(properties, text)))


def _shown(child: Element, font: str | None) -> str:
    match local_name(child):
        case "sym":
            return notation.in_font(chr(max(int(attribute(child, "char") or "0", 16), 32)), attribute(child, "font"))
        case "noBreakHyphen":
            return "-"
    return notation.in_font(child.text or "", font)


def _shift(properties: _Properties, text: str) -> int:
    if shift := _SHIFTS.get(attribute(properties.get("vertAlign"), "val") or ""):
        return shift
    position = attribute(properties.get("position"), "val") or ""
    is_moved = position.removeprefix("-").isdecimal() and abs(int(position)) > 3
    return int(position) if is_moved and len(text) <= _MAX_MOVED_CHARACTERS else 0


def _spell_controls(tree: Element, omissions: Omissions) -> None:
    """Show form fields, ruby text and repeating table rows, and note what cannot be shown."""
    for each in list(tree.iter("{*}ffData", "{*}ruby", "{*}sdt", "{*}delText", "{*}altChunk")):
        parent, name = each.getparent(), local_name(each)
        assert parent is not None
        if name == "ffData" and (state := _field_state(each)):
            parent.addprevious(text := etree.Element(_tag(tree, "t")))
            text.text = state
        elif name == "ruby":
            base, guide = (
                "".join(t.text or "" for t in each.iterfind(f"{{*}}{part}//{{*}}t")) for part in ("rubyBase", "rt")
            )
            _turn_into_text(each, f"{base}({guide})")
        elif name == "sdt" and local_name(parent) == "tbl":
            for row in each.findall("{*}sdtContent/*"):
                each.addprevious(row)
        elif name == "delText":
            omissions.add("text deleted in tracked changes")
        elif name == "altChunk":
            omissions.add("embedded documents")


def _field_state(field: Element) -> str | None:
    if (box := field.find("{*}checkBox")) is not None:
        checked = box.find("{*}checked")
        return "☒" if is_on(box.find("{*}default") if checked is None else checked) else "☐"
    chosen = int(attribute(field.find("{*}ddList/{*}result"), "val") or 0)
    return next((attribute(each, "val") for each in field.findall("{*}ddList/{*}listEntry")[chosen:]), None)


def _margin_text(tree: Element, omissions: Omissions) -> str:
    # Word saves a text box twice, the second time for older programs.
    for copy in list(tree.iter("{*}Fallback")):
        remove(copy)
    _spell_struck(tree)
    if next(tree.iter("{*}blip", "{*}imagedata"), None) is not None:
        omissions.add("pictures")
    watermarks = [each.get("string", "") for each in tree.iter("{*}textpath")]
    return " ".join([paragraphs_text(tree), *watermarks]).strip()


def _spell_struck(tree: Element) -> None:
    """Mark struck text in a part that anydoc does not read."""
    for run in tree.iter("{*}r"):
        if any(map(is_on, map(_properties(run).get, ("strike", "dstrike")))):
            for each in run.iterchildren("{*}t"):
                each.text = notation.struck(each.text or "")


def _turn_into_text(element: Element, text: str) -> None:
    element.clear()
    element.tag, element.text = _tag(element, "t"), text


def _tag(relative: Element, name: str) -> str:
    """Return a tag in the namespace of another element."""
    return f"{str(relative.tag).rpartition('}')[0]}}}{name}"
