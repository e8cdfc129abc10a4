"""Gives settings their labels, and puts those in place of the settings' names in a message."""

import re
from collections.abc import Iterator

from toolhub.web.forms.fields import Field

_SPELLINGS = {
    word.lower(): word
    for word in ("URL", "ID", "SQL", "SMTP", "TLS", "API", "HTTP", "CA", "JSON", "MCP", "HTML", "OAuth")
} | {"bytes": "size", "mb": "size", "args": "arguments", "env": "environment", "cwd": "working folder"}
#: A name stands out from the words around it by its quotes or its underscore. These three are no words either.
_NAME = re.compile(r"['`]([a-z][a-z_]*)['`]|(?<![\w'`{$/.:-])([a-z]+(?:_[a-z]+)+|args|env|cwd)(?![\w'`}/-])")


def label_of(key: str) -> str:
    if key.isupper():
        return key
    text = " ".join(_SPELLINGS.get(word, word) for word in key.split("_"))
    return text[:1].upper() + text[1:]


def with_labels(message: str, *roots: Field) -> tuple[str, Field | None]:
    """Return a message in the words of these forms, and the first of their fields that it names."""
    known: dict[str | int, Field] = {}
    for each in (field for root in roots for field in _labelled(root)):
        known.setdefault(each.key, each)
    named: list[Field] = []

    def labelled(match: re.Match[str]) -> str:
        field = known.get(match[1] or match[2])
        if field is None or field.label == field.key:
            return match[0]
        named.append(field)
        return f"“{field.label}”"

    return _NAME.sub(labelled, message), named[0] if named else None


def _labelled(field: Field) -> Iterator[Field]:
    yield from (each for each in field.children if each.label)
    for each in field.children:
        yield from _labelled(each)
