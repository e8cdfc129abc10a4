"""Turns a service's reply into a tool's result."""

import base64
import contextlib
import html
import re
from http.client import responses

import msgspec
import webencodings

from toolhub.contracts import Result
from toolhub.guards.masking import Redactor
from toolhub.guards.outbound.exchange import Reply
from toolhub.kinds.http.selection import select

_ERROR_CHARACTERS = 2000
#: Models take no other pictures. SVG is text.
_IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_CHARSET = re.compile(r"""charset=["']?([\w-]+)""")
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_ADVICE = {
    401: " An admin must check the source's credentials.",
    429: " Wait before you call again.",
}


def result_of(reply: Reply, expression: str, max_characters: int, redactor: Redactor) -> Result:
    content_type = reply.header("content-type").lower()
    media_type = content_type.partition(";")[0].rstrip().replace("image/jpg", "image/jpeg")
    if reply.status >= 300:
        return Result.of(_failure(reply, content_type, redactor), is_error=True)
    if not reply.body:
        location = reply.header("location")
        return Result.of(f"{_status(reply)}, with no content." + (f" Location: {location}" if location else ""))
    if media_type in _IMAGES or media_type.startswith("audio/"):
        return Result([{"type": media_type.partition("/")[0], "data": _base64(reply), "mimeType": media_type}])
    text = _text(reply.body, content_type)
    if media_type == "application/pdf" or "\0" in text:
        resource = {
            "uri": "toolhub:reply",
            "mimeType": media_type or "application/octet-stream",
            "blob": _base64(reply),
        }
        return Result([{"type": "resource", "resource": resource}])
    return Result.of(_bounded(select(expression, text) if expression else text, max_characters, redactor))


def _status(reply: Reply) -> str:
    return f"The service answered HTTP {reply.status} {responses.get(reply.status, '')}".rstrip()


def _base64(reply: Reply) -> str:
    return base64.b64encode(reply.body).decode()


def _text(body: bytes, content_type: str) -> str:
    charset = _CHARSET.search(content_type)
    # The web's own table of labels: Python's also holds codecs that are no character sets.
    encoding = webencodings.lookup(charset[1] if charset else "utf-8")
    return webencodings.decode(body, encoding or webencodings.UTF8)[0]


def _failure(reply: Reply, content_type: str, redactor: Redactor) -> str:
    message = f"{_status(reply)}.{_ADVICE.get(reply.status, '')}"
    if wait := reply.header("retry-after"):
        message += f" Retry-After: {wait[:40]}."
    if reply.status < 400 and (location := reply.header("location")):
        message += f" The redirect to {location.partition('?')[0]} was not followed; the service may have acted."
    text = _text(reply.body, content_type)
    if "html" in content_type:
        text = " ".join(html.unescape(_MARKUP.sub(" ", text)).split())
    return message if "\0" in text else f"{message}\n{_bounded(text, _ERROR_CHARACTERS, redactor)}".rstrip()


def _bounded(text: str, limit: int, redactor: Redactor) -> str:
    if len(text) > limit:
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            text = msgspec.json.format(text, indent=-1)
    if len(text) <= limit:
        return text
    # Masked first, since half a secret would no longer be recognised.
    kept = redactor.text(text)[:limit]
    return f"{kept}\n[Cut after {limit:,} of {len(text):,} characters. Ask for less, with a filter or a page.]"
