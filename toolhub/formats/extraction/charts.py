"""Writes the data of a Word or PowerPoint chart as it is displayed, for anydoc to read as a table.

anydoc gives each stored number as it is, and takes a series' points in turn, so a gap would move the later values up.
"""

from lxml import etree

from toolhub.formats.extraction import workbooks
from toolhub.formats.extraction.omissions import Omissions
from toolhub.formats.extraction.package import Element, Package, attribute, is_on, local_name

_MAX_POINTS = 100_000


def prepare(package: Package, part: str, omissions: Omissions) -> None:
    """Prepare the charts that a part shows."""
    if package.related(part, "chartEx"):
        omissions.add("charts")
    for chart in map(package.tree, package.related(part, "chart")):
        for each in list(chart.iter("{*}multiLvlStrCache")):
            _join_levels(each)
        _format_numbers(chart)
        for points in chart.iter("{*}numCache", "{*}strCache", "{*}numLit", "{*}strLit"):
            _set_points(points, _texts(points))
        categories = {tuple(each.itertext("{*}v", with_tail=False)) for each in chart.iter("{*}cat")}
        # anydoc gives all series the categories of the first, and reads no scatter chart.
        if len(categories - {()}) > 1 or chart.find(".//{*}yVal") is not None:
            etree.strip_elements(chart, "{*}ser")
            omissions.add("charts")


def _format_numbers(chart: Element) -> None:
    values, numbers = [], []
    for points in chart.iter("{*}numCache", "{*}numLit"):
        of_labels = _format_of_labels(next(points.iterancestors("{*}val"), points).find("../{*}dLbls"))
        for value in points.iterfind("{*}pt/{*}v"):
            own = attribute(value.getparent(), "formatCode") or points.findtext("{*}formatCode")
            try:
                number = float(value.text or "")
            except ValueError:
                continue
            values.append(value)
            numbers.append((number, of_labels or own or "General"))
    texts = workbooks.format_numbers(numbers, from_1904=is_on(chart.find("{*}date1904")))
    for value, text in zip(values, texts, strict=True):
        value.text = text


def _format_of_labels(labels: "Element | None") -> str | None:
    """Return the format in which a series' labels show its values. A pie's labels may show shares in their place."""
    if labels is None or not is_on(labels.find("{*}showVal")) or is_on(labels.find("{*}showPercent")):
        return None
    own = labels.find("{*}numFmt")
    return attribute(own, "formatCode") if attribute(own, "sourceLinked") in ("0", "false") else None


def _join_levels(cache: Element) -> None:
    """Turn categories in groups, such as years and their quarters, into plain ones."""
    levels, joined = [_texts(each) for each in cache.iterfind("{*}lvl")], []
    current = [""] * len(levels)
    for index in range(max(map(len, levels), default=0)):
        for depth, texts in enumerate(levels):
            # A group is named only at its first category.
            current[depth] = "".join(texts[index : index + 1]) or current[depth] * bool(depth)
        joined.append(" ".join(reversed(current)))
    cache.clear()
    for each in (cache, *list(cache.iterancestors())[:1]):
        each.tag = str(each.tag).replace(local_name(each), local_name(each).replace("multiLvlStr", "str"))
    _set_points(cache, joined)


def _texts(points: Element) -> list[str]:
    texts = {int(each.get("idx", n)): each.findtext("{*}v") or "" for n, each in enumerate(points.iterfind("{*}pt"))}
    return [texts.get(index, "") for index in range(min(max(texts, default=-1) + 1, _MAX_POINTS + len(texts)))]


def _set_points(points: Element, texts: list[str]) -> None:
    etree.strip_elements(points, "{*}pt")
    namespace = etree.QName(points).namespace
    for index, text in enumerate(texts):
        point = etree.SubElement(points, f"{{{namespace}}}pt", idx=str(index))
        etree.SubElement(point, f"{{{namespace}}}v").text = text or " "
