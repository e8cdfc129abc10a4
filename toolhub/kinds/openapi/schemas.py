"""Reads a document's schemas, and rewrites their rules as plain JSON Schema 2020-12.

The result never refuses a value that the document allows. What it leaves out, the service checks.
"""

import functools
from typing import Any

import jsonschema_rs
import msgspec

from toolhub.contracts import JsonObject
from toolhub.kinds.openapi.references import Unusable, extends, followed

_MAX_LITERAL_BYTES = 2000
_MAX_PARTS = 200
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}


def shortened(given: Any, limit: int) -> str:
    """Return on one line, and cut after a sentence where one ends in reach."""
    text = " ".join(given[: 4 * limit].replace("\0", "").split()) if isinstance(given, str) else ""
    if len(text) <= limit:
        return text
    end = text.rfind(". ", 0, limit)
    return text[: end + 1] if end > limit // 4 else text[:limit].rsplit(" ", 1)[0] + "…"


def merged(document: JsonObject, schema: Any) -> JsonObject:
    """Return one schema with its references followed and its `allOf` folded in."""
    parts = [followed(document, schema)]
    if "allOf" not in parts[0]:
        return parts[0]
    seen = {identity_of(schema)}
    whole: JsonObject = {}
    properties: JsonObject = {}
    for part in parts:
        for each in listed(part.get("allOf")):
            if (identity := identity_of(each)) not in seen:
                seen.add(identity)
                parts.append(followed(document, each))
        if len(parts) > _MAX_PARTS:
            raise Unusable(f"one of its schemas is made of more than {_MAX_PARTS} others")
        for name, each in properties_of(part).items():
            properties[name] = {"allOf": [each, properties[name]]} if name in properties else each
        whole = {**part, **whole, "required": [*whole.get("required", ()), *required_of(part)]}
    del whole["allOf"]
    if whole.get("additionalProperties") is False:
        del whole["additionalProperties"]
    return {**whole, "properties": properties} if properties else whole


def properties_of(schema: JsonObject) -> JsonObject:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_of(schema: JsonObject) -> list[str]:
    return [name for name in listed(schema.get("required")) if isinstance(name, str)]


def writable_properties(document: JsonObject, schema: JsonObject) -> JsonObject:
    """Return the properties that belong in a request."""
    return {name: each for name, each in properties_of(schema).items() if not merged(document, each).get("readOnly")}


def is_file(schema: JsonObject) -> bool:
    encoding = schema.get("contentEncoding", "binary" if "contentMediaType" in schema else "")
    return "binary" in (encoding, schema.get("format")) or "file" in (schema.get("type"), schema.get("format"))


def holds_files(document: JsonObject, schema: JsonObject) -> bool:
    """Tell whether a schema is a file or a list of files, alone or as one of its branches."""
    forms = [schema, *(merged(document, each) for each in listed(schema.get("oneOf") or schema.get("anyOf")))]
    return any(is_file(each) or is_file(merged(document, each.get("items"))) for each in forms)


def identity_of(schema: Any) -> str | int:
    return str(schema["$ref"]) if isinstance(schema, dict) and "$ref" in schema and not extends(schema) else id(schema)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def is_nullable(schema: JsonObject) -> bool:
    return schema.get("nullable") is True or schema.get("x-nullable") is True


def type_of(schema: JsonObject) -> JsonObject:
    named = schema.get("type")
    types = [each for each in _TYPES if each == named or each in listed(named)]
    if is_file(schema):
        types = ["string"]
    elif schema.get("format") == "int-or-string":
        types = ["string", "integer"]
    if types and is_nullable(schema) and "null" not in types:
        types.append("null")
    return {"type": types[0] if len(types) == 1 else types} if types else {}


def own_rules(schema: JsonObject) -> JsonObject:
    rules = type_of(schema)
    if is_file(schema):
        return rules
    choices = [schema["const"]] if "const" in schema else listed(schema.get("enum"))
    if rules.get("type") in ("string", ["string", "null"]):
        # YAML reads an unquoted 1 or true as a number or boolean, although text was meant.
        choices = [msgspec.json.encode(each).decode() if isinstance(each, int | float) else each for each in choices]
    if choices and _is_small(choices) and rules.get("type") != "array":
        nullable = is_nullable(schema) or "null" in listed(rules.get("type"))
        rules["enum"] = [*choices, None] if nullable and None not in choices else choices
    if schema.get("default") is not None and _is_small(schema["default"]):
        rules["default"] = schema["default"]
    if isinstance(schema.get("format"), str):
        rules["format"] = schema["format"][:40]
    if isinstance(schema.get("pattern"), str) and _is_usable_pattern(schema["pattern"]):
        rules["pattern"] = schema["pattern"]
    rules |= {name: schema[name] for name in _COUNTS if type(schema.get(name)) is int and 0 <= schema[name] < 2**53}
    for inclusive, exclusive in _BOUNDS.items():
        if _is_number(schema.get(exclusive)):
            rules[exclusive] = schema[exclusive]
        if _is_number(schema.get(inclusive)):
            rules[exclusive if schema.get(exclusive) is True else inclusive] = schema[inclusive]
    return rules


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63


def _is_small(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    flat = all(each is None or isinstance(each, str | bool) or _is_number(each) for each in items)
    return flat and len(items) < _MAX_LITERAL_BYTES and len(msgspec.json.encode(value)) <= _MAX_LITERAL_BYTES


@functools.lru_cache(maxsize=1024)
def _is_usable_pattern(pattern: str) -> bool:
    """Tell whether a pattern compiles. Documents hold patterns in every language's dialect, some between slashes."""
    if len(pattern) > 300 or pattern.startswith("/^"):
        return False
    try:
        jsonschema_rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True
