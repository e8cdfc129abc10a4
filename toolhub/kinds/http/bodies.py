"""Encodes a request's body: JSON, a form, multipart, or the content as it is."""

import base64
import mimetypes
import re
import secrets
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_to_bytes

import msgspec

from toolhub.contracts import ToolError
from toolhub.kinds.http import styles
from toolhub.kinds.http.routes import FORM, JSON, MULTIPART, Parameter, is_json

Fields = list[tuple[Parameter, Any]]
_BYTES = "application/octet-stream"
_DATA_URL = re.compile(
    r"data:(?P<type>[\w.+-]+/[\w.+-]+)?(?P<parameters>(?:;[\w-]+=[^;,\r\n]{0,1000}){0,10})(?P<base64>;base64)?,",
    re.ASCII,
)
_FILE_NAME = re.compile(r';(?:file)?name="?([^;"]+)')


class _File(NamedTuple):
    media_type: str
    content: bytes
    name: str = ""


def of_value(media_type: str, value: Any) -> tuple[str, bytes]:
    """Return the Content-Type and the body. `media_type` may list several, of which a data URL can pick one."""
    if is_json(media_type):
        return media_type, msgspec.json.encode(value)
    if media_type in (FORM, MULTIPART) and isinstance(value, dict):
        return of_fields(media_type, [(_undeclared(name, each), each) for name, each in value.items()])
    file, offered = _file(styles.text_of(value)), media_type.split(", ")
    return (file.media_type if "*" in media_type or file.media_type in offered else offered[0]), file.content


def _undeclared(name: str, value: Any) -> Parameter:
    first = value[0] if isinstance(value, list) and value else value
    return Parameter("body", name, "file" if isinstance(first, str) and _DATA_URL.match(first) else "form")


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
    head = f'Content-Disposition: form-data; name="{_quotable(parameter.name)}"'
    if isinstance(value, list) and parameter.style != "json":
        if parameter.explode or parameter.style == "deepObject":
            return [part for each in value for part in _parts(parameter, each)]
        value = unquote(styles.pairs(parameter, value)[0][1])
    if parameter.style == "file":
        media_type, content, name = _file(styles.text_of(value), parameter.media_type)
        name = name or f"{parameter.name}{mimetypes.guess_extension(media_type) or ''}"
        head += f'; filename="{_quotable(name)}"\r\nContent-Type: {media_type}'
    else:
        content = styles.text_of(value).encode()
        media_type = parameter.media_type
        if isinstance(value, list | dict) and not is_json(media_type):
            media_type = JSON
        head += f"\r\nContent-Type: {media_type}" if media_type else ""
    return [f"{head}\r\n\r\n".encode() + content]


def _quotable(name: str) -> str:
    return re.sub(r'["\\\0-\x1f]', lambda match: styles.escaped(match[0]), name)


def _file(text: str, declared: str = "") -> _File:
    """Read a file from an argument. A model can give bytes, or a file's name, only in a data URL."""
    match = _DATA_URL.match(text)
    named = _FILE_NAME.search(match["parameters"]) if match else None
    if match is None or not (match["base64"] or named):
        return _File(declared or "text/plain", text.encode())
    # A service may store the file under its name, so the name has no folders.
    name = re.split(r"[/\\]", unquote(named[1]))[-1] if named else ""
    media_type = match["type"] or declared or mimetypes.guess_type(name)[0] or _BYTES
    data = text[match.end() :]
    try:
        return _File(
            media_type, base64.b64decode(data, validate=True) if match["base64"] else unquote_to_bytes(data), name
        )
    except ValueError:
        raise ToolError("The data URL does not hold valid base64.") from None
