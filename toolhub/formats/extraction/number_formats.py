"""Mends the number formats of a workbook that would lose a value's meaning in plain text."""

import re

from lxml import etree

from toolhub.formats.extraction.package import Element

#: These built-in formats add the reader's own currency sign, which a file that does not spell them out leaves unknown.
_CURRENCIES = {
    **dict.fromkeys(("5", "6"), "#,##0;(#,##0)"),
    **dict.fromkeys(("7", "8"), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys(("41", "42"), '#,##0;(#,##0);"-"'),
    **dict.fromkeys(("43", "44"), '#,##0.00;(#,##0.00);"-"'),
}
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+|(?<=;)(?=;)')
_COLOUR = re.compile(r"\[(red|blue|cyan|green|magenta|yellow|color ?\d+)]", re.IGNORECASE)
#: These are colours, languages and padding, which show no character of their own.
_UNSEEN = re.compile(r"\[[^]]*]|[_*].")


def prepare(styles: Element) -> None:
    namespace = etree.QName(styles).namespace
    if (formats := styles.find("{*}numFmts")) is None:
        styles.insert(0, formats := etree.Element(etree.QName(namespace, "numFmts")))
    for each in formats:
        each.set("formatCode", _with_minus(each.get("formatCode", "")))
    for format_id in _CURRENCIES.keys() - {each.get("numFmtId") for each in formats}:
        etree.SubElement(
            formats, etree.QName(namespace, "numFmt"), numFmtId=format_id, formatCode=_CURRENCIES[format_id]
        )


def _with_minus(code: str) -> str:
    """Add a minus sign to a format that tells negative numbers by their colour alone, as `0.00;[Red]0.00` does."""
    sections = list(_SECTION.finditer(code))
    if len(sections) < 2 or re.search(r"\[[<>=]", code) or not (colour := _COLOUR.match(code, sections[1].start())):
        return code
    positive, negative = (_UNSEEN.sub("", each[0]) for each in sections[:2])
    return f"{code[: colour.end()]}-{code[colour.end() :]}" if positive == negative else code
