"""Builds a tree of fields from a schema, the stored values and the posted ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from django.http import QueryDict

from toolhub.contracts import JsonObject
from toolhub.schemas.shapes import ANY_TYPE, Shape
from toolhub.web.forms.fields import (
    ABSENT,
    Field,
    Widget,
    as_text,
    as_value,
    plain_lines,
    posted_text,
    type_of,
    uploaded_text,
)
from toolhub.web.forms.schemas import LONG_TEXT

#: A longer text stays on the server until it is replaced.
MAX_SHOWN = 100_000
#: Past these, a part of a schema is one box of JSON, so that a schema that holds itself has a form of bounded size.
MAX_DEPTH, MAX_FIELDS = 7, 3000
_SPELLINGS = {
    word.lower(): word
    for word in ("URL", "ID", "SQL", "SMTP", "TLS", "API", "HTTP", "CA", "MB", "JSON", "MCP", "HTML", "OAuth")
}


@dataclass(frozen=True)
class Reader:
    #: The posted data, or None to show the stored values.
    posted: QueryDict | None
    files: Mapping[str, Any]
    arguments: bool
    #: Whether a text that may be left out has a box to say that it is empty instead.
    empty_text: bool = False
    depth: int = 0
    room: int = MAX_FIELDS

    def read(self, schema: JsonObject, prefix: str, before: JsonObject) -> Field:
        root = Field(prefix, "", required=True)
        self._group(root, Shape(schema, schema), before)
        return root

    def fill(self, field: Field, shape: Shape, before: Any) -> Field:
        keywords = {name: value for part in reversed(shape.parts) for name, value in part.items()}
        default = keywords.get("default", ABSENT)
        types = shape.types - {"null"}
        if before is not ABSENT and before is not None and not type_of(before) <= types:
            # A model may take a short form that its schema leaves out, such as a word for a whole object.
            types = ANY_TYPE - {"null"}
        nests = self.depth < MAX_DEPTH
        if types == {"object"} and nests and 0 < len(shape.properties) <= self.room:
            self._group(field, shape, before)
        elif types == {"object"} and nests and not shape.properties and _is_definite(shape.other_properties):
            self._rows(field, "map", shape.other_properties, before, default)
        elif types == {"array"} and nests and _is_definite(shape.items):
            self._rows(field, "list", shape.items, before, default)
        else:
            field.options = _options(shape, types)
            field.widget = self._widget(field, types, keywords, before)
            if isinstance(examples := keywords.get("examples"), list) and examples:
                field.placeholder = f"e.g. {as_text(examples[0], 'text')}"
            self._single(field, types, before, default)
        if field.value is ABSENT and before is None:
            field.value = None
        return field

    def _widget(self, field: Field, types: frozenset[str], keywords: JsonObject, before: Any) -> Widget:
        if types == {"boolean"} and isinstance(keywords.get("default"), bool) and not self.arguments:
            return "switch"
        if field.options:
            return "select"
        if types and types <= {"integer", "number"}:
            return "number"
        if types != {"string"}:
            return "json"
        if keywords.get("writeOnly"):
            return "secret"
        if keywords.get(LONG_TEXT):
            return "upload"
        if self.arguments or (isinstance(before, str) and "\n" in before):
            return "lines"
        if keywords.get("format") == "date-time":
            return "time"
        prose = field.key == "description" or (keywords.get("maxLength", 0) > 5000 and field.key != "path")
        return "lines" if prose else "text"

    def _group(self, field: Field, shape: Shape, before: Any) -> None:
        field.widget = "group"
        stored = before if isinstance(before, dict) else {}
        definitions = [part for part in shape.parts if "properties" in part]
        inner = replace(self, depth=self.depth + 1, room=self.room // (len(shape.properties) or 1))
        for key, each in shape.properties.items():
            child = Field(
                ".".join(filter(None, [field.name, quote(key, safe="").replace(".", "%2E") or "%"])),
                key,
                label=key if self.arguments else _label(key),
                help=next((str(part["description"]) for part in each.parts if "description" in part), ""),
                required=all(key in part.get("required", ()) for part in definitions),
            )
            field.children.append(inner.fill(child, each, stored.get(key, ABSENT)))
        # What the form has no field for stays as it is, and stored keys keep their order.
        merged = stored | {each.key: each.value for each in field.children}
        value = {key: each for key, each in merged.items() if each is not ABSENT}
        if value or field.required or before == {}:
            empty = [c.key for c in field.children if self.arguments and c.required and c.widget == "lines"]
            field.value = value | {key: "" for key in empty if key not in value}

    def _rows(self, field: Field, widget: Widget, shape: Any, before: Any, default: Any) -> None:
        field.widget = widget
        shown = default if before is ABSENT and not self.arguments else before
        pairs = shown.items() if isinstance(shown, dict) else enumerate(shown) if isinstance(shown, list) else ()
        stored = {str(slot): pair for slot, pair in enumerate(pairs)}
        inner = replace(self, depth=self.depth + 1)
        rows: dict[str | int, Any] = {}
        for slot in dict.fromkeys(self.posted.getlist(field.name)) if self.posted is not None else stored:
            key, value = stored.get(slot, ("", ABSENT))
            name = f"{field.name}.{slot}"
            if widget == "list":
                key = len(rows)
            elif self.posted is not None:
                key = self.posted.get(f"{name}:key", "").strip()
            row = inner.fill(Field(name, key, slot=slot, required=widget == "map" and key != ""), shape, value)
            if widget == "map":
                _check_entry(row, rows)
            if row.value is not ABSENT:
                rows[key] = row.value
            field.children.append(row)
        slot = f"__{self.depth}__"
        field.blank = replace(inner, posted=None).fill(Field(f"{field.name}.{slot}", "", slot=slot), shape, ABSENT)
        value = rows if widget == "map" else list(rows.values())
        # Leaving the value out would bring back the default, even when every row of it was removed.
        left_out = default if default not in (ABSENT, None) and not self.arguments else type(value)()
        if value != left_out or value == before or field.required:
            field.value = value

    def _single(self, field: Field, types: frozenset[str], before: Any, default: Any) -> None:
        preset = field.widget in ("switch", "select") and not self.arguments and default not in (ABSENT, None)
        if preset:
            field.required = False
        elif field.widget == "select":
            field.options = {"": ABSENT, **field.options}
        if default not in (ABSENT, None, "", [], {}):
            field.placeholder = as_text(default, field.widget)
        shown = as_text(default if preset and before is ABSENT else before, field.widget)
        if field.widget == "select":
            field.options.setdefault(shown, before)
        field.kept = bool(shown) and (field.widget == "secret" or len(shown) > MAX_SHOWN)
        field.text, field.value = "" if field.kept else shown, before
        if self.empty_text and field.widget == "lines" and not field.required:
            field.empty = before == "" if self.posted is None else f"{field.name}:empty" in self.posted
        if self.posted is None:
            return
        upload = self.files.get(f"{field.name}:file")
        try:
            text = uploaded_text(upload) if upload else posted_text(self.posted, field)
            # Untouched text keeps its value exactly, whatever a browser does to line ends.
            if text != plain_lines(field.text) or f"{field.name}:remove" in self.posted:
                field.text = "" if field.widget == "secret" or upload else text
                field.value = as_value(text, field, types) if text else ABSENT
            if field.empty is not None and field.value in (ABSENT, ""):
                field.value = "" if field.empty else ABSENT
        except ValueError as error:
            field.errors.append(str(error))


def _is_definite(shape: Shape | None) -> bool:
    return shape is not None and shape.types != ANY_TYPE


def _check_entry(row: Field, earlier: dict[str | int, Any]) -> None:
    if row.key == "":
        if row.value is not ABSENT:
            row.errors.append("Give this entry a name.")
    elif row.key in earlier:
        row.errors.append("Another entry has this name. Choose another.")
    elif row.value is ABSENT:
        if row.widget in ("text", "lines"):
            row.value = ""
        else:
            row.errors.append("Give this entry a value, or remove it.")


def _options(shape: Shape, types: frozenset[str]) -> dict[str, Any]:
    if types == {"boolean"}:
        return {"true": True, "false": False}
    listed = [part.get("enum", [part.get("const")]) for part in shape.parts if "enum" in part or "const" in part]
    is_open = any(part.get("type", "null") != "null" and not part.keys() & {"enum", "const"} for part in shape.parts)
    return {} if is_open else {as_text(each, "select"): each for some in listed for each in some if each is not None}


def _label(key: str) -> str:
    if key.isupper():
        return key
    text = " ".join(_SPELLINGS.get(word, word) for word in key.split("_"))
    return text[:1].upper() + text[1:]
