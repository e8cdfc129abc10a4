"""Reads a tool's arguments as people type them, and as models write them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from toolhub.clients import ClientError


def from_json(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff").strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ClientError(f"The arguments are not one JSON object ({error}).") from None


def from_words(words: Sequence[str], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Each word is a JSON object or `name=value`. A value is text wherever the schema allows text."""
    arguments: dict[str, Any] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if word.lstrip("\ufeff \t\r\n").startswith("{"):
            arguments |= from_json(word)
        elif not (name and equals):
            raise ClientError(f"Write each argument as name=value, or all as one JSON object: {json.dumps(word)}.")
        elif name in arguments:
            raise ClientError(f"The argument {name} is given twice. Write a list as JSON: {name}='[1, 2]'.")
        else:
            arguments[name] = value if _takes_text(schema.get("properties", {}).get(name)) else _json_or_text(value)
    return arguments


def _takes_text(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    forms = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
    return "string" in schema.get("type", ()) or any(map(_takes_text, forms))


def _json_or_text(value: str) -> Any:
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return value
