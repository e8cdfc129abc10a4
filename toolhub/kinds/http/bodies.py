"""Encodes a request's body: JSON, a form, multipart, or the content as it is."""

import base64
import mimetypes
import re
import secrets
from typing import Any
from urllib.parse import unquote

import msgspec

from toolhub.contracts import ToolError
from toolhub.kinds.http import styles
from toolhub.kinds.http.routes import FORM, JSON, MULTIPART, Parameter, is_json

Fields = list[tuple[Parameter, Any]]
_BYTES = "application/octet-stream"
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?(?:;[\w=.-]+)*;base64,", re.ASCII)


def of_value(media_type: str, value: Any) -> tuple[str, bytes]:
    """Return the Content-Type and the body."""
    if is_json(media_type):
        return media_type, msgspec.json.encode(value)
    if media_type in (FORM, MULTIPART) and isinstance(value, dict):
        return of_fields(media_type, [(Parameter("body", name), each) for name, each in value.items()])
    named_type, content = _file(styles.text_of(value))
    return (named_type if "*" in media_type else media_type), content


def of_fields(media_type: str, fields: Fields) -> tuple[str, bytes]:
    if is_json(media_type):
        return media_type, msgspec.json.encode({parameter.name: value for parameter, value in fields})
    fields = [field for field in fields if field[1] is not None]
    if media_type != MULTIPART:
        return media_type, "&".join(f"{name}={text}" for each in fields for name, text in styles.pairs(*each)).encode()
    boundary = secrets.token_hex(16)
    parts = [f"--{boundary}\r\n".encode() + part + b"\r\n" for field in fields for part in _parts(*field)]
    return f"{MULTIPART}; boundary={boundary}", b"".join(parts) + f"--{boundary}--\r\n".encode()


def _parts(parameter: Parameter, value: Any) -> list[bytes]:
    name = re.sub(r'["\\\r\n]', lambda match: styles.escaped(match[0]), parameter.name)
    head = f'Content-Disposition: form-data; name="{name}"'
    if isinstance(value, list) and parameter.style != "json":
        if parameter.explode or parameter.style == "deepObject":
            return [part for each in value for part in _parts(parameter, each)]
        value = unquote(styles.pairs(parameter, value)[0][1])
    if parameter.style == "file":
        media_type, content = _file(styles.text_of(value), parameter.media_type)
        head += f'; filename="{name}{mimetypes.guess_extension(media_type) or ""}"\r\nContent-Type: {media_type}'
    else:
        content = styles.text_of(value).encode()
        media_type = parameter.media_type
        if isinstance(value, list | dict) and not is_json(media_type):
            media_type = JSON
        head += f"\r\nContent-Type: {media_type}" if media_type else ""
    return [f"{head}\r\n\r\n".encode() + content]


def _file(text: str, declared: str = "") -> tuple[str, bytes]:
    """Build a file part. A model can give bytes only as a data URL."""
    match = _DATA_URL.match(text)
    if match is None:
        return declared or "text/plain", text.encode()
    try:
        return match[1] or declared or _BYTES, base64.b64decode(text[match.end() :], validate=True)
    except ValueError:
        raise ToolError("The data URL does not hold valid base64.") from None
