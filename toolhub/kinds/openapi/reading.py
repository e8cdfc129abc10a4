"""Parses an OpenAPI document from JSON or YAML."""

import re
from typing import Any

import msgspec

from toolhub.contracts import JsonObject, ToolError
from toolhub.formats.documents import DocumentError, read_document
from toolhub.formats.encodings import NotText
from toolhub.formats.text import decode_text
from toolhub.kinds.openapi.config import MAX_DOCUMENT_BYTES

#: Each separator may begin a value, which takes twenty times its size in memory.
_MAX_SEPARATORS = 5_000_000


def parse_file(content: bytes) -> Any:
    if len(content) > MAX_DOCUMENT_BYTES:
        raise ToolError(f"The document is larger than {MAX_DOCUMENT_BYTES:,} bytes.")
    if sum(map(content.count, b",[{")) > _MAX_SEPARATORS:
        raise ToolError(f"The document has more than {_MAX_SEPARATORS:,} commas and brackets. Split it.")
    try:
        # The largest documents are plain JSON, which this reads many times faster.
        return msgspec.json.decode(decode_text(content))
    except (msgspec.DecodeError, NotText, RecursionError):
        try:
            return read_document(content).value
        except DocumentError as error:
            raise ToolError(f"The document{f', line {error.line}' if error.line else ''}: {error}") from None


def parse_document(content: bytes) -> JsonObject:
    document = parse_file(content)
    version = document.get("openapi", document.get("swagger")) if isinstance(document, dict) else None
    if not isinstance(version, str | float | int) or not re.match(r"[23](\.|$)", str(version)):
        raise ToolError(
            "This is not a Swagger 2.0 or OpenAPI 3 document: it names no such version under 'swagger' or 'openapi'. "
            "Give the JSON or YAML itself, not a page that shows it."
        )
    return dict(document)
