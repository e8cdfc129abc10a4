"""Picks the headers of a reply that a model needs: paging, totals and the place of what was made."""

import functools
import re

from toolhub.guards.outbound.exchange import Reply

_MAX_HEADERS = 20
_MEANINGFUL = re.compile(
    r"^(link|content-range|(operation-)?location)$|cursor|continuation|pag(e|ing|ination)|total"
    r"|(item|record|result|row)s?-?count|(^|-)(next(?!js)|prev(ious)?\b|has-?more|offset\b)"
)
#: These words mark a header as private, or as a measure of the server and not of the data.
_NOT_FOR_MODELS = re.compile(
    r"auth|cookie|session|secret|password|api-?key|[cx]srf|nonce|(access|refresh|id)-?token"
    r"|rate-?limit|time|duration|speed|cache"
)
_LINK = re.compile(r"<[^<>]*>[^<]*")
_PAGING_LINK = re.compile(r""";\s*rel\s*=\s*["']?(?:[\w-]+ )*(next|prev|previous|first|last)\b""", re.IGNORECASE)


def meaningful_headers(reply: Reply) -> list[str]:
    """Return each as a line."""
    lines = []
    for name in filter(None, map(_name_if_meaningful, reply.headers)):
        value = reply.header(name.lower())
        if name == "Link":
            value = ", ".join(each.rstrip(", ") for each in _LINK.findall(value) if _PAGING_LINK.search(each))
        lines += [f"{name}: {value}"] if value else []
    return lines[:_MAX_HEADERS]


@functools.lru_cache(maxsize=256)
def _name_if_meaningful(name: bytes) -> str:
    text = name.decode("latin-1")
    return text.title() if len(text) <= 100 and _MEANINGFUL.search(text) and not _NOT_FOR_MODELS.search(text) else ""
