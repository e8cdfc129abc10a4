"""Reads a tool's arguments as people type them, and as models write them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from toolhub.terminal import ClientError, dig


def from_json(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff").strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ClientError(f"The arguments are not one JSON object ({error}).") from None


def from_words(words: Sequence[str], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Parse words that are each a JSON object or `name=value`. A value stays text wherever the schema allows text."""
    arguments: dict[str, Any] = {}
    for word in words:
        for name, value in _from_word(word, schema).items():
            if name in arguments:
                raise ClientError(f"The argument {name} is given twice. Write a list as JSON: {name}='[1, 2]'.")
            arguments[name] = value
    return arguments


def _from_word(word: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    if re.search("[\ud800-\udfff]", word):
        raise ClientError("An argument is not UTF-8 text. Convert it, or check the terminal's encoding.")
    if (trimmed := word.lstrip("\ufeff \t\r\n")).startswith("{"):
        return from_json(trimmed)
    name, equals, value = word.partition("=")
    if not (name and equals):
        raise ClientError(f"Write each argument as name=value, or all as one JSON object: {json.dumps(word[:100])}.")
    return {name: value if _takes_text(dig(schema, "properties", name), schema, value) else _json_or_text(value)}


def _takes_text(form: Any, whole: Mapping[str, Any], text: str) -> bool:
    forms, seen = [form], set()
    for each in forms:
        if isinstance(each, dict) and id(each) not in seen:
            seen.add(id(each))
            if "string" in _listed(each.get("type")) or text in (each.get("const"), *_listed(each.get("enum"))):
                return True
            forms += [inner for name in ("anyOf", "oneOf", "allOf") for inner in _listed(each.get(name))]
            forms.append(dig(whole, *str(each["$ref"]).split("/")[1:]) if "$ref" in each else None)
    return False


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _json_or_text(value: str) -> Any:
    try:
        return msgspec.json.decode(value)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return value
