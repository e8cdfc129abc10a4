"""Reads a page's forms as a browser does."""

import re
from html.parser import HTMLParser


class Filled(HTMLParser):
    """What a browser would post of a page's forms, left as they are."""

    def __init__(self, page):
        super().__init__()
        self.fields, self._open, self._templates = {}, None, 0
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self._templates += tag == "template"
        if self._templates:
            return
        if tag in ("select", "textarea"):
            self._open = (tag, found["name"])
        elif tag == "option" and "selected" in found:
            self.fields[self._open[1]] = [found.get("value", "")]
        elif tag == "input" and "name" in found and (found.get("type") != "checkbox" or "checked" in found):
            self.fields.setdefault(found["name"], []).append(found.get("value", ""))

    def handle_data(self, text):
        if self._open and self._open[0] == "textarea":
            self.fields[self._open[1]] = [text[1:].replace("\r\n", "\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        self._templates -= tag == "template"
        if tag in ("select", "textarea"):
            self._open = None


def confirming(page):
    """The field that accepts the losses which a page asks about."""
    return {"_confirmed": re.search(r'name="_confirmed" value="([^"]+)"', page)[1]}
