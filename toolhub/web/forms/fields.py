"""One field of a form, and the conversions between its text and its value."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict

from toolhub.formats.encodings import NotText
from toolhub.formats.text import decode_text
from toolhub.schemas.shapes import Shape
from toolhub.web.forms.sizes import read_size, unit_of

ABSENT: Any = object()
MAX_UPLOAD_BYTES = 20_000_000
Widget = Literal[
    "text",
    "lines",
    "upload",
    "secret",
    "number",
    "size",
    "time",
    "json",
    "switch",
    "select",
    "ticks",
    "group",
    "list",
    "map",
]


@dataclass
class Field:
    #: The field's name in the page, such as `tools.0.method`.
    name: str
    #: The field's key or index in its parent's value.
    key: str | int
    label: str = ""
    help: str = ""
    required: bool = False
    widget: Widget = "text"
    text: str = ""
    placeholder: str = ""
    #: True when a stored value is not shown. It is kept unless the user replaces or removes it.
    kept: bool = False
    #: Whether the "Send empty text" box is ticked. None means that there is no box, and empty text leaves the value
    #: out.
    empty: bool | None = None
    #: Whether the "Secret" box is ticked. None means that there is no box.
    secret: bool | None = None
    #: True when an unticked "Secret" box is somebody's choice, and does not merely describe the stored value.
    secret_chosen: bool = False
    #: A folded field is shown under "More settings", which opens when one of them is `edited` or has an error.
    folded: bool = False
    edited: bool = False
    #: A select's values by their texts, or the descriptions of a list of ticks by their values.
    options: dict[str, Any] = field(default_factory=dict)
    children: list["Field"] = field(default_factory=list)
    #: A script copies `blank` to add a row to a list or map. `slot` identifies a row among its siblings.
    blank: "Field | None" = None
    slot: str = ""
    value: Any = ABSENT
    errors: list[str] = field(default_factory=list)

    @property
    def has_errors(self) -> bool:
        return bool(self.errors) or any(each.has_errors for each in self.children)


def type_of(value: Any) -> frozenset[str]:
    return Shape({"const": value}, {}).types


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_text(value: Any, widget: Widget) -> str:
    if value is ABSENT or value is None:
        return ""
    if widget == "time":
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(value).astimezone(UTC).isoformat(timespec="minutes").removesuffix("+00:00")
    if isinstance(value, str) and (widget != "json" or _json_or(value, ABSENT) is ABSENT):
        return value
    return json.dumps(value, indent=2 if widget == "json" else None, ensure_ascii=False)


def posted_text(posted: QueryDict, field: Field) -> str:
    if field.widget == "switch":
        return "true" if field.name in posted else "false"
    text = plain_lines(posted.get(field.name, field.text if field.widget == "select" else ""))
    return text if field.widget in ("lines", "upload", "secret", "select") else text.strip()


def uploaded_text(upload: "UploadedFile[Any]") -> str:
    if (upload.size or 0) > MAX_UPLOAD_BYTES:
        raise ValueError(f"The file is over {MAX_UPLOAD_BYTES // 10**6} MB. Choose a smaller one.")
    try:
        return plain_lines(decode_text(upload.read()))
    except NotText as error:
        raise ValueError(str(error)) from None


def as_value(text: str, field: Field, types: frozenset[str]) -> Any:
    match field.widget:
        case "switch" | "select":
            return field.options.get(text, text)
        case "number":
            try:
                number = int(text) if text.lstrip("+-").isdecimal() else float(text)
                if math.isfinite(number):
                    return number
            except (ValueError, OverflowError):
                pass
            raise ValueError("Write a number, such as 30.")
        case "size":
            return read_size(text, unit_of(field.key))
        case "time":
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                raise ValueError("Write a date and time, such as 2030-01-31 09:00.") from None
            return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
        case "json" if "string" in types:
            value = _json_or(text, text)
            return value if type_of(value) <= types else text
        case "json":
            try:
                return msgspec.json.decode(text)
            except (msgspec.DecodeError, RecursionError) as error:
                raise ValueError(
                    f"Write this as JSON, with names and text in double quotes. {_placed(error, text)}."
                ) from None
    return text


def _placed(error: Exception, text: str) -> str:
    """Replace the byte offset in msgspec's message with a line number."""
    return re.sub(
        r"\(byte (\d+)\)", lambda at: f"on line {len(text.encode()[: int(at[1]) + 1].splitlines())}", str(error)
    )


def _json_or(text: str, otherwise: Any) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return otherwise
